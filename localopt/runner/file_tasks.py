"""The tasks that digest and list a run's input files."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from localopt.datasets.inputs import FileWork
from localopt.errors import InputError, RunError, UnseenInput
from localopt.executors.executor import Executor
from localopt.executors.tasks import Listener, Task, TaskQueue, TaskRecord

_SECONDS_WORTH_A_CLUSTER = 0.05
"""Less work than this is done in this process, where a fault in a small file shows at once."""


class FileTasks:
    """Called with some work on files, it gives each one's result, or the InputError that it raised."""

    def __init__(self, executor: Executor, listener: Listener) -> None:
        self._executor, self._listener = executor, listener
        self.may_start_cluster = True
        """False where the run will probably find all its results stored, and so need no cluster at all."""

    def __call__(self, works: Sequence[FileWork]) -> list[Any]:
        results: dict[FileWork, Any] = {}
        queue = TaskQueue()
        queue.add(_task(work, results) for work in works)
        is_worth_it = self.may_start_cluster and queue.seconds_left() > _SECONDS_WORTH_A_CLUSTER
        self._executor.run(queue, self._listener, may_start_cluster=is_worth_it)
        return [results[work] for work in works]


def _task(work: FileWork, results: dict[FileWork, Any]) -> Task:
    def on_result(result: Any, record: TaskRecord) -> None:
        results[work] = result if isinstance(result, InputError) else work.received(result)

    def on_failure(reason: str) -> None:
        raise RunError(f"{work.about} failed: {reason}")

    return Task(
        functools.partial(_result_or_fault, work),
        on_result,
        on_failure,
        work.about,
        work.seconds,
        with_bytes=lambda: functools.partial(_result_or_fault, work.with_bytes()),
    )


def _result_or_fault(work: Callable[[], Any]) -> Any:
    """A fault is raised later, by the dataset that asks for the result, so that the message names it."""
    try:
        return work()
    except UnseenInput:
        raise
    except InputError as error:
        return error
