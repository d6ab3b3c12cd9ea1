"""Keeping a bounded window of tasks on the cluster, and telling which of them kills workers."""

import pickle
import queue
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from distributed import Future, KilledWorker

from localopt.errors import RunError
from localopt.runner.cluster import Connection
from localopt.runner.remote import remote_entry, unwrap
from localopt.version import build_id

_WINDOW_TASKS = 128
_WINDOW_BYTES = 128 * 2**20
_DEATHS_TO_SUSPECT = 2
"""One death is most often a walltime. A task that meets a second is divided, or then run alone."""
_DEATHS_TO_BLAME = _DEATHS_TO_SUSPECT + 2
_MOST_LOSSES = 5
_POLL_SECONDS = 0.25
_FETCH_SECONDS = 60


class Receipt(NamedTuple):
    task: str
    worker: str
    started: float
    seconds: float


@dataclass
class Task:
    work: Callable[[], Any]
    """Runs on a worker."""
    on_result: Callable[[Any, Receipt], None]
    on_failure: Callable[[str], None]
    cost: float
    divide: Callable[[], list["Task"]] = field(default=list)
    """Smaller tasks that do the same, or none."""
    deaths: int = 0
    losses: int = 0


class Dispatcher:
    def __init__(
        self, connect: Callable[[], Connection], tick: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        """`connect` is first called when there is a task, and `tick` a few times a second."""
        self._connect, self._tick, self._warn = connect, tick, warn
        self._running: dict[str, tuple[Future, Task, int]] = {}
        self._ended: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._retries: deque[Task] = deque()
        self._suspects: deque[Task] = deque()
        self._suspect_is_running = False

    def run(self, tasks: Iterator[Task]) -> None:
        try:
            while True:
                task = self._next_task(tasks)
                if task:
                    self._submit(task)
                elif not self._running:
                    return
                self._collect(0 if task else _POLL_SECONDS)
                self._tick()
                self._connect().check()
        finally:
            for future, _, _ in self._running.values():
                future.release()
            self._running.clear()

    def _next_task(self, tasks: Iterator[Task]) -> Task | None:
        """A suspect waits for the other tasks to end, and they wait for it."""
        if self._running and (self._suspects or self._suspect_is_running or self._window_is_full()):
            return None
        self._suspect_is_running = bool(self._suspects)
        waiting = self._suspects or self._retries
        return waiting.popleft() if waiting else next(tasks, None)

    def _window_is_full(self) -> bool:
        needed = 2 * self._connect().threads
        if len(self._running) <= needed:
            return False
        held = sum(size for _, _, size in self._running.values())
        return len(self._running) >= needed + _WINDOW_TASKS or held >= _WINDOW_BYTES

    def _submit(self, task: Task) -> None:
        # Bytes pass through a scheduler that lacks this package, and a fresh key meets no stale result.
        payload, key = pickle.dumps(task.work, pickle.HIGHEST_PROTOCOL), f"localopt-{uuid.uuid4().hex}"
        connection = self._connect()
        with connection.guarded(), warnings.catch_warnings():
            # A large treebank must travel whole, and scattering it would lose it with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = connection.client.submit(
                remote_entry(), build_id(), payload, key=key, priority=task.cost, fifo_timeout="1h"
            )
            self._running[key] = future, task, len(payload)
            future.add_done_callback(lambda _: self._ended.put(key))

    def _collect(self, wait: float) -> None:
        try:
            key = self._ended.get(timeout=wait)
        except queue.Empty:
            return
        if key not in self._running:
            return
        future, task, _ = self._running.pop(key)
        try:
            answer = future.result(timeout=_FETCH_SECONDS)
        except KilledWorker as error:
            self._after_death(task, error.last_worker.address)
        except Exception as error:
            self._after_loss(task, error, raised_by_task=future.status == "error")
        else:
            worker, started, seconds, result = unwrap(answer)
            if isinstance(result, str):
                self._after_error(task, result)
            else:
                task.on_result(pickle.loads(result), Receipt(key, worker, started, seconds))
        finally:
            future.release()

    def _after_loss(self, task: Task, error: Exception, raised_by_task: bool) -> None:
        """The scheduler restarted or went away, the result's worker left, or the worker is broken."""
        self._connect().check(now=True)
        task.losses += 1
        if raised_by_task or task.losses > _MOST_LOSSES:
            raise RunError(f"the cluster could not complete a task: {error!r}")
        self._retries.append(task)

    def _after_death(self, task: Task, worker: str) -> None:
        """Dask blames every task that it had given to the dead worker."""
        self._warn(f"lost the worker {worker}; its work is retried")
        task.deaths += 1
        if task.deaths < _DEATHS_TO_SUSPECT:
            self._retries.append(task)
        elif pieces := task.divide():
            for piece in pieces:
                piece.deaths = _DEATHS_TO_SUSPECT - 1
            self._retries += pieces
        elif task.deaths < _DEATHS_TO_BLAME:
            self._suspects.append(task)
        else:
            task.on_failure("it keeps killing its worker, even when run alone. Is memory short?")

    def _after_error(self, task: Task, error: str) -> None:
        if pieces := task.divide():
            self._retries += pieces
        else:
            task.on_failure(error)
