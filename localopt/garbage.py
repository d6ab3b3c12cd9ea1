"""Keeping Python's search for cyclic garbage out of the loops over sentences."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector for some work that makes many small objects, and no cycles of them.

    Each sentence has a few dozen objects while it is measured. The collector would answer their number by
    walking all the objects of the loaded libraries, again and again.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
