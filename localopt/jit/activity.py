"""Knowing when this process is compiling, so that the wait can be explained."""

import contextlib
import time
from collections.abc import Callable, Iterator

from numba.core import event


class _Compilations(event.Listener):
    """Numba reports each compilation that the cache did not spare. They nest, as kernels call each other."""

    def __init__(self) -> None:
        self.depth = 0
        self.seconds = 0.0
        self.announcers: list[Callable[[], None]] = []
        self._started = 0.0

    def on_start(self, _: object) -> None:
        self.depth += 1
        if self.depth == 1:
            self._started = time.perf_counter()
            for announce in self.announcers:
                announce()

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.seconds += time.perf_counter() - self._started


_COMPILATIONS = _Compilations()
event.register("numba:compile", _COMPILATIONS)


def is_compiling() -> bool:
    return _COMPILATIONS.depth > 0


def working_clock() -> float:
    """Seconds on a clock that stands still while this process compiles."""
    return time.perf_counter() - _COMPILATIONS.seconds


@contextlib.contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Within the block, call `announce` whenever this process begins to compile a kernel."""
    _COMPILATIONS.announcers.append(announce)
    try:
        yield
    finally:
        _COMPILATIONS.announcers.remove(announce)
