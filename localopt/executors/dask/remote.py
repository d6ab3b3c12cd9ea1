"""The code that is sent to Dask's workers and scheduler, including `run_task`, where every task starts."""

import functools
import io
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import get_worker

from localopt.errors import RunError
from localopt.executors.tasks import call_work
from localopt.jit.activity import working_clock
from localopt.trees.first_order.counting.stepping import memory_share
from localopt.version import build_id

_LARGE_BUFFER = 2**16
"""Arrays of at least this many bytes are sent separately from a task's pickle, to avoid copying them."""

_PROCESS_BYTES = 350 * 10**6
"""The bytes of a worker's memory that are reserved for the process itself, and not for counting optima."""
_USABLE_MEMORY = 0.75
"""The share of a worker's memory limit that localopt may use. By default, Dask pauses a worker at 0.8."""
_LEAST_SHARE = 2**26
"""The bytes that each thread may always use for counting optima, however low its worker's memory limit."""


def packed(work: object) -> list[np.ndarray]:
    """Pickle `work`, and return a list of the pickle followed by its large out-of-band buffers.

    Pickling lets the work pass through a Dask scheduler on which localopt is not installed. Each item is a
    NumPy array of bytes, which Dask writes to the socket without copying it.
    """
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BUFFER:
            return True
        large.append(buffer.raw())
        return False

    content = io.BytesIO()
    pickler = pickle.Pickler(content, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside)
    pickler.dump(work)
    return [np.frombuffer(buffer, np.uint8) for buffer in (content.getbuffer(), *large)]


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _versions() -> str:
    """Return this process's versions of localopt and Python, which client and workers must have in common."""
    return f"{build_id()} on Python {python_version()}"


def remote_call(payload: list[Any], *shared: Any) -> tuple[Callable[..., Any], str, dict[str, Any]]:
    """Return a function and two arguments with which Dask can run the pickled task `payload` on a worker.

    The function is `eval`, and its arguments are the source text of a call and that call's variables. A
    function of localopt's could not pass through a scheduler that lacks the package, and bytecode would crash
    a worker that has another version of Python. `shared` holds any large arguments of the task.
    """
    call = f"__import__('importlib').import_module('{__name__}').run_task(versions, payload, *shared)"
    return eval, call, {"versions": _versions(), "payload": payload, "shared": list(shared)}


def run_task(versions: str, payload: list[Any], *shared: bytes) -> Any:
    """Run the pickled task in `payload`, and return (worker address, start time, seconds, pickled result).

    `versions` names the client's versions of localopt and Python. If this worker's versions differ, nothing
    is run, and they are returned as a string. With an empty `payload`, only the versions are checked, and
    None is returned if they match.
    """
    if versions != _versions():
        return _versions()
    if not payload:
        return None
    buffers = [buffer.copy() for buffer in payload[1:]]  # Numba needs aligned, writable arrays.
    name, work = pickle.loads(payload[0], buffers=buffers)
    worker = get_worker()
    _share_the_memory(worker.memory_manager.memory_limit, worker.state.nthreads)
    started, clock = time.time(), working_clock()
    answer = pickle.dumps(call_work(name, work, *shared), pickle.HIGHEST_PROTOCOL)
    return worker.address, started, working_clock() - clock, answer


def _share_the_memory(memory_limit: int | None, threads: int) -> None:
    """Set how much memory this thread may use for counting optima, as its share of the worker's limit."""
    if memory_limit:
        memory_share.set(max(int(_USABLE_MEMORY * memory_limit - _PROCESS_BYTES) // threads, _LEAST_SHARE))


def unfit_worker(worker: str, answer: str | Exception) -> RunError:
    """Return the error for a worker that lacks localopt, or has another version of it or of Python.

    `answer` is either the versions that the worker reported, or its error on importing `run_task`.
    """
    if isinstance(answer, str):
        fault = f"has another version of localopt or of Python: {answer}, but the client has {_versions()}"
    else:
        fault = f"does not have this version of localopt installed ({answer})"
    return RunError(f"the worker {worker} {fault}. Install the same versions on every worker")


@functools.cache
def dashboard_probe() -> Callable[..., str]:
    """Return a function that, when run on Dask's scheduler, returns the address that the dashboard uses.

    The function is nested so that it is pickled whole, since the scheduler may not have localopt installed.
    """

    def address(dask_scheduler: Any) -> str:
        return str(dask_scheduler.http_server.address)

    return address


@functools.cache
def executing_probe() -> Callable[..., dict[str, str]]:
    """Return a function that, when run on Dask's scheduler, maps each running task to its worker's address.

    The function is nested so that it is pickled whole, since the scheduler may not have localopt installed.
    """

    def executing(dask_scheduler: Any) -> dict[str, str]:
        workers = dask_scheduler.workers.items()
        return {str(task.key): address for address, worker in workers for task in worker.executing}

    return executing
