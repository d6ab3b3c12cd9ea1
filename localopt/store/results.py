"""All stored work of a run, and what it amounts to for a trial."""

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

_FLUSH_SECONDS = 1.0
BRANCHES_PER_POSITION = 1024
"""A branch's result is stored at its sentence's position times this, plus the branch's number."""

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
    """How far a trial is. Each array has a value for each position in its input."""

    selected: np.ndarray
    done: np.ndarray
    failed: np.ndarray


@functools.lru_cache(maxsize=64)
def schema_of(measure: Measure) -> pa.Schema:
    """The schema of a measure's stored rows."""
    return row_schema(measure.stored)


def measures_of(trial: TrialRecord) -> list[Measure]:
    return [measure for measure in MEASURES if measure.name in trial.keys]


def request_key(trial: TrialRecord, measure: Measure) -> str:
    """A name that is equal for trials that would get the very same rows from the measure."""
    key, variant = trial.keys[measure.name], measure.variant(trial.settings)
    return digest([key, variant]) if variant else key


def selection(settings: Mapping[str, Any], lengths: np.ndarray) -> np.ndarray:
    """Flag the sentences that `max_words` and `limit` leave. One whose length is not known stays."""
    max_words, limit = settings.get("max_words"), settings.get("limit")
    selected = (lengths <= max_words).ravel() if max_words else np.ones(lengths.size, bool)
    if limit:
        selected[np.flatnonzero(selected)[limit:]] = False
    return selected


class ResultStore:
    """Unless it is writable, it takes no lock and changes nothing on the disk. With no folder it is empty."""

    def __init__(self, folder: Path | None, writable: bool = False) -> None:
        def row_store(name: str, schema: pa.Schema, index: Sequence[str] = ()) -> RowStore:
            return RowStore(folder and folder / ROWS_FOLDER / name, schema, index, writable)

        self.folder, self._flushed_at = folder, time.monotonic()
        self.rows = {
            measure.name: row_store(measure.name, schema_of(measure), measure.index_columns)
            for measure in MEASURES
        }
        self.branches = row_store("pieces", _BRANCHES, COUNTING.index_columns)
        """The results of single branches, so that a divided sentence resumes where it stopped."""
        self.failures = row_store("failures", _FAILURES)
        """Those that another run may not meet, under `request_key`. A refused matrix is none of them."""
        self.tasks = row_store("tasks", _TASKS)

    @property
    def row_stores(self) -> list[RowStore]:
        """The task records come first, so that they reach the disk before their rows."""
        return [self.tasks, *self.rows.values(), self.branches, self.failures]

    def flush(self) -> None:
        for rows in self.row_stores:
            rows.flush()
        self._flushed_at = time.monotonic()

    def flush_if_due(self) -> None:
        """What is added reaches the disk about once a second."""
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def refresh(self) -> None:
        self.flush()
        for rows in self.row_stores:
            rows.refresh()

    def add_task(self, record: Mapping[str, Any]) -> None:
        """`record` has the task's name as `task`, and the columns of TASK_RECORD."""
        self.tasks.add_row({"key": "", "position": 0, **record})

    def add_branch(self, key: str, position: int, branch: int, result: BranchResult, task: str) -> None:
        stored_at = position * BRANCHES_PER_POSITION + branch
        self.branches.add_row({"key": key, "position": stored_at, **result._asdict(), "task": task})

    def stored(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """For each position, the measure's stored row that serves the trial, or ABSENT."""
        stored = np.full(trial.listed, ABSENT)
        for found in self.rows[measure.name].find_by_file(trial.keys[measure.name]):
            serving = measure.serves(found.columns, trial.settings)
            stored[found.columns["position"][serving]] = found.rows[serving]
        return stored

    def stored_branches(self, trial: TrialRecord) -> dict[int, int]:
        """The rows of `branches` that serve the trial, by the positions that they are stored at."""
        found = self.branches.find(trial.keys.get(COUNTING.name, ""))
        if not len(found.rows):
            return {}
        serving = COUNTING.serves(found.columns, trial.settings)
        return dict(
            zip(found.columns["position"][serving].tolist(), found.rows[serving].tolist(), strict=True)
        )

    def branch_results(self, trial: TrialRecord) -> dict[int, dict[int, str]]:
        """Give the stored results of single branches, by the sentence's position and the branch's number."""
        rows, results = self.stored_branches(trial), dict[int, dict[int, str]]()
        texts = self.branches.fetch(np.array(list(rows.values())))["result"].to_pylist() if rows else []
        for stored_at, text in zip(rows, texts, strict=True):
            position, number = divmod(stored_at, BRANCHES_PER_POSITION)
            results.setdefault(position, {})[number] = text
        return results

    def failed(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """For each position, its row among the failures, or ABSENT."""
        found = self.failures.find(request_key(trial, measure) if len(self.failures) else "")
        failed = np.full(trial.listed, ABSENT)
        failed[found.columns["position"]] = found.rows
        return failed

    def state(self, trial: TrialRecord, lengths: np.ndarray | None = None) -> TrialState:
        """Say how far a trial is. Without its sentences' lengths, those of the stored rows are used."""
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
        """What is left to compute, by position. With `max_words` every sentence is read, for its length."""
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
