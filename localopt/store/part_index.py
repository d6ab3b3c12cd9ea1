"""What the client remembers of a part's rows. A run may have millions, so each takes the least room."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_LONG_COLUMN = 1000
"""A shorter one is not worth the check of whether its numbers follow each other."""


class Found(NamedTuple):
    """The rows under one key. A position may come more than once."""

    rows: np.ndarray
    """For `PartStore.fetch`, until the next `refresh`."""
    columns: Mapping[str, np.ndarray]
    """Their `position` and the store's index columns."""


class KeyIndex(NamedTuple):
    """The rows that one part has under one key, numbered within the part."""

    rows: np.ndarray | range
    columns: Mapping[str, np.ndarray | range]

    def found(self, first_row: int) -> Found:
        """`first_row` is the number that the part's first row has in its store."""
        rows = _expanded(self.rows).astype(np.int64) + first_row
        return Found(rows, {name: _expanded(column) for name, column in self.columns.items()})


def index_by_key(rows: pa.Table, names: Sequence[str]) -> dict[str, KeyIndex]:
    """The index of a part, given its `key` and the columns with these names."""
    keys = rows["key"].unify_dictionaries().combine_chunks()
    codes = keys.indices.to_numpy()
    order = _narrowed(np.argsort(codes, kind="stable"))
    columns = {name: _narrowed(rows[name].to_numpy()) for name in names}
    ends = np.cumsum(np.bincount(codes, minlength=len(keys.dictionary))).tolist()
    by_key = {}
    for key, start, end in zip(keys.dictionary.to_pylist(), [0, *ends], ends, strict=False):
        own = order[start:end]
        by_key[key] = KeyIndex(
            _compacted(own), {name: _compacted(column[own]) for name, column in columns.items()}
        )
    return by_key


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Whole numbers, which are never negative here, in the smallest type that holds them."""
    if values.dtype.kind != "i" or values.max(initial=0) >= 2**32:
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def _compacted(values: np.ndarray) -> np.ndarray | range:
    """A range in place of numbers that follow each other, as a task's rows and positions mostly do."""
    if len(values) < _LONG_COLUMN or values.dtype.kind != "u":
        return values
    following = range(int(values[0]), int(values[0]) + len(values))
    return following if np.array_equal(values, _expanded(following)) else values


def _expanded(values: np.ndarray | range) -> np.ndarray:
    return np.arange(values.start, values.stop) if isinstance(values, range) else values
