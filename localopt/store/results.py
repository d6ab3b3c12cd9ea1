"""The results that a run has stored for each sentence, and how far they show each trial to be."""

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
"""The multiplier that packs a sentence's position and the number of one of its branches into one integer.

A top-level branch is a part of a sentence's count that can be computed separately. Its result is stored at
`position * BRANCHES_PER_POSITION + branch`.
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
    """The progress of one trial, as three boolean arrays with a flag for each sentence of its input."""

    selected: np.ndarray
    done: np.ndarray
    failed: np.ndarray


@functools.lru_cache(maxsize=64)
def schema_of(measure: Measure) -> pa.Schema:
    """Return the Arrow schema of the rows in which a measure stores its result for each sentence."""
    return row_schema(measure.stored)


def measures_of(trial: TrialRecord) -> list[Measure]:
    return [measure for measure in MEASURES if measure.name in trial.keys]


def request_key(trial: TrialRecord, measure: Measure) -> str:
    """Return a digest that two trials share if the measure would compute identical results for both."""
    key, variant = trial.keys[measure.name], measure.variant(trial.settings)
    return digest([key, variant]) if variant else key


def selection(settings: Mapping[str, Any], lengths: np.ndarray) -> np.ndarray:
    """Return a flag for each sentence: whether the settings `max_words` and `limit` keep it.

    A sentence whose length is not known has 0 in `lengths`, so `max_words` does not leave it out.
    """
    max_words, limit = settings.get("max_words"), settings.get("limit")
    selected = (lengths <= max_words).ravel() if max_words else np.ones(lengths.size, bool)
    if limit:
        selected[np.flatnonzero(selected)[limit:]] = False
    return selected


class ResultStore:
    """All the work that is stored in a run folder: each measure's results, the failures and the task records.

    A store that is not writable needs no lock and changes nothing on the disk. A store with no folder starts
    empty.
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
        """The results of top-level branches, the parts into which a costly sentence's count is divided.

        They are stored so that an interrupted count resumes where it stopped.
        """
        self.failures = row_store("failures", _FAILURES)
        """The sentences on which a measure failed for a reason that may not recur, such as a lack of memory.

        They are stored under the digest from `request_key`. A sentence whose score matrix was refused is not
        among them, since it would fail in every run.
        """
        self.tasks = row_store("tasks", _TASKS)

    @property
    def row_stores(self) -> list[RowStore]:
        """The stores of every kind of row, in the order in which they are written to the disk.

        The records of tasks come first, so that they reach the disk before the results of those tasks.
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
        """Store a finished task's record, which has its name under "task" and the columns of TASK_RECORD."""
        self.tasks.add_row({"key": "", "position": 0, **record})

    def add_branch(self, key: str, position: int, branch: int, result: BranchResult, task: str) -> None:
        stored_at = position * BRANCHES_PER_POSITION + branch
        self.branches.add_row({"key": key, "position": stored_at, **result._asdict(), "task": task})

    def stored(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """Return, for each sentence of a trial's input, the number of the stored row with a measure's result.

        The number is ABSENT (-1) where no stored row is valid under the trial's settings.
        """
        stored = np.full(trial.listed, ABSENT)
        for found in self.rows[measure.name].find_by_file(trial.keys[measure.name]):
            serving = measure.serves(found.columns, trial.settings)
            stored[found.columns["position"][serving]] = found.rows[serving]
        return stored

    def stored_branches(self, trial: TrialRecord) -> dict[int, int]:
        """Find the stored results of top-level branches (parts of a sentence's count) that a trial can use.

        The dict maps `position * BRANCHES_PER_POSITION + branch` to the number of a row in `self.branches`.
        """
        found = self.branches.find(trial.keys.get(COUNTING.name, ""))
        if not len(found.rows):
            return {}
        serving = COUNTING.serves(found.columns, trial.settings)
        return dict(
            zip(found.columns["position"][serving].tolist(), found.rows[serving].tolist(), strict=True)
        )

    def branch_results(self, trial: TrialRecord) -> dict[int, dict[int, str]]:
        """Return a trial's stored results of top-level branches, which are the parts of a sentence's count.

        The outer dict is keyed by the sentence's position, and the inner one by the branch's number.
        """
        rows, results = self.stored_branches(trial), dict[int, dict[int, str]]()
        texts = self.branches.fetch(np.array(list(rows.values())))["result"].to_pylist() if rows else []
        for stored_at, text in zip(rows, texts, strict=True):
            position, number = divmod(stored_at, BRANCHES_PER_POSITION)
            results.setdefault(position, {})[number] = text
        return results

    def failed(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """Return, for each sentence of a trial's input, the row number of its failure under one measure.

        The rows are those of `self.failures`. The number is ABSENT (-1) where the measure has not failed.
        """
        found = self.failures.find(request_key(trial, measure) if len(self.failures) else "")
        failed = np.full(trial.listed, ABSENT)
        failed[found.columns["position"]] = found.rows
        return failed

    def state(self, trial: TrialRecord, lengths: np.ndarray | None = None) -> TrialState:
        """Return flags that say which of a trial's sentences are selected, which are done and which failed.

        `lengths` has each sentence's number of words, for `max_words`. By default the stored lengths are
        used.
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
        """Return, for each measure with work left in a trial, flags for the sentences that lack its result.

        With `max_words`, every sentence has to be read to learn its length. So the measure that only reads
        sentences is then also wanted for those that are not selected.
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
