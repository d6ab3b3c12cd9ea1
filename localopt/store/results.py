"""All stored work of a run, and what it amounts to for a trial."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.files.inputs import digest
from localopt.measures.base import REAL, TEXT, WHOLE, BranchResult, Measure
from localopt.measures.registry import COUNTING, MEASURES, READING
from localopt.store.manifest import TrialRecord
from localopt.store.parts import PartStore, part_schema

PARTS = "parts"
ABSENT = np.int32(-1)
BRANCHES_PER_POSITION = 1024
"""A branch's result is stored at its sentence's position times this, plus the branch's number."""

TASK_RECORD = {
    "kind": TEXT,
    "worker": TEXT,
    "started": REAL,
    "seconds": REAL,
    "n_sentences": WHOLE,
    "n_branches": WHOLE,
}
_TASKS = part_schema(TASK_RECORD)
_BRANCHES = part_schema({"result": TEXT, "states": WHOLE, "variant": WHOLE})
_FAILURES = part_schema({"sentence_id": TEXT, "error": TEXT})


class TrialState(NamedTuple):
    """How far a trial is. Each array has a value for each position in its input."""

    selected: np.ndarray
    done: np.ndarray
    failed: np.ndarray


@functools.lru_cache(maxsize=64)
def schema_of(measure: Measure) -> pa.Schema:
    """The schema of a measure's parts."""
    return part_schema(measure.stored)


def measures_of(trial: TrialRecord) -> list[Measure]:
    return [measure for measure in MEASURES if measure.name in trial.keys]


def request_key(trial: TrialRecord, measure: Measure) -> str:
    """A name that is equal for trials that would get the very same rows from the measure."""
    key, variant = trial.keys[measure.name], measure.variant(trial.settings)
    return digest([key, variant]) if variant else key


class ResultStore:
    """Unless it is writable, it takes no lock and changes nothing on the disk. With no folder it is empty."""

    def __init__(self, folder: Path | None, writable: bool = False) -> None:
        def parts(name: str, schema: pa.Schema, index: Sequence[str] = ()) -> PartStore:
            return PartStore(folder and folder / PARTS / name, schema, index, writable)

        self.folder = folder
        self.rows = {
            measure.name: parts(measure.name, schema_of(measure), measure.index_columns)
            for measure in MEASURES
        }
        self.branches = parts("pieces", _BRANCHES, COUNTING.index_columns)
        """The results of single branches, so that a divided sentence resumes where it stopped."""
        self.failures = parts("failures", _FAILURES)
        """Those that another run may not meet, under `request_key`. A refused matrix is none of them."""
        self.tasks = parts("tasks", _TASKS)

    @property
    def part_stores(self) -> list[PartStore]:
        """The task records come first, so that they reach the disk before their rows."""
        return [self.tasks, self.branches, *self.rows.values(), self.failures]

    def flush(self) -> None:
        for parts in self.part_stores:
            parts.flush()

    def refresh(self) -> None:
        for parts in self.part_stores:
            parts.refresh()

    def add_task_records(self, records: Iterable[Mapping[str, Any]]) -> None:
        rows = [{"key": "", "position": 0, **record} for record in records]
        if rows:
            self.tasks.add(pa.Table.from_pylist(rows, _TASKS))

    def add_branches(self, results: Iterable[tuple[str, int, int, BranchResult, str]]) -> None:
        """Each result comes after its key, position and branch, and before its task."""
        rows = [
            {
                "key": key,
                "position": position * BRANCHES_PER_POSITION + branch,
                **result._asdict(),
                "task": task,
            }
            for key, position, branch, result, task in results
        ]
        if rows:
            self.branches.add(pa.Table.from_pylist(rows, _BRANCHES))

    def stored(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """For each position, the row of the measure's parts that serves the trial, or ABSENT."""
        stored = np.full(trial.listed, ABSENT)
        for found in self.rows[measure.name].find_by_part(trial.keys[measure.name]):
            serving = measure.serves(found.columns, trial.settings)
            stored[found.columns["position"][serving]] = found.rows[serving]
        return stored

    def stored_branches(self, trial: TrialRecord) -> dict[int, int]:
        """The rows of `branches` that serve the trial, by the positions that they are stored at."""
        found = self.branches.find(trial.keys[COUNTING.name])
        if not len(found.rows):
            return {}
        serving = COUNTING.serves(found.columns, trial.settings)
        return dict(
            zip(found.columns["position"][serving].tolist(), found.rows[serving].tolist(), strict=True)
        )

    def failed(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """For each position, its row among the failures, or ABSENT."""
        found = self.failures.find(request_key(trial, measure) if len(self.failures) else "")
        failed = np.full(trial.listed, ABSENT)
        failed[found.columns["position"]] = found.rows
        return failed

    def state(self, trial: TrialRecord) -> TrialState:
        selected, failed = np.ones(trial.listed, bool), np.zeros(trial.listed, bool)
        max_words, limit = trial.settings.get("max_words"), trial.settings.get("limit")
        for _, read in self.rows[READING.name].find_by_part(trial.keys[READING.name]):
            failed[read["position"]] = read["refused"]
            if max_words:  # A sentence whose length is not known stays selected.
                selected[read["position"][read["n_words"] > max_words]] = False
        if limit:
            selected[np.flatnonzero(selected)[limit:]] = False
        done = selected.copy()
        for measure in measures_of(trial):
            is_stored = self.stored(trial, measure) != ABSENT
            done &= is_stored
            if len(self.failures):
                failed |= ~is_stored & (self.failed(trial, measure) != ABSENT)
        return TrialState(selected, done & ~failed, selected & failed)

    def missing(self, trial: TrialRecord, state: TrialState) -> dict[Measure, np.ndarray]:
        """What is left to compute, by position. Every sentence is read, even one that is not selected."""
        missing = {}
        for measure in measures_of(trial):
            is_wanted = (
                self.failed(trial, measure) == ABSENT
                if measure is READING
                else state.selected & ~state.failed
            )
            lacking = is_wanted & (self.stored(trial, measure) == ABSENT)
            if lacking.any():
                missing[measure] = lacking
        return missing
