"""Starts or connects to a Dask cluster, watches its workers, and stops whatever was started."""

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
"""The default number of seconds to wait for workers, and the longest wait for the scheduler to reply."""
_QUEUE_TIMEOUT = 3600.0
"""The default number of seconds to wait for workers whose jobs may first have to wait in a batch queue."""
_CONNECT_SECONDS = 15.0
_VETTING_SECONDS = 5.0
"""How many seconds to wait for the workers to answer a quick call, such as the check of their versions."""
_CHECK_SECONDS = 1.0
_CLUSTER_NAME_SECONDS = 60
"""The seconds between the messages in which a local cluster tells the scheduler its name.

Dask's default is 1, but the name never changes.
"""
_WORKERS_PER_CHECK_SECOND = 100
"""The number of workers that add one second to the pause between checks of the workers' health.

With 300 workers, for example, checks are 3 seconds apart. This limits their cost on a large cluster.
"""
_WORKERS_ASKED = 8
"""The largest number of workers that are asked what they are busy with when no task is finishing."""
_SHARE_OF_A_LIFE = 0.7
"""The share of a worker's allowed lifetime after which its disappearance is not counted as a crash.

The worker is then assumed to have reached its batch job's time limit. The share is below 1 because a worker
joins some time after its job began, and may retire early so that the workers do not all restart at once.
"""
_LEAST_WORKER_MEMORY = 2**30
"""The lowest memory limit, in bytes, that a local worker is given, if the machine has that much."""
_WORKERS_SHARE = 0.9
"""The share of the machine's memory that is divided among local workers. The rest is for the client."""


class Connection:
    """A Dask client, with checks that report a lost scheduler or a lack of workers where Dask would hang."""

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
        """The total number of threads of the workers that can take tasks."""
        return sum(self.health.fit.values())

    def check(self, now: bool = False) -> bool:
        """Check the workers' health, unless that was done a moment ago, and return whether a check was made.

        `now` forces a check. RunError is raised if the scheduler is lost, if a new worker has the wrong
        version of localopt or Python, if the batch queue will provide no more workers, or if no worker has
        been able to take tasks for too long.
        """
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
        """Return the error message, with advice, for a cluster that has had no usable worker for too long."""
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
        """Ask for enough batch jobs to provide `threads` worker threads. Without a batch queue, do nothing.

        None means that the need is not known, and asks for as many jobs as the config allows. A paused or
        frozen worker still takes up a place in its job, so one extra thread is requested for each.
        """
        if self._jobs:
            self._jobs.need(None if threads is None else threads + len(self.health.unfit))

    def keys_on(self, workers: list[str]) -> set[str]:
        """Return the Dask keys of the tasks assigned to these workers, and of the results that they hold."""
        with self.guarded():
            answers = [self._ask(question, workers=None) for question in ("processing", "has_what")]
        return {key for answer in answers for worker in workers for key in answer.get(worker, ())}

    def executing(self) -> dict[str, str]:
        """Return the worker's address for each task that was running at that worker's last heartbeat."""
        with self.guarded():
            return dict(self.client.run_on_scheduler(executing_probe()))

    def activity(self) -> str | None:
        """Return what some worker says that it is busy with, such as compiling or training, or else None."""
        with self.guarded(), contextlib.suppress(TimeoutError):
            workers = list(self.health.fit)[:_WORKERS_ASKED]
            answers = self.client.run(
                current_activity, workers=workers, on_error="ignore", callback_timeout=_VETTING_SECONDS
            )
            return next(filter(None, answers.values()), None)
        return None

    @property
    def lifetime(self) -> float | None:
        """How many seconds a worker may live in its batch job, or None if no such limit is known."""
        return self._jobs.lifetime if self._jobs else None

    def left_on_time(self, worker: str) -> bool:
        """Return whether a worker that has gone was near its job's time limit, and so did not crash."""
        if self.lifetime is None or worker not in self.health.joined_at:
            return False
        return time.monotonic() - self.health.joined_at[worker] > _SHARE_OF_A_LIFE * self.lifetime

    def describe(self) -> str:
        """Return a line that counts the usable workers, the unusable ones and the waiting batch jobs."""
        states = [f"{plural(len(self.health.fit), 'worker')} can work", *self.health.troubles()]
        return "; ".join([*states, *(self._jobs.describe() if self._jobs else [])])

    def _ask(self, question: str, **arguments: object) -> Any:
        """Call the scheduler's method named `question`, with a timeout, and return its reply."""
        method = getattr(self.client.scheduler, question)
        return self.client.sync(method, callback_timeout=min(max(self._timeout, 5), _TIMEOUT), **arguments)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Within the `with` block, turn an error that comes from losing the scheduler into a RunError."""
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
        """Raise RunError if one of these new workers lacks the client's versions of localopt and Python.

        Every task makes the same check, so no harm is done if a worker does not answer in time.
        """
        self._vetted |= workers
        with contextlib.suppress(TimeoutError):
            answers = self.client.run(
                *remote_call([]), workers=list(workers), on_error="return", callback_timeout=_VETTING_SECONDS
            )
            for worker, answer in answers.items():
                if isinstance(answer, str | ImportError | AttributeError):
                    raise unfit_worker(worker, answer)

    def _check_the_schedulers_python(self) -> None:
        """Raise RunError if the scheduler runs another version of Python than the client.

        The client sends functions to the scheduler as bytecode, which would crash another version.
        """
        with self.guarded():
            theirs = self._ask("versions")["host"]["python"]
        if not theirs.startswith(f"{python_version()}."):
            raise RunError(
                f"the scheduler {self._address} has Python {theirs}, but the client has {python_version()}. "
                "Start it with the same version"
            )

    def call_on_workers(self, functions: Sequence[Callable[[], None]]) -> None:
        """Call each function on every worker that can work, ignoring all errors.

        This is meant for cleaning up, so it does not matter if the cluster has already gone.
        """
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
    """Yield a connection to the user's `client`, or else to the cluster that the settings describe.

    A cluster or client that is started here is stopped when the `with` block ends. The user's client stays
    open.
    """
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
    """Return Dask's link to its dashboard, corrected to the address that the dashboard really listens on.

    Dask builds the link from the scheduler's host, even if the dashboard listens on another address.
    """
    host, listening = urlsplit(link).hostname, client.run_on_scheduler(dashboard_probe())
    if not host or listening in (host, "", "0.0.0.0", "::"):
        return link
    reachable = link.replace(host, listening, 1)
    return f"{reachable} (on {host})" if listening == LOOPBACK else reachable


def address_in_process(cluster: Any) -> str:
    """Make a scheduler that runs in this process listen on an in-process address, and return that address.

    A client that connects to it does not have to copy its tasks through a socket.
    """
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
    """Start a cluster of single-threaded workers on this machine. It is stopped when `stack` is closed."""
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
    """Stop a local cluster, ignoring the errors that Dask raises if a worker is frozen.

    A frozen worker must not turn a finished run into an error.
    """
    with contextlib.suppress(TimeoutError, AssertionError):
        cluster.close()


@contextlib.contextmanager
def _workers_environment() -> Iterator[None]:
    """Set the environment for local workers within the `with` block, and then restore this process's own.

    Dask also passes variables to its workers by writing them into this process's environment, and those are
    undone too.
    """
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
    """Within the `with` block, keep newly spawned workers from importing the user's main script.

    A worker would otherwise run the script again, and fail if the script has no `__main__` guard.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Block Ctrl-C within the `with` block, so that the workers started there never receive it.

    Ctrl-C goes to every process of the terminal. Workers inherit the blocked signal, which leaves the client
    alone to handle it.
    """
    resource_tracker.ensure_running()  # Starting it inside the block would unblock Ctrl-C.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
