"""Signal handling, which lets a run or a command stop cleanly after Ctrl-C or a request to terminate.

A signal becomes a KeyboardInterrupt wherever the main thread happens to be, and that can go wrong in two
ways.

First, Numba runs a little Python to return an array from compiled code. A signal that arrived during the
compiled call is handled there, and an exception raised there crashes the process. So such a signal is delayed
for a moment.

Second, a library may lose the exception. Python drops an exception that is raised in a destructor, and
`pickle` turns it into a PicklingError, which Dask catches. So during a run or a command the interrupt is
raised repeatedly until it takes effect.
"""

import _signal  # type: ignore[import-not-found]  # With `signal`, short sentences take a third longer.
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
"""The signal that is sent to the main thread to raise an interrupt again, in case a library lost it.

SIGURG is ignored by default, so it does no harm if it arrives after its handler has been removed.
"""

_USUAL_HANDLERS = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGHUP: signal.SIG_DFL,
    signal.SIGUSR2: signal.SIG_DFL,
}
"""The signals that stop a run, each with the handler that it has when Python starts."""


class _Stop(KeyboardInterrupt):
    """The KeyboardInterrupt that Ctrl-C or a request to terminate raises while localopt is running.

    Using a subclass lets the program exit with a status of its own choice.
    """

    # Python marks a plain KeyboardInterrupt as unhandled once it has left the `exec` of a string, which can
    # happen while an import defines a dataclass. `python -m localopt` would then die of SIGINT instead of
    # exiting with its own status. Python does not mark a subclass in this way.


def _interrupt(number: int, frame: FrameType | None, kind: type[BaseException] = KeyboardInterrupt) -> None:
    """Handle a signal by raising `kind`, or send the signal again shortly if raising is unsafe at this point.

    It is unsafe while Numba returns a value from compiled code, where an exception crashes the process.
    """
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
    """Decorate a function that calls compiled code, so that Ctrl-C safely raises KeyboardInterrupt in it.

    The decorator does nothing outside the main thread, or if the program has its own handler for SIGINT.
    """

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
    """Yield the items of an iterator that calls compiled code, making each step safe to stop with Ctrl-C.

    The iterator must never yield None, which is taken to mean its end.
    """
    # Discarding this generator must run no Python code, such as the end of a `with` block, since an interrupt
    # raised there is ignored.
    step: Callable[[Iterator[Result], None], Result | None] = interruptible(next)
    while True:
        item = step(items, None)
        if item is None:
            return
        yield item


class _StopRequest:
    """A signal handler that raises KeyboardInterrupt, and can raise it again if a library swallows it."""

    def __init__(self) -> None:
        self.is_made = self.is_deferred = False
        self.is_over = threading.Event()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number != _REMINDER:
            self.is_made = True
        elif self.is_over.is_set() or _is_unwinding_an_interrupt():
            return  # Only a second signal from the user, never our reminder, may interrupt the cleanup.
        if self.is_made and not self.is_deferred:
            _interrupt(number, frame, _Stop)

    def keep_reminding(self) -> None:
        """Run a background loop that interrupts the main thread repeatedly once Ctrl-C or the like arrives.

        The repeats are needed because a library may swallow the first KeyboardInterrupt. The loop ends when
        the run or command is over.
        """
        while not self.is_over.wait(_REMINDER_SECONDS):
            if self.is_made:
                _signal_main_thread(_REMINDER)


def _is_unwinding_an_interrupt() -> bool:
    """Return whether the exception being handled is a KeyboardInterrupt, or was raised while handling one."""
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _has_its_usual_handler(number: signal.Signals) -> bool:
    """Return whether a signal still has its default handler, so that localopt may install its own.

    The handler that importing dask-jobqueue installs counts as a default too. It has to be replaced, since it
    would end an interrupted run with the exit status 0, as if the run were complete.
    """
    handler = signal.getsignal(number)
    return handler == _USUAL_HANDLERS[number] or getattr(handler, "__module__", "") == "dask_jobqueue.runner"


def interrupt_the_run() -> None:
    """Stop the run as Ctrl-C would. This works from any thread, and even if SIGINT is ignored."""
    request = signal.getsignal(_REMINDER)
    if isinstance(request, _StopRequest):
        request.is_made = True
    else:
        _thread.interrupt_main()


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Make the block end in KeyboardInterrupt after a stop signal, even if a library swallows the interrupt.

    The stop signals are Ctrl-C, the SIGTERM that a job queue sends before it kills a job, the SIGUSR2 that
    LSF sends at its time limit, and the SIGHUP of a closed terminal. A signal that the program already
    handles or ignores is left alone.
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
    """Delay any interrupt of the run or command until the block has ended.

    This is needed while a cluster starts, since a cluster that is half started cannot be stopped.
    """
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
