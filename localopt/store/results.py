"""The per-sentence results that a run has stored, and look-ups of which sentences are done or missing."""

import functools
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.files.inputs import digest
from localopt.measures.base import FLAG, REAL, TEXT, WHOLE, BranchResult, Measure
from localopt.measures.registry import COUNTING, MEASURES, READING
from localopt.store.manifest import TrialRecord
from localopt.store.rows import RowStore, row_schema

ROWS_FOLDER = "parts"
ABSENT = np.int32(-1)
"""The value that stands for "no stored row" in an array of row numbers."""

_FLUSH_SECONDS = 1.0
"""How often new results are written to the disk, which limits the work that a killed run loses."""
BRANCHES_PER_POSITION = 1024
"""The multiplier in the storage index `position * BRANCHES_PER_POSITION + branch`.

`position` is a sentence's position in its input. `branch` is the number of one of the independent pieces into
which counting that sentence's local optima is split.
"""

TASK_RECORD = {
    "kind": TEXT,
    "worker": TEXT,
    "started": REAL,
    "seconds": REAL,
    "n_sentences": WHOLE,
    "n_branches": WHOLE,
    "only_branches": FLAG,
}
_TASKS = row_schema(TASK_RECORD)
_BRANCHES = row_schema({"result": TEXT, "states": WHOLE, "variant": WHOLE})
_FAILURES = row_schema({"sentence_id": TEXT, "error": TEXT})


class TrialState(NamedTuple):
    """The progress of one trial, as three boolean masks over the sentences of its input.

    `selected` marks the sentences that the trial includes. Among these, `done` marks the ones with all their
    results stored, and `failed` the ones that got an error.
    """

    selected: np.ndarray
    done: np.ndarray
    failed: np.ndarray


@functools.lru_cache(maxsize=64)
def schema_of(measure: Measure) -> pa.Schema:
    """Return the Arrow schema for storing one kind of per-sentence result (a measure), such as accuracy."""
    return row_schema(measure.stored)


def measures_of(trial: TrialRecord) -> list[Measure]:
    return [measure for measure in MEASURES if measure.name in trial.keys]


def request_key(trial: TrialRecord, measure: Measure) -> str:
    """Return a digest of the input and all the settings that determine one kind of result for a trial.

    `measure` is the kind of result, such as accuracy. Trials with equal digests would get identical results.
    """
    key, variant = trial.keys[measure.name], measure.variant(trial.settings)
    return digest([key, variant]) if variant else key


def selection(settings: Mapping[str, Any], lengths: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the sentences that the settings `max_words` and `limit` keep.

    `lengths` has each sentence's number of words, or 0 if that is unknown, which `max_words` always allows.
    A `limit` of 100 keeps the first 100 sentences that are short enough.
    """
    max_words, limit = settings.get("max_words"), settings.get("limit")
    selected = (lengths <= max_words).ravel() if max_words else np.ones(lengths.size, bool)
    if limit:
        selected[np.flatnonzero(selected)[limit:]] = False
    return selected


class ResultStore:
    """The work that is stored in a run folder: per-sentence results, errors, and a record of each task.

    Unless it is opened as writable, the store changes nothing on the disk, and so needs no lock on the
    folder. If the folder is None, the store starts empty and lives in memory.
    """

    def __init__(self, folder: Path | None, writable: bool = False) -> None:
        def row_store(name: str, schema: pa.Schema, index: Sequence[str] = ()) -> RowStore:
            return RowStore(folder and folder / ROWS_FOLDER / name, schema, index, writable)

        self.folder, self._flushed_at = folder, time.monotonic()
        self.rows = {
            measure.name: row_store(measure.name, schema_of(measure), measure.index_columns)
            for measure in MEASURES
        }
        self.branches = row_store("pieces", _BRANCHES, COUNTING.index_columns)
        """The results of the independent pieces (branches) in which slow sentences' local optima are counted.

        They are stored so that an interrupted run can resume in the middle of a sentence.
        """
        # A failure is stored under the digest from `request_key`.
        self.failures = row_store("failures", _FAILURES)
        """The errors that may not recur, such as a lack of memory: one row per sentence and kind of result.

        Errors for invalid score matrices are not kept here, since those would recur in every run.
        """
        self.tasks = row_store("tasks", _TASKS)

    @property
    def row_stores(self) -> list[RowStore]:
        """The store's parts (task records, results and errors), in the order of writing them to disk.

        Task records come first, so that a result never reaches the disk before the record of its task.
        """
        return [self.tasks, *self.rows.values(), self.branches, self.failures]

    def flush(self) -> None:
        for rows in self.row_stores:
            rows.flush()
        self._flushed_at = time.monotonic()

    def flush_if_due(self) -> None:
        """Write the newly added results to the disk, if the last write was more than a second ago."""
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def refresh(self) -> None:
        """Write the newly added results to the disk, and make them visible to look-ups."""
        self.flush()
        for rows in self.row_stores:
            rows.refresh()

    def add_task(self, record: Mapping[str, Any]) -> None:
        """Store a finished task's record: its name under "task", and facts such as "worker" and "seconds"."""
        self.tasks.add_row({"key": "", "position": 0, **record})

    def add_branch(self, key: str, position: int, branch: int, result: BranchResult, task: str) -> None:
        stored_at = position * BRANCHES_PER_POSITION + branch
        self.branches.add_row({"key": key, "position": stored_at, **result._asdict(), "task": task})

    def stored(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """Return, for each sentence of a trial's input, the number of the stored row that holds its result.

        `measure` is the kind of result, such as accuracy. The number is -1 (ABSENT) if no result is stored
        that is valid under the trial's settings.
        """
        stored = np.full(trial.listed, ABSENT)
        for found in self.rows[measure.name].find_by_file(trial.keys[measure.name]):
            serving = measure.serves(found.columns, trial.settings)
            stored[found.columns["position"][serving]] = found.rows[serving]
        return stored

    def stored_branches(self, trial: TrialRecord) -> dict[int, int]:
        """Find the stored partial results that a trial can reuse when it counts local optima.

        The counting for a sentence is split into independent pieces (branches). Each key of the dict encodes
        a sentence and a branch, as `position * BRANCHES_PER_POSITION + branch`. Each value is the number of
        the row in `self.branches` that holds that branch's result.
        """
        found = self.branches.find(trial.keys.get(COUNTING.name, ""))
        if not len(found.rows):
            return {}
        serving = COUNTING.serves(found.columns, trial.settings)
        return dict(
            zip(found.columns["position"][serving].tolist(), found.rows[serving].tolist(), strict=True)
        )

    def branch_results(self, trial: TrialRecord) -> dict[int, dict[int, str]]:
        """Return the stored partial results that a trial can reuse when it counts local optima.

        The counting for a sentence is split into independent pieces (branches). The outer dict is keyed by
        the sentence's position, and the inner dict by the branch's number.
        """
        rows, results = self.stored_branches(trial), dict[int, dict[int, str]]()
        texts = self.branches.fetch(np.array(list(rows.values())))["result"].to_pylist() if rows else []
        for stored_at, text in zip(rows, texts, strict=True):
            position, number = divmod(stored_at, BRANCHES_PER_POSITION)
            results.setdefault(position, {})[number] = text
        return results

    def failed(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """Return, for each sentence of a trial's input, the row of `self.failures` that holds its error.

        Only errors in computing `measure` (one kind of result, such as accuracy) are considered. The row
        number is -1 (ABSENT) for a sentence with no such error.
        """
        found = self.failures.find(request_key(trial, measure) if len(self.failures) else "")
        failed = np.full(trial.listed, ABSENT)
        failed[found.columns["position"]] = found.rows
        return failed

    def state(self, trial: TrialRecord, lengths: np.ndarray | None = None) -> TrialState:
        """Return boolean masks of the input sentences that a trial includes, has finished, and failed on.

        `lengths` has each sentence's number of words, which decides whether the setting `max_words` includes
        it. By default the stored lengths are used.
        """
        failed, stored_lengths = np.zeros(trial.listed, bool), np.zeros(trial.listed, np.int32)
        for _, read in self.rows[READING.name].find_by_file(trial.keys[READING.name]):
            failed[read["position"]] = read["refused"]
            stored_lengths[read["position"]] = np.nan_to_num(read["n_words"])
        selected = selection(trial.settings, stored_lengths if lengths is None else lengths)
        done = selected.copy()
        for measure in measures_of(trial):
            is_stored = self.stored(trial, measure) != ABSENT
            done &= is_stored
            if len(self.failures):
                failed |= ~is_stored & (self.failed(trial, measure) != ABSENT)
        return TrialState(selected, done & ~failed, selected & failed)

    def missing(self, trial: TrialRecord, state: TrialState) -> dict[Measure, np.ndarray]:
        """Return a boolean mask of the trial's sentences that still need computing, for each kind of result.

        `state` says which sentences the trial includes and which got errors. Kinds with nothing missing are
        left out. If the trial sets `max_words`, even excluded sentences need the kind "reading", which
        records their lengths.
        """
        missing = {}
        for measure in measures_of(trial):
            is_wanted = (
                self.failed(trial, measure) == ABSENT
                if measure is READING and trial.settings.get("max_words")
                else state.selected & ~state.failed
            )
            lacking = is_wanted & (self.stored(trial, measure) == ABSENT)
            if lacking.any():
                missing[measure] = lacking
        return missing
