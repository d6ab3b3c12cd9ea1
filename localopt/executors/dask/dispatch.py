"""Sends tasks to Dask, a limited number at a time, and retries those whose worker or result is lost."""

import asyncio
import itertools
import pickle
import queue
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from distributed import Future, KilledWorker

from localopt.errors import RunError, TaskFailed, UnseenInput
from localopt.executors.dask.connection import Connection
from localopt.executors.dask.remote import packed, remote_call, unfit_worker
from localopt.executors.tasks import Result, Shared, Task, TaskRecord, new_task_name
from localopt.wording import plural

_TASKS_PER_THREAD = 3
"""How many unfinished tasks Dask may hold for each worker thread, so that no thread waits for the client."""
_SPARE_TASKS = 2
"""How many extra unfinished tasks may be sent to Dask, on top of a fixed number per worker thread."""
_DEATHS_TO_SUSPECT = 2
"""The number of workers that must die while holding a task before the task is suspected of killing them.

A single death is usually not the task's fault. A suspected task is divided into smaller ones, or is run alone
if it cannot be divided.
"""
_DEATHS_TO_BLAME = _DEATHS_TO_SUSPECT + 2
"""The number of workers that must die while holding a task before the task is given up as failed.

For the last two attempts, the task runs with no other task beside it, so that the blame is clear.
"""
_DEATHS_IN_A_ROW = 6
"""The base number of worker deaths, with no task finishing in between, at which the run stops.

Twice the number of workers is added to it, so a cluster of 4 stops after 14 deaths. That many deaths are the
fault of the cluster, and not of the tasks.
"""
_MOST_LOSSES = 5
"""How many times a task is sent again because Dask lost it or its result, before the run stops."""
_MOST_CUTS = 3
"""The number of times that a batch job's time limit must interrupt a task for it to fail as too long."""
_MOST_SHARED = 4
"""How many large arguments that tasks share, such as trained models, are kept on the cluster at once."""
_POLL_SECONDS = 0.5
_QUIET_SECONDS = 2.0
"""The seconds without any finished task after which the workers are asked what they are busy with."""


@dataclass(eq=False)
class _Submission:
    """A task that has been given to Dask, with counts of how often it was lost or interrupted."""

    task: Task
    without_files: bool = False
    """Whether the task has to be sent in a form that needs no access to the input files."""
    deaths: int = 0
    """How many workers have died while they held the task."""
    losses: int = 0
    """How many times Dask has lost the task or its result for a reason other than a worker's death."""
    times_cut_short: int = 0
    """How many times the task was running when its worker retired or reached its job's time limit."""


class _Running(NamedTuple):
    future: Future
    submission: _Submission
    since: float


class Wait(NamedTuple):
    """An explanation for the user of why no task has finished for some time."""

    text: str
    is_a_stall: bool
    """Whether the wait is unexplained. It is False if a worker has said what it is busy with."""


class Dispatcher:
    """Sends tasks to a Dask cluster, collects their results, and retries the tasks that a fault has hit."""

    def __init__(
        self,
        connection: Connection,
        warn: Callable[[str], None],
    ) -> None:
        self._connection, self._warn = connection, warn
        self._running: dict[str, _Running] = {}
        self._finished: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._again: list[_Submission] = []
        """The tasks that are waiting to be sent to Dask again after a fault."""
        self._ended: list[Result] = []
        self._shared: dict[str, Future] = {}
        self._suspects: deque[_Submission] = deque()
        """The tasks that may have killed their workers, and are waiting to be run alone."""
        self._suspect_is_running = False
        self._worker_of: dict[str, str] = {}
        """The address of the worker on which each task was last seen running, by the task's name."""
        self._blind_workers: set[str] = set()
        """The addresses of the workers that have been unable to read an input file."""
        self._dead_in_a_row: set[str] = set()
        """The addresses of the workers that have died since a task last returned a result."""
        self._most_workers = 0
        self._finished_at = self._active_at = time.monotonic()
        self._activity: str | None = None

    @property
    def threads(self) -> int:
        return self._connection.threads

    @property
    def n_workers(self) -> int:
        return len(self._connection.health.fit)

    @property
    def n_running(self) -> int:
        """The number of unfinished tasks that have been sent to Dask, including those to be sent again."""
        return len(self._running) + len(self._suspects) + len(self._again)

    @property
    def window(self) -> int:
        """The largest number of unfinished tasks that Dask may hold at once."""
        return _SPARE_TASKS + _TASKS_PER_THREAD * max(self.threads, 1)

    def step(self, waiting: deque[Task], is_all: bool) -> list[Result]:
        """Send the tasks that there is room for, check on the workers, and return the results that are in.

        Args:
            waiting: The tasks that have not been sent yet. Those that are sent are removed from it.
            is_all: Whether no further tasks are known to follow, in which case a batch queue may be asked for
                fewer jobs.
        """
        sent = self._submit(self._next_submissions(waiting))
        self._collect(0 if sent or self._ended else _POLL_SECONDS)
        running = (running.submission for running in self._running.values())
        tasks = itertools.chain(waiting, (each.task for each in (*running, *self._suspects, *self._again)))
        # Tasks that have just ended count too, since their results may call for further tasks.
        tasks = itertools.chain(tasks, (result.task for result in self._ended))
        self._connection.need(sum(task.n_pieces for task in tasks) if is_all else None)
        if self._connection.check():
            self._look_after_tasks()
        ended, self._ended = self._ended, []
        return ended

    def release_all(self) -> None:
        """Tell Dask that no unfinished task, and no argument that tasks share, is wanted any more."""
        for running in self._running.values():
            running.future.release()
        self._running.clear()
        self._shared.clear()

    # Sending tasks.

    def _next_submissions(self, waiting: deque[Task]) -> list[_Submission]:
        """Take as many tasks as Dask has room for: first any to be retried, then new ones from `waiting`.

        A task that is suspected of killing its workers runs alone, so that a further death identifies it.
        """
        if self._running and (self._suspects or self._suspect_is_running):
            return []
        self._suspect_is_running = bool(self._suspects)
        if self._suspects:
            return [self._suspects.popleft()]
        room = min(self.window - len(self._running), len(self._again) + len(waiting))
        return [self._again.pop() if self._again else _Submission(waiting.popleft()) for _ in range(room)]

    def _submit(self, submissions: list[_Submission]) -> bool:
        """Send some tasks to Dask in one call, and return whether any was sent.

        A worker normally reads a task's input files itself. If it cannot, the client reads them and sends the
        data with the task.
        """
        connection, health = self._connection, self._connection.health
        all_are_blind = bool(self._blind_workers) and health.fit.keys() <= self._blind_workers
        where: dict[str, Any] = {}
        if health.unfit and health.fit:
            where = {"workers": list(health.fit), "allow_other_workers": True}
        sent, payloads = {}, []
        for submission in submissions:
            name, task = new_task_name(), submission.task
            submission.without_files |= all_are_blind
            work = task.work_without_files() if submission.without_files else task.work
            if work is None:
                self._ended.append(Result(task, error=UnseenInput(task.about)))
            else:
                sent[name] = submission
                payloads.append((packed((name, work)), task.shared))
        if not sent:
            return False
        with connection.guarded(), warnings.catch_warnings():
            # Dask advises scattering a large treebank or model, but scattered data is lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            calls = [
                remote_call(payload, *([self._share(shared, where)] if shared else []))
                for payload, shared in payloads
            ]
            functions, *arguments = zip(*calls, strict=True)
            futures = connection.client.map(functions[0], *arguments, key=list(sent), pure=False, **where)
            for (name, submission), future in zip(sent.items(), futures, strict=True):
                self._running[name] = _Running(future, submission, time.monotonic())
                future.add_done_callback(lambda done: self._finished.put(done.key))
        return True

    def _share(self, shared: Shared, where: dict[str, Any]) -> Future:
        """Return the future of a large argument that many tasks need, sending it to the cluster if need be.

        Only the few arguments that were used most recently are kept on the cluster.
        """
        future = self._shared.pop(shared.name, None)
        if future is None or future.status not in ("pending", "finished"):
            key = f"localopt_shared-{uuid.uuid4().hex}"
            future = self._connection.client.submit(bytes, shared.load(), key=key, **where)
        self._shared[shared.name] = future
        if len(self._shared) > _MOST_SHARED:
            del self._shared[next(iter(self._shared))]
        return future

    def _divide(self, submission: _Submission, deaths: int = 0) -> bool:
        """Queue smaller tasks in the place of this task, and return whether it could be divided.

        Each smaller task starts with `deaths` worker deaths counted against it.
        """
        smaller = [_Submission(task, submission.without_files, deaths) for task in submission.task.divided()]
        self._again += smaller
        return bool(smaller)

    # Taking results.

    def _collect(self, wait: float) -> None:
        """Wait up to `wait` seconds for a task to end, and then fetch and handle all outcomes that are in."""
        try:
            ended = [self._finished.get(timeout=wait)]
        except queue.Empty:
            return
        ended += [self._finished.get() for _ in range(self._finished.qsize())]
        names = [name for name in ended if name in self._running]
        futures = [self._running[name].future for name in names]
        with self._connection.guarded():
            answers = self._connection.client.sync(_answers, futures, self._connection.health.silence + 1)
        taken = [(name, self._running.pop(name), self._worker_of.pop(name, None)) for name in names]
        for (name, (future, submission, _), seen_on), answer in zip(taken, answers, strict=True):
            raised_by_task = future.status == "error"
            future.release()
            if isinstance(answer, KilledWorker):
                worker = answer.last_worker
                self._after_death(submission, worker.address, worker.memory_limit, seen_on)
            elif isinstance(answer, ImportError | AttributeError | str):
                raise unfit_worker("that joined", answer)
            elif isinstance(answer, BaseException):
                self._after_loss(submission, answer, raised_by_task)
            else:
                self._after_answer(name, submission, *answer)

    def _after_answer(
        self, name: str, submission: _Submission, worker: str, started: float, seconds: float, content: bytes
    ) -> None:
        """Record the result that a worker has returned for a task.

        If the worker could not read the task's input files, queue the task to be sent with its data instead.
        """
        value, fault = pickle.loads(content)
        self._finished_at, self._activity = time.monotonic(), None
        self._dead_in_a_row.clear()
        if isinstance(fault, UnseenInput) and not submission.without_files:
            self._blind_workers.add(worker)
            submission.without_files = True
            self._again.append(submission)
        else:
            self._ended.append(
                Result(submission.task, value, fault, TaskRecord(name, worker, started, seconds))
            )

    def _take_back(self, name: str) -> _Submission:
        """Stop waiting for the named task, and return it so that it can be sent again.

        A task that has begun cannot be stopped, but its result will be ignored.
        """
        running = self._running.pop(name)
        self._worker_of.pop(name, None)
        running.future.release()
        return running.submission

    def _give_up(self, submission: _Submission, reason: str) -> None:
        """End a task as failed, with `reason` as its error, and do not try it again."""
        self._ended.append(Result(submission.task, error=TaskFailed(reason)))

    # Watching the running tasks.

    def _look_after_tasks(self) -> None:
        """Retry the tasks whose workers have left or cannot work, and note where the others are running.

        If nothing has finished for a while, also ask the workers what they are busy with. This is called
        after each check of the workers' health.
        """
        connection, now = self._connection, time.monotonic()
        health = connection.health
        self._most_workers = max(self._most_workers, len(health.fit))
        # Dask silently restarts a retired worker's task, and would do so for ever if the task is too long.
        for name, worker in list(self._worker_of.items()):
            has_left = worker not in health.fit and worker not in health.unfit
            if has_left and self._running[name].future.status == "pending":
                self._after_cut(self._take_back(name))
        if self._running and health.fit:
            seen = self._worker_of | connection.executing()
            self._worker_of = {name: worker for name, worker in seen.items() if name in self._running}
        self._move_stuck_tasks()
        if self._running and health.fit and now - self._finished_at > _QUIET_SECONDS:
            self._activity = connection.activity()
            self._active_at = now if self._activity else self._active_at

    def _move_stuck_tasks(self) -> None:
        """Queue again every task that depends on a paused or frozen worker, if another worker can take it."""
        health = self._connection.health
        if not health.unfit or not health.fit:
            return
        stuck = self._connection.keys_on(list(health.unfit))
        lost = {name for name, future in self._shared.items() if future.key in stuck}
        self._shared = {name: future for name, future in self._shared.items() if name not in lost}
        for name, running in list(self._running.items()):
            shared = running.submission.task.shared
            if name in stuck or (shared and shared.name in lost):
                self._warn(f"{'; '.join(health.troubles())}, so tasks are moved to the others")
                self._again.append(self._take_back(name))

    def waiting_for(self) -> Wait | None:
        """Return an explanation of why no task has finished lately, or None if none is needed."""
        if self._activity:
            return Wait(self._activity, is_a_stall=False)
        if not self._running:
            return None
        oldest = next(iter(self._running.values()))
        quiet_seconds = time.monotonic() - max(self._finished_at, self._active_at, oldest.since)
        if quiet_seconds < self._connection.timeouts.stall:
            return None
        what = f"{plural(len(self._running), 'task')}, the oldest being {oldest.submission.task.about}"
        workers = self._connection.describe()
        return Wait(f"Nothing has finished for {quiet_seconds:,.0f} s. Waiting for {what}. {workers}", True)

    # Recovering from faults of the cluster.

    def _after_loss(self, submission: _Submission, error: BaseException, raised_by_task: bool) -> None:
        """Queue a task again after Dask has lost it or its result.

        That happens when the scheduler restarts or goes away, and when the worker that holds the result
        leaves, freezes or is broken. RunError is raised if the task has been lost too often, or if it raised
        `error` itself.
        """
        self._connection.check(now=True)
        self._move_stuck_tasks()
        submission.losses += 1
        if raised_by_task or submission.losses > _MOST_LOSSES:
            raise RunError(f"the cluster could not complete a task: {error!r}")
        self._again.append(submission)

    def _after_cut(self, submission: _Submission) -> None:
        """Handle a task that was interrupted because its worker retired, as at a batch job's time limit.

        The task is divided into smaller tasks if possible. Otherwise it is retried, and fails after a few
        such interruptions.
        """
        submission.times_cut_short += 1
        if self._divide(submission):
            return
        if submission.times_cut_short < _MOST_CUTS:
            self._again.append(submission)
            return
        lifetime = self._connection.lifetime
        limit = f", which leaves a worker {lifetime:,.0f} s" if lifetime else " or their --lifetime"
        self._give_up(
            submission,
            f"it was cut short {_MOST_CUTS} times as its workers reached the walltime{limit}. "
            "Raise the walltime, or lower count.max_states",
        )

    def _after_death(
        self, submission: _Submission, worker: str, memory_limit: int | None, seen_on: str | None
    ) -> None:
        """Decide what to do with a task after `worker`, to which Dask had assigned it, has died.

        At first the task is retried. After further deaths it is divided into smaller tasks, or else is run
        alone and finally fails. A worker that reached its batch job's time limit does not count as a death.

        `seen_on` is the worker on which the task was last seen running. It is needed because Dask blames
        every task that it had given to the dead worker, also those that had not begun.
        """
        if self._connection.left_on_time(worker):
            if seen_on == worker:
                self._after_cut(submission)
            else:
                self._again.append(submission)
            return

        self._warn(f"lost the worker {worker}; its work is retried")
        self._dead_in_a_row.add(worker)
        if len(self._dead_in_a_row) >= _DEATHS_IN_A_ROW + 2 * self._most_workers:
            raise RunError(
                f"{len(self._dead_in_a_row)} workers died in a row with no task done. "
                f"The last had a memory limit of {(memory_limit or 0) / 1e6:,.0f} MB. "
                "Give each worker about 1 GB of memory and, in a queue, enough walltime to start"
            )
        submission.deaths += 1
        if submission.deaths < _DEATHS_TO_SUSPECT:
            self._again.append(submission)
        elif self._divide(submission, deaths=_DEATHS_TO_SUSPECT - 1):
            return
        elif submission.deaths < _DEATHS_TO_BLAME:
            self._suspects.append(submission)
        else:
            self._give_up(submission, "it keeps killing its worker, even when run alone. Is memory short?")


async def _answers(futures: list[Future], timeout: float) -> list[Any]:
    """Return each future's result or exception, waiting up to `timeout` seconds for each request.

    The futures are awaited together, so that Dask fetches them in one request. One frozen worker holds up
    that whole request, so after a timeout each missing result is asked for alone.
    """
    waits = (asyncio.wait_for(future, timeout) for future in futures)
    answers = await asyncio.gather(*waits, return_exceptions=True)
    for index, future in enumerate(futures):
        if isinstance(answers[index], TimeoutError) and len(futures) > 1:
            (answers[index],) = await _answers([future], timeout)
    return answers
