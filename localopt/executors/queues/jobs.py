"""Runs Dask workers as jobs of SLURM, PBS, SGE or LSF.

dask-jobqueue starts the scheduler and writes the job script. localopt submits and cancels the jobs itself.
"""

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
"""The pause, in seconds, between two checks of whether a job should be submitted or cancelled."""


def job_of(worker_name: object) -> str:
    """Return the name of the queue's job that a worker belongs to.

    Dask names a worker after its job, and adds -0, -1 and so on if the job has several workers.
    """
    return str(worker_name).partition("-")[0]


def import_jobqueue() -> ModuleType:
    """Import dask-jobqueue without the Ctrl-C handler that it installs as it loads.

    That handler ends the whole program with the status 0, as if the run had finished. Outside the main
    thread, installing it would also make the import fail.
    """
    with mock.patch.object(signal, "signal"):
        return importlib.import_module("dask_jobqueue")


class _Arrivals(SchedulerPlugin):
    """A scheduler plugin that records the job name of every worker that joins.

    Polling the scheduler alone would miss a worker that joins and leaves between two polls.
    """

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[str] = queue.SimpleQueue()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.jobs.put(job_of(scheduler.workers[worker].name))


class QueueJobs:
    """A Dask cluster whose workers are jobs of a batch queue, with as many jobs as the run can use."""

    def __init__(self, settings: ClusterSettings, logs: Path) -> None:
        """Check the cluster's options, and raise InputError if they cannot work. No job is submitted yet."""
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
        """Build a dask-jobqueue job that is never submitted, to check the options and to show its script.

        `for_cluster` holds the parameter names of dask-jobqueue's cluster class. Most of these options are
        not passed to the job, which would reject them.
        """
        for_cluster -= {"interface", "protocol", "security", "config_name"}
        arguments = {key: value for key, value in self._options.arguments.items() if key not in for_cluster}
        if arguments.get("security") is True:
            arguments["security"] = Security(
                tls_ca_file="CA-FILE", tls_worker_cert="CERT-FILE", tls_worker_key="KEY-FILE"
            )
        # dask-jobqueue makes the log folder as soon as a job is built, but a dry run must leave nothing.
        logs = Path(self._options.queue_logs or ".")
        new_folders = [folder for folder in (logs, *logs.parents) if not folder.exists()]
        try:
            return self._class.job_cls("SCHEDULER-ADDRESS", name=JOB_NAME, **arguments)
        finally:
            for folder in filter(Path.exists, new_folders):
                folder.rmdir()

    def job_description(self) -> str:
        """Return the text with which a dry run describes the jobs: their time limit and their script."""
        walltime, lifetime = self._options.walltime, self._options.lifetime
        limit = "No walltime is known, so a job's workers stay until the queue ends it."
        if walltime and lifetime:
            whole, usable = timedelta(seconds=walltime), timedelta(seconds=lifetime)
            limit = f"The walltime is {whole}, of which a worker has {usable}."
        return f"{limit} Each job would run this script:\n\n{self._sample.job_script()}"

    @contextlib.contextmanager
    def submitted(self, say: Callable[[str], None]) -> Iterator["QueueJobs"]:
        """Start the scheduler, and keep jobs in the queue until the `with` block ends. Then cancel them."""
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
            # The queue's commands can be slow, so they run in a thread where they hold up no task.
            is_over = threading.Event()
            keeper = threading.Thread(target=self._keep_jobs, args=(is_over,), daemon=True)
            keeper.start()
            stack.callback(keeper.join)
            stack.callback(is_over.set)
            yield self

    def need(self, threads: int | None) -> None:
        """Ask for enough batch jobs to provide `threads` worker threads, up to the config's limit.

        None means that the need is not known, and asks for as many jobs as the config allows.
        """
        jobs = self._most_jobs if threads is None else math.ceil(max(threads, 1) / self._options.processes)
        self._wanted_jobs = min(jobs, self._most_jobs)

    def check(self) -> None:
        """Raise any error that has stopped the thread which manages the jobs.

        That is a RunError if the queue will provide no more workers.
        """
        if self._error:
            raise self._error

    def advice(self) -> str:
        """Return advice for the error message that is shown when no worker has joined for too long."""
        return self._pool.advice()

    def describe(self) -> list[str]:
        """Return a list with a phrase that says how many jobs are still waiting, or [] if none is."""
        waiting = self._pool.n_waiting
        return [f"{plural(waiting, 'job')} in the queue or starting"] if waiting else []

    def _script_of(self, name: str) -> str:
        scheduler = self.cluster.scheduler
        job = self._class.job_cls(
            scheduler.contact_address or scheduler.address, name=JOB_NAME, **self.cluster.new_spec["options"]
        )
        return str(job.job_script()).replace(JOB_NAME, name)

    def _keep_jobs(self, is_over: threading.Event) -> None:
        """Submit and cancel jobs as the run needs them, until `is_over` is set. This runs in a thread."""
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
        """Return the scheduler's record of each worker, read safely inside the scheduler's event loop."""

        async def listed() -> list[Any]:
            return list(self.cluster.scheduler.workers.values())

        return list(self.cluster.sync(listed))

    def _retire_if_idle(self, job: str) -> bool:
        """Retire all of a job's workers if none of them has a task, and return whether they were retired.

        A job with a busy worker is left alone, since a task that is stopped has to start over.
        """
        its_workers = [worker for worker in self._workers() if job_of(worker.name) == job]
        if any(worker.processing for worker in its_workers):
            return False
        addresses = [worker.address for worker in its_workers]
        return len(self.cluster.sync(self.cluster.scheduler.retire_workers, workers=addresses)) == len(
            its_workers
        )
