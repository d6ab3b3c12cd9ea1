"""How far a live run is: as a bar, as lines in a batch job's output, and in a file for `status`."""

import contextlib
import json
import time
from collections import deque
from collections.abc import Hashable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from localopt.files.outputs import write_file
from localopt.runner.run_log import RunLog
from localopt.runner.trials import Trial
from localopt.store.folder import PROGRESS
from localopt.store.results import TrialState
from localopt.wording import COMPILING, plural, printable

_SHOW_SECONDS = 1.0
_LINE_SECONDS = 30.0
_STALL_LINE_SECONDS = 60.0
_RATE_SECONDS = 60.0
_BRANCH_SECONDS = 2.0
"""A divided sentence is named once it has taken so long."""


class ProgressDisplay:
    """Counts the sentences of all trials. Outside `shown`, it only tells of stalls."""

    def __init__(self, log: RunLog, folder: Path | None = None) -> None:
        self._log, self._folder = log, folder
        self.total, self.done = 0, 0.0
        self._known: dict[Trial, tuple[int, int]] = {}
        self._history: deque[tuple[float, float]] = deque()
        self._branches: dict[Hashable, tuple[float, str]] = {}
        self._shown_at, self._told_at = 0.0, time.monotonic()
        self._told_stall_at = -_STALL_LINE_SECONDS
        self._bar: Any = None

    @property
    def left(self) -> float:
        return max(self.total - self.done, 0)

    def note_state(self, trial: Trial, state: TrialState) -> None:
        """Take in how far a trial is, before any of its sentences are under way."""
        total, done = int(state.selected.sum()), int((state.done | state.failed).sum())
        total_before, done_before = self._known.get(trial, (0, 0))
        self._known[trial] = total, done
        self.total += total - total_before
        self.done += done - done_before

    def advance(self, sentences: float) -> None:
        self.done += sentences

    def note_branches(self, sentence: Hashable, text: str | None) -> None:
        """Say how far a divided sentence is, or with no text that it is over."""
        since, _ = self._branches.pop(sentence, (time.monotonic(), ""))
        if text:
            self._branches[sentence] = since, text

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Show the bar for the length of the block, which finishes every sentence unless it raises."""
        from rich import progress

        columns = [progress.BarColumn(20), progress.MofNCompleteColumn(), progress.TextColumn("sentences")]
        columns += [progress.TimeElapsedColumn(), progress.TextColumn("{task.description}", markup=False)]
        self._bar = progress.Progress("Counting", *columns, console=self._log.console, refresh_per_second=2)
        self._bar.add_task("", total=self.total, completed=int(self.done))
        try:
            with self._bar:
                yield
                self.done = self.total
                self._update_bar("")
        finally:
            self._bar = None
            if self._folder:
                with contextlib.suppress(OSError):
                    (self._folder / PROGRESS).unlink()

    def tick(self, workers: int, waiting_for: str | None) -> None:
        """`workers` is 0 while the tasks run in this process."""
        now = time.monotonic()
        if waiting_for == COMPILING:
            self._log.say_once(COMPILING)
        elif waiting_for and now - self._told_stall_at > _STALL_LINE_SECONDS:
            self._told_stall_at = now
            self._log.say(waiting_for)
        if not self._bar or now - self._shown_at < _SHOW_SECONDS:
            return
        self._shown_at, note = now, ", ".join(self._facts(now, workers))
        self._update_bar(note)
        line = f"Counted {self.total - self.left:,.0f} of {self.total:,} sentences: {note}"
        if self._folder:
            lines = [line, waiting_for] if waiting_for else [line]
            write_file(self._folder / PROGRESS, json.dumps({"time": time.time(), "lines": lines}))
        if now - self._told_at > _LINE_SECONDS:
            self._told_at = now
            tell = self._log.log if self._log.console.is_terminal else self._log.say
            tell(line)

    def _update_bar(self, note: str) -> None:
        done = round(self.total - self.left)
        self._bar.update(self._bar.task_ids[0], total=self.total, completed=done, description=printable(note))

    def _facts(self, now: float, workers: int) -> Iterator[str]:
        self._history.append((now, self.done))
        while now - self._history[0][0] > _RATE_SECONDS:
            self._history.popleft()
        then, done_then = self._history[0]
        if self.done > done_then:
            rate = (self.done - done_then) / (now - then)
            yield f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"
            yield f"{timedelta(seconds=round(self.left / rate))} left"
        yield plural(workers, "worker") if workers else "no worker"
        if self._branches:
            since, text = min(self._branches.values())
            if now - since > _BRANCH_SECONDS:
                yield text
