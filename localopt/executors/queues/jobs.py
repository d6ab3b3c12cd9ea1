"""Workers as jobs of SLURM, PBS, SGE or LSF, kept up by dask-jobqueue's adaptive scaling."""

import contextlib
import inspect
import itertools
import math
import queue
import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from distributed import Adaptive, Scheduler, SchedulerPlugin, Security

from localopt.config.schema import ClusterSettings
from localopt.errors import InputError, RunError
from localopt.executors.queues.job_deaths import LOOPBACK_ADVICE, Deaths
from localopt.executors.queues.job_script import JobOptions
from localopt.files.outputs import writing
from localopt.wording import plural


def job_of(worker: object) -> str:
    """A job is named `jobN`, and dask-jobqueue calls its workers `jobN` or `jobN-0`, `jobN-1` and so on."""
    return str(getattr(worker, "name", worker)).partition("-")[0]


class _Arrivals(SchedulerPlugin):
    """The name of every worker that joins, as one may come and go between two looks at the cluster."""

    def __init__(self) -> None:
        self.names: queue.SimpleQueue[str] = queue.SimpleQueue()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.names.put(str(scheduler.workers[worker].name))


class _ByDemand(Adaptive):
    """Dask sees only our window of tasks, so the run says how many workers it wants."""

    cluster: Any
    wanted = 0

    async def target(self) -> int:
        return self.wanted

    async def workers_to_close(self, target: int) -> list[str]:
        """Only whole jobs with nothing to do, since a task that is stopped starts over."""
        names: list[str] = self.cluster.scheduler.workers_to_close(
            key=job_of, attribute="name", minimum=target
        )
        return names


class QueueJobs:
    def __init__(self, settings: ClusterSettings, logs: Path) -> None:
        """Checks the options, and submits nothing."""
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError(
                f"cluster.kind: {settings.kind!r} needs dask-jobqueue. Install localopt with its extra "
                "`cluster`, or run: pip install dask-jobqueue"
            ) from None
        self._kind, self._logs, self._timeouts = settings.kind, logs, settings.timeouts
        self._class = getattr(dask_jobqueue, f"{settings.kind.upper()}Cluster")
        try:
            self._options = JobOptions(settings.kind, settings.options, logs)
            self._sample = self._sample_job(set(inspect.signature(dask_jobqueue.JobQueueCluster).parameters))
        except (TypeError, ValueError, AttributeError, ArithmeticError, KeyError, OSError) as error:
            raise InputError(f"cluster.options: {error}") from None
        self._most_workers = self._whole_jobs(settings.workers or 1)
        self._last_seen: dict[str, float] = {}
        self._arrivals = _Arrivals()
        self.cluster: Any = None
        self.lifetime: float | None = None

    def _sample_job(self, for_cluster: set[str]) -> Any:
        for_cluster -= {"interface", "protocol", "security", "config_name"}
        arguments = {key: value for key, value in self._options.arguments.items() if key not in for_cluster}
        if arguments.get("security") is True:
            arguments["security"] = Security(
                tls_ca_file="CA-FILE", tls_worker_cert="CERT-FILE", tls_worker_key="KEY-FILE"
            )
        # A job makes its log folder as soon as it is described, and a dry run must leave nothing.
        logs = Path(self._options.queue_logs or ".")
        new_folders = [folder for folder in (logs, *logs.parents) if not folder.exists()]
        try:
            return self._class.job_cls("SCHEDULER-ADDRESS", name="WORKER-NAME", **arguments)
        finally:
            for folder in filter(Path.exists, new_folders):
                folder.rmdir()

    def job_script(self) -> str:
        return str(self._sample.job_script())

    def advice(self) -> str:
        return LOOPBACK_ADVICE if self._options.on_loopback else "Look at the queue and at the jobs' logs"

    def describe(self) -> list[str]:
        waiting = len(self._waiting()) - len(self._deaths)
        return [f"{plural(waiting, 'job')} in the queue or starting"] if waiting > 0 else []

    @contextlib.contextmanager
    def submitted(self, say: Callable[[str], None]) -> Iterator["QueueJobs"]:
        command = shlex.split(self._sample.submit_command)[0].rstrip("<")
        if not (program := shutil.which(command)):
            raise RunError(f"cluster.kind is {self._kind!r}, but this machine has no `{command}` command")
        if self._options.on_loopback:
            say("The scheduler listens on loopback. Jobs on other machines need cluster.options.interface")
        with writing(self._logs):
            shutil.rmtree(self._logs, ignore_errors=True)
            self._logs.mkdir(parents=True)
        queue_logs = Path(self._options.queue_logs or ".")
        self._say, self._deaths = (
            say,
            Deaths(
                self._kind, program, self._logs, queue_logs, self._options.on_loopback, self._timeouts.poll
            ),
        )
        # Dask would give a lost job's name to its replacement, and later cancel that in its place.
        names = (f"job{number}" for number in itertools.count())
        named = type(self._class.__name__, (self._class,), {"_new_worker_name": lambda *_: next(names)})
        try:
            self.cluster = named(**self._options.arguments)
        except (RuntimeError, OSError, ValueError, TypeError, ImportError) as error:
            raise RunError(f"the {self._kind} cluster did not start: {error}") from None
        try:
            self.cluster.scheduler.add_plugin(self._arrivals, name="localopt-arrivals")
            self._change(lambda: self.cluster.scale(self._most_workers))
            self._adaptive = self.cluster.adapt(
                Adaptive=_ByDemand, interval="1s", wait_count=math.ceil(self._timeouts.idle)
            )
            self.need(None)
            yield self
        finally:
            with contextlib.suppress(AssertionError):  # Dask asserts that even a refused job was closed.
                self.cluster.close()

    def need(self, threads: int | None) -> None:
        wanted = self._most_workers if threads is None else self._whole_jobs(max(threads, 1))
        self._adaptive.wanted = min(wanted, self._most_workers)

    def _whole_jobs(self, workers: int) -> int:
        return math.ceil(workers / self._options.processes) * self._options.processes

    def check(self, workers: set[str]) -> None:
        """Given the names of the workers that are there, deal with the jobs that have ended.

        Adaptive scaling counts a job that has ended as present for ever, so it is told to forget it.
        """
        now = time.monotonic()
        while not self._arrivals.names.empty():
            workers = workers | {self._arrivals.names.get()}
        self._last_seen |= dict.fromkeys(map(job_of, workers), now)
        if ended := [job for job, seen in self._last_seen.items() if now - seen > self._timeouts.restart]:
            self._change(lambda: self.cluster.scale_down(ended))
            self._last_seen = {job: seen for job, seen in self._last_seen.items() if job not in ended}
        if self._adaptive.wanted < self._most_workers and workers:
            return  # Jobs that still wait are being cancelled.
        accounts = self._deaths.look(self._waiting())
        # Such a job is not submitted again, since its script would most likely fail again.
        if (
            accounts
            and not self._last_seen
            and len(self._deaths)
            >= max(len(self.cluster.workers), self._adaptive.wanted // self._options.processes)
        ):
            raise RunError(f"no job is left: {accounts[-1]}")
        if accounts:
            self._say(f"Warning: {accounts[-1]}")

    def _waiting(self) -> list[str]:
        return [
            job.job_id
            for name, job in list(self.cluster.workers.items())
            if name not in self._last_seen and job.job_id
        ]

    def _change(self, change: Callable[[], Any]) -> None:
        async def apply() -> None:
            if inspect.isawaitable(result := change()):
                await result
            await self.cluster  # Without this, a refusal would only be logged.

        try:
            self.cluster.sync(apply)
        except (RuntimeError, OSError, ValueError) as error:
            raise RunError(f"{self._kind} refused a job: {error}") from None
