"""From stored rows to the tables, a slab of sentences at a time. Small trials share a slab."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from localopt.analysis.groups import groups_table
from localopt.analysis.schemas import SENTENCE, TASK, as_table, own_columns, trial_columns
from localopt.errors import RunError
from localopt.measures.base import REAL, Columns, Measure
from localopt.measures.registry import MEASURES, READING
from localopt.store.ledger import ABSENT, RECEIPT, Ledger, measures_of
from localopt.store.manifest import Manifest, TrialRecord
from localopt.store.memory import release_memory
from localopt.store.models import model_path, receipt_of

SLAB_SENTENCES = 25_000
_MANY_SLABS = 10

Sink = Callable[[str], contextlib.AbstractContextManager[IO[bytes]]]
"""Opens the file of a table, given its name."""
Slab = dict[str, np.ndarray]
"""For some sentences: their `trial`, `position` and `failure`, and under each measure's name their row."""


def assemble(
    positions: np.ndarray, rows: Mapping[Measure, pa.Table], extra_tables: bool = True
) -> tuple[dict[str, Any], dict[str, Columns]]:
    """The sentence table's columns, from each measure's stored row for each sentence.

    Also each extra table's columns, among which `sentence` gives the place of a row's sentence.
    """
    read = rows[READING]
    sentences = {"position": positions, "sentence_id": read["sentence_id"], "n_words": read["n_words"]}
    n_words, extras = read["n_words"].to_numpy().astype(float), dict[str, Columns]()
    for measure, own in rows.items():
        sentences = {**measure.finish(own, n_words), **sentences}
        if measure.table and extra_tables:
            lists = own[measure.table.name].combine_chunks()
            parents = pc.list_parent_indices(lists).to_numpy()
            names = {name: sentences[name].take(parents) for name in SENTENCE}
            extras[measure.table.name] = {
                **measure.finish_table(pa.Table.from_struct_array(lists.flatten())),
                **names,
                "sentence": parents,
            }
    return sentences, extras


def aligned(measure: Measure, rows: pa.Table, is_present: np.ndarray) -> pa.Table:
    """A row for each sentence, given those of the sentences that have one."""
    if is_present.all():
        return rows
    padded = pa.concat_tables([rows, pa.Table.from_pylist([dict(measure.blank)], rows.schema)])
    return padded.take(np.where(is_present, np.cumsum(is_present) - 1, len(rows)))


def write_tables(ledger: Ledger, manifest: Manifest, sink: Sink, partial: bool = False) -> list[str]:
    """Returns the tables' names. If `partial`, sentences that are not finished are left out."""
    trials, first_columns = manifest.trials, trial_columns(manifest.trials)
    measures = [measure for measure in MEASURES if any(measure.name in trial.keys for trial in trials)]
    types = own_columns(measures, any(t.has_text for t in trials), any(t.has_gold for t in trials))
    summary, tasks = _Summary(trials), _Tasks(ledger, trials)
    with contextlib.ExitStack() as stack:
        writers: dict[str, pq.ParquetWriter] = {}

        def write(name: str, table: pa.Table) -> None:
            if name not in writers:
                repeated = [*first_columns.column_names, "status", "sampling", "form", "upos"]
                options = {
                    "use_dictionary": repeated,
                    "write_statistics": ["trial", "position"],
                    "write_page_checksum": True,
                }
                writers[name] = stack.enter_context(
                    pq.ParquetWriter(stack.enter_context(sink(name)), table.schema, **options)
                )
            writers[name].write_table(table)

        for name, own in types.items():
            write(name, as_table(first_columns, np.empty(0, int), {}, own))
        for slab in _slabs(ledger, trials, measures, partial):
            sentences, extras = assemble(slab["position"], _fetch(ledger, slab, measures, tasks))
            write("sentences", as_table(first_columns, slab["trial"], sentences, types["sentences"]))
            for name, columns in extras.items():
                write(name, as_table(first_columns, slab["trial"][columns["sentence"]], columns, types[name]))
            summary.add(slab["trial"], sentences)
        summarised = as_table(first_columns, np.arange(len(trials)), summary.columns(), types["summary"])
        write("summary", summarised)
        write("groups", groups_table(manifest, summarised))
        receipts = tasks.frame()
        write(
            "tasks",
            as_table(
                first_columns.select(["dataset", "trial"]),
                receipts.trial.to_numpy(),
                dict(receipts.items()),
                TASK,
            ),
        )
    return list(writers)


def _slabs(
    ledger: Ledger, trials: Sequence[TrialRecord], measures: Sequence[Measure], partial: bool
) -> Iterator[Slab]:
    waiting: list[Slab] = []
    for number, trial in enumerate(trials):
        if trial.is_refused:
            continue
        selected, done, failed = ledger.progress(trial)
        # A table that lacked sentences would give wrong numbers that look right.
        if not partial and (selected != (done | failed)).any():
            raise RunError(
                f"{ledger.folder}: stored rows of {trial.name} were damaged or removed during the run"
            )
        chosen, own = np.flatnonzero(done | failed), measures_of(trial)
        stored = {measure: ledger.stored(trial, measure) for measure in own}
        failures = {measure: ledger.failed(trial, measure) for measure in own if len(ledger.failures)}
        for start in range(0, len(chosen), SLAB_SENTENCES):
            positions = chosen[start : start + SLAB_SENTENCES]
            absent = np.full(len(positions), ABSENT)
            slab = {"trial": np.full(len(positions), number), "position": positions, "failure": absent}
            for measure in measures:
                rows = stored[measure][positions] if measure in own else absent
                slab[measure.name] = rows if measure is READING else np.where(failed[positions], ABSENT, rows)
                if measure in failures:
                    failure = np.where(rows == ABSENT, failures[measure][positions], ABSENT)
                    slab["failure"] = np.maximum(slab["failure"], failure)
            waiting.append(slab)
            if len(waiting) * len(waiting[-1]["trial"]) >= SLAB_SENTENCES or len(waiting) >= 500:
                yield _joined(waiting)
                waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(slabs: list[Slab]) -> Slab:
    return {name: np.concatenate([slab[name] for slab in slabs]) for name in slabs[0]}


def _fetch(
    ledger: Ledger, slab: Slab, measures: Sequence[Measure], tasks: "_Tasks"
) -> dict[Measure, pa.Table]:
    rows = {}
    for measure in measures:
        is_present = slab[measure.name] != ABSENT
        own = ledger.rows[measure.name].fetch(
            slab[measure.name][is_present], [*measure.stored.keys() - {"findings"}, "task"]
        )
        tasks.add(slab["trial"][is_present], own["task"])
        rows[measure] = aligned(measure, own.drop_columns(["task"]), is_present)
    if (has_failed := slab["failure"] != ABSENT).any():
        failures = aligned(
            READING, ledger.failures.fetch(slab["failure"][has_failed], ["sentence_id", "error"]), has_failed
        )
        for name in failures.column_names:
            read = rows[READING]
            rows[READING] = read.drop_columns([name]).append_column(
                name, pc.coalesce(read[name], failures[name])
            )
    return rows


class _Summary:
    """Holds the numbers of one trial at a time."""

    def __init__(self, trials: Sequence[TrialRecord]) -> None:
        self._trials = trials
        self._rows: dict[int, dict[str, Any]] = {}
        self._number, self._held = 0, list[dict[str, np.ndarray]]()

    def add(self, trials: np.ndarray, sentences: Columns) -> None:
        names = {"n_words", *(name for measure in MEASURES for name in measure.summarised)}.intersection(
            sentences
        )
        numbers = {
            n: sentences[n] if isinstance(sentences[n], np.ndarray) else sentences[n].cast(REAL).to_numpy()
            for n in names
        }
        starts = np.flatnonzero(np.diff(trials, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(trials)], strict=True):
            if trials[start] != self._number:
                self._close()
            self._number = int(trials[start])
            self._held.append({name: column[start:end] for name, column in numbers.items()})

    def _close(self) -> None:
        """Failed sentences count under `sentences` and `failed`, and nowhere else."""
        measures = measures_of(self._trials[self._number])
        is_counted = ~np.isnan(np.concatenate([[], *(part["optima"] for part in self._held)]))
        names = {"n_words", *(name for measure in measures for name in measure.summarised)}
        counted, chosen = {}, slice(None) if is_counted.all() else is_counted
        for name in names:
            counted[name] = np.concatenate([[], *(part.pop(name) for part in self._held)])[chosen]
            if len(self._held) > _MANY_SLABS:
                release_memory()
        row = {"sentences": len(is_counted), "failed": int((~is_counted).sum())}
        for measure in measures:
            row |= measure.summarise(counted)
        self._rows[self._number], self._held = row, []

    def columns(self) -> Columns:
        self._close()
        for number in set(range(len(self._trials))) - self._rows.keys():
            self._number = number
            self._close()
        rows = [self._rows[number] for number in range(len(self._trials))]
        return {name: [row.get(name) for row in rows] for name in {name for row in rows for name in row}}


class _Tasks:
    """The tasks that gave the trials' rows, each under the first trial that it served."""

    def __init__(self, ledger: Ledger, trials: Sequence[TrialRecord]) -> None:
        self._ledger, self._trials = ledger, trials
        self._first: dict[str, int] = {}

    def add(self, trials: np.ndarray, tasks: pa.ChunkedArray) -> None:
        if not len(trials):
            return
        encoded = tasks.unify_dictionaries().combine_chunks()
        codes, places = np.unique(encoded.indices.fill_null(-1).to_numpy(), return_index=True)
        names = encoded.dictionary.take(codes[codes >= 0]).to_pylist()
        for name, trial in zip(names, trials[places[codes >= 0]].tolist(), strict=True):
            self._first[name] = min(self._first.get(name, trial), trial)

    def frame(self) -> pd.DataFrame:
        ledger, trainings = self._ledger, {}
        pieces = [
            (n, row) for n, trial in enumerate(self._trials) for row in ledger.stored_pieces(trial).values()
        ]
        numbers, rows = np.array(pieces, np.int64).reshape(-1, 2).T
        self.add(numbers, ledger.pieces.fetch(rows, ["task"])["task"])
        for number, trial in enumerate(self._trials):
            if (
                trial.model
                and trial.model not in trainings
                and (receipt := receipt_of(model_path(ledger.folder, trial.model)))
            ):
                trainings[trial.model], self._first[receipt["task"]] = receipt, number
        stored = ledger.receipts.fetch(np.arange(len(ledger.receipts)), [*RECEIPT, "task"]).to_pylist()
        tasks = pd.DataFrame([*trainings.values(), *stored], columns=[*RECEIPT, "task"]).drop_duplicates(
            "task"
        )
        tasks = tasks.assign(trial=tasks.task.map(self._first)).dropna(subset="trial").astype({"trial": int})
        started = pd.to_datetime((tasks.started * 1e6).astype("int64"), unit="us", utc=True)
        return tasks.assign(started=started).sort_values(["trial", "started", "task"])
