"""Long tables, with a row for each entry of an array, in one file or in many."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.formats.records import MAX_CELLS, ArraySpec, Entries, Item, Items
from localopt.errors import InputError
from localopt.files.inputs import InputFile

ID, SCORE = "sentence_id", "score"


class Rows(NamedTuple):
    """Some rows of one file."""

    numbers: np.ndarray
    """Their places in the file, for messages."""
    indices: np.ndarray
    """Of shape (axes, rows)."""
    scores: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.numbers[rows], self.indices[:, rows], self.scores[rows])

    @property
    def cells(self) -> np.ndarray:
        """One value for each row, which is equal where two rows are of the same entry."""
        by_row = np.ascontiguousarray(self.indices.T, np.float64)
        return by_row.view(f"V{8 * len(self.indices)}").ravel()


Batch = tuple[pa.Array, Callable[[], Rows]]
"""The sentence ids of some rows, with a way to decode the rest of them."""

Group = tuple[int, str]
"""The rows that one file, by its number, has under one id."""


class TableFile(NamedTuple):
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


def columns_of(spec: ArraySpec, names: Sequence[str] = ()) -> list[str]:
    """The columns of the wanted table. Where its axes are not declared, they are all its other columns."""
    others = [name for name in map(plain_name, names) if name not in ("", ID, SCORE)]
    return [ID, *(spec.axes.names if spec.axes else others), SCORE]


def find_columns(
    place: str, columns: Sequence[str], names: Sequence[str], partitions: Sequence[str]
) -> tuple[list[int], list[str]]:
    """Where each of the columns is in a row, and the cells that folders like `head=0` add to its end."""
    lacking = set(columns).difference(map(plain_name, names))
    keys = {folder.partition("=")[0] for folder in partitions}
    added = _partition_values(partitions, {key for key in keys if plain_name(key) in lacking})
    plain = list(map(plain_name, [*names, *added]))
    for column in columns:
        if plain.count(column) != 1:
            raise InputError(
                f"{place}: the column {column!r} is {'repeated' if column in plain else 'missing'}. "
                f"A long table has the columns {', '.join(columns)}; this one has " + ", ".join(names)[:200]
            )
    if len(columns) < 3:
        raise InputError(f"{place}: a long table needs a column of words' numbers for each axis of its array")
    return [plain.index(column) for column in columns], [cell or "" for cell in added.values()]


def _partition_values(partitions: Sequence[str], keys: set[str]) -> dict[str, str | None]:
    if not keys:
        return {}
    import pyarrow.dataset as ds  # It is slow to load, and few tables are partitioned.

    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
    return dict(ds.get_partition_keys(partitioning.parse("/".join([*partitions, "part"]))))


def read_table(files: Sequence[TableFile], spec: ArraySpec) -> Items:
    """Sentences come in the order of their first rows, which may be mixed with other sentences' rows."""
    last_batch = _last_batches(files)
    sentences = _sentences(files, last_batch)
    number_of = {group: number for number, groups in enumerate(sentences) for group in groups}
    under_way: dict[int, list[tuple[TableFile, Rows]]] = {}
    n_given = 0
    for group, rows in _row_groups(files, last_batch):
        under_way.setdefault(number_of[group], []).append((files[group[0]], rows))
        while n_given in under_way and len(under_way[n_given]) == len(sentences[n_given]):
            key = sentences[n_given][0][1]
            yield Item(key, _entries(key, under_way.pop(n_given), spec))
            n_given += 1


def _last_batches(files: Sequence[TableFile]) -> dict[Group, int]:
    """The number of the batch in which each group ends, in the order of the groups' first rows."""
    last_batch: dict[Group, int] = {}
    for number, file in enumerate(files):
        n_rows: Counter[str] = Counter()
        for batch, (ids, _) in enumerate(file.batches()):
            for counted in ids.value_counts().to_pylist():
                key = counted["values"]
                last_batch[number, key] = batch
                n_rows[key] += counted["counts"]
                if n_rows[key] > MAX_CELLS:
                    raise InputError(
                        f"{file.file.path}: sentence {key!r} has over {MAX_CELLS:,} rows, the limit"
                    )
    return last_batch


def _row_groups(files: Sequence[TableFile], last_batch: dict[Group, int]) -> Iterator[tuple[Group, Rows]]:
    """Each of these groups as soon as its last row is read, so that only those under way are held."""
    for number in sorted({number for number, _ in last_batch}):
        under_way: dict[str, list[Rows]] = {}
        for batch, (ids, decode) in enumerate(files[number].batches()):
            encoded, rows = ids.dictionary_encode(), decode()
            _check_indices(files[number], rows, ids)
            codes = encoded.indices.to_numpy()
            rows = rows.take(np.argsort(codes, kind="stable"))
            spans = itertools.pairwise([0, *np.cumsum(np.bincount(codes)).tolist()])
            for key, (start, end) in zip(encoded.dictionary.to_pylist(), spans, strict=True):
                if (number, key) in last_batch:
                    under_way.setdefault(key, []).append(rows.take(slice(start, end)))
                    if last_batch[number, key] == batch:
                        yield (number, key), _joined(under_way.pop(key))


def _joined(groups: Sequence[Rows]) -> Rows:
    return Rows(*(np.concatenate(column, axis=-1) for column in zip(*groups, strict=True)))


def _check_indices(file: TableFile, rows: Rows, ids: pa.Array) -> None:
    for name, indices in zip(file.columns[1:-1], rows.indices, strict=True):
        bad = np.flatnonzero(~np.isfinite(indices) | (indices < 0) | (indices != np.floor(indices)))
        if len(bad):
            found = "empty" if indices[bad[0]] == -np.inf else f"{indices[bad[0]]:g}"
            raise InputError(
                f"{file} {rows.numbers[bad[0]]}: the {name} is {found}, not a word's number or 0"
            )
    empty = ids.index("").as_py()
    if empty >= 0:
        raise InputError(f"{file} {rows.numbers[empty]}: the sentence_id is empty")


def _spelling(key: str) -> str:
    return unicodedata.normalize("NFKC", key).casefold().strip(" .")


def _sentences(files: Sequence[TableFile], last_batch: dict[Group, int]) -> list[list[Group]]:
    """Groups under one id are one sentence, until one comes that repeats an entry of the others."""
    times = Counter(_spelling(key) for _, key in last_batch)
    repeated = {group: batch for group, batch in last_batch.items() if times[_spelling(group[1])] > 1}
    first_of = {group: group for group in last_batch}
    so_far: dict[str, dict[str, tuple[Group, Rows]]] = {}
    for group, rows in _row_groups(files, repeated):
        number, key = group
        spellings = so_far.setdefault(_spelling(key), {})
        first, before = spellings.get(key, (group, rows.take(slice(0))))
        _, here, there = np.intersect1d(rows.cells, before.cells, return_indices=True)
        if not len(here):
            first_of[group], spellings[key] = first, (first, _joined([before, rows]))
            continue
        shared = rows.scores[here]
        is_copy = np.array_equal(shared, before.scores[there]) and len(np.unique(shared)) > 1
        is_partial = len(here) < max(len(rows.scores), len(before.scores))
        if is_copy and is_partial and not (_looks_whole(before) and _looks_whole(rows)):
            raise InputError(
                f"{files[number]} {rows.numbers[here].min()}: sentence {key!r} has this row in "
                f"{files[first[0]].file.path.name} or a later file too. Drop the repeated rows"
            )
        spellings[key] = group, rows

    for spellings in so_far.values():
        for (one, (_, rows)), (other, (group, others)) in itertools.combinations(spellings.items(), 2):
            if not len(np.intersect1d(rows.cells, others.cells)):
                raise InputError(
                    f"{files[group[0]]} {others.numbers[0]}: the ids {one!a} and {other!a} have no row in "
                    "common, so they look like one sentence. Spell them alike"
                )
    sentences: dict[Group, list[Group]] = {}
    for group, first in first_of.items():
        sentences.setdefault(first, []).append(group)
    return list(sentences.values())


def _looks_whole(rows: Rows) -> bool:
    """Whether the root comes on the first axis, and every word on the last."""
    words = np.unique(rows.indices[-1][rows.indices[-1] > 0])
    return bool((rows.indices[0] == 0).any() and len(words) == rows.indices.max())


def _entries(key: str, groups: list[tuple[TableFile, Rows]], spec: ArraySpec) -> Entries:
    rows, names = _joined([group_rows for _, group_rows in groups]), groups[0][0].columns[1:-1]

    def at(row: int) -> str:
        ends = np.cumsum([len(group_rows.scores) for _, group_rows in groups])
        return f"{groups[np.searchsorted(ends, row, side='right')][0]} {rows.numbers[row]}"

    order = np.lexsort(rows.indices)
    repeats = np.flatnonzero((np.diff(rows.indices[:, order]) == 0).all(axis=0))
    if len(repeats):
        row = order[repeats[0] + 1]
        entry = ", ".join(
            f"{name} {index:g}" for name, index in zip(names, rows.indices[:, row], strict=True)
        )
        raise InputError(f"{at(row)}: sentence {key!r} already has a row with {entry}. Each needs its own id")

    if spec.axes and spec.axes.rising:
        lower, higher = map(names.index, spec.axes.rising)
        mirrored = rows.indices.copy()
        mirrored[[lower, higher]] = rows.indices[[higher, lower]]
        falling = np.flatnonzero(rows.indices[lower] > rows.indices[higher])
        # A whole array that was written out has both orders, and no tree uses the falling one.
        alone = falling[~np.isin(rows._replace(indices=mirrored).take(falling).cells, rows.cells)]
        if len(alone):
            raise InputError(
                f"{at(alone[0])}: the {names[lower]} is after the {names[higher]}, so no tree would use this "
                f"row. Write the word that comes first in the sentence as the {names[lower]}"
            )
    return Entries(rows.indices, rows.scores)
