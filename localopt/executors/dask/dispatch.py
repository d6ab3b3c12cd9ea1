"""The executor on Dask: a bounded window of tasks in flight, and what becomes of those that meet a fault."""

import pickle
import queue
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from distributed import Future, KilledWorker

from localopt.errors import RunError
from localopt.executors.bundles import bundle_seconds, next_bundle
from localopt.executors.dask.connection import Connection
from localopt.executors.dask.remote import packed, remote_entry, unwrap
from localopt.executors.tasks import UNSEEN, Listener, Task, TaskQueue, TaskRecord, new_task_name
from localopt.version import build_id
from localopt.wording import COMPILING, plural

_TASKS_PER_THREAD = 3
_SPARE_TASKS = 2
_DEATHS_TO_SUSPECT = 2
"""One death is most often no fault of the task. One that meets a second is divided, or then run alone."""
_DEATHS_TO_BLAME = _DEATHS_TO_SUSPECT + 2
_DEATHS_IN_A_ROW = 6
"""With two more for each worker, so many deaths with no result between them are not the tasks' fault."""
_MOST_LOSSES = 5
_MOST_CUTS = 3
"""A task that the end of a job has cut short so often is taken to be longer than a job."""
_MOST_SHARED = 4
_POLL_SECONDS = 0.5
_QUIET_SECONDS = 2.0
"""When nothing has finished for so long, the workers are asked whether they are compiling."""


class _Running(NamedTuple):
    future: Future
    task: Task
    since: float
    has_bytes: bool


class Dispatcher:
    """Runs one queue of tasks to its end."""

    def __init__(
        self,
        connection: Connection,
        tasks: TaskQueue,
        prepare_worker: Callable[[int | None, int], None],
        listener: Listener,
        warn: Callable[[str], None],
    ) -> None:
        self._connection, self._tasks, self._prepare_worker = connection, tasks, prepare_worker
        self._listener, self._warn = listener, warn
        self._running: dict[str, _Running] = {}
        self._ended: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._shared: dict[str, Future] = {}
        self._suspects: deque[Task] = deque()
        self._suspect_is_running = False
        self._worker_of: dict[str, str] = {}
        """Where each task was last seen running."""
        self._blind_workers: set[str] = set()
        """Those that could not see an input."""
        self._dead_in_a_row: set[str] = set()
        self._most_workers = 0
        self._finished_at = self._compiling_at = time.monotonic()
        self._is_compiling = False

    def run(self) -> None:
        connection = self._connection
        try:
            while True:
                task = self._next_task()
                if task:
                    self._submit(task)
                elif not self._running:
                    return
                self._collect(0 if task else _POLL_SECONDS)
                tasks_left = self._tasks.tasks_left()
                connection.need(None if tasks_left is None else tasks_left + len(self._running))
                if connection.check():
                    self._look_after_tasks()
                self._listener.tick(len(connection.health.fit), self._waiting_for())
        finally:
            for running in self._running.values():
                running.future.release()
            self._running.clear()
            self._shared.clear()

    # Sending tasks.

    def _next_task(self) -> Task | None:
        """A suspect waits for the other tasks to end, and they wait for it."""
        if self._running and (self._suspects or self._suspect_is_running or self._window_is_full()):
            return None
        self._suspect_is_running = bool(self._suspects)
        if self._suspects:
            return self._suspects.popleft()
        return next_bundle(self._tasks, bundle_seconds(self._tasks, self._connection.threads))

    def _window_is_full(self) -> bool:
        return len(self._running) >= _SPARE_TASKS + _TASKS_PER_THREAD * max(self._connection.threads, 1)

    def _submit(self, task: Task, needs_bytes: bool = False) -> None:
        connection, health, name = self._connection, self._connection.health, new_task_name()
        none_sees_inputs = bool(self._blind_workers) and health.fit.keys() <= self._blind_workers
        has_bytes = bool(task.with_bytes) and (needs_bytes or none_sees_inputs)
        if has_bytes and task.is_too_large_to_send and self._tasks.add_divided(task):
            return
        work = task.with_bytes() if task.with_bytes and has_bytes else task.work
        payload = packed((name, self._prepare_worker, work))
        where: dict[str, Any] = {}
        if health.unfit and health.fit:
            where = {"workers": list(health.fit), "allow_other_workers": True}
        with connection.guarded(), warnings.catch_warnings():
            # A large treebank or model must travel whole, and scattering it would lose it with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = [self._share(*task.shared, where)] if task.shared else []
            future = connection.client.submit(
                remote_entry(), build_id(), payload, *shared, key=name, priority=task.seconds, **where
            )
            self._running[name] = _Running(future, task, time.monotonic(), has_bytes)
            future.add_done_callback(lambda _: self._ended.put(name))

    def _share(self, name: str, load: Callable[[], bytes], where: dict[str, Any]) -> Future:
        """The future of a shared argument. Only the few that were used last are kept on the cluster."""
        future = self._shared.pop(name, None)
        if future is None or future.status not in ("pending", "finished"):
            key = f"localopt_shared-{uuid.uuid4().hex}"
            future = self._connection.client.submit(bytes, load(), key=key, **where)
        self._shared[name] = future
        if len(self._shared) > _MOST_SHARED:
            del self._shared[next(iter(self._shared))]
        return future

    # Taking results.

    def _collect(self, wait: float) -> None:
        try:
            name = self._ended.get(timeout=wait)
        except queue.Empty:
            return
        if name not in self._running:
            return
        future, task, _, has_bytes = self._running.pop(name)
        seen_on = self._worker_of.pop(name, None)
        try:
            answer = future.result(timeout=self._connection.health.silence + 1)
        except KilledWorker as error:
            self._after_death(task, error.last_worker.address, error.last_worker.memory_limit, seen_on)
        except Exception as error:
            self._after_loss(task, error, raised_by_task=future.status == "error")
        else:
            worker, started, seconds, outcome, content = unwrap(answer)
            self._finished_at, self._is_compiling = time.monotonic(), False
            self._dead_in_a_row.clear()
            if outcome == UNSEEN and task.with_bytes and not has_bytes:
                self._blind_workers.add(worker)
                self._submit(task, needs_bytes=True)
            else:
                self._tasks.settle(
                    task, outcome, pickle.loads(content), TaskRecord(name, worker, started, seconds)
                )
        finally:
            future.release()

    def _take_back(self, name: str) -> Task:
        """Stop waiting for a task. It cannot be stopped if it has begun, but its result will be ignored."""
        running = self._running.pop(name)
        self._worker_of.pop(name, None)
        running.future.release()
        return running.task

    # Watching.

    def _look_after_tasks(self) -> None:
        """Called whenever the connection has looked at the workers."""
        connection, now = self._connection, time.monotonic()
        health = connection.health
        self._most_workers = max(self._most_workers, len(health.fit))
        # Dask starts the task of a retired worker again in silence, and would do so for ever.
        for name, worker in list(self._worker_of.items()):
            has_left = worker not in health.fit and worker not in health.unfit
            if has_left and self._running[name].future.status == "pending":
                self._after_cut(self._take_back(name))
        if self._running and health.fit:
            executing = connection.executing()
            self._worker_of = {
                name: worker
                for name, worker in (self._worker_of | executing).items()
                if name in self._running
            }
        self._move_stuck_tasks()
        if self._running and health.fit and now - self._finished_at > _QUIET_SECONDS:
            self._is_compiling = connection.is_compiling()
            self._compiling_at = now if self._is_compiling else self._compiling_at

    def _move_stuck_tasks(self) -> None:
        """Submit again whatever waits on a worker that cannot work."""
        health = self._connection.health
        if not health.unfit or not health.fit:
            return
        stuck = self._connection.keys_on(list(health.unfit))
        lost = {name for name, future in self._shared.items() if future.key in stuck}
        self._shared = {name: future for name, future in self._shared.items() if name not in lost}
        for name, running in list(self._running.items()):
            if name in stuck or (running.task.shared and running.task.shared[0] in lost):
                self._warn(f"{'; '.join(health.troubles())}, so tasks are moved to the others")
                self._tasks.add([self._take_back(name)])

    def _waiting_for(self) -> str | None:
        """What to tell the user, if nothing has finished for some time."""
        if self._is_compiling:
            return COMPILING
        quiet_seconds = time.monotonic() - max(self._finished_at, self._compiling_at)
        if quiet_seconds < self._connection.timeouts.stall or not self._running:
            return None
        oldest = min(self._running.values(), key=lambda running: running.since)
        what = f"{plural(len(self._running), 'task')}, the oldest being {oldest.task.about}"
        workers = self._connection.describe()
        return f"Nothing has finished for {quiet_seconds:,.0f} s. Waiting for {what}. {workers}"

    # Faults.

    def _after_loss(self, task: Task, error: Exception, raised_by_task: bool) -> None:
        """The scheduler restarted or went away, or the result's worker left, froze or is broken."""
        self._connection.check(now=True)
        self._move_stuck_tasks()
        task.losses += 1
        if raised_by_task or task.losses > _MOST_LOSSES:
            raise RunError(f"the cluster could not complete a task: {error!r}")
        self._tasks.add([task])

    def _after_cut(self, task: Task) -> None:
        """The task was running when its worker retired."""
        task.times_cut_short += 1
        if self._tasks.add_divided(task):
            return
        if task.times_cut_short < _MOST_CUTS:
            self._tasks.add([task])
            return
        lifetime = self._connection.lifetime
        limit = f", which leaves a worker {lifetime:,.0f} s" if lifetime else " or their --lifetime"
        task.on_failure(
            f"it was cut short {_MOST_CUTS} times as its workers reached the walltime{limit}. "
            "Raise the walltime, or lower count.max_states"
        )

    def _after_death(self, task: Task, worker: str, memory_limit: int | None, seen_on: str | None) -> None:
        """Dask blames every task that it had given to the dead worker, also those that had not begun."""
        if self._connection.left_on_time(worker):
            if seen_on == worker:
                self._after_cut(task)
            else:
                self._tasks.add([task])
            return
        self._warn(f"lost the worker {worker}; its work is retried")
        self._dead_in_a_row.add(worker)
        if len(self._dead_in_a_row) >= _DEATHS_IN_A_ROW + 2 * self._most_workers:
            raise RunError(
                f"{len(self._dead_in_a_row)} workers died in a row with no task done. "
                f"The last had a memory limit of {(memory_limit or 0) / 1e6:,.0f} MB. "
                "Give each about 1 GB, and in a queue enough time to start"
            )
        task.deaths += 1
        if task.deaths < _DEATHS_TO_SUSPECT:
            self._tasks.add([task])
            return
        smaller_tasks = self._tasks.add_divided(task)
        for smaller in smaller_tasks:
            smaller.deaths = _DEATHS_TO_SUSPECT - 1
        if smaller_tasks:
            return
        if task.deaths < _DEATHS_TO_BLAME:
            self._suspects.append(task)
        else:
            task.on_failure("it keeps killing its worker, even when run alone. Is memory short?")
