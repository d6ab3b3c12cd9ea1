"""Ending in good order when told to.

A signal becomes a KeyboardInterrupt wherever the main thread happens to be, and that can go wrong in two
ways.

Numba runs a little Python to hand an array back from compiled code. A signal that came during the compiled
call is handled there, and an exception raised there crashes the process. So it is put off for a moment.

A library may lose the exception. Python drops one that is raised in a destructor, and `pickle` turns it into
a PicklingError, which Dask catches. So during a run or a command it is raised again until it is obeyed.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would add a third to a short sentence's count.
import _thread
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
_REMINDER_SECONDS = 0.1
_REMINDER = signal.SIGURG
"""A signal that is ignored by default, so a reminder that comes late does no harm."""

_USUAL_HANDLERS = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGHUP: signal.SIG_DFL,
    signal.SIGUSR2: signal.SIG_DFL,
}


class _Stop(KeyboardInterrupt):
    """The interrupt inside a run or a command.

    Python takes a plain KeyboardInterrupt for unhandled once it has left the `exec` of a string, as it may
    while an import defines a dataclass. `python -m localopt` would then die of SIGINT in place of exiting
    with its status. Python makes no such note of a subclass.
    """


def _interrupt(number: int, frame: FrameType | None, kind: type[BaseException] = KeyboardInterrupt) -> None:
    while frame and frame.f_code.co_name != "_numba_unpickle":
        frame = frame.f_back
    if frame is None:
        raise kind
    threading.Timer(_RETRY_SECONDS, _signal_main_thread, (number,)).start()


def _signal_main_thread(number: int) -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, number)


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


class _StopRequest:
    """A signal handler that remembers the signal."""

    def __init__(self) -> None:
        self.is_made = self.is_deferred = False
        self.is_over = threading.Event()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number != _REMINDER:
            self.is_made = True
        elif self.is_over.is_set() or _is_unwinding_an_interrupt():
            return  # A reminder must not cut the cleaning up short. The user's second Ctrl-C may.
        if self.is_made and not self.is_deferred:
            _interrupt(number, frame, _Stop)

    def keep_reminding(self) -> None:
        while not self.is_over.wait(_REMINDER_SECONDS):
            if self.is_made:
                _signal_main_thread(_REMINDER)


def _is_unwinding_an_interrupt() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _has_its_usual_handler(number: signal.Signals) -> bool:
    """Importing dask-jobqueue installs one that would end a run with the status 0, as if it were done."""
    handler = signal.getsignal(number)
    return handler == _USUAL_HANDLERS[number] or getattr(handler, "__module__", "") == "dask_jobqueue.runner"


def interrupt_the_run() -> None:
    """From any thread, end the run as Ctrl-C would, also where SIGINT is ignored."""
    request = signal.getsignal(_REMINDER)
    if isinstance(request, _StopRequest):
        request.is_made = True
    else:
        _thread.interrupt_main()


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """After Ctrl-C the block ends in KeyboardInterrupt, whatever a library has made of the first one.

    So it does after the SIGTERM that a queue sends before it kills, after LSF's SIGUSR2 at its run limit, and
    after a closed terminal's SIGHUP. A signal that the program already handles or ignores is left alone.
    """
    numbers = list(filter(_has_its_usual_handler, _USUAL_HANDLERS))
    if isinstance(signal.getsignal(_REMINDER), _StopRequest) or not _in_main_thread():
        yield
        return
    request, usual_hook = _StopRequest(), sys.unraisablehook

    def report_unless_an_interrupt(dropped: Any) -> None:
        if not isinstance(dropped.exc_value, KeyboardInterrupt):
            usual_hook(dropped)

    threading.Thread(target=request.keep_reminding, daemon=True).start()
    sys.unraisablehook = report_unless_an_interrupt
    earlier_handlers = {number: signal.signal(number, request) for number in (*numbers, _REMINDER)}
    try:
        yield
    except (Exception, _Stop):
        if not request.is_made:
            raise
    finally:
        request.is_over.set()
        sys.unraisablehook = usual_hook
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
    if request.is_made:
        raise KeyboardInterrupt


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """Put an interrupt off until the block has ended. A cluster that is half started cannot be stopped."""
    request = signal.getsignal(_REMINDER)
    if not isinstance(request, _StopRequest) or not _in_main_thread():
        yield
        return
    request.is_deferred = True
    try:
        yield
    finally:
        request.is_deferred = False
        if request.is_made:
            raise KeyboardInterrupt from None
