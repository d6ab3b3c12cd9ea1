"""Keeping a large run small, and cheap to clean up after."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator

import pyarrow as pa

_OBJECTS_PER_COLLECTION = 50_000


def release_memory() -> None:
    """Arrow and the C library each keep what was freed, where the other cannot use it."""
    pa.default_memory_pool().release_unused()
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim:
        trim(0)


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """A run makes a few objects per sentence, and Python would search them for garbage again and again."""
    thresholds = gc.get_threshold()
    is_ours_to_change = gc.isenabled() and 0 < thresholds[0] < _OBJECTS_PER_COLLECTION
    if is_ours_to_change:
        gc.set_threshold(_OBJECTS_PER_COLLECTION, *thresholds[1:])
    try:
        yield
    finally:
        if is_ours_to_change:
            gc.set_threshold(*thresholds)
