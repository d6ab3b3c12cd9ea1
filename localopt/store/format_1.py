"""Taking over the work that format 1 stored: a folder of branch rows per trial, under `parts/`.

Its exact counts are kept. Its estimates have no ceiling, and the rest is quick to work out again. Its tables
and models need no migration.
"""

import contextlib
import itertools
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.config.counting import TREE_KEYS, has_one_root_child, rules_of
from localopt.datasets.base import Dataset
from localopt.errors import InputError
from localopt.files.inputs import digest, reading
from localopt.files.parquet import read_parquet
from localopt.measures import count_rows
from localopt.measures.registry import COUNTING
from localopt.store.manifest import TrialRecord, read_manifest
from localopt.store.parts import part_name
from localopt.store.results import ABSENT, BRANCHES_PER_POSITION, PARTS, ResultStore
from localopt.trees.counts import BranchCount, exact_count
from localopt.trees.problem import add_branches

_KEYED_BY = ("count.max_states", "count.precision", *TREE_KEYS, "seed", "search.restarts")


def trial_folders(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(folder.glob(f"{PARTS}/{'[0-9a-f]' * 20}"))


def stored_rows(trial_folder: Path, kind: str = "rows") -> pd.DataFrame:
    """The sound rows, each branch once and in order."""
    with reading(trial_folder):
        contents = {path.name: path.read_bytes() for path in trial_folder.glob(f"{kind}-*.parquet")}
    sound = [
        content for name, content in contents.items() if name.replace(kind, "rows") == part_name(content)
    ]
    if not sound:
        return pd.DataFrame(columns=["position", "entry_word", "n_branches", "status"], dtype=int)
    rows = pa.concat_tables(map(read_parquet, sound)).to_pandas()
    return rows.drop_duplicates(["position", "entry_word"]).sort_values(["position", "entry_word"])


def progress(folder: Path, trial: TrialRecord) -> tuple[int, int]:
    """How many of a format-1 trial's sentences are done, and how many failed."""
    rows, failed = (stored_rows(folder / PARTS / trial.key, kind) for kind in ("rows", "failed"))
    done = set(rows.position[_is_whole(rows)])
    return len(done), len(set(failed.position) - done)


class Migration:
    def __init__(self, folder: Path) -> None:
        self._folder, self._keys = folder, {path.name for path in trial_folders(folder)}
        self._known: set[tuple[Any, ...]] = set()
        for place in (folder, *folder.glob("history/[0-9]*")) if self._keys else ():
            with contextlib.suppress(InputError):
                self._known |= {
                    tuple(t.settings[key] for key in _KEYED_BY) for t in read_manifest(place).trials
                }

    def adopt(self, trial: TrialRecord, dataset: Dataset, store: ResultStore) -> None:
        """Add the exact counts that the store lacks for this trial."""
        if not self._keys:
            return
        lacking = store.stored(trial, COUNTING) == ABSENT
        if not lacking.any():
            return
        for key, max_states in self._matching(trial, dataset):
            rows = stored_rows(self._folder / PARTS / key)
            rows = rows[(rows.status == "exact") & rows.position.isin(np.flatnonzero(lacking))]
            if len(rows):
                # How many states a count took is not known, only that they were within the budget.
                _add(store, trial, rows, max_states)
                lacking[rows.position[_is_whole(rows)]] = False

    def _matching(self, trial: TrialRecord, dataset: Dataset) -> Iterator[tuple[str, int]]:
        """The keys of the format-1 trials whose exact counts serve this one, each with its budget."""
        identity, own = dataset.format_1_identity(), tuple(trial.settings[key] for key in _KEYED_BY)
        if not identity:
            return
        for values in sorted(self._known | {own}):
            setup = dict(zip(_KEYED_BY, values, strict=True))
            key = digest([1, identity, {name.split(".")[-1]: value for name, value in setup.items()}])
            if (
                key in self._keys
                and all(setup[name] == trial.settings[name] for name in TREE_KEYS)
                and setup["count.max_states"] <= trial.settings["count.max_states"]
                and dataset.matrix_identity(setup["seed"]) == dataset.matrix_identity(trial.settings["seed"])
            ):
                yield key, setup["count.max_states"]


def _is_whole(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby("position").position.transform("size") == rows.n_branches


def _add(store: ResultStore, trial: TrialRecord, rows: pd.DataFrame, states: int) -> None:
    key, is_whole = trial.keys[COUNTING.name], _is_whole(rows)
    tasks = rows.astype({"task": "str", "worker": "str"}).groupby("task", as_index=False)
    facts = {name: (name, "first") for name in ("worker", "started", "seconds")}
    records = tasks.agg(**facts, n_sentences=("position", "nunique"), n_branches=("position", "size"))
    store.add_task_records(records.assign(kind="count").to_dict("records"))
    budget = rules_of(trial.settings).budget
    if not has_one_root_child(trial.settings):  # With a single root, format 1 had other branches.
        stored = store.stored_branches(trial)
        store.add_branches(
            (
                key,
                row.position,
                row.entry_word,
                count_rows.packed_branch(_branch(row, states), budget),
                row.task,
            )
            for row in rows[~is_whole].itertuples()
            if row.position * BRANCHES_PER_POSITION + row.entry_word not in stored
        )
    sentences, tasks_of_sentences = [], []
    for position, group in itertools.groupby(rows[is_whole].itertuples(), operator.attrgetter("position")):
        own = list(group)
        branches = {row.entry_word: _branch(row, states) for row in own}
        # The rows are final, and so are added up as plain branches in either root mode.
        sentences.append(count_rows.row_of(position, own[0].has_ties, add_branches, branches, budget))
        tasks_of_sentences.append(str(own[0].task))
    table = count_rows.as_table(sentences).append_column("task", pa.array(tasks_of_sentences, pa.string()))
    store.rows[COUNTING.name].add(table, key=key)


def _branch(row: Any, states: int) -> BranchCount:
    return BranchCount(exact_count(int(row.optima_exact)), {}, states)
