"""The work that a run has not sent out yet, and the choice of its next task."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from localopt.datasets.base import CHUNK_BYTES
from localopt.executors.tasks import Task
from localopt.runner.measuring import Assignment, MeasuringOptions
from localopt.runner.needs import Need
from localopt.runner.pace import Pace, seconds_worth_sending
from localopt.runner.tasks import Branch, Branches, Measuring, shared_model

_TASKS_BEFORE_SHARING = 16
"""A run of few trials gives each its own tasks."""

_SENTENCES_PER_ASSIGNMENT = 8
"""What an assignment costs beyond its sentences, in sentences."""


class Backlog:
    """Trainings and handed-back work go first, then the longest branches, and then new sentences."""

    def __init__(self, pace: Pace, folder: Path | None, options: MeasuringOptions) -> None:
        self._pace, self._folder, self._options = pace, folder, options
        self.tasks: deque[Task] = deque()
        self._branches: list[tuple[float, int, Branch]] = []
        self._arrivals = itertools.count()
        self._branch_seconds = 0.0
        self._uncut: deque[Iterator[Measuring]] = deque()
        """Sentences are cut into tasks one at a time, so that a large run never holds them all."""
        self._threads, self._n_cut = 1, 0

    @property
    def has_uncut_sentences(self) -> bool:
        return bool(self._uncut)

    @property
    def n_tasks(self) -> int:
        return len(self.tasks) + len(self._branches)

    @property
    def seconds(self) -> float:
        """Roughly how long its trainings and branches would take one worker."""
        return self._branch_seconds + sum(task.seconds for task in self.tasks)

    def add_needs(self, needs: Sequence[Need]) -> None:
        if needs:
            self._uncut.append(self._cut(needs))

    def add_branches(self, branches: Iterable[Branch]) -> None:
        for branch in branches:
            heapq.heappush(self._branches, (-branch.seconds, next(self._arrivals), branch))
            self._branch_seconds += branch.seconds

    def next_task(self, threads: int, seconds_left: float) -> Task | None:
        """`seconds_left` is for the whole run. None if there is no task for now."""
        self._threads = threads
        # More than one thread's share of what is left would leave others idle.
        worth_sending = min(seconds_worth_sending(threads), seconds_left / threads)
        if self.tasks:
            return self.tasks.popleft()
        if self._branches and self._branch_seconds >= worth_sending / 2:
            return self._longest_branches(worth_sending)
        while self._uncut:
            task = next(self._uncut[0], None)
            if task:
                return task
            self._uncut.popleft()
        return self._longest_branches(worth_sending) if self._branches else None

    def _longest_branches(self, seconds: float) -> Branches:
        """The longest branch, with as many after it as fit into so many seconds."""
        chosen, filled = list[Branch](), 0.0
        while self._branches and (not chosen or filled + self._branches[0][-1].seconds <= seconds):
            chosen.append(heapq.heappop(self._branches)[-1])
            filled += chosen[-1].seconds
        self._branch_seconds -= filled
        return Branches(chosen)

    def _cut(self, needs: Sequence[Need]) -> Iterator[Measuring]:
        """Small trials share a task."""
        n_sentences = n_left = sum(int(need.wanted.sum()) + _SENTENCES_PER_ASSIGNMENT for need in needs)

        def size() -> int:
            return self._pace.task_size(n_sentences, n_left, self._threads)

        first, gathered, held, n_bytes = needs[0], list[Assignment](), 0, 0
        for need in needs:
            for assignment in need.assignments(size):
                chunk = assignment.chunk
                fits = held + len(chunk) <= size() and n_bytes + chunk.weight * len(chunk) <= CHUNK_BYTES
                may_share = need is first or (
                    self._n_cut >= _TASKS_BEFORE_SHARING and need.model == first.model
                )
                if gathered and not (fits and may_share):
                    yield self._task(first, gathered)
                    gathered, held, n_bytes = [], 0, 0
                first = first if gathered else need
                gathered.append(assignment)
                held += len(chunk) + _SENTENCES_PER_ASSIGNMENT
                n_bytes += chunk.weight * len(chunk)
                n_left -= len(chunk)
        if gathered:
            yield self._task(first, gathered)

    def _task(self, first: Need, assignments: list[Assignment]) -> Measuring:
        self._n_cut += 1
        return Measuring(
            assignments, first.trial.record.name, self._options, shared_model(self._folder, first.model)
        )
