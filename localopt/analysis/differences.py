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
"""The names of the output tables that can be checked by rerunning only the first sentences of a run.

Each row of these tables depends on a single sentence. Most other tables summarise all the sentences, so a
partial rerun cannot confirm them.
"""

_ROW_NAMES = {
    "branches": ["entry_word"],
    "words": ["word"],
    "restarts": ["length", "restarts"],
    "decoders": ["decoder"],
    "groups": ["metric"],
}
"""For each table, the extra columns that are needed to identify a row, beyond its trial and sentence.

For example, the table "words" has several rows per sentence, and its column "word" tells them apart.
"""

_ROUNDING_OF_SUMS = 1e-12
"""The relative and absolute tolerance for checking a rerun's floats against an older release's results.

Older releases of localopt added numbers in another order, so their last digits may differ.
"""

_NO_ROW = -1
"""The row number that means that a row is missing from one of the two tables being compared."""


class Differences(NamedTuple):
    """The cells of one column whose values differ between a stored run and its fresh reproduction."""

    table: str
    column: str
    rows: pd.DataFrame
    """One row per cell that differs between two runs, with columns that locate it, such as `sentence_id`."""
    stored: list[Any]
    fresh: list[Any]

    def frame(self) -> pd.DataFrame:
        """Return one row per cell that differs between a stored run and its rerun.

        The columns are `table`, `trial`, `sentence_id`, `column`, and the two values, `stored` and `fresh`.
        """
        names = {name: self.rows[name].tolist() if name in self.rows else None for name in COLUMNS[1:3]}
        values = {
            "stored": pd.Series(self.stored, dtype=object),
            "fresh": pd.Series(self.fresh, dtype=object),
        }
        return pd.DataFrame({"table": self.table, **names, "column": self.column, **values})

    def place_of(self, cell: int) -> str:
        """Return the location of a table cell that differs between two runs, as text for a message.

        An example is "en, sentence s1, word 3", where "en" is the trial's name. `cell` says which of the
        differing cells to describe, counting from 0.
        """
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
        """Prepare to compare the tables of a stored run with those of a fresh rerun.

        If `limit` is given, the rerun covered only that many sentences at the start of each input.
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
        """Yield the cells that differ between a stored run and its rerun, one table column at a time.

        A row that is missing from one run is treated as a row of None there.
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
        """Return the names of the tables or columns to compare between a stored run and its fresh rerun.

        `stored` and `fresh` list the names in each run. The two runs may come from different releases of
        localopt. A name that one run lacks for that reason alone is left out.
        """
        if self._is_before_0_4:
            return [name for name in stored if name in fresh]
        added = COLUMNS_ADDED_SINCE_0_4 if self._is_earlier else ()
        return list(dict.fromkeys([*(name for name in fresh if name not in added), *stored]))

    def _paired_rows(self, table: str) -> pd.DataFrame:
        """Match up the rows of the named table between a stored run and its fresh rerun.

        The result has the columns that identify a row, such as `trial`. Its columns `stored_row` and
        `fresh_row` hold the row's index in each run, or -1 if that run lacks the row.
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
        """Return whether a table cell of a stored run equals the same cell of a fresh rerun.

        Tiny differences between floats are ignored only if an earlier release wrote the stored run.
        """
        if stored == fresh or (_is_null(stored) and _is_null(fresh)):
            return True
        may_be_rounding = self._is_earlier and isinstance(stored, float) and isinstance(fresh, float)
        return may_be_rounding and math.isclose(
            stored, fresh, rel_tol=_ROUNDING_OF_SUMS, abs_tol=_ROUNDING_OF_SUMS
        )


def _is_null(value: Any) -> bool:
    """Return whether a table cell is null or NaN. NaN counts because pandas may write it in place of null."""
    return value is None or value != value


def _rows_of(tables: Tables, table: str, number: str) -> pd.DataFrame:
    """Return the columns that identify the rows of the named table, such as `trial` and `position`.

    One more column holds the row indices 0, 1, 2 and so on. The argument `number` is that column's name.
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
    """Return, for each row of a run's table "groups", the name of the group of trials that it describes.

    A group holds trials that repeat one experiment, and has a name such as "en (epochs=5)".
    """
    names = dict(enumerate(group.name for group in groups_of(tables.record)))
    metrics = _cells(tables, "groups", "metric", np.arange(tables.n_rows("groups"))).to_numpy()
    return [names.get(number, "") for number in groups_of_rows(metrics).tolist()]


def _cells(tables: Tables, table: str, column: str, rows: np.ndarray) -> pa.ChunkedArray:
    """Return a column's cells at the given row numbers, with null where the row or the column is missing."""
    if column not in tables.columns(table):
        return pa.chunked_array([pa.nulls(len(rows))])
    return tables.column(table, column).take(pa.array(rows, mask=rows == _NO_ROW))
