"""The function that every task starts in. It must run on a worker that lacks this package."""

import copyreg
import functools
import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from localopt.errors import RunError
from localopt.files.inputs import Excerpt, InputFile

_LARGE_BUFFER = 2**16


def packed(work: object, with_bytes: bool) -> list[np.ndarray]:
    """A pickle, which can pass through a scheduler that lacks this package, and then its large arrays.

    As arrays of bytes, they reach the socket without being copied. `with_bytes` has every input file that the
    work refers to carry its content.
    """
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BUFFER:
            return True
        large.append(buffer.raw())
        return False

    content = io.BytesIO()
    pickler = pickle.Pickler(content, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inside)
    if with_bytes:
        pickler.dispatch_table = {
            **copyreg.dispatch_table,
            InputFile: _file_with_bytes,
            Excerpt: _excerpt_with_bytes,
        }
    pickler.dump(work)
    return [np.frombuffer(buffer, np.uint8) for buffer in (content.getbuffer(), *large)]


def _file_with_bytes(file: InputFile) -> Any:
    return InputFile, tuple(vars(file.with_content()).values())


def _excerpt_with_bytes(excerpt: Excerpt) -> Any:
    """Its file stays behind, since that would carry all of its bytes."""
    return Excerpt, (
        None,
        excerpt.start,
        excerpt.end,
        np.frombuffer(excerpt.read(excerpt.start, excerpt.end), np.uint8),
    )


@functools.cache
def remote_entry() -> Callable[..., Any]:
    """A nested function is sent by value, so calling it imports nothing of ours."""

    def run_task(build: str, payload: list[Any], *shared: bytes) -> Any:
        """A string if the worker is unfit. Else its address, start, seconds and pickled ending."""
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

            buffers = [own.copy() for own in payload[1:]]  # Aligned and writable, as a kernel expects.
            with fewer_collections():  # A worker's first task imports most of the package here.
                name, prepare, work = pickle.loads(payload[0], buffers=buffers)
        except ImportError as error:
            return f"does not have this version of localopt installed ({error})"
        worker = get_worker()
        prepare(worker.memory_manager.memory_limit, worker.state.nthreads)
        started, clock = time.time(), working_clock()
        answer = pickle.dumps(attempt(name, work, *shared), pickle.HIGHEST_PROTOCOL)
        return worker.address, started, working_clock() - clock, answer

    return run_task


def unwrap(answer: Any, worker: str = "that joined") -> Any:
    if isinstance(answer, str):
        raise RunError(f"the worker {worker} {answer}. Install the same version on every worker")
    return answer


@functools.cache
def activity_probe() -> Callable[[], str | None]:
    """A function that says what a worker is busy with."""

    def activity() -> str | None:
        from localopt.jit.activity import current_activity

        return current_activity()

    return activity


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
