"""The last phase of a run: make tasks for the rows that the trials lack, and store their results."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from localopt.errors import FailedFast
from localopt.executors.executor import Executor
from localopt.executors.tasks import Result, TaskRecord
from localopt.measures.base import Divided, Measure
from localopt.measures.registry import BASICS, COUNTING, PROBE, READING
from localopt.runner.checking import CheckedTrial
from localopt.runner.progress import Progress, ProgressDisplay
from localopt.runner.run_log import RunLog
from localopt.runner.tasks import BranchTask, ChunkRows, ChunkTask, DividedSentence, select, shared_model
from localopt.store.results import ABSENT, BRANCHES_PER_POSITION, ResultStore, request_key

_TASKS_PER_THREAD = 4
_MOST_SENTENCES = 5000
_MOST_BYTES = 2**25
"""A chunk is a quarter of one thread's share of the missing sentences, within these two limits."""


class MeasuringOptions(NamedTuple):
    only_reading: bool = False
    """Store each sentence's id, length and fault, and measure nothing else."""
    always_divide: bool = False
    fail_fast: bool = False
    untrained: Collection[str] = ()
    """The keys of the models whose training failed."""
    n_finished: int = 0
    """The sentences of the run's other trials, which need no work. The progress counts them too."""


class Measuring:
    """Computes the rows that some trials lack."""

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
        """The sentences whose branches are under way, the oldest first."""
        self._stored_branches: dict[CheckedTrial, dict[int, str]] = {}
        self._counted_keys: set[str] = set()
        self._n_to_do: dict[CheckedTrial, int] = {}
        self._total = options.n_finished
        for trial in trials:
            state = store.state(trial.record, trial.input.lengths)
            self._total += int(state.selected.sum())
            self._n_to_do[trial] = int((state.selected & ~state.done & ~state.failed).sum())
        self._n_done = self._total - sum(self._n_to_do.values())

    def run(self, display: ProgressDisplay | None = None) -> None:
        """Whatever has finished is stored, also if this is interrupted."""

        def on_each_step() -> None:
            self._store.flush_if_due()
            if display:
                display.show(self.progress)

        try:
            for result in self._executor.results(self._tasks_for_missing_rows(), on_each_step=on_each_step):
                if isinstance(result.task, ChunkTask):
                    self._store_chunk(result.task, result)
                elif isinstance(result.task, BranchTask):
                    self._store_branch(result.task, result)
        finally:
            self._store.flush()
        self._store.refresh()

    @property
    def progress(self) -> Progress:
        executor, oldest = self._executor, next(iter(self._divided), None)
        done = self._n_done - len(self._divided)
        return Progress(done, self._total, executor.n_workers, executor.waiting_for, oldest)

    # Making tasks.

    def _tasks_for_missing_rows(self) -> Iterator[ChunkTask]:
        """The largest budget goes first, since its exact counts may serve the other trials."""
        requested: dict[str, np.ndarray] = {}
        n_missing = max(self._total - self._n_done, 1)
        for trial in sorted(self._trials, key=lambda trial: -trial.setup["count.max_states"]):
            wanted = self._missing_rows(trial, requested)
            self._n_done += self._n_to_do[trial] - _n_measured(wanted)
            if not wanted:
                continue
            model = None if set(wanted) == {READING} else trial.record.model
            shared = shared_model(self._store.folder, model)
            positions = np.flatnonzero(np.logical_or.reduce(list(wanted.values())))
            for chosen in chunk_positions(
                trial, positions, lambda: n_missing / (_TASKS_PER_THREAD * self._executor.threads)
            ):
                chunk = trial.chunk(chosen)
                task = ChunkTask(trial, chunk, select(wanted, chosen), self._options.always_divide, shared)
                if model in self._options.untrained:
                    self._fail_chunk(task, "the scorer could not be trained: see run.log")
                else:
                    yield task

    def _missing_rows(
        self, trial: CheckedTrial, requested: dict[str, np.ndarray]
    ) -> dict[Measure, np.ndarray]:
        """For each measure, the sentences that have no row, and that no earlier trial has asked for."""
        record, wanted = trial.record, {}
        for measure, flags in self._store.missing(
            record, self._store.state(record, trial.input.lengths)
        ).items():
            if measure is READING or not self._options.only_reading:
                key = request_key(record, measure)
                wanted[measure] = flags & ~requested.get(key, np.False_)
                requested[key] = flags | requested.get(key, np.False_)
        if COUNTING in wanted and wanted[COUNTING].any() and record.keys[COUNTING.name] in self._counted_keys:
            self._store.refresh()
            wanted[COUNTING] &= self._store.stored(record, COUNTING) == ABSENT
        return select(wanted, slice(None))

    # Storing results.

    def _store_chunk(self, task: ChunkTask, result: Result) -> None:
        if result.record is None or result.error:
            self._fail_chunk(task, str(result.error))
            return
        trial, value = task.trial, result.value
        self._store_task(result.record, *_summary_of(value))
        for name, rows in value.rows.items():
            self._store.rows[name].add(rows)
        if COUNTING.name in value.rows:
            self._counted_keys.add(trial.record.keys[COUNTING.name])
        self._n_done += _n_measured(select(task.wanted, slice(value.n_done)))

        self._executor.add(task.parts(2, start=value.n_done))
        for divided in value.divided:
            self._add_branch_tasks(trial, divided)
        measures = {measure.name: measure for measure in task.wanted}
        for name, position, reason in value.failed:
            self._fail(trial, measures[name], position, reason)
        if not trial.record.selects:  # Otherwise a refused sentence may be one that is not wanted.
            for sentence_id, reason in value.refused:
                self._report_failure(trial, sentence_id, reason)

    def _add_branch_tasks(self, trial: CheckedTrial, divided: Divided) -> None:
        """A branch that an earlier run has stored gets no task."""
        if trial not in self._stored_branches:
            rows = self._store.stored_branches(trial.record)
            texts = self._store.branches.fetch(np.array(list(rows.values()), np.int64), ["result"])["result"]
            self._stored_branches[trial] = dict(zip(rows, texts.to_pylist(), strict=True))
        stored, first = self._stored_branches[trial], divided.position * BRANCHES_PER_POSITION
        results = {number: stored[first + number] for number in divided.branches if first + number in stored}
        sentence = DividedSentence(trial, divided, time.monotonic(), results)
        self._divided[sentence] = None
        self._executor.add(
            [BranchTask(sentence, number) for number in divided.branches if number not in results]
        )
        self._join_if_whole(sentence)

    def _store_branch(self, task: BranchTask, result: Result) -> None:
        sentence = task.sentence
        trial, position = sentence.trial, sentence.divided.position
        if result.record and not result.error:
            self._store_task(result.record, COUNTING.name, n_sentences=1, n_branches=1)
            key = trial.record.keys[COUNTING.name]
            self._store.add_branch(key, position, task.number, result.value, result.record.task)
            sentence.results[task.number] = result.value.result
            self._join_if_whole(sentence)
        elif sentence in self._divided:  # Only its first failure is told.
            del self._divided[sentence]
            self._fail(trial, COUNTING, position, str(result.error))

    def _join_if_whole(self, sentence: DividedSentence) -> None:
        if len(sentence.results) == len(sentence.divided.branches):
            row = sentence.divided.join(sentence.results)
            self._store.rows[COUNTING.name].add_row({**row, "key": sentence.trial.record.keys[COUNTING.name]})
            del self._divided[sentence]

    def _store_task(self, record: TaskRecord, kind: str, n_sentences: int, n_branches: int) -> None:
        self._store.add_task(
            record._asdict() | {"kind": kind, "n_sentences": n_sentences, "n_branches": n_branches}
        )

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


def chunk_positions(
    trial: CheckedTrial, positions: np.ndarray, wanted_size: Callable[[], float]
) -> Iterator[np.ndarray]:
    """Cut some sentences into chunks of the wanted size, or smaller ones where the limits call for that."""
    while len(positions):
        size = math.ceil(min(wanted_size(), _MOST_SENTENCES))
        n_fitting = int(np.count_nonzero(np.cumsum(trial.input.sizes(positions[:size])) <= _MOST_BYTES))
        chosen, positions = np.split(positions, [max(n_fitting, 1)])
        yield chosen


def _n_measured(wanted: dict[Measure, np.ndarray]) -> int:
    """How many sentences are to be measured, and not merely read."""
    return int(
        np.logical_or.reduce([flags for measure, flags in wanted.items() if measure is not READING]).sum()
    )


def _summary_of(value: ChunkRows) -> tuple[str, int, int]:
    """A task's kind, sentences and branches. Its kind is the most telling measure that it gave rows for."""
    measured = [name for name, rows in value.rows.items() if len(rows)]
    if COUNTING.name in measured:
        rows = value.rows[COUNTING.name]
        return COUNTING.name, len(rows), pc.sum(pc.list_value_length(rows["branches"])).as_py()
    routine = [
        name for name in ("decoders", "best", BASICS.name, PROBE.name, READING.name) if name in measured
    ]
    kinds = [name for name in measured if name not in routine] + routine
    return (kinds[0], len(value.rows[kinds[0]]), 0) if kinds else (READING.name, 0, 0)
