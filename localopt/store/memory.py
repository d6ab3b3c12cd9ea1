"""Keeping the client small during a large run."""

import contextlib
import ctypes
from collections.abc import Iterator

import pyarrow as pa


@contextlib.contextmanager
def shared_allocator() -> Iterator[None]:
    """Have Arrow take its memory from the C library, as NumPy does, so that each reuses what the other frees.

    Arrow's own allocator asks for fresh huge pages, which are slow to get on some virtual machines.
    """
    earlier = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(earlier)


def release_memory() -> None:
    """Arrow and the C library each keep what was freed, where the other cannot use it."""
    pa.default_memory_pool().release_unused()
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim:
        trim(0)
