"""What both executors work with: tasks, and the ways in which they end."""

import contextvars
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from localopt.errors import InputError, NotEnoughMemory, RunError, UnseenInput
from localopt.garbage import fewer_collections

current_task: contextvars.ContextVar[str] = contextvars.ContextVar("current_task")
"""The name of the task that this thread is running."""


class Shared(NamedTuple):
    """A large argument that many tasks have. It travels once."""

    name: str
    load: Callable[[], bytes]


class Task(ABC):
    """Some work, as plain data. It stays on the client, and only `work` travels."""

    about: str
    """For telling what is being waited for."""
    seconds: float = 0.0
    """Roughly how long it will take."""
    shared: Shared | None = None
    """If there is one, `work` is called with its bytes."""
    is_too_large_to_send: bool = False
    """Whether it should be divided before it goes with the bytes of its files."""

    @property
    @abstractmethod
    def work(self) -> Callable[..., Any]:
        """What runs, in this process or on a worker. It must be safe to run twice."""

    def divided(self) -> list["Task"]:
        """Smaller tasks that do the same, or none."""
        return []


@dataclass(eq=False)
class Call(Task):
    """A task that is just a function."""

    function: Callable[..., Any]
    about: str
    seconds: float = 0.0
    shared: Shared | None = None

    @property
    def work(self) -> Callable[..., Any]:
        return self.function


class TaskRecord(NamedTuple):
    task: str
    worker: str
    started: float
    seconds: float


class Ending(Enum):
    DONE = auto()
    FAILED = auto()
    """With an error of its own, which other tasks need not share."""
    REFUSED = auto()
    """With a fault of the input."""
    UNSEEN = auto()
    """Without seeing the input."""
    STOPPED = auto()
    """With a fault that stops the run."""


class Ended(NamedTuple):
    task: Task
    how: Ending
    content: Any
    """The result, or else the error."""
    record: TaskRecord | None = None


@dataclass(eq=False)
class Attempt:
    """A task that is waiting or running, with the faults of the cluster that it has met."""

    task: Task
    needs_bytes: bool = False
    deaths: int = 0
    losses: int = 0
    times_cut_short: int = 0


def new_task_name() -> str:
    """A fresh name, under which Dask can hold no stale result."""
    return f"localopt-{uuid.uuid4().hex}"


def attempt(name: str, work: Callable[..., Any], *shared: bytes) -> tuple[Ending, Any]:
    """Do a task's work. Returns how it ended, with its result or else an error of ours that can travel."""
    current_task.set(name)
    try:
        with fewer_collections():
            return Ending.DONE, work(*shared)
    except UnseenInput as error:
        return Ending.UNSEEN, error
    except InputError as error:
        return Ending.REFUSED, error
    except NotEnoughMemory as error:
        return Ending.FAILED, RunError(str(error))
    except MemoryError:
        return Ending.FAILED, RunError("the worker ran out of memory. Lower count.max_states")
    except RunError as error:
        return Ending.STOPPED, error
    except Exception as error:
        return Ending.FAILED, RunError(f"{type(error).__name__}: {error}")
