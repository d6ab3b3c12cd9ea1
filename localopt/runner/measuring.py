"""The main phase of a run: making tasks for the results that are missing, and storing what the tasks return.

Work is cut into as many tasks as there are idle threads. Work that a task returns unfinished is cut into at
least two tasks. So a quiet cluster shares out even the counting of one slow sentence's local optima, while a
busy cluster gets a few long tasks.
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
"""The names of the kinds of result that say least about what a task did, the least informative last.

A run's table of tasks describes each task by one kind of result that it computed. These kinds are chosen only
if the task computed nothing else.
"""


class MeasuringOptions(NamedTuple):
    """The options for the phase of a run that computes each sentence's results."""

    only_reading: bool = False
    """Whether to store only each sentence's id, length and any fault in its scores, and compute nothing."""
    always_divide: bool = False
    """Whether to split the counting of every sentence's local optima among tasks, even where it is quick.

    Each independent piece of the counting then gets a task of its own.
    """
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
        """The partial results that earlier runs stored while they counted local optima.

        The counting for a sentence is split into independent pieces (branches). The nested dicts are keyed by
        trial, then by sentence position, then by branch number.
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
        """Yield tasks that compute the trials' missing results. Shared results are computed once."""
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
        """Share a task's sentences, from index `start` on, among new tasks.

        The aim is one task per idle thread, and at least `least` tasks. If there are more idle threads than
        sentences, the new tasks do not count the local optima of a slow sentence themselves. They return that
        work in pieces, for the idle threads to share.
        """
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
        """Return a boolean mask of the trial's sentences that still need a task, for each kind of result.

        A sentence needs none if its result is stored, or was already requested for another trial. `requested`
        holds the masks of those earlier requests, and is updated in place.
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
        """Start tracking a sentence whose local optima `task` did not finish counting. List the work left.

        `divided` holds the independent pieces (branches) into which the counting was split. Branches that
        `task` finished are stored. Branches that no run has finished are returned, as (sentence, branch
        number) pairs.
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
        """Store the branches that a task finished, and make new tasks for its other branches.

        A branch is one of the independent pieces into which counting a sentence's local optima is split.
        """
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
        """Store a sentence's number of local optima, if all the pieces of its counting have been finished."""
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

    Several trials may count the local optima of the same scores, with different seeds or limits on effort
    (`count.max_states`). Only the trial with the highest limit is in the first list. The others can then
    reuse its exact counts.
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
    """Return the number of sentences that need a result computed, ignoring any that need only be read.

    `wanted` maps each kind of result to a boolean mask of the sentences that need it.
    """
    return int(
        np.logical_or.reduce([flags for measure, flags in wanted.items() if measure is not READING]).sum()
    )


def _summary_of(value: ChunkRows) -> dict[str, Any]:
    """Describe a task for the run's table of tasks, given the results that it returned.

    The dict has entries such as `n_sentences` and `kind`. `kind` is "count" if the task counted local optima,
    and otherwise names the most informative kind of result that it computed, such as "accuracy".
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
