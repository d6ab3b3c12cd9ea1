"""Keeping the client small between the phases of a large run."""

import ctypes

import pyarrow as pa


def release_memory() -> None:
    """Arrow and the C library each keep what was freed, where the other cannot use it."""
    pa.default_memory_pool().release_unused()
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim:
        trim(0)
