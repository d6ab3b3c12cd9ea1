"""Choosing where a run's tasks go: to this process, to Dask, or first to one and then to the other."""

import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from localopt.config.schema import ClusterSettings
from localopt.executors.tasks import Attempt, Ended, Ending, Task, TaskRecord, attempt, new_task_name
from localopt.jit.activity import working_clock

if TYPE_CHECKING:
    from localopt.executors.dask.dispatch import Dispatcher, Wait

THIS_PROCESS = "this process"
"""What a task record has in the place of a worker's address."""

_STALL_LINE_SECONDS = 60.0

_START_SECONDS = 3.5
"""Roughly what it takes to load Dask and to start local workers."""
_LONGEST_ALONE = 10.0
"""After so many seconds of work in this process, the estimates of what is left are no longer trusted."""


class Log(Protocol):
    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def say_activity(self, text: str) -> None: ...

    def capturing_dask(self) -> contextlib.AbstractContextManager[None]: ...


class Cluster(NamedTuple):
    """The cluster that a run may use."""

    settings: ClusterSettings
    client: Any
    """The user's own Dask client, or None."""
    is_asked_for: bool
    """If it is not, it is a local one that starts only once it would pay."""
    job_logs: Path
    prepare_worker: Callable[[int | None, int], None]
    """A worker calls it before each task, with its memory limit and its number of threads."""


class Outlook(NamedTuple):
    """What is known of the work that has not been submitted yet."""

    seconds: float
    """Roughly how long it would take one worker."""
    n_tasks: int | None
    """None while there may be any number."""
    may_start_cluster: bool = True


class Executor(contextlib.ExitStack):
    """Takes tasks, and gives them back when they have ended.

    A cluster that it starts stops when it is closed.
    """

    def __init__(self, log: Log, cluster: Cluster | None = None) -> None:
        """With no cluster, every task runs in this process."""
        super().__init__()
        self._log, self._cluster = log, cluster
        self._dispatcher: Dispatcher | None = None
        self._clean_ups: list[Callable[[], None]] = []
        self._waiting: deque[Attempt] = deque()
        self._shared: tuple[str, bytes] | None = None
        self._seconds_here, self._told_stall_at = 0.0, -math.inf
        self.waiting_for: str | None = None
        """What to tell the user, if nothing has ended for some time."""

    @property
    def threads(self) -> int:
        """How many tasks can run at once, or will once the cluster is up."""
        if not self._cluster or not (self._dispatcher or self._cluster.is_asked_for):
            return 1
        return max(self._cluster.settings.workers or 1, self._dispatcher.threads if self._dispatcher else 2)

    @property
    def n_workers(self) -> int:
        """0 while the tasks run in this process."""
        return self._dispatcher.n_workers if self._dispatcher else 0

    @property
    def n_under_way(self) -> int:
        return len(self._waiting) + (self._dispatcher.n_running if self._dispatcher else 0)

    @property
    def has_room(self) -> bool:
        return self.n_under_way < (self._dispatcher.window if self._dispatcher else 1)

    def finally_everywhere(self, clean_up: Callable[[], None]) -> None:
        """When the executor is closed, call a function in this process and on every worker."""
        self._clean_ups.append(clean_up)
        self.callback(clean_up)

    def submit(self, task: Task) -> None:
        self._waiting.append(Attempt(task))

    def collect(self, outlook: Outlook) -> list[Ended]:
        """Work or wait for a moment, and return the tasks that are done or have failed for good.

        Raises InputError if a task has refused its input, and RunError if the run cannot go on.
        """
        if self._cluster and not self._dispatcher and outlook.may_start_cluster:
            seconds_left = outlook.seconds + sum(own.task.seconds for own in list(self._waiting)[1:])
            if self._cluster.is_asked_for or would_workers_pay(seconds_left, self._seconds_here):
                self._start(self._cluster)
        if self._dispatcher:
            ended = self._dispatcher.step(self._waiting, outlook.n_tasks)
            self._tell(self._dispatcher.waiting_for())
        else:
            ended = [self._run_here(self._waiting.popleft().task)]
        return [settled for own in ended for settled in self._settled(own)]

    def run_all(self, tasks: Sequence[Task], may_start_cluster: bool) -> list[Ended]:
        """Run some tasks that call for no others. They come back in their order, and none is divided."""
        self._waiting.extend(map(Attempt, sorted(tasks, key=lambda task: -task.seconds)))
        ended: dict[Task, Ended] = {}
        while self.n_under_way:
            ended |= {own.task: own for own in self.collect(Outlook(0.0, None, may_start_cluster))}
        return [ended[task] for task in tasks]

    def _settled(self, ended: Ended) -> list[Ended]:
        """A task that failed is divided, so that a bad sentence fails alone."""
        if ended.how is Ending.UNSEEN and self._dispatcher:  # No worker can do it, even with the bytes.
            ended = self._run_here(ended.task)
        if ended.how not in (Ending.DONE, Ending.FAILED):
            raise ended.content
        smaller = ended.task.divided() if ended.how is Ending.FAILED else []
        self._waiting.extend(map(Attempt, smaller))
        return [] if smaller else [ended]

    def _run_here(self, task: Task) -> Ended:
        if task.shared and (not self._shared or self._shared[0] != task.shared.name):
            self._shared = task.shared.name, task.shared.load()
        name, started, clock = new_task_name(), time.time(), working_clock()
        how, content = attempt(name, task.work, *(self._shared[1:] if task.shared and self._shared else ()))
        seconds = working_clock() - clock
        self._seconds_here += seconds
        return Ended(task, how, content, TaskRecord(name, THIS_PROCESS, started, seconds))

    def _tell(self, waiting_for: "Wait | None") -> None:
        self.waiting_for = waiting_for and waiting_for.text
        if waiting_for and not waiting_for.is_a_stall:
            self._log.say_activity(waiting_for.text)
        elif waiting_for and time.monotonic() - self._told_stall_at > _STALL_LINE_SECONDS:
            self._told_stall_at = time.monotonic()
            self._log.say(waiting_for.text)

    def _start(self, cluster: Cluster) -> None:
        from localopt.executors.dask.connection import connect  # Dask takes a second to load.
        from localopt.executors.dask.dispatch import Dispatcher

        if cluster.client is None:
            self.enter_context(self._log.capturing_dask())
        if not cluster.is_asked_for:
            self._log.say("Starting local workers for the rest of the run")
        connection = self.enter_context(
            connect(cluster.settings, cluster.client, cluster.job_logs, self._log.say)
        )
        self._dispatcher = Dispatcher(connection, cluster.prepare_worker, self._log.warn)
        self.callback(connection.call_on_workers, self._clean_ups)
        self.callback(self._dispatcher.release_all)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def would_workers_pay(seconds_left: float, seconds_spent: float) -> bool:
    """Whether local workers would save more time on the tasks after the next one than they take to start."""
    cores = usable_cores()
    if cores == 1:
        return False
    seconds_saved = seconds_left * (1 - 1 / cores)
    return seconds_saved > _START_SECONDS or (
        seconds_spent > _LONGEST_ALONE and seconds_saved > _START_SECONDS / 10
    )
