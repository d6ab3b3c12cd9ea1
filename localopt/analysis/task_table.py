"""This module makes the table of a run's Dask tasks, which says on which worker and when each ran."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.store.manifest import TrialRecord
from localopt.store.models import model_path, training_record
from localopt.store.results import TASK_RECORD, ResultStore

_COLUMNS = [*TASK_RECORD, "task"]


class TaskTableBuilder:
    """A collector of the Dask tasks that computed a run's results, for a table of where and when each ran.

    If several trials use the results of one task, the task is listed under the first of those trials.
    """

    def __init__(self, store: ResultStore, trials: Sequence[TrialRecord]) -> None:
        self._store, self._trials = store, trials
        self._first_trial: dict[str, int] = {}

    def add(self, trials: np.ndarray, tasks: pa.ChunkedArray) -> None:
        """Record, for each Dask task, the first trial that uses a result which the task computed.

        Both arguments have one entry per result. `tasks` holds the name of the task that computed the result.
        `trials` holds the index of the trial that uses it, and must be in ascending order.
        """
        if not len(trials):
            return
        encoded = tasks.unify_dictionaries().combine_chunks()
        codes, first_rows = np.unique(encoded.indices.fill_null(-1).to_numpy(), return_index=True)
        has_task = codes >= 0
        names = encoded.dictionary.take(codes[has_task]).to_pylist()
        for name, trial in zip(names, trials[first_rows[has_task]].tolist(), strict=True):
            self._first_trial[name] = min(self._first_trial.get(name, trial), trial)

    def frame(self) -> pd.DataFrame:
        """Return one row per Dask task whose results the run uses, with its worker, start and duration.

        This includes the tasks that trained a model, and those that counted only part of one sentence's local
        optima.
        """
        self._add_branch_tasks()
        stored = self._store.tasks.fetch(np.arange(len(self._store.tasks)), _COLUMNS).to_pylist()
        tasks = pd.DataFrame([*self._trainings(), *stored], columns=_COLUMNS).drop_duplicates("task")
        tasks = (
            tasks.assign(trial=tasks.task.map(self._first_trial))
            .dropna(subset="trial")
            .astype({"trial": int})
        )
        started = pd.to_datetime((tasks.started * 1e6).astype("int64"), unit="us", utc=True)
        return tasks.assign(started=started).sort_values(["trial", "started", "task"])

    def _add_branch_tasks(self) -> None:
        """Record the Dask tasks that each counted only part of one sentence's local optima.

        A sentence that is slow to count is split into independent pieces (branches), which run as separate
        tasks.
        """
        numbers, rows = [], []
        for number, trial in enumerate(self._trials):
            branch_rows = list(self._store.stored_branches(trial).values())
            numbers += [number] * len(branch_rows)
            rows += branch_rows
        self.add(np.array(numbers), self._store.branches.fetch(np.array(rows, np.int64), ["task"])["task"])

    def _trainings(self) -> list[dict[str, Any]]:
        """Return a dict for each Dask task that trained a parser, with its worker, start time and so on.

        Also record the first trial that uses each parser, so that the task can be listed under that trial.
        """
        records: dict[str, dict[str, Any]] = {}
        for number, trial in enumerate(self._trials):
            if self._store.folder and trial.model and trial.model not in records:
                record = training_record(model_path(self._store.folder, trial.model))
                if record:
                    records[trial.model] = record
                    self._first_trial[record["task"]] = number
        return list(records.values())
