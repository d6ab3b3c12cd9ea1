"""Runs tasks in this process or on a Dask cluster. A long run may begin here and move to local workers."""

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
"""The text recorded in place of a worker's address for a task that ran in the client's own process."""

_STALL_LINE_SECONDS = 60.0
"""The least number of seconds between two messages saying that no task has finished for a while."""

_SECONDS_BEFORE_WORKERS = 2.0
"""The seconds that a run with no configured cluster works in this process before starting local workers."""
_SECONDS_OF_A_SHORT_RUN = 6.0
"""The length, in seconds, of a run so short that starting local Dask workers would only slow it down.

Workers start only once the time worked exceeds this length times the finished share of the run. For example,
a run that is half done starts no workers in its first 3 seconds.
"""


class Log(Protocol):
    """The methods through which an executor shows messages and warnings to the user."""

    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def say_activity(self, text: str) -> None: ...

    def capturing_dask(self) -> contextlib.AbstractContextManager[None]: ...


class Cluster(NamedTuple):
    """A description of the Dask cluster that a run may use. The cluster need not have started yet."""

    settings: ClusterSettings
    client: Any
    """The Dask client that the user has passed in, or None if the run has to make its own."""
    is_asked_for: bool
    """Whether the user asked for a cluster. If not, local workers start only if the run turns out long."""
    job_logs: Path
    """The folder in which the jobs of a batch queue leave their logs."""


class Executor(contextlib.ExitStack):
    """Runs tasks in this process or on Dask, and yields their results.

    If the executor starts a cluster, closing the executor stops that cluster.
    """

    def __init__(self, log: Log, cluster: Cluster | None = None) -> None:
        """Prepare to run tasks, without starting a cluster yet.

        If `cluster` is None, every task runs in this process.
        """
        super().__init__()
        self._log, self._cluster = log, cluster
        self._dispatcher: Dispatcher | None = None
        self._clean_ups: list[Callable[[], None]] = []
        self._waiting: deque[Task] = deque()
        self._shared: tuple[str, bytes] | None = None
        self._seconds_here, self._told_stall_at = 0.0, -math.inf
        self.waiting_for: str | None = None
        """A message that says what the run is waiting for, or None if tasks are finishing as usual."""

    @property
    def n_idle_threads(self) -> int:
        """The number of worker threads minus the number of unfinished tasks, or 0 if that is negative.

        If the user asked for a cluster that has no workers yet, each configured worker counts as one thread.
        """
        threads = self._dispatcher.threads if self._dispatcher else 0
        if not threads and self._cluster and self._cluster.is_asked_for:
            threads = self._cluster.settings.workers or 2
        return max(threads - self._n_unfinished, 0)

    @property
    def n_workers(self) -> int:
        """The number of Dask workers that can take tasks. It is 0 while tasks run in this process."""
        return self._dispatcher.n_workers if self._dispatcher else 0

    def finally_everywhere(self, clean_up: Callable[[], None]) -> None:
        """Arrange to call `clean_up` in this process and on every worker when the executor is closed."""
        self._clean_ups.append(clean_up)
        self.callback(clean_up)

    def results(
        self,
        tasks: Iterable[Task],
        may_start_cluster: bool = True,
        on_each_step: Callable[[], None] = lambda: None,
        share_done: Callable[[], float] = lambda: 0.0,
    ) -> Iterator[Result]:
        """Run the tasks, and any that the method `add` queues meanwhile, and yield each result as it arrives.

        The next task is taken from `tasks` only when there is room to run it. A task that fails yields a
        result that holds a TaskFailed error. But a bad input raises InputError, and a run that cannot go on
        raises RunError.

        `share_done` returns the finished share of the run, from 0 to 1. It is used to avoid starting workers
        when a short run is nearly over.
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
        """Queue further tasks while the method `results` is running, such as work left over from a task.

        These tasks go ahead of any that `results` has not yet taken from its own iterable of tasks.
        """
        self._waiting.extend(tasks)

    def run_all(self, tasks: Sequence[Task], may_start_cluster: bool = True) -> list[Result]:
        """Run the tasks, and return their results in the tasks' order.

        The tasks must not be divisible into smaller ones, since each needs a result of its own.
        """
        results = {result.task: result for result in self.results(tasks, may_start_cluster)}
        return [results[task] for task in tasks]

    @property
    def _n_unfinished(self) -> int:
        return len(self._waiting) + (self._dispatcher.n_running if self._dispatcher else 0)

    @property
    def _window(self) -> int:
        """The largest number of unfinished tasks to hold at once, counting both waiting and running ones."""
        return self._dispatcher.window if self._dispatcher else 2

    def _wants_workers(self, cluster: Cluster, share_done: float) -> bool:
        """Return whether to start the cluster: either the user asked for it, or the run has proved long."""
        patience = max(_SECONDS_BEFORE_WORKERS, _SECONDS_OF_A_SHORT_RUN * share_done)
        is_long = self._seconds_here > patience and len(self._waiting) > 1
        return cluster.is_asked_for or (is_long and usable_cores() > 1)

    def _settle(self, result: Result) -> Iterator[Result]:
        """Yield the result, or queue smaller tasks instead if its task failed and can be divided.

        Dividing a failed task lets a bad sentence fail alone. A task whose input the workers cannot read is
        first run again in this process. Any error other than TaskFailed is raised.
        """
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
        """Run a task in this process, and return its result.

        The time taken is added up, since local workers are started once a run has worked here long enough.
        """
        if task.shared and (not self._shared or self._shared[0] != task.shared.name):
            self._shared = task.shared.name, task.shared.load()
        arguments = [self._shared[1]] if task.shared and self._shared else []
        name, started, clock = new_task_name(), time.time(), working_clock()
        value, error = call_work(name, task.work, *arguments)
        seconds = working_clock() - clock
        self._seconds_here += seconds
        return Result(task, value, error, TaskRecord(name, THIS_PROCESS, started, seconds))

    def _tell(self, waiting_for: "Wait | None") -> None:
        """Show the user what the run is waiting for, repeating a message about a stall only now and then."""
        self.waiting_for = waiting_for and waiting_for.text
        if waiting_for and not waiting_for.is_a_stall:
            self._log.say_activity(waiting_for.text)
        elif waiting_for and time.monotonic() - self._told_stall_at > _STALL_LINE_SECONDS:
            self._told_stall_at = time.monotonic()
            self._log.say(waiting_for.text)

    def _start(self, cluster: Cluster) -> None:
        """Start or connect to the Dask cluster, and arrange to clean up when the executor is closed."""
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
    """Return the number of CPU cores that this process is allowed to run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
