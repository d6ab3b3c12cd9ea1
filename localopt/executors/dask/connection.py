"""Starting, watching and stopping the Dask cluster."""

import contextlib
import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
from dask.system import cpu_count
from distributed import Client, LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from localopt.config.schema import ClusterSettings, Timeouts
from localopt.errors import RunError
from localopt.executors.dask.health import Health
from localopt.executors.dask.remote import (
    dashboard_probe,
    executing_probe,
    python_version,
    remote_call,
    unfit_worker,
)
from localopt.executors.dask.tuning import CLIENT_SETTINGS, LOOPBACK, has_dashboard
from localopt.executors.queues.jobs import QueueJobs
from localopt.jit.activity import current_activity
from localopt.signals import signals_deferred
from localopt.wording import plural

_TIMEOUT = 60.0
_QUEUE_TIMEOUT = 3600.0
_CONNECT_SECONDS = 15.0
_VETTING_SECONDS = 5.0
_CHECK_SECONDS = 1.0
_CLUSTER_NAME_SECONDS = 60
"""How often a local cluster tells the scheduler its name, which never changes. Dask's default is 1."""
_WORKERS_PER_CHECK_SECOND = 100
_WORKERS_ASKED = 8
_SHARE_OF_A_LIFE = 0.7
"""A worker joins some time after its job began, and may retire early to stagger the restarts."""
_LEAST_WORKER_MEMORY = 2**30
_WORKERS_SHARE = 0.9
"""Of the machine's memory. The rest is for the client."""


class Connection:
    """A client, with the checks that turn a hang into a message."""

    def __init__(
        self,
        client: Client,
        timeout: float,
        timeouts: Timeouts,
        say: Callable[[str], None],
        jobs: QueueJobs | None,
    ) -> None:
        self.client, self.timeouts, self.health = client, timeouts, Health(timeout, timeouts)
        self._timeout, self._say, self._jobs = timeout, say, jobs
        self._address = client.scheduler_info().get("address", "that the client had")
        self._next_check, self._is_waiting = 0.0, False
        self._vetted: set[str] = set()
        self._check_the_schedulers_python()
        self.check()

    @property
    def threads(self) -> int:
        return sum(self.health.fit.values())

    def check(self, now: bool = False) -> bool:
        """Look at the workers, unless that was done a moment ago. Says whether it looked."""
        if not now and time.monotonic() < self._next_check:
            return False
        with self.guarded():
            while self.client.status == "connecting":  # It reconnects, or closes at its own timeout.
                time.sleep(0.1)
            if self.client.status != "running":
                raise OSError("the connection is closed")
            workers = self._ask("identity", n_workers=-1)["workers"]
            self.health.update(workers)
            newcomers = self.health.fit.keys() - self._vetted
            if newcomers:
                self._vet(newcomers)
        self._next_check = time.monotonic() + max(_CHECK_SECONDS, len(workers) / _WORKERS_PER_CHECK_SECOND)
        if self._jobs:
            self._jobs.check()
        if self.health.fit:
            self._is_waiting = False
        elif time.monotonic() - self.health.fit_at > self._timeout:
            raise RunError(self._no_workers())
        elif not self._is_waiting:
            self._is_waiting = True
            self._say(
                ". ".join([*self.health.troubles(), f"Waiting up to {self._timeout:g} seconds for workers"])
            )
        return True

    def _no_workers(self) -> str:
        if self.health.unfit:
            advice = (
                "Give each worker about 1 GB of memory for each thread"
                if self.health.is_short_of_memory
                else "Restart them"
            )
            return (
                f"no worker of the scheduler {self._address} could work for {self._timeout:g} seconds: "
                f"{'; '.join(self.health.troubles())}. {advice}, or raise cluster.timeout"
            )
        return (
            f"no workers joined the scheduler {self._address} in {self._timeout:g} seconds. "
            f"{self._jobs.advice() if self._jobs else 'Start some'}, or raise cluster.timeout"
        )

    def need(self, threads: int | None) -> None:
        """How many threads the run can still use, if that is known.

        A paused or frozen worker keeps its place in a job, so another is needed beside it.
        """
        if self._jobs:
            self._jobs.need(None if threads is None else threads + len(self.health.unfit))

    def keys_on(self, workers: list[str]) -> set[str]:
        """The tasks that these workers have been given, and the results that they hold."""
        with self.guarded():
            answers = [self._ask(question, workers=None) for question in ("processing", "has_what")]
        return {key for answer in answers for worker in workers for key in answer.get(worker, ())}

    def executing(self) -> dict[str, str]:
        """The worker of each task that was running at its last heartbeat."""
        with self.guarded():
            return dict(self.client.run_on_scheduler(executing_probe()))

    def activity(self) -> str | None:
        """What some worker says that it is busy with, such as compiling or training."""
        with self.guarded(), contextlib.suppress(TimeoutError):
            workers = list(self.health.fit)[:_WORKERS_ASKED]
            answers = self.client.run(
                current_activity, workers=workers, on_error="ignore", callback_timeout=_VETTING_SECONDS
            )
            return next(filter(None, answers.values()), None)
        return None

    @property
    def lifetime(self) -> float | None:
        """The seconds after which a worker retires, if the run's own jobs have a walltime."""
        return self._jobs.lifetime if self._jobs else None

    def left_on_time(self, worker: str) -> bool:
        """Whether a worker that is gone had reached the end of its job's time."""
        if self.lifetime is None or worker not in self.health.joined_at:
            return False
        return time.monotonic() - self.health.joined_at[worker] > _SHARE_OF_A_LIFE * self.lifetime

    def describe(self) -> str:
        states = [f"{plural(len(self.health.fit), 'worker')} can work", *self.health.troubles()]
        return "; ".join([*states, *(self._jobs.describe() if self._jobs else [])])

    def _ask(self, question: str, **arguments: object) -> Any:
        method = getattr(self.client.scheduler, question)
        return self.client.sync(method, callback_timeout=min(max(self._timeout, 5), _TIMEOUT), **arguments)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except RunError:
            raise
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, OSError):
                raise
            raise RunError(
                f"lost the scheduler {self._address}: {str(error) or 'it does not answer'}"
            ) from None

    def _vet(self, workers: set[str]) -> None:
        """Refuse an unfit worker as it joins. Each task checks again, so one that is missed does no harm."""
        self._vetted |= workers
        with contextlib.suppress(TimeoutError):
            answers = self.client.run(
                *remote_call([]), workers=list(workers), on_error="return", callback_timeout=_VETTING_SECONDS
            )
            for worker, answer in answers.items():
                if isinstance(answer, str | ImportError | AttributeError):
                    raise unfit_worker(worker, answer)

    def _check_the_schedulers_python(self) -> None:
        """Our questions to the scheduler travel as bytecode, which would crash another version of Python."""
        with self.guarded():
            theirs = self._ask("versions")["host"]["python"]
        if not theirs.startswith(f"{python_version()}."):
            raise RunError(
                f"the scheduler {self._address} has Python {theirs}, where this is {python_version()}. "
                "Start it with the same version"
            )

    def call_on_workers(self, functions: Sequence[Callable[[], None]]) -> None:
        """For cleaning up, so a cluster that has gone is no error."""
        for function in functions:
            with contextlib.suppress(Exception):
                workers = list(self.health.fit)
                self.client.run(
                    function, workers=workers, on_error="ignore", callback_timeout=_VETTING_SECONDS
                )


@contextlib.contextmanager
def connect(
    settings: ClusterSettings, client: Client | None, job_logs: Path, say: Callable[[str], None]
) -> Iterator[Connection]:
    """Whatever this starts, it stops. A user's own client stays open."""
    with contextlib.ExitStack() as stack:
        jobs = cluster = None
        queued = settings.is_queue
        if client is not None:
            queued = client.cluster is not None and not isinstance(client.cluster, LocalCluster)
        elif settings.is_queue:
            stack.enter_context(dask.config.set(CLIENT_SETTINGS))
            with signals_deferred():
                jobs = stack.enter_context(QueueJobs(settings, job_logs).submitted(say))
                cluster = jobs.cluster
                client = _open_client(stack, address_in_process(cluster), settings)
        elif settings.kind == "local":
            with signals_deferred():
                cluster = _start_local(stack, settings.workers or cpu_count())
                client = _open_client(stack, address_in_process(cluster), settings)
        else:
            client = _open_client(stack, settings.address, settings)
        timeout = settings.timeout or (_QUEUE_TIMEOUT if queued else _TIMEOUT)
        connection = Connection(client, timeout, settings.timeouts, say, jobs)
        with connection.guarded():
            services = client.scheduler_info().get("services", ())
            if "dashboard" in services and (has_dashboard() or settings.kind == "scheduler"):
                say(f"Dask's dashboard: {dashboard_link(client, (cluster or client).dashboard_link)}")
        yield connection


def dashboard_link(client: Client, link: str) -> str:
    """Dask builds the link from the scheduler's host, even where the dashboard listens on another address."""
    host, listening = urlsplit(link).hostname, client.run_on_scheduler(dashboard_probe())
    if not host or listening in (host, "", "0.0.0.0", "::"):
        return link
    reachable = link.replace(host, listening, 1)
    return f"{reachable} (on {host})" if listening == LOOPBACK else reachable


def address_in_process(cluster: Any) -> str:
    """Our own scheduler runs in this process, so tasks need not be copied to it through a socket."""
    # Dask names the address after this machine's, and warns if there is no route to the internet.
    with warnings.catch_warnings(action="ignore"):
        cluster.sync(cluster.scheduler.listen, "inproc://")
    return str(cluster.scheduler.listeners[-1].contact_address)


def _open_client(stack: contextlib.ExitStack, target: str | None, settings: ClusterSettings) -> Client:
    timeout = min(settings.timeout or _CONNECT_SECONDS, _TIMEOUT)
    try:
        client = Client(target, timeout=timeout, set_as_default=False)
    except Exception as error:  # Dask raises anything from TypeError to OSError for a bad address or TLS.
        cause = f"{error} ({error.__cause__})" if error.__cause__ else str(error) or "it does not answer"
        raise RunError(f"cannot reach the scheduler {target}: {cause}") from None
    stack.callback(_close, client)
    return client


def _close(client: Client) -> None:
    with contextlib.suppress(OSError):
        client.close(timeout=5)


def _start_local(stack: contextlib.ExitStack, workers: int) -> LocalCluster:
    stack.enter_context(dask.config.set(CLIENT_SETTINGS))
    stack.enter_context(_main_script_hidden())
    stack.enter_context(_workers_environment())
    security = Security()
    try:
        with _interrupts_held(), warnings.catch_warnings(action="ignore"):
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=min(
                    max(int(_WORKERS_SHARE * MEMORY_LIMIT / workers), _LEAST_WORKER_MEMORY), MEMORY_LIMIT
                ),
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": has_dashboard()},
                scheduler_sync_interval=_CLUSTER_NAME_SECONDS,
                security=security if security.require_encryption else None,
                silence_logs=logging.CRITICAL,
            )
            stack.callback(_stop_local, cluster)
            return cluster
    except (RuntimeError, OSError) as error:
        raise RunError(f"the local workers did not start: {error.__cause__ or error}") from None


def _stop_local(cluster: LocalCluster) -> None:
    """A frozen worker must not turn a finished run into an error."""
    with contextlib.suppress(TimeoutError, AssertionError):
        cluster.close()


@contextlib.contextmanager
def _workers_environment() -> Iterator[None]:
    """Dask hands its workers their environment by writing it into ours, so that is put back afterwards."""
    before = dict(os.environ)
    os.environ["PYTHONSAFEPATH"] = "1"  # A worker would otherwise import files of the working folder.
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A spawned worker would run the user's script again, and fail if it has no `__main__` guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C reaches every process of the terminal. Workers inherit this mask, and leave it to the client."""
    resource_tracker.ensure_running()  # Starting it later would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
