"""A way to pause Python's garbage collector, which would slow down the loops over sentences."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Turn off Python's garbage collector during a `with` block, to make the block run faster.

    Use this for code that creates many small objects but no reference cycles.
    """
    # Computing one sentence's results creates a few dozen objects. A batch of sentences would trigger the
    # collector again and again, and each time it would walk through all the objects of the loaded libraries.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
