"""What both executors work with: tasks and their results."""

import contextvars
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from localopt.errors import InputError, NotEnoughMemory, RunError, TaskFailed

current_task: contextvars.ContextVar[str] = contextvars.ContextVar("current_task")
"""The name of the task that this thread is running."""


class Shared(NamedTuple):
    """A large argument that many tasks have, such as a trained model. It is sent to the cluster once."""

    name: str
    load: Callable[[], bytes]


class Task(ABC):
    """Some work. The task stays on the client, and only `work` is sent to a worker."""

    about: str
    """For messages about what the run is waiting for."""
    dataset: str
    """The name of the dataset that it works on, for the message of a bad input."""
    shared: Shared | None = None
    """If there is one, `work` is called with its bytes."""
    n_pieces = 1
    """The most threads that could share its work."""

    @property
    @abstractmethod
    def work(self) -> Callable[..., Any]:
        """What runs, in this process or on a worker. It must be safe to run twice."""

    def work_without_files(self) -> Callable[..., Any] | None:
        """The same for a worker that sees no files. None means that the client has to run the task."""
        return self.work

    def divided(self) -> Sequence["Task"]:
        """Smaller tasks that do the same, so that a failure can be narrowed down. There may be none."""
        return []


@dataclass(eq=False)
class Call(Task):
    """A task that is just a function, which may read files."""

    function: Callable[..., Any]
    about: str
    dataset: str
    shared: Shared | None = None

    @property
    def work(self) -> Callable[..., Any]:
        return self.function

    def work_without_files(self) -> None:
        return None


class TaskRecord(NamedTuple):
    """Where and when a task ran, for the task table."""

    task: str
    worker: str
    started: float
    seconds: float


class Result(NamedTuple):
    """A task that has ended, with either a value or an error."""

    task: Task
    value: Any = None
    error: Exception | None = None
    record: TaskRecord | None = None


def new_task_name() -> str:
    """A fresh name, under which Dask can hold no stale result."""
    return f"localopt-{uuid.uuid4().hex}"


def call_work(name: str, work: Callable[..., Any], *shared: bytes) -> tuple[Any, Exception | None]:
    """Do a task's work, and return its value and its error.

    Errors are our own types, which can be pickled.
    """
    current_task.set(name)
    try:
        return work(*shared), None
    except NotEnoughMemory as error:
        return None, TaskFailed(str(error))
    except (InputError, RunError, TaskFailed) as error:
        return None, error
    except MemoryError:
        return None, TaskFailed("the worker ran out of memory. Lower count.max_states")
    except Exception as error:
        return None, TaskFailed(f"{type(error).__name__}: {error}")
