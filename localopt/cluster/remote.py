"""The function that every task starts in. It must run on a worker that lacks this package."""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from localopt.errors import RunError

DONE, FAILED, REFUSED = "done", "failed", "refused"
"""How a task ended: with a result, with an error of its own, or with a fault of the input."""


_LARGE_BUFFER = 2**16


def packed(work: object) -> list[np.ndarray]:
    """A pickle, which can pass through a scheduler that lacks this package, and then its large arrays.

    As arrays of bytes, they reach the socket without being copied.
    """
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        is_small = buffer.raw().nbytes < _LARGE_BUFFER
        large.extend([] if is_small else [buffer.raw()])
        return is_small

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
            from localopt.errors import InputError, NotEnoughMemory
            from localopt.version import build_id

            if build_id() != build:
                return f"has another version of localopt: {build_id()}, where this is {build}"
            if not payload:
                return None
            # A copy is aligned and writable, as a kernel expects.
            prepare, work = pickle.loads(payload[0], buffers=[part.copy() for part in payload[1:]])
        except ImportError as error:
            return f"does not have this version of localopt installed ({error})"
        worker = get_worker()
        prepare(worker.memory_manager.memory_limit, worker.state.nthreads)
        started, clock = time.time(), time.perf_counter()
        outcome: tuple[str, bytes | str]
        try:
            outcome = DONE, pickle.dumps(work(*shared), pickle.HIGHEST_PROTOCOL)
        except InputError as error:
            outcome = REFUSED, str(error)
        except NotEnoughMemory as error:
            outcome = FAILED, str(error)
        except MemoryError:
            outcome = FAILED, "the worker ran out of memory. Lower count.max_states"
        except Exception as error:
            outcome = FAILED, f"{type(error).__name__}: {error}"
        return worker.address, started, time.perf_counter() - clock, *outcome

    return run_task


def unwrap(answer: Any, worker: str = "that joined") -> Any:
    if isinstance(answer, str):
        raise RunError(f"the worker {worker} {answer}. Install the same version on every worker")
    return answer
