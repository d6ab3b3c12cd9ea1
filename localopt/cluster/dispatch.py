"""A bounded window of tasks: moving them off stuck workers, and finding those that kill workers."""

import pickle
import queue
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from distributed import Future, KilledWorker

from localopt.cluster.connection import Connection
from localopt.cluster.remote import FAILED, REFUSED, packed, remote_entry, unwrap
from localopt.errors import InputError, RunError
from localopt.version import build_id
from localopt.wording import plural

_TASKS_PER_THREAD = 3
_SPARE_TASKS = 2
_DEATHS_TO_SUSPECT = 2
"""One death is most often a walltime. A task that meets a second is divided, or then run alone."""
_DEATHS_TO_BLAME = _DEATHS_TO_SUSPECT + 2
_DEATHS_IN_A_ROW = 6
"""With two more for each worker, so many deaths with no result between them are not the tasks' fault."""
_MOST_LOSSES = 5
_MOST_SHARED = 4
_POLL_SECONDS = 0.5
_STALL_SECONDS = 20.0


class Receipt(NamedTuple):
    task: str
    worker: str
    started: float
    seconds: float


@dataclass
class Task:
    work: Callable[..., Any]
    """Runs on a worker."""
    on_result: Callable[[Any, Receipt], None]
    on_failure: Callable[[str], None]
    about: str
    """For telling what is being waited for."""
    divide: Callable[[], list["Task"]] = field(default=list)
    """Smaller tasks that do the same, or none."""
    shared: tuple[str, Callable[[], bytes]] | None = None
    """The name of a large argument of `work` that many tasks share, and a way to get it. It travels once."""
    deaths: int = 0
    losses: int = 0


class Listener(Protocol):
    def tick(self, workers: int, waiting_for: str | None) -> None:
        """Called a few times a second."""

    def warn(self, message: str) -> None: ...


class _Running(NamedTuple):
    future: Future
    task: Task
    since: float


class Dispatcher:
    def __init__(
        self, connection: Connection, prepare: Callable[[int, int], None], listener: Listener
    ) -> None:
        """A worker calls `prepare` before each task, with its memory limit and its number of threads."""
        self._connection, self._prepare, self._listener = connection, prepare, listener
        self._running: dict[str, _Running] = {}
        self._ended: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._shared: dict[str, Future] = {}
        self._first: deque[Task] = deque()
        self._suspects: deque[Task] = deque()
        self._suspect_is_running = self._is_exhausted = False
        self._dead_in_a_row: set[str] = set()
        self._most_workers, self._finished_at = 0, time.monotonic()

    def add(self, tasks: list[Task]) -> None:
        """Tasks that a result has called for. They go before those that have not begun."""
        self._first += tasks

    def run(self, tasks: Iterator[Task], is_last: bool) -> None:
        """Once the last tasks of all are under way, workers that have none may be given back."""
        self._is_exhausted = False
        try:
            while True:
                task = self._next_task(tasks)
                if task:
                    self._submit(task)
                elif not self._running:
                    return
                self._collect(0 if task else _POLL_SECONDS)
                connection = self._connection
                connection.need(
                    len(self._running) + len(self._first) if is_last and self._is_exhausted else None
                )
                if connection.check():
                    self._rescue()
                self._listener.tick(len(connection.health.fit), self._waiting_for())
        finally:
            for running in self._running.values():
                running.future.release()
            self._running.clear()
            self._shared.clear()

    def _next_task(self, tasks: Iterator[Task]) -> Task | None:
        """A suspect waits for the other tasks to end, and they wait for it."""
        if self._running and (self._suspects or self._suspect_is_running or self._window_is_full()):
            return None
        self._suspect_is_running = bool(self._suspects)
        if waiting := self._suspects or self._first:
            return waiting.popleft()
        task = next(tasks, None)
        self._is_exhausted = task is None
        return task

    def _window_is_full(self) -> bool:
        return len(self._running) >= _SPARE_TASKS + _TASKS_PER_THREAD * max(self._connection.threads, 1)

    def _submit(self, task: Task) -> None:
        payload = packed((self._prepare, task.work))
        key = f"localopt-{uuid.uuid4().hex}"  # A fresh key meets no stale result.
        connection = self._connection
        health = connection.health
        where = (
            {"workers": list(health.fit), "allow_other_workers": True} if health.unfit and health.fit else {}
        )
        with connection.guarded(), warnings.catch_warnings():
            # A large treebank or model must travel whole, and scattering it would lose it with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = [self._share(*task.shared, where)] if task.shared else []
            future = connection.client.submit(remote_entry(), build_id(), payload, *shared, key=key, **where)
            self._running[key] = _Running(future, task, time.monotonic())
            future.add_done_callback(lambda _: self._ended.put(key))

    def _share(self, name: str, load: Callable[[], bytes], where: dict[str, Any]) -> Future:
        future = self._shared.pop(name, None)
        if future is None or future.status not in ("pending", "finished"):
            future = self._connection.client.submit(
                bytes, load(), key=f"localopt_shared-{uuid.uuid4().hex}", **where
            )
        self._shared = dict([*self._shared.items(), (name, future)][-_MOST_SHARED:])
        return future

    def _collect(self, wait: float) -> None:
        try:
            key = self._ended.get(timeout=wait)
        except queue.Empty:
            return
        if key not in self._running:
            return
        future, task, _ = self._running.pop(key)
        try:
            answer = future.result(timeout=self._connection.health.silence + 1)
        except KilledWorker as error:
            self._after_death(task, error.last_worker.address, error.last_worker.memory_limit)
        except Exception as error:
            self._after_loss(task, error, raised_by_task=future.status == "error")
        else:
            worker, started, seconds, outcome, content = unwrap(answer)
            self._finished_at, self._dead_in_a_row = time.monotonic(), set()
            if outcome == REFUSED:
                raise InputError(content)
            if outcome != FAILED:
                task.on_result(pickle.loads(content), Receipt(key, worker, started, seconds))
            elif pieces := task.divide():
                self._first += pieces
            else:
                task.on_failure(content)
        finally:
            future.release()

    def _rescue(self) -> None:
        """Submit again whatever waits on a worker that cannot work."""
        health = self._connection.health
        self._most_workers = max(self._most_workers, len(health.fit))
        if not health.unfit or not health.fit:
            return
        stuck = self._connection.keys_on(list(health.unfit))
        lost = {name for name, future in self._shared.items() if future.key in stuck}
        self._shared = {name: future for name, future in self._shared.items() if name not in lost}
        for key, (future, task, _) in list(self._running.items()):
            if key in stuck or (task.shared and task.shared[0] in lost):
                self._listener.warn(f"{'; '.join(health.troubles())}, so tasks are moved to the others")
                del self._running[key]
                future.release()
                self._first.appendleft(task)

    def _waiting_for(self) -> str | None:
        now = time.monotonic()
        if now - self._finished_at < _STALL_SECONDS or not self._running:
            return None
        oldest, states = (
            min(self._running.values(), key=lambda running: running.since),
            self._connection.describe(),
        )
        what = f"{plural(len(self._running), 'task')}, the oldest being {oldest.task.about}"
        return f"Nothing has finished for {now - self._finished_at:,.0f} s. Waiting for {what}. {states}"

    def _after_loss(self, task: Task, error: Exception, raised_by_task: bool) -> None:
        """The scheduler restarted or went away, or the result's worker left, froze or is broken."""
        self._connection.check(now=True)
        self._rescue()
        task.losses += 1
        if raised_by_task or task.losses > _MOST_LOSSES:
            raise RunError(f"the cluster could not complete a task: {error!r}")
        self._first.append(task)

    def _after_death(self, task: Task, worker: str, memory_limit: int | None) -> None:
        """Dask blames every task that it had given to the dead worker."""
        self._listener.warn(f"lost the worker {worker}; its work is retried")
        self._dead_in_a_row.add(worker)
        if len(self._dead_in_a_row) >= _DEATHS_IN_A_ROW + 2 * self._most_workers:
            raise RunError(
                f"{len(self._dead_in_a_row)} workers died in a row with no task done. "
                "The last had a memory limit of "
                f"{(memory_limit or 0) / 1e6:,.0f} MB. Give each about 1 GB, "
                "and in a queue enough time to start"
            )
        task.deaths += 1
        if task.deaths < _DEATHS_TO_SUSPECT:
            self._first.append(task)
        elif pieces := task.divide():
            for piece in pieces:
                piece.deaths = _DEATHS_TO_SUSPECT - 1
            self._first += pieces
        elif task.deaths < _DEATHS_TO_BLAME:
            self._suspects.append(task)
        else:
            task.on_failure("it keeps killing its worker, even when run alone. Is memory short?")
