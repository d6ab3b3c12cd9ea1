"""How functions are compiled with Numba. With NUMBA_DISABLE_JIT=1 they all run as plain Python."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from localopt.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, counts_references: bool = True) -> Function:
    """Compile a function, and keep the result for later processes.

    It may call the compiled functions that its module imports with `from localopt.… import`. It must not
    recurse, since a cached recursive function can crash Numba.
    """
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # Hashes wrap around on purpose.
    # A task that held the GIL would stop its worker's heartbeats.
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=counts_references)(
        function
    )
    with contextlib.suppress(RuntimeError):  # No folder is writable, as with a read-only install and home.
        compiled._cache = cache = KernelCache(function)
        compiled.compile = cache.taking_turns(compiled.compile)
    return cast(Function, compiled)


def hot_kernel(function: Function) -> Function:
    """A kernel that counts no references, as `inner` does. So it must not create or return an array."""
    return kernel(function, counts_references=False)


def inner(function: Function) -> Function:
    """Compile a hot helper into the kernels that call it. Called from Python, it runs as plain Python.

    It counts no references, which would cost more than its work, so it must not create or return an array.
    """
    return cast(Function, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


def needs_compiling(function: Callable[..., Any]) -> bool:
    """Whether this kernel has a cache that no process has filled yet, for this source and kind of CPU."""
    if numba.config.DISABLE_JIT:
        return False
    cache = cast(Any, function)._cache
    return isinstance(cache, KernelCache) and cache.is_empty()


def uncompiled(function: Function) -> Function:
    """A kernel as plain Python. The kernels that it calls are still compiled."""
    return cast(Function, getattr(function, "py_func", function))


def for_type_of(scores: np.ndarray, function: Function) -> Function:
    """Give a kernel for scores in float64, and the same as plain Python for the wider floats."""
    return function if scores.dtype == np.float64 else np.errstate(all="ignore")(uncompiled(function))
