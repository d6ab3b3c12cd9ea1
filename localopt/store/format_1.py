"""Taking over the work that format 1 stored: a folder of branch rows per trial, under `parts/`.

Its exact counts are kept. Its estimates have no ceiling, and the rest is quick to work out again. Its tables
and models need no migration.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.datasets.base import Dataset
from localopt.errors import InputError
from localopt.files import digest, reading
from localopt.measures.count import as_piece
from localopt.measures.registry import COUNTING
from localopt.parquet_files import read_parquet
from localopt.store.ledger import ABSENT, PARTS, PIECES_PER_POSITION, Ledger
from localopt.store.manifest import TrialRecord, read_manifest
from localopt.store.shelf import part_name
from localopt.trees.counting.quick import QuickCounts
from localopt.trees.counting.tally import BranchCount, exact_count
from localopt.trees.matrix import EXACT_FLOAT_LIMIT

_KEYED_BY = ("count.max_states", "count.precision", "count.single_root", "seed", "search.restarts")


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

    def adopt(self, trial: TrialRecord, dataset: Dataset, ledger: Ledger) -> None:
        """Add the exact counts that the ledger lacks for this trial."""
        if not self._keys or not (lacking := ledger.stored(trial, COUNTING) == ABSENT).any():
            return
        for key, max_states in self._matching(trial, dataset):
            rows = stored_rows(self._folder / PARTS / key)
            rows = rows[(rows.status == "exact") & rows.position.isin(np.flatnonzero(lacking))]
            if len(rows):
                # How many states a count took is not known, only that they were within the budget.
                _add(ledger, trial, rows, max_states)
                lacking[rows.position[_is_whole(rows)]] = False

    def _matching(self, trial: TrialRecord, dataset: Dataset) -> Iterator[tuple[str, int]]:
        identity, own = dataset.format_1_identity(), tuple(trial.settings[key] for key in _KEYED_BY)
        for values in sorted(self._known | {own}) if identity else ():
            settings = {key.split(".")[-1]: value for key, value in zip(_KEYED_BY, values, strict=True)}
            key = digest([1, identity, settings])
            if (
                key in self._keys
                and settings["single_root"] == trial.single_root
                and settings["max_states"] <= trial.settings["count.max_states"]
                and dataset.matrix_identity(settings["seed"])
                == dataset.matrix_identity(trial.settings["seed"])
            ):
                yield key, settings["max_states"]


def _is_whole(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby("position").position.transform("size") == rows.n_branches


def _add(ledger: Ledger, trial: TrialRecord, rows: pd.DataFrame, states: int) -> None:
    key, is_whole = trial.keys[COUNTING.name], _is_whole(rows)
    tasks = rows.astype({"task": "str", "worker": "str"}).groupby("task", as_index=False)
    facts = {name: (name, "first") for name in ("worker", "started", "seconds")}
    receipts = tasks.agg(**facts, n_sentences=("position", "nunique"), n_branches=("position", "size"))
    ledger.add_receipts(receipts.assign(kind="count").to_dict("records"))
    if not trial.single_root:  # With a single root, format 1 had other branches.
        stored = ledger.stored_pieces(trial)
        for row in rows[~is_whole].itertuples():
            if row.position * PIECES_PER_POSITION + row.entry_word not in stored:
                piece = as_piece(BranchCount(exact_count(int(row.optima_exact)), {}, states))
                ledger.add_piece(key, row.position, row.entry_word, piece, row.task)
    rows = rows[is_whole]
    sentences = rows.groupby("position").agg(size=("position", "size"), total=("optima", "sum"))
    first, starts = rows.drop_duplicates("position"), np.cumsum([0, *sentences["size"]])
    quick = QuickCounts(
        first.has_ties.to_numpy(bool),
        sentences.total.to_numpy(),
        np.full(len(first), states),
        starts,
        rows.entry_word.to_numpy(np.int64),
        rows.optima.to_numpy(),
    )
    large = {}
    for place in np.flatnonzero(quick.totals >= EXACT_FLOAT_LIMIT).tolist():
        own = rows.iloc[starts[place] : starts[place + 1]]
        counts = {row.entry_word: exact_count(int(row.optima_exact)) for row in own.itertuples()}
        branches = {word: BranchCount(count, {}, states) for word, count in counts.items()}
        large[place] = branches, int(own.n_words.iloc[0])
    # The rows are final, and so are added up as plain branches in either root mode.
    table = COUNTING.rows_of(
        first.position.to_numpy(), quick, large, trial.settings | {"count.single_root": False}
    )
    ledger.rows[COUNTING.name].add(
        table.append_column("task", pa.array(first.task.astype("str"), pa.string())), key=key
    )
