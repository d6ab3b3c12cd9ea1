"""Keeping Python's search for garbage from taking a run's time."""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_PER_COLLECTION = 50_000


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """Imports and runs make many objects, and Python would search them for garbage again and again."""
    thresholds = gc.get_threshold()
    is_ours_to_change = gc.isenabled() and 0 < thresholds[0] < _OBJECTS_PER_COLLECTION
    if is_ours_to_change:
        gc.set_threshold(_OBJECTS_PER_COLLECTION, *thresholds[1:])
    try:
        yield
    finally:
        if is_ours_to_change:
            gc.set_threshold(*thresholds)
