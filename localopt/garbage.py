"""A way to pause Python's garbage collector, which would slow down the loops over sentences."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector during a block that makes many small objects, but no reference cycles.

    Each sentence has a few dozen objects while it is measured. So many new objects would trigger the
    collector again and again, and it would walk through all the objects of the loaded libraries each time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
