"""Tracking of what this process is busy with, such as compiling, so that a wait can be explained."""

import contextlib
import time
from collections.abc import Callable, Iterator

from numba.core import event

COMPILING = "Compiling the kernels that this work needs. They are kept, so later runs start at once"

_FRESH_SECONDS = 5.0
"""The number of seconds for which a progress report still counts as the process's current activity."""

_LISTENERS: list[Callable[[str], None]] = []
_last_report = -_FRESH_SECONDS, ""


class _Compilations(event.Listener):
    """A listener to Numba's events that tracks whether this process is compiling, and the time spent on it.

    Numba reports each function that it compiles because it was not in the cache. These reports nest, since
    compiled functions call each other.
    """

    def __init__(self) -> None:
        self.depth = 0
        self.seconds = 0.0
        self._started = 0.0

    def on_start(self, _: object) -> None:
        self.depth += 1
        if self.depth == 1:
            self._started = time.perf_counter()
            for listen in _LISTENERS:
                listen(COMPILING)

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.seconds += time.perf_counter() - self._started


_COMPILATIONS = _Compilations()
event.register("numba:compile", _COMPILATIONS)


def is_compiling() -> bool:
    return _COMPILATIONS.depth > 0


def working_clock() -> float:
    """Return the time in seconds on a clock that leaves out the time that this process spent compiling."""
    return time.perf_counter() - _COMPILATIONS.seconds


def report_progress(text: str) -> None:
    """Record a message about the progress of some long work, and pass it to every registered listener."""
    global _last_report
    _last_report = time.monotonic(), text
    for listen in _LISTENERS:
        listen(text)


def current_activity() -> str | None:
    """Return a message saying that this process is compiling, or else its recent progress report, or None."""
    if is_compiling():
        return COMPILING
    when, text = _last_report
    return text if time.monotonic() - when < _FRESH_SECONDS else None


@contextlib.contextmanager
def listening(listen: Callable[[str], None]) -> Iterator[None]:
    """Within the block, pass `listen` a message each time this process compiles or reports progress."""
    _LISTENERS.append(listen)
    try:
        yield
    finally:
        _LISTENERS.remove(listen)
