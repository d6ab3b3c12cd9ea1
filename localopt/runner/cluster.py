"""Starting, watching and stopping the Dask cluster."""

import contextlib
import logging
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker

import dask.config
from dask.system import cpu_count
from distributed import Client, LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from localopt.errors import RunError
from localopt.runner.config import ClusterSettings
from localopt.runner.queues import LOOPBACK, QueueJobs
from localopt.runner.remote import remote_entry, unwrap
from localopt.trees.compiled import has_cached_kernels
from localopt.version import build_id

_TIMEOUT = 60.0
_QUEUE_TIMEOUT = 3600.0
_CONNECT_SECONDS = 15.0
_CHECK_SECONDS = 1.0

_OWN_CLUSTER = {
    # The dispatcher retries, since it can divide a task and Dask cannot.
    "distributed.scheduler.allowed-failures": 0,
    # A count's memory cannot be spilled, so a worker that paused for it would never go on.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
    # Dask's watch on itself, many times a second in every process, would take the time from counting.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


class Connection:
    """A client, with the checks that turn a hang into a message."""

    def __init__(
        self, client: Client, timeout: float, say: Callable[[str], None], jobs: QueueJobs | None
    ) -> None:
        self.client, self.threads = client, 0
        self._timeout, self._say, self._jobs = timeout, say, jobs
        self._address = client.scheduler.address if client.scheduler else "that the client had"
        self._checked_at, self._staffed_at, self._waiting = -_CHECK_SECONDS, time.monotonic(), False
        self._vetted: set[str] = set()
        self.check(now=True)

    def check(self, now: bool = False) -> None:
        if not now and time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return
        with self.guarded():
            while self.client.status == "connecting":  # It reconnects, or closes at its own timeout.
                time.sleep(0.1)
            if self.client.status != "running":
                raise OSError("the connection is closed")
            workers = self.client.nthreads(callback_timeout=min(self._timeout, _TIMEOUT))
            if newcomers := workers.keys() - self._vetted:
                self._vet(newcomers)
        self.threads, self._checked_at = sum(workers.values()), time.monotonic()
        if self._jobs:
            self._jobs.replace_ended()
        if workers:
            self._staffed_at, self._waiting = self._checked_at, False
        elif self._checked_at - self._staffed_at > self._timeout:
            raise RunError(
                f"no workers joined the scheduler {self._address} in {self._timeout:g} seconds. "
                f"{self._jobs.advice() if self._jobs else 'Start some'}, or raise cluster.timeout"
            )
        elif not self._waiting:
            self._waiting = True
            self._say(f"Waiting up to {self._timeout:g} seconds for workers")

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
                remote_entry(),
                build_id(),
                b"",
                workers=list(workers),
                on_error="ignore",
                callback_timeout=_CONNECT_SECONDS,
            )
            for worker, answer in answers.items():
                unwrap(answer, worker)


@contextlib.contextmanager
def connect(
    settings: ClusterSettings, client: Client | None, say: Callable[[str], None]
) -> Iterator[Connection]:
    """Whatever this starts, it stops. A user's own client stays open."""
    with contextlib.ExitStack() as stack:
        jobs = None
        if client is not None:
            queued = client.cluster is not None and not isinstance(client.cluster, LocalCluster)
        elif queued := settings.is_queue:
            stack.enter_context(dask.config.set(_OWN_CLUSTER))
            jobs = stack.enter_context(QueueJobs(settings).submitted(say))
            client = _open_client(stack, jobs.cluster, settings)
        elif settings.kind == "local":
            if not has_cached_kernels():
                say("Compiling the counter, which takes up to a minute and is kept for later runs")
            client = _open_client(stack, _start_local(stack, settings.workers or cpu_count()), settings)
        else:
            client = _open_client(stack, settings.address, settings)
        yield Connection(client, settings.timeout or (_QUEUE_TIMEOUT if queued else _TIMEOUT), say, jobs)


def _open_client(stack: contextlib.ExitStack, target: object, settings: ClusterSettings) -> Client:
    timeout = min(settings.timeout or _CONNECT_SECONDS, _TIMEOUT)
    try:
        client = Client(target, timeout=timeout, set_as_default=False)
    except Exception as error:  # Dask raises anything from TypeError to OSError for a bad address or TLS.
        cause = f"{error} ({error.__cause__})" if error.__cause__ else str(error) or "it does not answer"
        raise RunError(
            f"cannot reach the scheduler {getattr(target, 'scheduler_address', target)}: {cause}"
        ) from None
    stack.callback(_close, client)
    return client


def _close(client: Client) -> None:
    with contextlib.suppress(OSError):
        client.close(timeout=5)


def _start_local(stack: contextlib.ExitStack, workers: int) -> LocalCluster:
    stack.enter_context(dask.config.set(_OWN_CLUSTER))
    stack.enter_context(_main_script_hidden())
    security = Security()
    try:
        with _interrupts_held(), warnings.catch_warnings(action="ignore"):
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=MEMORY_LIMIT,
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                security=security if security.require_encryption else None,
                silence_logs=logging.CRITICAL,
            )
            return stack.enter_context(cluster)
    except (RuntimeError, OSError) as error:
        raise RunError(f"the local workers did not start: {error.__cause__ or error}") from None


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
