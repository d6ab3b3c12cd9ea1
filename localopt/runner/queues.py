"""Workers as jobs of SLURM, PBS, SGE or LSF, through dask-jobqueue."""

import contextlib
import inspect
import queue
import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from typing import Any

import dask.config
from distributed import Scheduler, SchedulerPlugin, Security

from localopt.errors import InputError, RunError
from localopt.runner.config import ClusterSettings

LOOPBACK = "127.0.0.1"

_ADDRESS_FLAGS = ("--host", "--interface", "--listen-address")

_GRACE_SECONDS = 10.0
"""How long a job may take to restart its workers before it counts as ended."""

# Dask cancels a lost worker's job by name after this time. By then the name belongs to the replacement,
# which may still wait in the queue.
_NO_LATE_CANCEL = {"distributed.deploy.lost-worker-timeout": "1000d"}


class _Arrivals(SchedulerPlugin):
    """The name of every worker that joins, as one may come and go between two looks at the cluster."""

    def __init__(self) -> None:
        self.names: queue.SimpleQueue[str] = queue.SimpleQueue()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.names.put(str(scheduler.workers[worker].name))


class QueueJobs:
    def __init__(self, settings: ClusterSettings) -> None:
        """Checks the options, and submits nothing."""
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError(
                f"cluster.kind: {settings.kind!r} needs dask-jobqueue. Install localopt with its extra "
                "`cluster`, or run: pip install dask-jobqueue"
            ) from None
        self._kind, self._workers = settings.kind, settings.workers
        self._class = getattr(dask_jobqueue, f"{settings.kind.upper()}Cluster")
        self._last_seen: dict[str, float] = {}
        self._arrivals = _Arrivals()
        self.cluster: Any = None
        try:
            self._options = self._with_defaults(settings.options)
            for_cluster = set(inspect.signature(dask_jobqueue.JobQueueCluster).parameters)
            for_cluster -= {"interface", "protocol", "security", "config_name"}
            for_job = {key: value for key, value in self._options.items() if key not in for_cluster}
            # A job makes its log folder as soon as it is described, and a dry run must write nothing.
            logs = for_job.pop("log_directory", None)
            self._sample = self._class.job_cls(
                "SCHEDULER-ADDRESS", name="WORKER-NAME", log_directory=logs and ".", **for_job
            )
        except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise InputError(f"cluster.options: {error}") from None

    def _with_defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        def setting(name: str) -> Any:
            return given.get(name, dask.config.get(f"jobqueue.{self._kind}.{name}", None))

        if not setting("cores") or not setting("memory"):
            raise ValueError('each job needs `cores` and `memory`, such as cores = 4 and memory = "8GB"')
        for key in given.keys() & {"n_workers", "asynchronous"}:
            raise ValueError(f"`{key}` cannot be set here. The number of workers is cluster.workers")
        scheduler = {"dashboard_address": f"{LOOPBACK}:0", **(setting("scheduler_options") or {})}
        has_interface = setting("interface") or "interface" in scheduler
        self.on_loopback = not has_interface and scheduler.get("host", LOOPBACK) in (LOOPBACK, "localhost")
        extra = setting("worker_extra_args") or []
        listening = ["--dashboard-address", f"{LOOPBACK}:0"]
        if self.on_loopback:
            scheduler["host"] = LOOPBACK
            if not any(str(argument).startswith(_ADDRESS_FLAGS) for argument in extra):
                listening += ["--host", LOOPBACK]  # Under TLS, a worker would listen on every interface.
        options = given | {
            "processes": setting("processes") or setting("cores"),
            "scheduler_options": scheduler,
            "worker_extra_args": [*listening, *extra],
        }
        if (security := Security()).require_encryption:
            options = {"security": security, "protocol": "tls://"} | options
        return options

    def job_script(self) -> str:
        script: str = self._sample.job_script()
        logs = self._options.get("log_directory")
        header = self._sample.job_header.replace(" ./", f" {logs}/") if logs else self._sample.job_header
        return script.replace(self._sample.job_header, header)

    def advice(self) -> str:
        if self.on_loopback:
            return "It listens on loopback, so for jobs on other machines set cluster.options.interface"
        return "Look at the queue and at the jobs' logs"

    @contextlib.contextmanager
    def submitted(self, say: Callable[[str], None]) -> Iterator["QueueJobs"]:
        command = shlex.split(self._sample.submit_command)[0].rstrip("<")
        if not shutil.which(command):
            raise RunError(f"cluster.kind is {self._kind!r}, but this machine has no `{command}` command")
        if self.on_loopback:
            say("The scheduler listens on loopback. Jobs on other machines need cluster.options.interface")
        try:
            self.cluster = self._class(**self._options)
        except (RuntimeError, OSError, ValueError, TypeError) as error:
            raise RunError(f"the {self._kind} cluster did not start: {error}") from None
        try:
            self.cluster.scheduler.add_plugin(self._arrivals, name="localopt-arrivals")
            with dask.config.set(_NO_LATE_CANCEL):
                self._scale()
                yield self
        finally:
            with contextlib.suppress(AssertionError):  # Dask asserts that even a refused job was closed.
                self.cluster.close()

    def replace_ended(self) -> None:
        """Submit a new job for each whose workers came and went, as they do at the walltime."""
        now = time.monotonic()
        names = {str(worker["name"]) for worker in list(self.cluster.scheduler_info["workers"].values())}
        while not self._arrivals.names.empty():
            names.add(self._arrivals.names.get())
        jobs = (names | {name.rpartition("-")[0] for name in names}) & set(self.cluster.worker_spec)
        self._last_seen |= dict.fromkeys(jobs, now)
        if ended := [job for job, seen in self._last_seen.items() if now - seen > _GRACE_SECONDS]:
            for job in ended:
                del self._last_seen[job]
            self._scale(ended)

    def _scale(self, ended: list[str] | None = None) -> None:
        async def submit() -> None:
            await self.cluster.scale_down(ended or [])
            self.cluster.scale(self._workers or self._sample.worker_processes)
            await self.cluster  # Without this, a refusal would only be logged.

        try:
            self.cluster.sync(submit)
        except (RuntimeError, OSError, ValueError) as error:
            raise RunError(f"{self._kind} refused a job: {error}") from None
