"""Short tasks that travel together.

One client can feed only about a hundred tasks a second to Dask. So while there is work enough for every
worker of a large cluster, it sends several short tasks as one. Each keeps its own result and its own record.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

from localopt.executors.tasks import Task, TaskQueue, TaskRecord
from localopt.jit.activity import working_clock

_FEW_THREADS = 8
_SECONDS_PER_THREAD = 0.025
_LONGEST_SECONDS = 1.6
"""Longer ones would leave workers idle at the end of a run."""

Timed = tuple[Any, float, float]
"""A task's result, when it started, and how many seconds it took."""


def seconds_worth_sending(threads: int) -> float:
    """How long a task must be for the client to keep so many threads busy. For a few, any task will do."""
    if threads <= _FEW_THREADS:
        return 0.0
    return min(_SECONDS_PER_THREAD * threads, _LONGEST_SECONDS)


def bundle_seconds(queue: TaskQueue, threads: int) -> float:
    """How long a bundle may be. More than one thread's share of what is left would leave others idle."""
    return min(seconds_worth_sending(threads), queue.seconds_left() / max(threads, 1))


def next_bundle(queue: TaskQueue, seconds: float) -> Task | None:
    """The queue's next task, together with any short ones after it that fit into so many seconds.

    Short tasks arise a few at a time. Until they fill half a bundle, any other work goes before them.
    """
    first = queue.pop()
    if first is None or not first.may_be_bundled:
        return first
    tasks, filled_seconds = [first], first.seconds
    while True:
        upcoming = queue.peek()
        if not (upcoming and upcoming.may_be_bundled):
            break
        if filled_seconds + upcoming.seconds > seconds:
            break
        queue.pop()
        tasks.append(upcoming)
        filled_seconds += upcoming.seconds
    if filled_seconds < seconds / 2:
        other_work = queue.pop()
        if other_work:
            queue.add(tasks)
            return other_work
    return first if len(tasks) == 1 else _bundle(tasks, queue, seconds)


def _bundle(tasks: list[Task], queue: TaskQueue, seconds: float) -> Task:
    def on_result(results: list[Timed], record: TaskRecord) -> None:
        for place, (task, (result, started, taken)) in enumerate(zip(tasks, results, strict=False)):
            task.on_result(result, TaskRecord(f"{record.task}-{place}", record.worker, started, taken))
        queue.add(tasks[len(results) :])

    def on_failure(reason: str) -> None:
        for task in tasks:
            task.on_failure(reason)

    def take_apart() -> list[Task]:
        """After a fault each goes alone, so that only the one at fault fails."""
        for task in tasks:
            task.may_be_bundled = False
        return tasks

    return Task(
        functools.partial(run_in_turn, [task.work for task in tasks], seconds),
        on_result,
        on_failure,
        about=f"{tasks[0].about}, with {len(tasks) - 1:,} more",
        seconds=sum(task.seconds for task in tasks),
        divide=take_apart,
    )


def run_in_turn(works: list[Callable[[], Any]], seconds: float) -> list[Timed]:
    """A bundle's work. If it takes longer than was thought, the rest is left for other workers."""
    results, deadline = [], working_clock() + seconds
    for work in works:
        started, clock = time.time(), working_clock()
        results.append((work(), started, working_clock() - clock))
        if working_clock() > deadline:
            break
    return results
