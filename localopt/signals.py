"""Ending in good order when told to."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Treat as Ctrl-C the SIGTERM that a queue sends before it kills, and a closed terminal's SIGHUP."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [
        n for n in (signal.SIGTERM, signal.SIGHUP) if in_main_thread and signal.getsignal(n) == signal.SIG_DFL
    ]
    for number in unhandled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
