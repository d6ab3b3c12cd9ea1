"""How functions are compiled with Numba."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from localopt.version import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGES_WITH_KERNELS = ("trees", "scorer")


def _compile(function: Function, **options: Any) -> Function:
    # Numba names a cache file after the function, and misses edits to callees in other files.
    function.__qualname__ += "_" + source_digest(*_PACKAGES_WITH_KERNELS)
    # A task that held the GIL would stop its worker's heartbeats.
    options.update(nogil=True, error_model="numpy")
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable, as with a read-only install and home.
        return cast(Function, numba.njit(**options)(function))


def has_cached_kernels() -> bool:
    """Whether some process has compiled the counter from this source."""
    cache = cast(Any, kernel(lambda: None)).stats.cache_path
    return bool(cache) and any(Path(cache).glob(f"layered.*{source_digest(*_PACKAGES_WITH_KERNELS)}*.nbi"))


def kernel(function: Function) -> Function:
    """Compile a function. It must not recurse: a cached recursive function can crash Numba."""
    return _compile(function)


def inner(function: Function) -> Function:
    """Compile a hot helper that only kernels call, and that neither creates nor returns an array.

    It counts no references, which would otherwise cost more than the work of a small helper.
    """
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
