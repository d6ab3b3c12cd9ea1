"""Tasks and their results, which are the same whether a task runs in this process or on Dask."""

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
    """A large argument that many tasks need, such as a trained model. It is sent to the cluster once."""

    name: str
    load: Callable[[], bytes]


class Task(ABC):
    """A unit of work for an executor. The task stays on the client, and only its `work` goes to a worker."""

    about: str
    """A short description of the task, for messages that say what the run is waiting for."""
    dataset: str
    """The name of the dataset that the task works on, for the error message if its input is bad."""
    shared: Shared | None = None
    """A large argument that other tasks need too, or None. Its bytes are passed to the task's `work`."""
    n_pieces = 1
    """The largest number of threads that could be kept busy if the task's work were divided."""

    @property
    @abstractmethod
    def work(self) -> Callable[..., Any]:
        """The function that does the task, in this process or on a worker. It must be safe to run twice."""

    def work_without_files(self) -> Callable[..., Any] | None:
        """Return a function that does the task on a worker that cannot read the input files.

        Return None if there is no such function, in which case the client runs the task itself.
        """
        return self.work

    def divided(self) -> Sequence["Task"]:
        """Return smaller tasks that together do this task's work, or an empty list if it cannot be divided.

        After a failure, running the smaller tasks shows which part of the work caused it.
        """
        return []


@dataclass(eq=False)
class Call(Task):
    """A task that calls one function. It cannot be divided, and must run where its input files are."""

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
    """Where, when and for how long a task ran, as listed in the run's table of tasks."""

    task: str
    worker: str
    started: float
    seconds: float


class Result(NamedTuple):
    """The outcome of a task that has ended: either the value that it returned, or an error."""

    task: Task
    value: Any = None
    error: Exception | None = None
    record: TaskRecord | None = None


def new_task_name() -> str:
    """Return a task name that has never been used, so that Dask cannot hold an old result under it."""
    return f"localopt-{uuid.uuid4().hex}"


def call_work(name: str, work: Callable[..., Any], *shared: bytes) -> tuple[Any, Exception | None]:
    """Call a task's function, and return either (its value, None) or (None, the error that it raised).

    The error is always one of localopt's own types, since those can be pickled.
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
