"""Telling the user what happens: on standard error, and in run.log."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from rich import progress
from rich.console import Console

from localopt.analysis.manifest import TrialRecord
from localopt.analysis.wording import printable
from localopt.atomic import writing

_FAILURES_SHOWN = 20
_PLAIN_PROGRESS_SECONDS = 30


class Journal:
    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, force_jupyter=False)
        self._warned: set[str] = set()
        self._failures = 0
        self._bar: progress.Progress | None = None
        self._reported_at = time.monotonic()

    def log(self, message: str) -> None:
        if self._path:
            with writing(self._path), open(self._path, "a", encoding="utf-8") as file:
                file.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {printable(message)}\n")

    def say(self, message: str, style: str | None = None) -> None:
        self._console.print(printable(message), style=style, soft_wrap=True)
        self.log(message)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.say(f"Warning: {message}", "yellow")

    def warn_of_inputs(self, trials: Iterable[TrialRecord]) -> None:
        for trial in trials:
            for warning in trial.warnings:
                self.warn(f"{trial.dataset}: {warning}")

    def fail(self, message: str) -> None:
        self._failures += 1
        if self._failures > _FAILURES_SHOWN and self._path:
            self.warn("further failures go to run.log alone")
            self.log(f"Failed: {message}")
        else:
            self.say(f"Failed: {message}", "red")

    @contextlib.contextmanager
    def progress(self, done: int, total: int) -> Iterator[None]:
        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "sentences",
            progress.TimeElapsedColumn(),
        )
        self._bar = progress.Progress("Counting", *columns, console=self._console, refresh_per_second=4)
        self._bar.add_task("", total=total, completed=done)
        with self._bar:
            yield

    def advance(self, sentences: int) -> None:
        """A batch job's output has no moving bar, so it gets a line now and then."""
        assert self._bar
        task = self._bar.tasks[0]
        self._bar.advance(task.id, sentences)
        if time.monotonic() - self._reported_at > _PLAIN_PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            tell = self.log if self._console.is_terminal else self.say
            tell(f"Counted {task.completed:,.0f} of {task.total:,.0f} sentences")

    @contextlib.contextmanager
    def capturing_dask(self) -> Iterator[None]:
        """Dask logs a traceback for each fault that the run itself handles and explains."""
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


class _QuietFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the next write of the run's own."""
