"""Showing a live run's progress: as a bar, as lines in a batch job's output, and in a file for `status`."""

import contextlib
import json
import time
from collections import deque
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from rich import progress as bars

from localopt.files.outputs import write_file
from localopt.runner.run_log import RunLog
from localopt.runner.tasks import DividedSentence
from localopt.store.folder import PROGRESS
from localopt.wording import plural, printable

_SHOW_SECONDS = 1.0
"""The shortest time between two updates of the progress bar and of the file progress.json."""
_LINE_SECONDS = 30.0
"""The time between two lines of progress in the log, or in output that is not a terminal."""
_RATE_SECONDS = 60.0
"""The length of the recent period over which the rate of sentences per second is measured."""
_BRANCH_SECONDS = 2.0
"""How long several tasks must have been working on one sentence before the progress bar names it."""


class Progress(NamedTuple):
    """A snapshot of how far a run is. `done` and `total` count the sentences of all its trials."""

    done: int
    total: int
    workers: int = 0
    """The number of Dask workers, which is 0 while the tasks run in this process."""
    waiting_for: str | None = None
    slowest: DividedSentence | None = None
    """The slow sentence to name beside the progress bar, or None if there is none.

    A sentence is slow if several tasks are needed to count its local optima. The one that has been in
    progress for the longest is chosen.
    """


class ProgressDisplay:
    """The display of a run's progress: a bar, occasional lines of text, and the file progress.json."""

    def __init__(self, log: RunLog, folder: Path, first: Progress) -> None:
        self._log, self._folder, self._total = log, folder, first.total
        self._history: deque[tuple[float, float]] = deque()
        self._shown_at, self._told_at = 0.0, time.monotonic()
        columns = [bars.BarColumn(20), bars.MofNCompleteColumn(), bars.TextColumn("sentences")]
        columns += [bars.TimeElapsedColumn(), bars.TextColumn("{task.description}", markup=False)]
        self._bar = bars.Progress("Counting", *columns, console=log.console, refresh_per_second=2)
        self._task = self._bar.add_task("", total=first.total, completed=first.done)

    @contextlib.contextmanager
    def shown(self) -> Iterator["ProgressDisplay"]:
        """Show the progress bar for the length of the block, and remove progress.json afterwards.

        If the block ends without an exception, every sentence is done, so the bar is filled.
        """
        try:
            with self._bar:
                yield self
                self._bar.update(self._task, total=self._total, completed=self._total, description="")
        finally:
            with contextlib.suppress(OSError):
                (self._folder / PROGRESS).unlink()

    def show(self, progress: Progress) -> None:
        now, done, self._total = time.monotonic(), min(progress.done, progress.total), progress.total
        if now - self._shown_at < _SHOW_SECONDS:
            return
        self._shown_at, note = now, ", ".join(self._facts(now, progress))
        self._bar.update(self._task, total=progress.total, completed=done, description=printable(note))
        line = f"Counted {done:,} of {progress.total:,} sentences: {note}"
        lines = [line, progress.waiting_for] if progress.waiting_for else [line]
        write_file(self._folder / PROGRESS, json.dumps({"time": time.time(), "lines": lines}))
        if now - self._told_at > _LINE_SECONDS:
            self._told_at = now
            tell = self._log.log if self._log.console.is_terminal else self._log.say
            tell(line)

    def _facts(self, now: float, progress: Progress) -> Iterator[str]:
        """Yield the phrases beside the progress bar: rate, time left, workers and any slow sentence."""
        self._history.append((now, progress.done))
        while now - self._history[0][0] > _RATE_SECONDS:
            self._history.popleft()
        then, done_then = self._history[0]
        if progress.done > done_then:
            rate = (progress.done - done_then) / (now - then)
            yield f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"
            yield f"{timedelta(seconds=round(max(progress.total - progress.done, 0) / rate))} left"
        yield plural(progress.workers, "worker") if progress.workers else "no worker"
        slowest = progress.slowest
        if slowest and now - slowest.since > _BRANCH_SECONDS:
            yield f"{slowest.name}: {len(slowest.results)} of {len(slowest.divided.branches)} branches"
