"""Choosing where a run's tasks go: to this process, to Dask, or first to one and then to the other."""

import contextlib
import itertools
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from localopt.config.schema import ClusterSettings
from localopt.errors import TaskFailed, UnseenInput, in_dataset
from localopt.executors.tasks import Result, Task, TaskRecord, call_work, new_task_name
from localopt.jit.activity import working_clock

if TYPE_CHECKING:
    from localopt.executors.dask.dispatch import Dispatcher, Wait

THIS_PROCESS = "this process"
"""What a task record has in the place of a worker's address."""

_STALL_LINE_SECONDS = 60.0

_SECONDS_BEFORE_WORKERS = 2.0
"""A run that names no cluster takes on local workers once its tasks have kept it busy for so long."""
_SECONDS_OF_A_SHORT_RUN = 6.0
"""A run that takes no more seconds than this in all would only lose by starting workers.

So a run that is half done waits for half of this time, and one that is nearly done for nearly all of it.
"""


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
    """If it is not, it is a local one that starts only when the run proves long."""
    job_logs: Path


class Executor(contextlib.ExitStack):
    """Runs tasks, and gives their results. A cluster that it starts stops when it is closed."""

    def __init__(self, log: Log, cluster: Cluster | None = None) -> None:
        """With no cluster, every task runs in this process."""
        super().__init__()
        self._log, self._cluster = log, cluster
        self._dispatcher: Dispatcher | None = None
        self._clean_ups: list[Callable[[], None]] = []
        self._waiting: deque[Task] = deque()
        self._shared: tuple[str, bytes] | None = None
        self._seconds_here, self._told_stall_at = 0.0, -math.inf
        self.waiting_for: str | None = None
        """What to tell the user, if nothing has ended for some time."""

    @property
    def n_idle_threads(self) -> int:
        """The threads beyond the number of unfinished tasks. At first, the config says how many there are."""
        threads = self._dispatcher.threads if self._dispatcher else 0
        if not threads and self._cluster and self._cluster.is_asked_for:
            threads = self._cluster.settings.workers or 2
        return max(threads - self._n_unfinished, 0)

    @property
    def n_workers(self) -> int:
        """0 while the tasks run in this process."""
        return self._dispatcher.n_workers if self._dispatcher else 0

    def finally_everywhere(self, clean_up: Callable[[], None]) -> None:
        """When the executor is closed, call a function in this process and on every worker."""
        self._clean_ups.append(clean_up)
        self.callback(clean_up)

    def results(
        self,
        tasks: Iterable[Task],
        may_start_cluster: bool = True,
        on_each_step: Callable[[], None] = lambda: None,
        share_done: Callable[[], float] = lambda: 0.0,
    ) -> Iterator[Result]:
        """Run the tasks, and any that `add` brings meanwhile. Results come in the order in which they end.

        A task is taken from `tasks` only when there is room for it. A result's only error is TaskFailed:
        a bad input raises InputError, and a run that cannot go on raises RunError. `share_done` gives
        the finished share of the run, from 0 to 1, so that no workers are started for the end of a short one.
        """
        upcoming = iter(tasks)
        while True:
            self._waiting.extend(itertools.islice(upcoming, max(self._window - self._n_unfinished, 0)))
            if not self._n_unfinished:
                return
            if (
                may_start_cluster
                and self._cluster
                and not self._dispatcher
                and self._wants_workers(self._cluster, share_done())
            ):
                self._start(self._cluster)
            elif self._dispatcher:
                for result in self._dispatcher.step(self._waiting, is_all=self._n_unfinished < self._window):
                    yield from self._settle(result)
                self._tell(self._dispatcher.waiting_for())
            else:
                yield from self._settle(self._run_here(self._waiting.popleft()))
            on_each_step()

    def add(self, tasks: Sequence[Task]) -> None:
        """Add tasks that a result calls for. They run before any more are taken from `tasks`."""
        self._waiting.extend(tasks)

    def run_all(self, tasks: Sequence[Task], may_start_cluster: bool = True) -> list[Result]:
        """The results of some tasks that cannot be divided, in the order of the tasks."""
        results = {result.task: result for result in self.results(tasks, may_start_cluster)}
        return [results[task] for task in tasks]

    @property
    def _n_unfinished(self) -> int:
        return len(self._waiting) + (self._dispatcher.n_running if self._dispatcher else 0)

    @property
    def _window(self) -> int:
        """How many tasks are held at once."""
        return self._dispatcher.window if self._dispatcher else 2

    def _wants_workers(self, cluster: Cluster, share_done: float) -> bool:
        patience = max(_SECONDS_BEFORE_WORKERS, _SECONDS_OF_A_SHORT_RUN * share_done)
        is_long = self._seconds_here > patience and len(self._waiting) > 1
        return cluster.is_asked_for or (is_long and usable_cores() > 1)

    def _settle(self, result: Result) -> Iterator[Result]:
        """Give the result, unless its task failed and can be divided. A bad sentence thus fails alone."""
        if isinstance(result.error, UnseenInput) and self._dispatcher:
            result = self._run_here(result.task)
        if result.error and not isinstance(result.error, TaskFailed):
            with in_dataset(result.task.dataset):
                raise result.error
        smaller = result.task.divided() if result.error else []
        self.add(smaller)
        if not smaller:
            yield result

    def _run_here(self, task: Task) -> Result:
        if task.shared and (not self._shared or self._shared[0] != task.shared.name):
            self._shared = task.shared.name, task.shared.load()
        arguments = [self._shared[1]] if task.shared and self._shared else []
        name, started, clock = new_task_name(), time.time(), working_clock()
        value, error = call_work(name, task.work, *arguments)
        seconds = working_clock() - clock
        self._seconds_here += seconds
        return Result(task, value, error, TaskRecord(name, THIS_PROCESS, started, seconds))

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
        self._dispatcher = Dispatcher(connection, self._log.warn)
        self.callback(connection.call_on_workers, self._clean_ups)
        self.callback(self._dispatcher.release_all)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
