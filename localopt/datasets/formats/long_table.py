"""The reader of long tables, which have a row for each score, such as (sentence_id, head, dependent, score).

One table may be spread over many files. In this module, a group is the rows that one file has under one
sentence id, and a batch is the rows that are read from a file at a time.
"""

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
    """Some rows of a table that has a row for each score, decoded into arrays."""

    numbers: np.ndarray
    """The line or row number of each row in its file, for error messages."""
    indices: np.ndarray
    """The word positions, such as head and dependent, in some rows of a table of scores.

    For example, with one row per arc, `indices[0]` holds every row's head, and `indices[1]` its dependent.
    """
    scores: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.numbers[rows], self.indices[:, rows], self.scores[rows])

    @property
    def cells(self) -> np.ndarray:
        """A key for each table row, made from its word positions, such as (head, dependent).

        Two rows have equal keys if they have the same positions, as when both score the same arc.
        """
        by_row = np.ascontiguousarray(self.indices.T, np.float64)
        return by_row.view(f"V{8 * len(self.indices)}").ravel()


Batch = tuple[pa.Array, Callable[[], Rows]]
"""Some consecutive rows of a table: their sentence ids, and a function that decodes their other columns."""

Group = tuple[int, str]
"""A pair (file number, sentence id), which identifies a sentence's rows in one file of a score table."""


class TableFile(NamedTuple):
    """One file of a table that has a row for each score, with a function that reads its rows in batches."""

    file: InputFile
    row_name: str
    """The word that error messages use for a row of this file: "line" for text, or "row" for Parquet."""
    columns: Sequence[str]
    batches: Callable[[], Iterator[Batch]]

    def __str__(self) -> str:
        """Return the start of a message about a row, such as "scores.csv, line", for a number to follow."""
        return f"{self.file.path}, {self.row_name}"


def plain_name(name: str) -> str:
    """Normalise a column's name: lower case, "_" for spaces, and no quotes, "#" or whitespace around it."""
    return name.strip('#\ufeff" \t').lower().replace(" ", "_")


def columns_of(spec: ArraySpec, names: Sequence[str] = ()) -> list[str]:
    """Return the names of the columns to read from a table with one row per score.

    The list is "sentence_id", one column per axis of the array that `spec` describes, and "score". For arc
    scores, the axes are "head" and "dependent". If `spec` does not name its axes, every other column in the
    table's header, `names`, is taken to be an axis.
    """
    others = [name for name in map(plain_name, names) if name not in ("", ID, SCORE)]
    return [ID, *(spec.axes.names if spec.axes else others), SCORE]


def find_columns(
    place: str, columns: Sequence[str], names: Sequence[str], partitions: Sequence[str]
) -> tuple[list[int], list[str]]:
    """Find the wanted `columns` in a table's header `names`, and return (indices, extra cells).

    A column that the header lacks may come from the name of a parent folder, listed in `partitions`. For
    example, the folder `head=0` supplies the column "head", with the extra cell "0". The caller must append
    the extra cells to every row before it uses the indices.

    Raises InputError if a column is missing or repeated. `place` names the file in the message.
    """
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
        raise InputError(f"{place}: a long table needs a column of word numbers for each axis of its array")
    return [plain.index(column) for column in columns], [cell or "" for cell in added.values()]


def _partition_values(partitions: Sequence[str], keys: set[str]) -> dict[str, str | None]:
    """Parse the folder names in `partitions`, such as "head=0", into a dict such as {"head": "0"}.

    Only the keys that are listed in `keys` are included.
    """
    if not keys:
        return {}
    import pyarrow.dataset as ds  # It is slow to load, and few tables are partitioned.

    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
    return dict(ds.get_partition_keys(partitioning.parse("/".join([*partitions, "part"]))))


def read_table(files: Sequence[TableFile], spec: ArraySpec) -> Items:
    """Yield each sentence of a table that has a row for each score, and may be spread over several files.

    Sentences come in the order of their first rows. The rows of different sentences may be interleaved.
    """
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
    """Find where each sentence's rows end in each file of a table of scores.

    The files are read in numbered batches of rows. The result maps (file number, sentence id) to the number
    of the last batch with that id. Its keys are in order of first appearance. Raises InputError if a sentence
    has too many rows.
    """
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
    """Read a table of scores, and yield the rows that each of its files has for each sentence.

    Each item is ((file number, sentence id), rows). Files are read in numbered batches of rows. `last_batch`
    maps each wanted (file number, sentence id) to the number of the batch in which those rows end.
    """
    # A sentence is yielded right after its last batch, so only unfinished sentences stay in memory.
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
    """Raise InputError if a row has an empty sentence id, or a word number that is not 0, 1, 2 and so on."""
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
    """Return a sentence id in a form that ignores case, Unicode variants, and spaces and dots at its ends."""
    return unicodedata.normalize("NFKC", key).casefold().strip(" .")


def _sentences(files: Sequence[TableFile], last_batch: dict[Group, int]) -> list[list[Group]]:
    """Work out which rows belong to the same sentence, in a table of scores that spans several files.

    The keys of `last_batch` are the table's (file number, sentence id) pairs. The result groups those pairs
    into one list per sentence. Raises InputError if rows seem to have been copied between files, or if an id
    seems to be spelt in two ways.
    """
    # Rows with the same id in several files normally belong to one sentence. But if a file scores an arc that
    # the sentence already has, that file starts a new sentence.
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
    """Return whether these rows of a table of scores look like a complete sentence, and not a part of one.

    That requires the root to appear as a head, and every word to appear as a dependent.
    """
    words = np.unique(rows.indices[-1][rows.indices[-1] > 0])
    return bool((rows.indices[0] == 0).any() and len(words) == rows.indices.max())


def _entries(key: str, groups: list[tuple[TableFile, Rows]], spec: ArraySpec) -> Entries:
    """Concatenate and validate the table rows that hold the scores of the sentence with the id `key`.

    `groups` has a pair (file, the sentence's rows in that file) for each file. Raises InputError if two rows
    score the same thing, such as one arc. For sibling scores, it is also an error if a pair of siblings is
    listed only in right-to-left order, since trees use the left-to-right order.
    """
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
        raise InputError(
            f"{at(row)}: sentence {key!r} already has a row with {entry}. Each sentence needs its own id"
        )

    if spec.axes and spec.axes.rising:
        lower, higher = map(names.index, spec.axes.rising)
        mirrored = rows.indices.copy()
        mirrored[[lower, higher]] = rows.indices[[higher, lower]]
        falling = np.flatnonzero(rows.indices[lower] > rows.indices[higher])
        # A row whose two words are in falling order is harmless if the rising order has a row too, as when a
        # whole array was written out. No tree uses the falling order.
        alone = falling[~np.isin(rows._replace(indices=mirrored).take(falling).cells, rows.cells)]
        if len(alone):
            raise InputError(
                f"{at(alone[0])}: the {names[lower]} is after the {names[higher]}, so no tree would use this "
                f"row. Write the word that comes first in the sentence as the {names[lower]}"
            )
    return Entries(rows.indices, rows.scores)
