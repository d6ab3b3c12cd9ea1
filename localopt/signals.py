"""Ending in good order when told to.

Numba runs a little Python to hand an array back from compiled code. A signal that came during the
compiled call is handled there, and an exception raised there crashes the process. So our handler puts it off
for a moment.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would add a third to a short sentence's count.
import contextlib
import functools
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_RETRY_SECONDS = 0.001


def _interrupt(number: int, frame: FrameType | None) -> None:
    while frame and frame.f_code.co_name != "_numba_unpickle":
        frame = frame.f_back
    if frame is None:
        raise KeyboardInterrupt
    _send_again(number)


def _send_again(number: int) -> None:
    threading.Timer(_RETRY_SECONDS, signal.pthread_kill, (threading.main_thread().ident, number)).start()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def interruptible(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a public function that calls kernels, so that Ctrl-C raises KeyboardInterrupt in it."""

    @functools.wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _signal.getsignal(_signal.SIGINT) is not signal.default_int_handler or not _in_main_thread():
            return function(*arguments, **keywords)
        try:
            _signal.signal(_signal.SIGINT, _interrupt)
            return function(*arguments, **keywords)
        finally:
            _signal.signal(_signal.SIGINT, signal.default_int_handler)

    return guarded


def interruptibly(items: Iterator[Result]) -> Iterator[Result]:
    """The same for each step of a generator that never yields None.

    Discarding it must run no Python, such as the end of a `with`, since an interrupt raised there is ignored.
    """
    step: Callable[[Iterator[Result], None], Result | None] = interruptible(next)
    while True:
        item = step(items, None)
        if item is None:
            return
        yield item


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Treat as Ctrl-C the SIGTERM that a queue sends before it kills, and a closed terminal's SIGHUP."""
    usual = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
        signal.SIGHUP: signal.SIG_DFL,
    }
    unhandled = [
        number for number in usual if _in_main_thread() and signal.getsignal(number) == usual[number]
    ]

    def unless_an_interrupt(lost: Any) -> None:
        """Python drops an exception that is raised in a destructor or a callback, as compiling has many."""
        if unhandled and isinstance(lost.exc_value, KeyboardInterrupt):
            _send_again(unhandled[0])
        else:
            usual_hook(lost)

    usual_hook, sys.unraisablehook = sys.unraisablehook, unless_an_interrupt
    for number in unhandled:
        signal.signal(number, _interrupt)
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        for number in unhandled:
            signal.signal(number, usual[number])  # type: ignore[arg-type]


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """Put an interrupt off until the block has ended. A cluster that is half started cannot be stopped."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if _in_main_thread() else ()
    ours, received = [number for number in numbers if signal.getsignal(number) is _interrupt], []
    for number in ours:
        signal.signal(number, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, _interrupt)
        if received:
            raise KeyboardInterrupt from None
