"""Workers as jobs of SLURM, PBS, SGE or LSF. dask-jobqueue gives the scheduler and the job script."""

import contextlib
import importlib
import inspect
import math
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from distributed import Scheduler, SchedulerPlugin, Security

from localopt.config.schema import ClusterSettings
from localopt.errors import InputError, RunError
from localopt.executors.queues.commands import QueueCommands
from localopt.executors.queues.job_script import JOB_NAME, JobOptions
from localopt.executors.queues.pool import JobPool, Site
from localopt.files.outputs import writing
from localopt.store.folder import files_made_in
from localopt.wording import plural

_LOOK_SECONDS = 0.25


def job_of(worker_name: object) -> str:
    """Dask gives a job's workers its name, followed by -0, -1 and so on if there are several."""
    return str(worker_name).partition("-")[0]


def import_jobqueue() -> ModuleType:
    """Import dask-jobqueue without the handler of Ctrl-C that it installs as it loads.

    That handler ends the whole program with the status 0, as if the run had finished. And outside the main
    thread, installing it would make the import fail.
    """
    with mock.patch.object(signal, "signal"):
        return importlib.import_module("dask_jobqueue")


class _Arrivals(SchedulerPlugin):
    """The job of every worker that joins, as one may come and go between two looks at the cluster."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[str] = queue.SimpleQueue()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.jobs.put(job_of(scheduler.workers[worker].name))


class QueueJobs:
    def __init__(self, settings: ClusterSettings, logs: Path) -> None:
        """Checks the options, and submits nothing."""
        try:
            dask_jobqueue = import_jobqueue()
        except ImportError:
            raise InputError(
                f"cluster.kind: {settings.kind!r} needs dask-jobqueue. Install localopt with its extra "
                "`cluster`, or run: pip install dask-jobqueue"
            ) from None
        self._settings, self._logs = settings, logs
        self._class = getattr(dask_jobqueue, f"{settings.kind.upper()}Cluster")
        try:
            self._options = JobOptions(settings.kind, settings.options, logs)
            self._sample = self._sample_job(set(inspect.signature(dask_jobqueue.JobQueueCluster).parameters))
        except (TypeError, ValueError, AttributeError, ArithmeticError, KeyError, OSError) as error:
            raise InputError(f"cluster.options: {error}") from None
        self.lifetime = self._options.lifetime
        self._most_jobs = self._wanted_jobs = math.ceil((settings.workers or 1) / self._options.processes)
        self._arrivals = _Arrivals()
        self._error: Exception | None = None
        self.cluster: Any = None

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
            return self._class.job_cls("SCHEDULER-ADDRESS", name=JOB_NAME, **arguments)
        finally:
            for folder in filter(Path.exists, new_folders):
                folder.rmdir()

    def job_description(self) -> str:
        """What a dry run says about the jobs."""
        walltime, lifetime = self._options.walltime, self._options.lifetime
        limit = "No walltime is known, so a job's workers stay until the queue ends it."
        if walltime and lifetime:
            whole, usable = timedelta(seconds=walltime), timedelta(seconds=lifetime)
            limit = f"The walltime is {whole}, of which a worker has {usable}."
        return f"{limit} Each job would run this script:\n\n{self._sample.job_script()}"

    @contextlib.contextmanager
    def submitted(self, say: Callable[[str], None]) -> Iterator["QueueJobs"]:
        """Start the scheduler, and keep jobs in the queue. All of them are cancelled when the block ends."""
        kind, options = self._settings.kind, self._options
        commands = QueueCommands(kind, self._sample, options.directives)
        if options.on_loopback:
            say("The scheduler listens on loopback. Jobs on other machines need cluster.options.interface")
        site = Site(kind, self._script_of, self._logs, Path(options.queue_logs or "."), options.on_loopback)
        self._pool = JobPool(commands, site, self._settings.timeouts, say)
        self._pool.cancel_those_of_earlier_runs()
        with writing(self._logs):
            for of_an_earlier_run in files_made_in(self._logs.parent, self._logs.name):
                of_an_earlier_run.unlink(missing_ok=True)
            self._logs.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                self.cluster = stack.enter_context(self._class(**options.arguments))
            except (RuntimeError, OSError, ValueError, TypeError, ImportError) as error:
                raise RunError(f"the {kind} cluster did not start: {error}") from None
            self.cluster.scheduler.add_plugin(self._arrivals, name="localopt-arrivals")
            stack.callback(self._pool.cancel_all)
            # The queue's commands can be slow, and must not hold up the tasks.
            is_over = threading.Event()
            keeper = threading.Thread(target=self._keep_jobs, args=(is_over,), daemon=True)
            keeper.start()
            stack.callback(keeper.join)
            stack.callback(is_over.set)
            yield self

    def need(self, threads: int | None) -> None:
        """How many threads the run can still use, if that is known."""
        jobs = self._most_jobs if threads is None else math.ceil(max(threads, 1) / self._options.processes)
        self._wanted_jobs = min(jobs, self._most_jobs)

    def check(self) -> None:
        """Raises RunError if the queue will give no more workers."""
        if self._error:
            raise self._error

    def advice(self) -> str:
        return self._pool.advice()

    def describe(self) -> list[str]:
        waiting = self._pool.n_waiting
        return [f"{plural(waiting, 'job')} in the queue or starting"] if waiting else []

    def _script_of(self, name: str) -> str:
        scheduler = self.cluster.scheduler
        job = self._class.job_cls(
            scheduler.contact_address or scheduler.address, name=JOB_NAME, **self.cluster.new_spec["options"]
        )
        return str(job.job_script()).replace(JOB_NAME, name)

    def _keep_jobs(self, is_over: threading.Event) -> None:
        try:
            while not is_over.is_set():
                present = {job_of(worker.name) for worker in self._workers()}
                while not self._arrivals.jobs.empty():
                    present.add(self._arrivals.jobs.get())
                self._pool.update(present, self._most_jobs)
                self._pool.shrink(self._wanted_jobs, self._retire_if_idle)
                if not self._pool.grow(self._wanted_jobs, self._most_jobs):
                    is_over.wait(_LOOK_SECONDS)
        except Exception as error:  # `check` raises it in the run's own thread.
            self._error = error

    def _workers(self) -> list[Any]:
        async def listed() -> list[Any]:
            return list(self.cluster.scheduler.workers.values())

        return list(self.cluster.sync(listed))

    def _retire_if_idle(self, job: str) -> bool:
        """Only a whole job with nothing to do, since a task that is stopped starts over."""
        its_workers = [worker for worker in self._workers() if job_of(worker.name) == job]
        if any(worker.processing for worker in its_workers):
            return False
        addresses = [worker.address for worker in its_workers]
        return len(self.cluster.sync(self.cluster.scheduler.retire_workers, workers=addresses)) == len(
            its_workers
        )
