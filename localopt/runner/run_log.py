"""Telling the user what a run is doing, on standard error and in the file run.log."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console

from localopt.files.outputs import writing
from localopt.jit.activity import COMPILING, is_compiling, listening
from localopt.store.manifest import TrialRecord
from localopt.wording import printable

_FAILURES_SHOWN = 20
"""The most failures that are printed on standard error. Any further ones go only to run.log."""
_ACTIVITY_SECONDS = 5.0
_QUIET_SECONDS, _REMINDER_SECONDS = 3.0, 15.0


class RunLog:
    """The messages of a run, which are printed on standard error and appended to its log file."""

    def __init__(self, path: Path | None = None) -> None:
        """Set up a log that appends to the file at `path`.

        With no path, messages go only to standard error.
        """
        self._path = path
        self._said: set[str] = set()
        self._failures: set[str] = set()
        self._activity_at = time.monotonic()

    @functools.cached_property
    def console(self) -> Console:
        return Console(stderr=True, markup=False, highlight=False, emoji=False, force_jupyter=False)

    def log(self, message: str) -> None:
        """Append a message to the log file, with the time, without printing it."""
        if self._path:
            with writing(self._path), open(self._path, "a", encoding="utf-8") as file:
                file.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {printable(message)}\n")

    def say(self, message: str, style: str | None = None) -> None:
        """Print a message on standard error, and append it to the log file."""
        self.console.print(printable(message), style=style, soft_wrap=True)
        self.log(message)

    def say_once(self, message: str, style: str | None = None) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message, style)

    def warn(self, message: str) -> None:
        self.say_once(f"Warning: {message}", "yellow")

    def say_activity(self, text: str) -> None:
        """Print a progress message from a slow step such as training, at most once every few seconds.

        The message that Numba is compiling code is printed only the first time.
        """
        if text == COMPILING:
            self.say_once(text)
        elif time.monotonic() - self._activity_at > _ACTIVITY_SECONDS:
            self._activity_at = time.monotonic()
            self.say(text)

    def telling_activity(self) -> contextlib.AbstractContextManager[None]:
        """Return a context manager within which this process prints notices of compiling and training."""
        return listening(self.say_activity)

    def warn_of_inputs(self, trials: Iterable[TrialRecord]) -> None:
        for trial in trials:
            for warning in trial.warnings:
                self.warn(f"{trial.dataset}: {warning}")

    def fail(self, message: str) -> None:
        """Print and log an error message, such as why a sentence got no results, unless it is a repeat.

        After the first few errors, further ones go only to the log file, if there is one.
        """
        if message in self._failures:
            return
        self._failures.add(message)
        if len(self._failures) > _FAILURES_SHOWN and self._path:
            self.warn("further failures are listed only in run.log")
            self.log(f"Failed: {message}")
        else:
            self.say(f"Failed: {message}", "red")

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Show that a slow `with` block is still running, by printing `name` and the elapsed time regularly.

        Nothing is printed if the block ends within a few seconds.
        """

        def tell() -> None:
            pause = _QUIET_SECONDS
            while not is_over.wait(pause):
                if not is_compiling():
                    self.console.print(f"{name} ({time.monotonic() - started:.0f} s so far)", soft_wrap=True)
                pause = _REMINDER_SECONDS

        is_over, started = threading.Event(), time.monotonic()
        threading.Thread(target=tell, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    @contextlib.contextmanager
    def capturing_dask(self) -> Iterator[None]:
        """Send Dask's logged warnings and errors to the log file, and not the terminal, during the block.

        Dask logs a traceback for each fault, even for those that the run itself handles and explains.
        """
        assert self._path
        handler = _QuietFileHandler(self._path, encoding="utf-8", delay=True)
        handler.setFormatter(logging.Formatter("  %(name)s: %(message)s"))
        handler.setLevel(logging.WARNING)
        own_handlers = [name for name in logging.root.manager.loggerDict if name.startswith("distributed.")]
        names = ("distributed", "tornado", "asyncio", "dask_jobqueue", *own_handlers)
        loggers = [logging.getLogger(name) for name in names]
        before = [(logger.handlers, logger.propagate) for logger in loggers]
        for logger in loggers:
            logger.handlers, logger.propagate = [handler], False
        try:
            yield
        finally:
            for logger, (handlers, propagate) in zip(loggers, before, strict=True):
                logger.handlers, logger.propagate = handlers, propagate
            with contextlib.suppress(OSError):
                handler.close()


class SilentLog(RunLog):
    """A log that prints no messages, for callers that get failures in a table and report them themselves."""

    def say(self, message: str, style: str | None = None) -> None:
        pass


class _QuietFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore a failure to write a record to the log file.

        On a full disk, `logging` would print a traceback for every record. The run reports the full disk once
        instead, when it next fails to write a file.
        """
