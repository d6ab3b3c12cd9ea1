"""The main phase of a run: making tasks for the results that are missing, and storing what the tasks return.

Work is split into one task per idle thread. If a task runs out of time, its remaining work is split into at
least two new tasks. So an idle cluster can share the work on a single slow sentence, while a busy cluster
gets a few long tasks.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from localopt.errors import FailedFast
from localopt.executors.executor import Executor
from localopt.executors.tasks import Result, TaskRecord
from localopt.measures.base import ALWAYS_DIVIDE, BranchResult, Divided, Measure
from localopt.measures.registry import BASICS, COUNTING, PROBE, READING
from localopt.runner.checking import CheckedTrial
from localopt.runner.progress import Progress, ProgressDisplay
from localopt.runner.run_log import RunLog
from localopt.runner.tasks import (
    TASK_SECONDS,
    BranchTask,
    ChunkRows,
    ChunkTask,
    DividedSentence,
    branch_tasks,
    select,
    shared_model,
)
from localopt.store.results import ResultStore, request_key

_MOST_SENTENCES = 5000
"""The most sentences in one task, so that a worker needs little memory and a lost task costs little."""
_MOST_BYTES = 2**25
"""The most bytes of input in one task, so that a worker needs little memory and a lost task costs little."""


_ROUTINE_MEASURES = ("decoders", "best", BASICS.name, PROBE.name, READING.name)
"""Routine kinds of result, which are the last choice for describing a task in the run's table of tasks.

For example, a task that found best trees and also computed accuracy is listed as "accuracy". Among the
routine kinds, earlier ones are preferred.
"""


class MeasuringOptions(NamedTuple):
    """The options for the phase of a run that computes each sentence's results."""

    only_reading: bool = False
    """Whether to store only each sentence's id, length and any fault in its scores, and compute nothing."""
    always_divide: bool = False
    """Whether to count every sentence's local optima in several tasks, even if one task would be quick."""
    fail_fast: bool = False
    untrained: Collection[str] = ()
    """The ids of the parsers whose training failed. Sentences that need them get errors, not results."""
    n_sentences: int = 0
    """The number of sentences in all the run's trials, finished or not, for the display of progress."""


class Measuring:
    """The phase of a run that finds which sentences lack results, computes them in tasks, and stores them."""

    def __init__(
        self,
        trials: Sequence[CheckedTrial],
        store: ResultStore,
        executor: Executor,
        log: RunLog,
        options: MeasuringOptions,
    ) -> None:
        self._trials, self._store, self._options = trials, store, options
        self._executor, self._log = executor, log
        self._divided: dict[DividedSentence, None] = {}
        """The sentences whose local optima are still being counted by several tasks, the oldest first.

        The dict serves as an ordered set.
        """
        self._stored_branches: dict[CheckedTrial, dict[int, dict[int, str]]] = {}
        """Partial counts of local optima that earlier runs saved, so that this run can resume from them.

        A sentence's local optima are counted in numbered pieces (branches). The lookup is
        `[trial][sentence position][branch number]`.
        """
        self._n_to_do: dict[CheckedTrial, int] = {}
        for trial in trials:
            state = store.state(trial.record, trial.input.lengths)
            self._n_to_do[trial] = int((state.selected & ~state.done & ~state.failed).sum())
        self._n_done = options.n_sentences - sum(self._n_to_do.values())

    def run(self, display: ProgressDisplay | None = None) -> None:
        """Compute and store all the missing results.

        If this is interrupted, what has finished is still stored.
        """

        def on_each_step() -> None:
            self._store.flush_if_due()
            if display:
                display.show(self.progress)

        for trials in _rounds(self._trials):
            tasks = self._tasks_for_missing_rows(trials)
            try:
                for result in self._executor.results(
                    tasks,
                    on_each_step=on_each_step,
                    share_done=lambda: self.progress.done / max(self._options.n_sentences, 1),
                ):
                    if isinstance(result.task, ChunkTask):
                        self._store_chunk(result.task, result)
                    elif isinstance(result.task, BranchTask):
                        self._store_branches(result.task, result)
            finally:
                self._store.refresh()

    @property
    def progress(self) -> Progress:
        executor, oldest = self._executor, next(iter(self._divided), None)
        done = self._n_done - len(self._divided)
        return Progress(done, self._options.n_sentences, executor.n_workers, executor.waiting_for, oldest)

    # Making tasks.

    def _tasks_for_missing_rows(self, trials: Sequence[CheckedTrial]) -> Iterator[ChunkTask]:
        """Yield tasks that compute the trials' missing results.

        A result that several trials need is computed only once.
        """
        requested: dict[str, np.ndarray] = {}
        for trial in trials:
            wanted = self._missing_rows(trial, requested)
            self._n_done += self._n_to_do[trial] - _n_measured(wanted)
            if not wanted:
                continue
            model = None if set(wanted) == {READING} else trial.record.model
            shared = shared_model(self._store.folder, model)
            positions = np.flatnonzero(np.logical_or.reduce(list(wanted.values())))
            self._stored_branches[trial] = self._store.branch_results(trial.record)
            # A sentence with stored branches gets no time in its task, which hands all its branches back.
            # Only those that are not stored are then counted.
            is_begun = np.isin(positions, list(self._stored_branches[trial]))
            for of_kind, seconds in ((positions[is_begun], 0.0), (positions[~is_begun], TASK_SECONDS)):
                for chosen in chunk_positions(trial, of_kind):
                    task = ChunkTask(trial, trial.chunk(chosen), select(wanted, chosen), seconds, shared)
                    if model in self._options.untrained:
                        self._fail_chunk(task, "the scorer could not be trained: see run.log")
                    else:
                        yield from self._cut(task, 0, least=1)

    def _cut(self, task: ChunkTask, start: int, least: int) -> list[ChunkTask]:
        """Split a task's sentences, from index `start` on, into new tasks.

        The aim is one task per idle thread, and at least `least` tasks.
        """
        # If there are more idle threads than sentences, the new tasks do not count the local optima of a slow
        # sentence themselves. They return that work in pieces, for the idle threads to share.
        n_idle = self._executor.n_idle_threads
        if self._options.always_divide:
            task = replace(task, seconds_for_branches=ALWAYS_DIVIDE)
        elif n_idle > len(task.chunk) - start:
            task = replace(task, seconds_for_branches=0.0)
        return task.parts(max(n_idle, least), start)

    def _add_branch_tasks(self, branches: Sequence[tuple[DividedSentence, int]], n_tasks: int) -> None:
        self._executor.add(
            branch_tasks(branches, max(len(branches) if self._options.always_divide else n_tasks, 1))
        )

    def _missing_rows(
        self, trial: CheckedTrial, requested: dict[str, np.ndarray]
    ) -> dict[Measure, np.ndarray]:
        """For each kind of result, such as accuracy, return a boolean mask of the sentences that lack it.

        Results that another trial has already requested do not count as lacking. `requested` holds masks of
        the requests so far, and this trial's requests are added to it.
        """
        record, wanted = trial.record, {}
        state = self._store.state(record, trial.input.lengths)
        for measure, flags in self._store.missing(record, state).items():
            if measure is READING or not self._options.only_reading:
                key = request_key(record, measure)
                wanted[measure] = flags & ~requested.get(key, np.False_)
                requested[key] = flags | requested.get(key, np.False_)
        return select(wanted, slice(None))

    # Storing results.

    def _store_chunk(self, task: ChunkTask, result: Result) -> None:
        """Store the results and errors that a task returned, and make tasks for its unfinished sentences."""
        if result.record is None or result.error:
            self._fail_chunk(task, str(result.error))
            return
        trial, value = task.trial, result.value
        self._store.add_task(result.record._asdict() | _summary_of(value))
        for name, rows in value.rows.items():
            self._store.rows[name].add(rows)
        self._n_done += _n_measured(select(task.wanted, slice(value.n_done)))

        branches = [
            branch for divided in value.divided for branch in self._begin(trial, divided, result.record)
        ]
        has_sentences_left = value.n_done < len(task.chunk)
        self._add_branch_tasks(branches, max(self._executor.n_idle_threads, 2) // (1 + has_sentences_left))
        self._executor.add(self._cut(task, value.n_done, least=1 if branches else 2))
        for name, position, reason in value.failed:
            self._fail(trial, next(each for each in task.wanted if each.name == name), position, reason)
        read = value.rows.get(READING.name)
        if read and not trial.record.selects:  # `max_words` or `limit` may leave a refused sentence out.
            for row in read.filter(read["refused"]).to_pylist():
                self._report_failure(trial, row["sentence_id"], row["error"])

    def _begin(
        self, trial: CheckedTrial, divided: Divided, task: TaskRecord
    ) -> list[tuple[DividedSentence, int]]:
        """Take over a sentence whose local optima `task` only partly counted, and return the remaining work.

        The counting is split into numbered pieces, which `divided` holds. This call saves the results of the
        finished pieces. It returns a (sentence, piece number) pair for each unfinished piece.
        """
        stored = self._stored_branches[trial].get(divided.position, {})
        results = {number: stored[number] for number in divided.branches.keys() & stored}
        sentence = DividedSentence(trial, divided, time.monotonic(), results)
        self._divided[sentence] = None
        for number, counted in divided.finished.items():
            self._store_branch(sentence, number, counted, task)
        self._join_if_whole(sentence)
        return [(sentence, number) for number in divided.branches if number not in results]

    def _store_branches(self, task: BranchTask, result: Result) -> None:
        """Save the partial counts of local optima that a task returned, and requeue its unfinished work."""
        if result.record is None or result.error:
            ((sentence, _),) = task.branches  # A failed task of several branches is divided and retried.
            if sentence in self._divided:  # Only a sentence's first failure is reported.
                del self._divided[sentence]
                self._fail(sentence.trial, COUNTING, sentence.divided.position, str(result.error))
            return
        done, left = task.branches[: len(result.value)], task.branches[len(result.value) :]
        summary = {"kind": COUNTING.name, "n_sentences": len(dict(done)), "n_branches": len(done)}
        self._store.add_task(result.record._asdict() | summary | {"only_branches": True})
        for (sentence, number), counted in zip(done, result.value, strict=True):
            self._store_branch(sentence, number, counted, result.record)
            self._join_if_whole(sentence)
        self._add_branch_tasks(left, max(self._executor.n_idle_threads, 2))

    def _store_branch(
        self, sentence: DividedSentence, number: int, counted: BranchResult, task: TaskRecord
    ) -> None:
        key, position = sentence.trial.keys[COUNTING.name], sentence.divided.position
        self._store.add_branch(key, position, number, counted, task.task)
        sentence.results[number] = counted.result

    def _join_if_whole(self, sentence: DividedSentence) -> None:
        """Combine a sentence's partial counts of local optima and save the total, if none is missing."""
        if len(sentence.results) == len(sentence.divided.branches):
            row = sentence.divided.join(sentence.results)
            self._store.rows[COUNTING.name].add_row({**row, "key": sentence.trial.record.keys[COUNTING.name]})
            del self._divided[sentence]

    # Failures.

    def _fail_chunk(self, task: ChunkTask, reason: str) -> None:
        self._n_done += _n_measured(task.wanted)
        for measure, flags in task.wanted.items():
            for position in task.chunk.positions[flags].tolist():
                self._fail(task.trial, measure, position, reason)

    def _fail(self, trial: CheckedTrial, measure: Measure, position: int, reason: str) -> None:
        reason = reason.encode(errors="backslashreplace").decode()  # A table can store only UTF-8.
        sentence_id, key = trial.input.id_at(position), request_key(trial.record, measure)
        self._store.failures.add_row(
            {"key": key, "position": position, "sentence_id": sentence_id, "error": reason}
        )
        self._report_failure(trial, sentence_id, reason)

    def _report_failure(self, trial: CheckedTrial, sentence_id: str, reason: str) -> None:
        self._log.fail(f"{trial.record.name}, sentence {sentence_id}: {reason}")
        if self._options.fail_fast:
            raise FailedFast


def _rounds(trials: Sequence[CheckedTrial]) -> tuple[list[CheckedTrial], list[CheckedTrial]]:
    """Split the trials into two lists, to be run one after the other so that the second can reuse results.

    Several trials may need the number of local optima for the same scores. The trial that is allowed the most
    work (`count.max_states`) goes in the first list. The others go in the second, and reuse its exact counts.
    """
    by_budget = sorted(trials, key=lambda trial: -trial.settings["count.max_states"])
    first = set({trial.keys.get(COUNTING.name, trial): trial for trial in reversed(by_budget)}.values())
    return [trial for trial in trials if trial in first], [trial for trial in trials if trial not in first]


def chunk_positions(trial: CheckedTrial, positions: np.ndarray) -> Iterator[np.ndarray]:
    """Split sentence positions into batches, each with few enough sentences and bytes for one task."""
    while len(positions):
        n_fitting = np.count_nonzero(np.cumsum(trial.input.sizes(positions[:_MOST_SENTENCES])) <= _MOST_BYTES)
        chosen, positions = np.split(positions, [max(int(n_fitting), 1)])
        yield chosen


def _n_measured(wanted: dict[Measure, np.ndarray]) -> int:
    """Count the sentences that need at least one result, other than a mere check of their input.

    `wanted` maps each kind of result to a boolean mask of the sentences that need it.
    """
    return int(
        np.logical_or.reduce([flags for measure, flags in wanted.items() if measure is not READING]).sum()
    )


def _summary_of(value: ChunkRows) -> dict[str, Any]:
    """Return a dict that says what a task did, for the run's table of tasks. `value` is the task's output.

    The entry `kind` names the main thing that the task computed, such as "count" (of local optima) or
    "accuracy". The entry `n_sentences` says for how many sentences.
    """
    n_rows = {name: len(rows) for name, rows in value.rows.items() if len(rows)}
    n_branches = sum(len(divided.finished) for divided in value.divided)
    if COUNTING.name in n_rows or n_branches:
        kind = COUNTING.name
        n_branches += len(pc.list_flatten(value.rows[kind]["branches"]))
    else:
        by_rank = [*(name for name in n_rows if name not in _ROUTINE_MEASURES), *_ROUTINE_MEASURES]
        kind = next((name for name in by_rank if name in n_rows), READING.name)
    return {
        "kind": kind,
        "n_sentences": n_rows.get(kind, 0),
        "n_branches": n_branches,
        "only_branches": False,
    }
