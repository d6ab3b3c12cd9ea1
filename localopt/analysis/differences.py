"""This module finds the cells in which a run's stored tables differ from a fresh run of the same trials."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.analysis.group_figures import groups_as_earlier_releases_made_them, groups_of_rows
from localopt.analysis.groups import groups_of
from localopt.store.manifest import COLUMNS_VERSION, GROUP_INTERVALS_SINCE
from localopt.store.migrations import COLUMNS_ADDED_SINCE_0_4, COLUMNS_VERSION_OF_0_4
from localopt.store.tables import Tables

COLUMNS = ["table", "trial", "sentence_id", "column", "stored", "fresh"]
"""The columns of the table that lists each cell in which a stored run and its reproduction differ."""

TABLES_UNDER_A_LIMIT = ("sentences", "branches")
"""The tables that are compared when only the first sentences of each trial are reproduced.

Most other tables summarise a whole trial, so a part of its sentences cannot confirm them.
"""

_ROW_NAMES = {
    "branches": ["entry_word"],
    "words": ["word"],
    "restarts": ["length", "restarts"],
    "decoders": ["decoder"],
    "groups": ["metric"],
}
"""For each table, the columns that tell apart its rows for one trial, one sentence or one group of trials."""

_ROUNDING_OF_SUMS = 1e-12
"""The relative and absolute tolerance for comparing floats with those that an earlier release stored.

That release added numbers in another order, so its last digits may differ.
"""

_NO_ROW = -1
"""The row number that means that a row is missing from one of the two tables being compared."""


class Differences(NamedTuple):
    """The cells of one column whose values differ between a stored run and its fresh reproduction."""

    table: str
    column: str
    rows: pd.DataFrame
    """A row for each differing cell, with the values that locate it, such as its trial and sentence id."""
    stored: list[Any]
    fresh: list[Any]

    def frame(self) -> pd.DataFrame:
        """Return a row for each differing cell, with its table, trial, sentence, column and both values."""
        names = {name: self.rows[name].tolist() if name in self.rows else None for name in COLUMNS[1:3]}
        values = {
            "stored": pd.Series(self.stored, dtype=object),
            "fresh": pd.Series(self.fresh, dtype=object),
        }
        return pd.DataFrame({"table": self.table, **names, "column": self.column, **values})

    def place_of(self, cell: int) -> str:
        """Describe the row of the differing cell with this index, as in "en, sentence s1, word 3"."""
        row = self.rows.iloc[cell]
        sentence = [f"sentence {row.sentence_id}"] if "sentence_id" in row else []
        within = [f"{name} {row[name]}" for name in _ROW_NAMES.get(self.table, []) if name in row]
        return ", ".join([str(row.trial), *sentence, *within])


class CellComparison:
    """A cell-by-cell comparison of a run's stored tables with those of a fresh run of the same trials.

    It reads one column at a time, so that no table is ever unpacked whole.

    Attributes:
        tables: The names of the tables that are compared.
        n_cells: How many cells have been compared so far.
    """

    def __init__(self, stored: Tables, fresh: Tables, limit: int | None) -> None:
        """Choose which tables to compare between the stored run and the fresh run.

        A `limit` says that the fresh run has only the first `limit` sentences of each trial.
        """
        self._is_earlier = stored.record.columns_version < COLUMNS_VERSION
        self._is_before_0_4 = stored.record.columns_version < COLUMNS_VERSION_OF_0_4
        if "groups" in stored and stored.record.columns_version < GROUP_INTERVALS_SINCE:
            fresh = fresh.with_tables(fresh.record, {"groups": groups_as_earlier_releases_made_them(fresh)})
        self._stored, self._fresh, self._limit, self.n_cells = stored, fresh, limit, 0
        self.tables = [
            name
            for name in self._to_compare(stored.names, fresh.names)
            if name != "tasks" and (limit is None or name in TABLES_UNDER_A_LIMIT)
        ]

    def differences(self) -> Iterator[Differences]:
        """Yield the differing cells of each column that has any.

        If one of the runs lacks a row, its cells in that row count as None.
        """
        for table in self.tables:
            if self._stored.is_stored_like(self._fresh, table):
                self.n_cells += self._fresh.n_rows(table) * len(self._fresh.columns(table))
                continue
            rows = self._paired_rows(table)
            for column in self._to_compare(self._stored.columns(table), self._fresh.columns(table)):
                stored = _cells(self._stored, table, column, rows.stored_row.to_numpy())
                fresh = _cells(self._fresh, table, column, rows.fresh_row.to_numpy())
                self.n_cells += len(rows)
                if stored.equals(fresh):
                    continue
                pairs = enumerate(zip(stored.to_pylist(), fresh.to_pylist(), strict=True))
                differing = [(row, *pair) for row, pair in pairs if not self._are_the_same(*pair)]
                if differing:
                    numbers, then, now = map(list, zip(*differing, strict=True))
                    yield Differences(table, column, rows.iloc[numbers], then, now)

    def _to_compare(self, stored: Sequence[str], fresh: Sequence[str]) -> list[str]:
        """Return the names of the tables or columns to compare, given those of the stored and the fresh run.

        A name is left out if one run lacks it only because another release wrote that run.
        """
        if self._is_before_0_4:
            return [name for name in stored if name in fresh]
        added = COLUMNS_ADDED_SINCE_0_4 if self._is_earlier else ()
        return list(dict.fromkeys([*(name for name in fresh if name not in added), *stored]))

    def _paired_rows(self, table: str) -> pd.DataFrame:
        """Match the rows of a table in the stored run with those in the fresh run.

        Return the values that identify each row, and its numbers in the two runs as `stored_row` and
        `fresh_row`. The number is `_NO_ROW` in a run that lacks the row.
        """
        stored, fresh = _rows_of(self._stored, table, "stored_row"), _rows_of(self._fresh, table, "fresh_row")
        if self._limit:
            sentences = _rows_of(self._stored, "sentences", "stored_row").sort_values("position")
            first = sentences.groupby("trial", dropna=False).head(self._limit)
            names = ["trial", "position"]
            is_first = pd.MultiIndex.from_frame(stored[names]).isin(pd.MultiIndex.from_frame(first[names]))
            stored = stored[is_first]
        keys = [name for name in fresh if name not in ("fresh_row", "sentence_id")]
        # pandas refuses to match columns of unlike types, which a table that was edited may have.
        as_objects = {name: object for name in keys if stored[name].dtype != fresh[name].dtype}
        stored, fresh = stored.astype(as_objects), fresh.astype(as_objects)
        # Before release 0.4 the groups table had fewer metrics, so the rows that it lacks are no difference.
        is_short_by_right = self._is_before_0_4 and table == "groups"
        rows = stored.merge(
            fresh, "left" if is_short_by_right else "outer", keys, suffixes=("", "_if_not_stored")
        )
        if "sentence_id" in rows:
            rows["sentence_id"] = rows.pop("sentence_id_if_not_stored").fillna(rows.sentence_id)
        numbers = ["stored_row", "fresh_row"]
        rows = rows.sort_values(numbers[::-1])
        return rows.fillna(dict.fromkeys(numbers, _NO_ROW)).astype(dict.fromkeys(numbers, int))

    def _are_the_same(self, stored: Any, fresh: Any) -> bool:
        """Return whether two cells agree, allowing for rounding only if an earlier release stored the run."""
        if stored == fresh or (_is_null(stored) and _is_null(fresh)):
            return True
        may_be_rounding = self._is_earlier and isinstance(stored, float) and isinstance(fresh, float)
        return may_be_rounding and math.isclose(
            stored, fresh, rel_tol=_ROUNDING_OF_SUMS, abs_tol=_ROUNDING_OF_SUMS
        )


def _is_null(value: Any) -> bool:
    """Return whether a cell is empty. A table that pandas has read and written may have NaN for null."""
    return value is None or value != value


def _rows_of(tables: Tables, table: str, number: str) -> pd.DataFrame:
    """Return the values that identify each row of a table, such as its trial and the sentence's position.

    Each row's index is added as a column, whose name is given by `number`.
    """
    is_by_sentence = table not in ("summary", "restarts", "decoders", "groups")
    keys = ["trial", *(["position"] if is_by_sentence else []), *_ROW_NAMES.get(table, [])]
    all_rows = np.arange(tables.n_rows(table))
    columns = {
        name: _cells(tables, table, name, all_rows).to_pandas()
        for name in (*keys, *(["sentence_id"] if is_by_sentence else []))
    }
    rows = pd.DataFrame(columns)
    if table == "groups":
        rows["trial"] = _group_names(tables)
    # Rows that nothing else tells apart are paired in their order.
    return rows.assign(repeat=rows.groupby(keys, dropna=False).cumcount(), **{number: all_rows})


def _group_names(tables: Tables) -> list[str]:
    """Return the name of the group of replicate trials that each row of a run's groups table describes."""
    names = dict(enumerate(group.name for group in groups_of(tables.record)))
    metrics = _cells(tables, "groups", "metric", np.arange(tables.n_rows("groups"))).to_numpy()
    return [names.get(number, "") for number in groups_of_rows(metrics).tolist()]


def _cells(tables: Tables, table: str, column: str, rows: np.ndarray) -> pa.ChunkedArray:
    """Return a column's cells at the given row numbers, with null where the row or the column is missing."""
    if column not in tables.columns(table):
        return pa.chunked_array([pa.nulls(len(rows))])
    return tables.column(table, column).take(pa.array(rows, mask=rows == _NO_ROW))
