"""What travels to the workers and to the scheduler, and the function that every task starts in."""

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

_PROCESS_BYTES = 350 * 10**6
_USABLE_MEMORY = 0.75
"""The share of a worker's limit that counts may use. By default Dask pauses a worker at 0.8."""
_LEAST_SHARE = 2**26


def packed(work: object) -> list[np.ndarray]:
    """A pickle, which can pass through a scheduler that lacks this package, and then its large arrays.

    As arrays of bytes, they reach the socket without being copied.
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
    return f"{build_id()} on Python {python_version()}"


def remote_call(payload: list[Any], *shared: Any) -> tuple[Callable[..., Any], str, dict[str, Any]]:
    """A function and its arguments that call `run_task` on a worker.

    The call travels as text. A function of ours could not pass through a scheduler that lacks this package,
    and bytecode would crash a worker on another version of Python.
    """
    call = f"__import__('importlib').import_module('{__name__}').run_task(versions, payload, *shared)"
    return eval, call, {"versions": _versions(), "payload": payload, "shared": list(shared)}


def run_task(versions: str, payload: list[Any], *shared: bytes) -> Any:
    """This worker's versions, if they are others. Else its address, start, seconds and pickled result."""
    if versions != _versions():
        return _versions()
    if not payload:
        return None
    buffers = [buffer.copy() for buffer in payload[1:]]  # Aligned and writable, as a kernel expects.
    name, work = pickle.loads(payload[0], buffers=buffers)
    worker = get_worker()
    _share_the_memory(worker.memory_manager.memory_limit, worker.state.nthreads)
    started, clock = time.time(), working_clock()
    answer = pickle.dumps(call_work(name, work, *shared), pickle.HIGHEST_PROTOCOL)
    return worker.address, started, working_clock() - clock, answer


def _share_the_memory(memory_limit: int | None, threads: int) -> None:
    """Tell the counter how much of a worker's memory one thread may use."""
    if memory_limit:
        memory_share.set(max(int(_USABLE_MEMORY * memory_limit - _PROCESS_BYTES) // threads, _LEAST_SHARE))


def unfit_worker(worker: str, answer: str | Exception) -> RunError:
    """For a worker that has answered with its own versions, or could not import `run_task`."""
    if isinstance(answer, str):
        fault = f"has another version of localopt or of Python: {answer}, where this is {_versions()}"
    else:
        fault = f"does not have this version of localopt installed ({answer})"
    return RunError(f"the worker {worker} {fault}. Install the same versions on every worker")


@functools.cache
def dashboard_probe() -> Callable[..., str]:
    """A function for the scheduler. It gives the address that the dashboard listens on."""

    def address(dask_scheduler: Any) -> str:
        return str(dask_scheduler.http_server.address)

    return address


@functools.cache
def executing_probe() -> Callable[..., dict[str, str]]:
    """A function for the scheduler, which may lack this package. It gives the worker of each running task."""

    def executing(dask_scheduler: Any) -> dict[str, str]:
        workers = dask_scheduler.workers.items()
        return {str(task.key): address for address, worker in workers for task in worker.executing}

    return executing
