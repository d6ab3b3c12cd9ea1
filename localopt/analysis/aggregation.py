"""This module writes a run's tables from its stored per-sentence results.

To limit memory, it works on one batch of sentences at a time. The code calls such a batch a slab.
"""

import contextlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from localopt.analysis.decoders import DecodersBuilder, decoders_columns
from localopt.analysis.group_figures import groups_table
from localopt.analysis.restarts import RestartsBuilder, score_gap_figures
from localopt.analysis.schemas import (
    SENTENCE,
    TASK,
    as_table,
    measured_columns,
    table_by_trial,
    trial_columns,
)
from localopt.analysis.summary import SummaryBuilder
from localopt.analysis.task_table import TaskTableBuilder
from localopt.errors import RunError
from localopt.measures.base import Columns, Measure
from localopt.measures.registry import DECODING, READING, SEARCH, measures_shown
from localopt.store.manifest import COLUMNS_VERSION, Manifest, TrialRecord
from localopt.store.results import ABSENT, ResultStore, measures_of
from localopt.store.tables import Tables, as_frame
from localopt.trees.problems import problem_named

SLAB_SENTENCES = 25_000
"""The most sentences whose stored results are read at once while the tables are written, to limit memory."""
_MOST_TRIALS_IN_A_SLAB = 500

Sink = Callable[[str], contextlib.AbstractContextManager[IO[bytes]]]
"""A function that takes a table's name, and opens the binary file to which that table is written."""


class _Slab(NamedTuple):
    """A batch of sentences, with the row numbers at which their results can be found in storage.

    A run's output tables are written one batch at a time. A batch may span several trials, provided that they
    have the same kind of model and compute the same quantities, such as accuracy.
    """

    problem: str
    trials: np.ndarray
    positions: np.ndarray
    failures: np.ndarray
    """For each sentence, the row number of its error message in storage, or ABSENT if it had no error."""
    rows: dict[Measure, np.ndarray]
    """A map from each computed quantity, such as accuracy, to an array of row numbers in storage.

    The array says which row holds each sentence's result. It has ABSENT for a sentence with no result.
    """

    def is_like(self, other: "_Slab") -> bool:
        """Return whether this batch of sentences can be merged with the batch `other`.

        They must have the same kind of model, and hold results for the same quantities, such as accuracy.
        """
        return self.problem == other.problem and self.rows.keys() == other.rows.keys()


class _Shape:
    """The names and types of the columns in a run's tables, which depend on what the run computed."""

    def __init__(self, trials: Sequence[TrialRecord]) -> None:
        has_text, has_gold = any(trial.has_text for trial in trials), any(trial.has_gold for trial in trials)
        computed = {name for trial in trials for name in trial.keys}
        self.measures = measures_shown(computed, has_gold)
        self.types = measured_columns(self.measures, has_text, has_gold)
        self.first_columns = trial_columns(trials)

    def table(self, name: str, trials: np.ndarray, columns: Columns) -> pa.Table:
        """Return the results in `columns` as an Arrow table, laid out like the run's output table `name`.

        `trials` holds the index of each row's trial (one input under one choice of settings). The trial's
        name and settings are put at the start of the row.
        """
        return as_table(self.first_columns, trials, columns, self.types[name])

    def empty(self, name: str) -> pa.Table:
        return self.table(name, np.empty(0, int), {})


def write_tables(store: ResultStore, manifest: Manifest, sink: Sink, partial: bool = False) -> list[str]:
    """Write every table of a run as Parquet, and return the tables' names.

    `sink` opens the file for a table, given its name. A sentence that has not been computed yet raises
    RunError, unless `partial` is true, in which case it is left out.
    """
    trials, shape = manifest.trials, _Shape(manifest.trials)
    summary = SummaryBuilder(trials)
    restarts, decoders = RestartsBuilder(trials), DecodersBuilder()
    tasks = TaskTableBuilder(store, trials)
    with contextlib.ExitStack() as stack:
        writers: dict[str, pq.ParquetWriter] = {}

        def write(name: str, table: pa.Table) -> None:
            if name not in writers:
                writer = pq.ParquetWriter(
                    stack.enter_context(sink(name)),
                    table.schema,
                    use_dictionary=[*shape.first_columns.column_names, "status", "sampling", "form", "upos"],
                    write_statistics=["trial", "position"],
                    write_page_checksum=True,
                )
                writers[name] = stack.enter_context(writer)
            writers[name].write_table(table)

        for name in shape.types:
            write(name, shape.empty(name))
        for slab in _slabs(store, trials, partial):
            rows = _fetch(store, slab, tasks)
            sentences = _sentence_columns(slab, rows)
            write("sentences", shape.table("sentences", slab.trials, sentences))
            for name, parents, columns in _extra_tables(rows, sentences):
                write(name, shape.table(name, slab.trials[parents], columns))
            summary.add(slab.trials, sentences)
            if SEARCH in rows:
                restarts.add(slab.trials, sentences)
            if DECODING in rows:
                decoders.add(slab.trials, sentences)
        other_figures = []
        if SEARCH in shape.measures:
            curves = restarts.frame()
            numbers = curves.number.to_numpy()
            write("restarts", table_by_trial("restarts", shape.first_columns, numbers, dict(curves.items())))
            other_figures.append(score_gap_figures(curves))
        if DECODING in shape.measures:
            other_figures.append(decoders.figures())
            write(
                "decoders",
                table_by_trial("decoders", shape.first_columns, *decoders_columns(other_figures[-1])),
            )
        summary_table = shape.table("summary", np.arange(len(trials)), summary.columns())
        write("summary", summary_table)
        write("groups", groups_table(manifest, as_frame(summary_table), summary.intervals(), other_figures))
        records = tasks.frame()
        names = shape.first_columns.select(["dataset", "trial"])
        write("tasks", as_table(names, records.trial.to_numpy(), dict(records.items()), TASK))
    return list(writers)


def tables_in_memory(store: ResultStore, manifest: Manifest, source: Path) -> Tables:
    """Build a run's tables in memory from its stored results, without writing any file.

    `source` is the folder that error messages name as the tables' location.
    """
    contents = {}

    @contextlib.contextmanager
    def in_memory(name: str) -> Iterator[IO[bytes]]:
        file = io.BytesIO()
        yield file
        contents[name] = file.getvalue()

    write_tables(store, manifest, in_memory, partial=manifest.state != "complete")
    return Tables(source, manifest.model_copy(update={"columns_version": COLUMNS_VERSION}), contents)


def _slabs(store: ResultStore, trials: Sequence[TrialRecord], partial: bool) -> Iterator[_Slab]:
    """Yield a run's sentences in batches, with the row numbers of their results in `store`.

    If `partial` is true, sentences that have not been computed yet are left out.
    """
    # Consecutive small trials share a batch if they have the same kind of model and compute the same
    # quantities.
    waiting: list[_Slab] = []
    n_waiting = 0
    for number, trial in enumerate(trials):
        for slab in _slabs_of_trial(store, number, trial, partial):
            is_full = n_waiting + len(slab.trials) > SLAB_SENTENCES or len(waiting) >= _MOST_TRIALS_IN_A_SLAB
            if waiting and (is_full or not slab.is_like(waiting[0])):
                yield _joined(waiting)
                waiting, n_waiting = [], 0
            waiting.append(slab)
            n_waiting += len(slab.trials)
    if waiting:
        yield _joined(waiting)


def _slabs_of_trial(store: ResultStore, number: int, trial: TrialRecord, partial: bool) -> Iterator[_Slab]:
    """Yield one trial's sentences in batches, with the row numbers of their results or errors in `store`.

    `number` is the trial's index in the run. A sentence that has not been computed yet is left out if
    `partial` is true, and otherwise raises RunError.
    """
    selected, done, failed = store.state(trial)
    # A table that lacked sentences would give wrong numbers that look right.
    if not partial and (selected != (done | failed)).any():
        raise RunError(f"{store.folder}: stored rows of {trial.name} were damaged or removed during the run")
    stored = {measure: store.stored(trial, measure) for measure in measures_of(trial)}
    # A broadcast array takes no memory, and is never replaced in a run with no failures.
    failure_rows = np.broadcast_to(ABSENT, trial.listed)
    for measure, of_measure in stored.items():
        if len(store.failures):
            failure_rows = np.maximum(
                failure_rows, np.where(of_measure == ABSENT, store.failed(trial, measure), ABSENT)
            )
        if measure is not READING:
            of_measure[failed] = ABSENT  # A sentence that failed in one measure shows no results.
    chosen = np.flatnonzero(done | failed).astype(np.min_scalar_type(trial.listed))
    for start in range(0, len(chosen), SLAB_SENTENCES):
        positions = chosen[start : start + SLAB_SENTENCES].astype(np.int64)
        rows = {measure: row_numbers[positions] for measure, row_numbers in stored.items()}
        yield _Slab(trial.problem, np.full(len(positions), number), positions, failure_rows[positions], rows)


def _joined(slabs: list[_Slab]) -> _Slab:
    return _Slab(
        slabs[0].problem,
        np.concatenate([slab.trials for slab in slabs]),
        np.concatenate([slab.positions for slab in slabs]),
        np.concatenate([slab.failures for slab in slabs]),
        {measure: np.concatenate([slab.rows[measure] for slab in slabs]) for measure in slabs[0].rows},
    )


def _fetch(store: ResultStore, slab: _Slab, tasks: TaskTableBuilder) -> dict[Measure, pa.Table]:
    """Read the stored results of a batch of sentences, `slab`.

    Return one table per computed quantity, such as accuracy, with one row per sentence. Also add the Dask
    tasks that computed these results to the collector `tasks`.
    """
    # If a sentence has an error in place of results, its id and that error go into the table that describes
    # the input (`READING`).
    rows = {}
    for measure, numbers in slab.rows.items():
        is_present = numbers != ABSENT
        columns = list(measure.stored)
        fetched = store.rows[measure.name].fetch(numbers[is_present], [*columns, "task"])
        tasks.add(slab.trials[is_present], fetched["task"])
        rows[measure] = measure.aligned(fetched.select(columns), is_present)
    has_failed = slab.failures != ABSENT
    if has_failed.any():
        failures = READING.aligned(
            store.failures.fetch(slab.failures[has_failed], ["sentence_id", "error"]), has_failed
        )
        for name in failures.column_names:
            read = rows[READING]
            rows[READING] = read.drop_columns([name]).append_column(
                name, pc.coalesce(read[name], failures[name])
            )
    return rows


def _sentence_columns(slab: _Slab, rows: Mapping[Measure, pa.Table]) -> dict[str, Any]:
    """Return the columns of the per-sentence output table for `slab`, a batch of sentences.

    `rows` holds the batch's stored results, with one table per computed quantity, such as accuracy.
    """
    read = rows[READING]
    n_words = read["n_words"].to_numpy().astype(float)
    columns = {"position": slab.positions, "sentence_id": read["sentence_id"], "n_words": read["n_words"]}
    for measure, measure_rows in rows.items():
        columns = {**measure.finish(measure_rows, n_words, problem_named(slab.problem)), **columns}
    return columns


def _extra_tables(
    rows: Mapping[Measure, pa.Table], sentences: Columns
) -> Iterator[tuple[str, np.ndarray, Columns]]:
    """Yield a batch's rows for each output table that has several rows per sentence, such as one per word.

    Each item is (table name, sentence indices, columns). The indices say which sentence of the batch each row
    belongs to.

    Args:
        rows: The batch's stored results, with one table per computed quantity.
        sentences: The batch's per-sentence columns, such as `sentence_id`.
    """
    for measure, measure_rows in rows.items():
        if measure.table:
            lists = measure_rows[measure.table.name].combine_chunks()
            parents = pc.list_parent_indices(lists).to_numpy()
            columns = measure.finish_table(pa.Table.from_struct_array(lists.flatten()))
            names = {name: sentences[name].take(parents) for name in SENTENCE}
            yield measure.table.name, parents, {**columns, **names}
