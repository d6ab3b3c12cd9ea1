"""Storing what the tasks give: their rows, their own records, and their failures."""

import time
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from localopt.errors import FailedFast
from localopt.executors.tasks import TaskRecord
from localopt.measures.base import BranchResult, Columns
from localopt.measures.registry import COUNTING, READING, ROOT
from localopt.runner.jobs import Outcome, Request
from localopt.runner.run_log import RunLog
from localopt.runner.trials import Trial
from localopt.store.parts import FinishedPart
from localopt.store.results import ResultStore, request_key

_FLUSH_SECONDS = 1.0


class Recorder:
    """What it is given reaches the disk about once a second."""

    def __init__(self, trials: Sequence[Trial], store: ResultStore, log: RunLog, fail_fast: bool) -> None:
        self._trials, self._store, self._log, self._fail_fast = trials, store, log, fail_fast
        self._task_records: list[dict[str, Any]] = []
        self._branches: list[tuple[str, int, int, BranchResult, str]] = []
        self._joined: list[Columns] = []
        self._parts: list[tuple[str, FinishedPart]] = []
        self._flushed_at = time.monotonic()

    def add_outcome(self, outcome: Outcome, record: TaskRecord) -> None:
        kind = _kind_of(outcome)
        self._add_task(record, kind, outcome.n_rows.get(kind, 0), outcome.n_branches)
        for name, rows in outcome.rows.items():
            if isinstance(rows, FinishedPart):
                self._parts.append((name, rows))
            else:
                self._store.rows[name].add(rows)
        for number, sentence_id, reason in outcome.refused:
            trial = self._trials[number].record
            if not trial.selects:  # Otherwise the sentence may not even be wanted.
                self.report_failure(f"{trial.name}, sentence {sentence_id}", reason)

    def add_branch(
        self, key: str, position: int, branch: int, result: BranchResult, record: TaskRecord
    ) -> None:
        self._add_task(record, COUNTING.name, n_sentences=1, n_branches=1)
        self._branches.append((key, position, branch, result, record.task))

    def add_joined(self, request: Request, row: Columns) -> None:
        """The row of a divided sentence, which no single task made."""
        self._joined.append({**row, "key": request.key})

    def add_failures(self, request: Request, positions: list[int], reason: str) -> None:
        trial = self._trials[request.trial]
        ids = [trial.dataset.ids()[position] for position in positions]
        rows = pa.table({"position": positions, "sentence_id": ids, "error": [reason] * len(ids)})
        self._store.failures.add(rows, key=request_key(trial.record, request.measure), task=None)
        for sentence_id in ids:
            self.report_failure(f"{trial.record.name}, sentence {sentence_id}", reason)

    def report_failure(self, place: str, reason: str) -> None:
        self._log.fail(f"{place}: {reason}")
        if self._fail_fast:
            raise FailedFast

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """The task records go first, so that no row is on the disk before its task's."""
        records, branches, joined, parts = self._task_records, self._branches, self._joined, self._parts
        self._task_records, self._branches, self._joined, self._parts = [], [], [], []
        self._store.add_task_records(records)
        self._store.add_branches(branches)
        if joined:
            counts = self._store.rows[COUNTING.name]
            counts.add(pa.Table.from_pylist(joined, counts.schema))
        self._store.flush()
        for name, part in parts:
            self._store.rows[name].add_finished(part)
        self._flushed_at = time.monotonic()

    def _add_task(self, record: TaskRecord, kind: str, n_sentences: int, n_branches: int) -> None:
        self._task_records.append(
            record._asdict() | {"kind": kind, "n_sentences": n_sentences, "n_branches": n_branches}
        )


def _kind_of(outcome: Outcome) -> str:
    """A task is named after the most telling of the measures that it gave rows for."""
    measured = [name for name, n_rows in outcome.n_rows.items() if n_rows]
    routine = [name for name in (ROOT.name, READING.name) if name in measured]
    others = [name for name in measured if name not in routine]
    if COUNTING.name in others:
        return COUNTING.name
    return [*others, *routine, READING.name][0]
