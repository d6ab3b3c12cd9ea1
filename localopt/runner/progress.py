"""How far a live run is: as a bar, as lines in a batch job's output, and in a file for `status`."""

import contextlib
import json
import time
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich import progress

from localopt.atomic import write_file
from localopt.runner.journal import Journal
from localopt.store.folder import PROGRESS
from localopt.store.ledger import Ledger
from localopt.store.manifest import TrialRecord
from localopt.wording import plural, printable

_SHOW_SECONDS = 1.0
_LINE_SECONDS = 30.0
_RATE_SECONDS = 60.0
_BRANCH_SECONDS = 2.0
"""A divided sentence is named once it has taken so long."""


class Progress:
    """Counts the sentences of all distinct trials."""

    def __init__(self, ledger: Ledger, trials: Sequence[TrialRecord], journal: Journal) -> None:
        self._ledger, self._journal = ledger, journal
        self._trials = list({trial.key: trial for trial in trials}.values())
        self._history: deque[tuple[float, float]] = deque()
        self._branches: dict[int, tuple[float, str]] = {}
        self._shown_at, self._told_at, self._told_stall_at = 0.0, time.monotonic(), -_LINE_SECONDS
        self._step = 0.0
        self.recount()

    def recount(self) -> None:
        states = [self._ledger.progress(trial) for trial in self._trials]
        self.total = sum(int(state.selected.sum()) for state in states)
        self.done = float(sum(int((state.done | state.failed).sum()) for state in states))

    def begin_round(self, sentences: int) -> None:
        """A round decodes so many sentences, each of which may serve several trials."""
        self._step = (self.total - self.done) / sentences if sentences else 0.0

    def advance(self, sentences: int) -> None:
        self.done = min(self.done + self._step * sentences, self.total)

    def note_branches(self, sentence: int, text: str | None) -> None:
        if text:
            self._branches[sentence] = self._branches.get(sentence, (time.monotonic(),))[0], text
        else:
            self._branches.pop(sentence, None)

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        notes = progress.TextColumn("{task.description}", markup=False)
        columns = (
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            "sentences",
            progress.TimeElapsedColumn(),
            notes,
        )
        self._bar = progress.Progress(
            "Counting", *columns, console=self._journal.console, refresh_per_second=2
        )
        self._task = self._bar.add_task("", total=self.total, completed=int(self.done))
        try:
            with self._bar:
                yield
                self._bar.update(self._task, total=self.total, completed=self.done, description="")
        finally:
            with contextlib.suppress(OSError):
                (self._ledger.folder / PROGRESS).unlink()

    def show(self, workers: int, waiting_for: str | None) -> None:
        now = time.monotonic()
        if now - self._shown_at < _SHOW_SECONDS:
            return
        self._shown_at, note = now, ", ".join(self._facts(now, workers))
        self._bar.update(self._task, total=self.total, completed=int(self.done), description=printable(note))
        line = f"Counted {self.done:,.0f} of {self.total:,} sentences: {note}"
        write_file(
            self._ledger.folder / PROGRESS,
            json.dumps({"time": time.time(), "lines": [line, *filter(None, [waiting_for])]}),
        )
        if waiting_for and now - self._told_stall_at > _LINE_SECONDS * 2:
            self._told_stall_at = now
            self._journal.say(waiting_for)
        if now - self._told_at > _LINE_SECONDS:
            self._told_at = now
            (self._journal.log if self._journal.console.is_terminal else self._journal.say)(line)

    def _facts(self, now: float, workers: int) -> Iterator[str]:
        self._history.append((now, self.done))
        while now - self._history[0][0] > _RATE_SECONDS:
            self._history.popleft()
        then, done_then = self._history[0]
        if self.done > done_then:
            rate = (self.done - done_then) / (now - then)
            yield f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"
            yield f"{timedelta(seconds=round((self.total - self.done) / rate))} left"
        yield plural(workers, "worker")
        if self._branches and now - (oldest := min(self._branches.values()))[0] > _BRANCH_SECONDS:
            yield oldest[1]
