"""The executor that is a loop in this process."""

import time
from collections.abc import Callable

from localopt.executors.tasks import Listener, Task, TaskQueue, TaskRecord, attempt, new_task_name
from localopt.jit.activity import working_clock

THIS_PROCESS = "this process"
"""What a task record has in the place of a worker's address."""


def run_in_process(queue: TaskQueue, listener: Listener, should_stop: Callable[[], bool]) -> bool:
    """Run the tasks one after the other. Returns False if it stopped with some left in the queue."""
    shared: dict[str, bytes] = {}
    while True:
        task = queue.pop()
        if task is None:
            return True
        if should_stop():
            queue.add([task])
            return False
        if task.shared and task.shared[0] not in shared:  # Only the latest is kept.
            shared = {task.shared[0]: task.shared[1]()}
        _run(task, queue, list(shared.values()) if task.shared else [])
        listener.tick(0, None)


def _run(task: Task, queue: TaskQueue, shared: list[bytes]) -> None:
    name, started, clock = new_task_name(), time.time(), working_clock()
    outcome, content = attempt(name, task.work, *shared)
    queue.settle(task, outcome, content, TaskRecord(name, THIS_PROCESS, started, working_clock() - clock))
