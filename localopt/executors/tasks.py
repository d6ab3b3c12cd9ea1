"""What both executors work with: tasks, their outcomes, and the queue that they wait in."""

import contextvars
import heapq
import itertools
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from localopt.errors import InputError, NotEnoughMemory, RunError, UnseenInput
from localopt.garbage import fewer_collections

DONE, FAILED, REFUSED, UNSEEN, STOPPED = "done", "failed", "refused", "unseen", "stopped"
"""How a task ended: with a result, with an error of its own, with a fault of the input, without seeing the
input, or with a fault that stops the run."""

current_task: contextvars.ContextVar[str] = contextvars.ContextVar("current_task")
"""The name of the task that this thread is running."""


class TaskRecord(NamedTuple):
    task: str
    worker: str
    started: float
    seconds: float


@dataclass
class Task:
    work: Callable[..., Any]
    """What runs, in this process or on a worker. It must be safe to run twice."""
    on_result: Callable[[Any, TaskRecord], None]
    on_failure: Callable[[str], None]
    about: str
    """For telling what is being waited for."""
    seconds: float = 0.0
    """Roughly how long it will take. Of the tasks that wait, the longest goes first."""
    divide: Callable[[], list["Task"]] = field(default=list)
    """Smaller tasks that do the same, or none."""
    shared: tuple[str, Callable[[], bytes]] | None = None
    """The name of a large argument of `work` that many tasks share, and a way to get it. It travels once."""
    with_bytes: Callable[[], Callable[..., Any]] | None = None
    """If `work` reads files, this gives the same work with their bytes, for a worker that sees none."""
    is_too_large_to_send: bool = False
    """Whether it should be divided before it is sent with those bytes."""
    may_be_bundled: bool = False
    """Whether it may travel with others. It must then need neither a shared argument nor a file."""
    deaths: int = 0
    losses: int = 0
    times_cut_short: int = 0


class Listener(Protocol):
    def tick(self, workers: int, waiting_for: str | None) -> None:
        """Called a few times a second, or between two tasks that run in this process."""


class TaskSource(Protocol):
    """Makes tasks one at a time, so that a large run never holds them all."""

    def next_task(self) -> Task | None:
        """None if there is no task for now. The result of a running one may still call for more."""

    def seconds_left(self) -> float:
        """Roughly how long the tasks that it has not made yet would take one worker."""

    @property
    def is_exhausted(self) -> bool:
        """Whether it has made its last task."""


class TaskQueue:
    """The tasks that have not begun. Those that were added go before those of the source."""

    def __init__(self, source: TaskSource | None = None) -> None:
        self._source = source
        self._waiting: list[tuple[float, int, Task]] = []
        self._arrivals = itertools.count()
        self._waiting_seconds = 0.0

    def add(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            heapq.heappush(self._waiting, (-task.seconds, next(self._arrivals), task))
            self._waiting_seconds += task.seconds

    def pop(self) -> Task | None:
        if not self._waiting:
            return self._source.next_task() if self._source else None
        task = heapq.heappop(self._waiting)[-1]
        self._waiting_seconds -= task.seconds
        return task

    def peek(self) -> Task | None:
        """The next of the tasks that were added. It stays in the queue."""
        return self._waiting[0][-1] if self._waiting else None

    def seconds_left(self) -> float:
        return self._waiting_seconds + (self._source.seconds_left() if self._source else 0.0)

    def tasks_left(self) -> int | None:
        """How many tasks wait, or None while the source may still make some."""
        return len(self._waiting) if self._source is None or self._source.is_exhausted else None

    def settle(self, task: Task, outcome: str, content: Any, record: TaskRecord) -> None:
        """Act on what `attempt` gave. A task that failed is divided, so that a bad sentence fails alone."""
        if outcome == DONE:
            task.on_result(content, record)
        elif outcome in (REFUSED, UNSEEN):
            raise InputError(content)
        elif outcome == STOPPED:
            raise RunError(content)
        elif not self.add_divided(task):
            task.on_failure(content)

    def add_divided(self, task: Task) -> list[Task]:
        """Queue the smaller tasks that do the work of this one, and return them."""
        smaller = task.divide()
        self.add(smaller)
        return smaller


def new_task_name() -> str:
    """A fresh name, under which Dask can hold no stale result."""
    return f"localopt-{uuid.uuid4().hex}"


def attempt(name: str, work: Callable[..., Any], *shared: bytes) -> tuple[str, Any]:
    """Do a task's work. Returns how it ended, with its result or else a message."""
    current_task.set(name)
    try:
        with fewer_collections():
            return DONE, work(*shared)
    except UnseenInput as error:
        return UNSEEN, str(error)
    except InputError as error:
        return REFUSED, str(error)
    except NotEnoughMemory as error:
        return FAILED, str(error)
    except MemoryError:
        return FAILED, "the worker ran out of memory. Lower count.max_states"
    except RunError as error:
        return STOPPED, str(error)
    except Exception as error:
        return FAILED, f"{type(error).__name__}: {error}"
