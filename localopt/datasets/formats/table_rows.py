"""What all long tables share: their columns, and the gathering of each sentence's rows as they stream by."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from localopt.errors import InputError
from localopt.files.inputs import InputFile

COLUMNS = {
    "arcs": ("sentence_id", "head", "dependent", "score"),
    "siblings": ("sentence_id", "head", "left", "right", "score"),
    "grandparents": ("sentence_id", "grandparent", "head", "dependent", "score"),
}
"""By what a table holds. The columns between the first and the last are words' numbers."""

Rows = list[np.ndarray]
"""Some rows of one file: their numbers, for messages, and then each column after the id. The words' numbers
are floats, since an index of any size must be seen before it is refused."""
Batch = tuple[pa.Array, Callable[[], Rows]]
"""The sentence ids of some rows, with a way to decode the rest of them."""
RowGroup = tuple[int, str]
"""The rows that one part, by its number, has under one id."""


class Part(NamedTuple):
    """One file of a table."""

    file: InputFile
    row_name: str
    columns: Sequence[str]
    batches: Callable[[], Iterator[Batch]]

    def __str__(self) -> str:
        """The start of a message about a row, whose number follows."""
        return f"{self.file.path}, {self.row_name}"


def plain_name(name: str) -> str:
    return name.strip('#\ufeff" \t').lower().replace(" ", "_")


def find_columns(
    place: str, wanted: Sequence[str], names: Sequence[str], partitions: Sequence[str]
) -> tuple[list[int], list[str]]:
    """Where each wanted column is in a row, and the cells that folders like `head=0` add to its end."""
    lacking = set(wanted).difference(map(plain_name, names))
    keys = {folder.partition("=")[0] for folder in partitions}
    added = _partition_values(partitions, {key for key in keys if plain_name(key) in lacking})
    plain = list(map(plain_name, [*names, *added]))
    for column in wanted:
        if plain.count(column) != 1:
            raise InputError(
                f"{place}: the column {column!r} is {'repeated' if column in plain else 'missing'}. "
                f"A long table has the columns {', '.join(wanted)}; this one has " + ", ".join(names)[:200]
            )
    return [plain.index(column) for column in wanted], [cell or "" for cell in added.values()]


def _partition_values(partitions: Sequence[str], keys: set[str]) -> dict[str, str | None]:
    if not keys:
        return {}
    import pyarrow.dataset as ds  # It is slow to load, and few tables are partitioned.

    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
    return dict(ds.get_partition_keys(partitioning.parse("/".join([*partitions, "part"]))))


def last_batches(parts: Sequence[Part]) -> dict[RowGroup, int]:
    """The number of the batch in which each group of rows ends, in the order of their first rows."""
    return {
        (number, key): batch
        for number, part in enumerate(parts)
        for batch, (ids, _) in enumerate(part.batches())
        for key in ids.unique().to_pylist()
    }


def row_groups(parts: Sequence[Part], last_batch: dict[RowGroup, int]) -> Iterator[tuple[RowGroup, Rows]]:
    """Each of these groups as soon as its last row is read, so that only those under way are held."""
    for number in sorted({number for number, _ in last_batch}):
        under_way: dict[str, list[Rows]] = {}
        for batch, (ids, decode) in enumerate(parts[number].batches()):
            encoded, rows = ids.dictionary_encode(), decode()
            _check_indices(parts[number], rows, ids)
            codes = encoded.indices.to_numpy()
            order = np.argsort(codes, kind="stable")
            rows = [column[order] for column in rows]
            spans = itertools.pairwise([0, *np.cumsum(np.bincount(codes)).tolist()])
            for key, (start, end) in zip(encoded.dictionary.to_pylist(), spans, strict=True):
                if (number, key) in last_batch:
                    under_way.setdefault(key, []).append([column[start:end] for column in rows])
                    if last_batch[number, key] == batch:
                        yield (number, key), joined(under_way.pop(key))


def joined(groups: Sequence[Sequence[np.ndarray]]) -> Rows:
    return [np.concatenate(column) for column in zip(*groups, strict=True)]


def _check_indices(part: Part, rows: Rows, ids: pa.Array) -> None:
    numbers = rows[0]
    for name, indices in zip(part.columns[1:-1], rows[1:-1], strict=True):
        bad = np.flatnonzero(~np.isfinite(indices) | (indices < 0) | (indices != np.floor(indices)))
        if len(bad):
            found = "empty" if np.isnan(indices[bad[0]]) else f"{indices[bad[0]]:g}"
            raise InputError(f"{part} {numbers[bad[0]]}: the {name} is {found}, not a word's number or 0")
    empty = ids.index("").as_py()
    if empty >= 0:
        raise InputError(f"{part} {numbers[empty]}: the sentence_id is empty")
