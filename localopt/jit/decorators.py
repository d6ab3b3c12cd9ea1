"""The decorators that compile functions with Numba. With NUMBA_DISABLE_JIT=1 all run as plain Python.

A function that is compiled by `kernel` or `hot_kernel` is called a kernel.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from localopt.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, counts_references: bool = True) -> Function:
    """Compile a function with Numba on its first call, and cache the result on disk for later processes.

    The function may call the compiled functions that its module imports with `from localopt.… import`. It
    must not be recursive, since a cached recursive function can crash Numba.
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
    """Compile and cache a function with Numba, with reference counting turned off for speed.

    The function must therefore not create or return an array.
    """
    return kernel(function, counts_references=False)


def inner(function: Function) -> Function:
    """Mark a small helper so that Numba inlines it into the compiled functions that call it.

    Reference counting is turned off, since it would cost more than the helper's own work. So the helper must
    not create or return an array. Called from Python, it runs as plain Python.
    """
    return cast(Function, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


def needs_compiling(function: Callable[..., Any]) -> bool:
    """Return whether a Numba function's disk cache is still empty for this source code and kind of CPU."""
    if numba.config.DISABLE_JIT:
        return False
    cache = cast(Any, function)._cache
    return isinstance(cache, KernelCache) and cache.is_empty()


def uncompiled(function: Function) -> Function:
    """Return the plain Python version of a compiled function.

    The functions that it calls are still compiled.
    """
    return cast(Function, getattr(function, "py_func", function))


def for_type_of(scores: np.ndarray, function: Function) -> Function:
    """Return the compiled `function` if the scores are float64, and otherwise its plain Python version.

    Numba cannot compile for the wider floats, such as `np.longdouble`.
    """
    return function if scores.dtype == np.float64 else np.errstate(all="ignore")(uncompiled(function))
