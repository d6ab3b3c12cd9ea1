"""Choosing where a run's tasks go: to this process, to Dask, or first to one and then to the other."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from localopt.config.schema import ClusterSettings
from localopt.executors.in_process import run_in_process
from localopt.executors.tasks import Listener, TaskQueue
from localopt.jit.activity import working_clock

if TYPE_CHECKING:
    from localopt.executors.dask.connection import Connection

_START_SECONDS = 3.5
"""Roughly what it takes to load Dask and to start local workers."""
_LONGEST_ALONE = 10.0
"""After so many seconds of work in this process, the estimates of what is left are no longer trusted."""


class Log(Protocol):
    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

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


class Executor(contextlib.ExitStack):
    """Runs queues of tasks. A cluster starts when its first task is due, and stops when this is closed."""

    def __init__(self, log: Log, cluster: Cluster | None = None) -> None:
        """With no cluster, every task runs in this process."""
        super().__init__()
        self._log, self._cluster = log, cluster
        self._connection: Connection | None = None

    @property
    def threads(self) -> int:
        """How many tasks can run at once, or will once the cluster is up."""
        if not self._cluster or not (self._connection or self._cluster.is_asked_for):
            return 1
        return max(self._cluster.settings.workers or 1, self._connection.threads if self._connection else 2)

    def run(self, queue: TaskQueue, listener: Listener, may_start_cluster: bool = True) -> None:
        """Run the tasks, and all that their results call for."""
        started = working_clock()

        def should_hand_over() -> bool:
            if not self._cluster:
                return False
            if self._connection or (may_start_cluster and self._cluster.is_asked_for):
                return True
            return may_start_cluster and would_workers_pay(queue.seconds_left(), working_clock() - started)

        if run_in_process(queue, listener, should_hand_over):
            return
        from localopt.executors.dask.dispatch import Dispatcher  # Dask takes a second to load.

        assert self._cluster
        Dispatcher(
            self._connect(self._cluster), queue, self._cluster.prepare_worker, listener, self._log.warn
        ).run()

    def _connect(self, cluster: Cluster) -> "Connection":
        from localopt.executors.dask.connection import connect

        if self._connection is None:
            if cluster.client is None:
                self.enter_context(self._log.capturing_dask())
            if not cluster.is_asked_for:
                self._log.say("Starting local workers for the rest of the run")
            self._connection = self.enter_context(
                connect(cluster.settings, cluster.client, cluster.job_logs, self._log.say)
            )
        return self._connection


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
