"""The function that every task starts in. It must run on a worker that lacks this package."""

import functools
from collections.abc import Callable
from typing import Any

from localopt.errors import RunError


@functools.cache
def remote_entry() -> Callable[[str, bytes], Any]:
    """A nested function is sent by value, so calling it imports nothing of ours."""

    def run_task(build: str, payload: bytes) -> Any:
        """A string if the worker is unfit. Else the result, pickled, or the error as text."""
        import pickle
        import time

        from distributed import get_worker

        try:
            from localopt.version import build_id

            if build_id() != build:
                return f"has another version of localopt: {build_id()}, where this is {build}"
            if not payload:
                return None
            from localopt.runner.compute import load_kernels
        except ImportError as error:
            return f"does not have this version of localopt installed ({error})"
        work = pickle.loads(payload)
        load_kernels()
        started, clock = time.time(), time.perf_counter()
        result: bytes | str
        try:
            result = pickle.dumps(work(), pickle.HIGHEST_PROTOCOL)
        except MemoryError:
            result = "the worker ran out of memory. Lower count.max_states"
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
        return get_worker().address, started, time.perf_counter() - clock, result

    return run_task


def unwrap(answer: Any, worker: str = "that joined") -> Any:
    if isinstance(answer, str):
        raise RunError(f"the worker {worker} {answer}. Install the same version on every worker")
    return answer
