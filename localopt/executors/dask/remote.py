"""The function that every task starts in. It must run on a worker that lacks this package."""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from localopt.errors import RunError

_LARGE_BUFFER = 2**16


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

    content = pickle.dumps(work, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside)
    return [np.frombuffer(part, np.uint8) for part in (memoryview(content), *large)]


@functools.cache
def remote_entry() -> Callable[..., Any]:
    """A nested function is sent by value, so calling it imports nothing of ours."""

    def run_task(build: str, payload: list[Any], *shared: bytes) -> Any:
        """A string if the worker is unfit. Else its address, start, seconds, outcome and content."""
        import time

        from distributed import get_worker

        try:
            from localopt.version import build_id

            if build_id() != build:
                return f"has another version of localopt: {build_id()}, where this is {build}"
            if not payload:
                return None
            from localopt.executors.tasks import attempt
            from localopt.garbage import fewer_collections
            from localopt.jit.activity import working_clock

            buffers = [part.copy() for part in payload[1:]]  # Aligned and writable, as a kernel expects.
            with fewer_collections():  # A worker's first task imports most of the package here.
                name, prepare, work = pickle.loads(payload[0], buffers=buffers)
        except ImportError as error:
            return f"does not have this version of localopt installed ({error})"
        worker = get_worker()
        prepare(worker.memory_manager.memory_limit, worker.state.nthreads)
        started, clock = time.time(), working_clock()
        outcome, content = attempt(name, work, *shared)
        answer = pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
        return worker.address, started, working_clock() - clock, outcome, answer

    return run_task


def unwrap(answer: Any, worker: str = "that joined") -> Any:
    if isinstance(answer, str):
        raise RunError(f"the worker {worker} {answer}. Install the same version on every worker")
    return answer


@functools.cache
def compiling_probe() -> Callable[[], bool]:
    """A function that says whether a worker is compiling kernels."""

    def is_compiling() -> bool:
        from localopt.jit.activity import is_compiling

        return is_compiling()

    return is_compiling


@functools.cache
def executing_probe() -> Callable[..., dict[str, str]]:
    """A function for the scheduler, which may lack this package. It gives the worker of each running task."""

    def executing(dask_scheduler: Any) -> dict[str, str]:
        workers = dask_scheduler.workers.items()
        return {str(task.key): address for address, worker in workers for task in worker.executing}

    return executing
