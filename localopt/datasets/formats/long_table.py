"""Long tables, with a row per arc, in one file or in many. An arc that has no row is forbidden."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.formats.listing import Listing, Records, from_array
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.trees.matrix import length_fault

COLUMNS = ("sentence_id", "head", "dependent", "score")


class ArcRows(NamedTuple):
    """Some rows of one file."""

    rows: np.ndarray
    """Their numbers, for messages."""
    heads: np.ndarray
    dependents: np.ndarray
    """Like `heads`, as floats: an index of any size must be seen before it is refused."""
    scores: np.ndarray

    @property
    def cells(self) -> np.ndarray:
        return self.heads * 2.0**26 + self.dependents


Batch = tuple[pa.Array, Callable[[], ArcRows]]
"""The sentence ids of some rows, with a way to decode the rest of them."""


class Part(NamedTuple):
    """One file of a table."""

    file: InputFile
    row_name: str
    batches: Callable[[], Iterator[Batch]]

    def __str__(self) -> str:
        """The start of a message about a row, whose number follows."""
        return f"{self.file.path}, {self.row_name}"


RowGroup = tuple[int, str]
"""The rows that one part, by its number, has under one id."""


def plain_name(name: str) -> str:
    return name.strip('#\ufeff" \t').lower().replace(" ", "_")


def find_columns(place: str, names: Sequence[str], partitions: Sequence[str]) -> tuple[list[int], list[str]]:
    """Where each of `COLUMNS` is in a row, and the cells that folders like `head=0` add to its end."""
    lacking = set(COLUMNS).difference(map(plain_name, names))
    keys = {folder.partition("=")[0] for folder in partitions}
    added = _partition_values(partitions, {key for key in keys if plain_name(key) in lacking})
    plain = list(map(plain_name, [*names, *added]))
    for column in COLUMNS:
        if plain.count(column) != 1:
            raise InputError(
                f"{place}: the column {column!r} is {'repeated' if column in plain else 'missing'}. "
                f"A long table has the columns {', '.join(COLUMNS)}; this one has " + ", ".join(names)[:200]
            )
    return [plain.index(column) for column in COLUMNS], [cell or "" for cell in added.values()]


def _partition_values(partitions: Sequence[str], keys: set[str]) -> dict[str, str | None]:
    if not keys:
        return {}
    import pyarrow.dataset as ds  # It is slow to load, and few tables are partitioned.

    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
    return dict(ds.get_partition_keys(partitioning.parse("/".join([*partitions, "part"]))))


def list_table(parts: list[Part]) -> Listing:
    """Sentences come in the order of their first rows, which may be mixed with other sentences' rows."""
    last_batch = {
        (number, key): batch
        for number, part in enumerate(parts)
        for batch, (ids, _) in enumerate(part.batches())
        for key in ids.unique().to_pylist()
    }
    sentences, notes = _sentences(parts, last_batch)
    index_of = {piece: index for index, pieces in enumerate(sentences) for piece in pieces}

    def records() -> Records:
        under_way: dict[int, list[tuple[str, ArcRows]]] = {}
        for (number, key), arcs in _pieces(parts, last_batch):
            index = index_of[number, key]
            under_way.setdefault(index, []).append((str(parts[number]), arcs))
            if len(under_way[index]) == len(sentences[index]):
                yield index, _matrix(key, under_way.pop(index))

    keys = [pieces[0][1] for pieces in sentences]
    spellings: dict[str, str] = {}
    for key in keys:
        other = spellings.setdefault(unicodedata.normalize("NFKC", key).casefold().strip(" ."), key)
        if other != key and len(notes) < 3:
            notes.append(
                f"the ids {other!a} and {key!a} are read as two sentences. If they are one, spell them alike"
            )
    spans_files = len(sentences) < len(last_batch)
    return Listing(
        [part.file for part in parts],
        keys,
        records,
        from_array,
        notes,
        named_axes=True,
        spans_files=spans_files,
    )


def _sentences(parts: list[Part], last_batch: dict[RowGroup, int]) -> tuple[list[list[RowGroup]], list[str]]:
    """Pieces under one id are one sentence, until one comes that has an arc which the others have too."""
    times = Counter(key for _, key in last_batch)
    first_of = {piece: piece for piece in last_batch}
    so_far: dict[str, tuple[RowGroup, ArcRows]] = {}
    notes = []
    for (number, key), arcs in _pieces(parts, {p: b for p, b in last_batch.items() if times[p[1]] > 1}):
        first, before = so_far.get(key, ((number, key), ArcRows(*(column[:0] for column in arcs))))
        _, here, there = np.intersect1d(arcs.cells, before.cells, return_indices=True)
        both_whole = _looks_whole(before) and _looks_whole(arcs)
        if not len(here):
            first_of[number, key], so_far[key] = first, (first, _joined([before, arcs]))
            if both_whole and len(before.rows) + len(arcs.rows) < before.dependents.max() ** 2 / 2:
                notes = [
                    f"several files have rows for {key!r} but no arc in common, so they are one sentence"
                ]
            continue
        shared = arcs.scores[here]
        is_copy = np.array_equal(shared, before.scores[there]) and len(np.unique(shared)) > 1
        if is_copy and len(here) < max(len(arcs.rows), len(before.rows)) and not both_whole:
            raise InputError(
                f"{parts[number]} {arcs.rows[here[0]]}: sentence {key!r} has this arc "
                f"in {parts[first[0]].file.path.name} or a later file too. Drop the repeated rows"
            )
        so_far[key] = (number, key), arcs
    sentences: dict[RowGroup, list[RowGroup]] = {}
    for piece, first in first_of.items():
        sentences.setdefault(first, []).append(piece)
    return list(sentences.values()), notes


def _looks_whole(arcs: ArcRows) -> bool:
    """Whether the root has a child, and every word a head."""
    words = np.unique(arcs.dependents[arcs.dependents > 0])
    return bool((arcs.heads == 0).any() and len(words) == max(arcs.heads.max(), arcs.dependents.max()))


def _pieces(parts: list[Part], last_batch: dict[RowGroup, int]) -> Iterator[tuple[RowGroup, ArcRows]]:
    """Each of these pieces as soon as its last row is read, so that only those under way are held."""
    for number in sorted({number for number, _ in last_batch}):
        under_way: dict[str, list[ArcRows]] = {}
        for batch, (ids, decode) in enumerate(parts[number].batches()):
            encoded, arcs = ids.dictionary_encode(), decode()
            codes = encoded.indices.to_numpy()
            _check_indices(parts[number], arcs, ids)
            order = np.argsort(codes, kind="stable")
            arcs, ends = ArcRows(*(column[order] for column in arcs)), np.cumsum(np.bincount(codes)).tolist()
            for key, (start, end) in zip(
                encoded.dictionary.to_pylist(), itertools.pairwise([0, *ends]), strict=True
            ):
                if (number, key) in last_batch:
                    under_way.setdefault(key, []).append(ArcRows(*(column[start:end] for column in arcs)))
                    if last_batch[number, key] == batch:
                        yield (number, key), _joined(under_way.pop(key))


def _joined(pieces: list[ArcRows]) -> ArcRows:
    return ArcRows(*map(np.concatenate, zip(*pieces, strict=True)))


def _check_indices(place: Part, arcs: ArcRows, ids: pa.Array) -> None:
    for name, indices in (("head", arcs.heads), ("dependent", arcs.dependents)):
        bad = np.flatnonzero(~np.isfinite(indices) | (indices < 0) | (indices != np.floor(indices)))
        if len(bad):
            found = "empty" if np.isnan(indices[bad[0]]) else f"{indices[bad[0]]:g}"
            raise InputError(f"{place} {arcs.rows[bad[0]]}: the {name} is {found}, not a word's number or 0")
    empty = ids.index("").as_py()
    if empty >= 0:
        raise InputError(f"{place} {arcs.rows[empty]}: the sentence_id is empty")


def _matrix(key: str, pieces: list[tuple[str, ArcRows]]) -> np.ndarray | int:
    """A sentence's matrix, or its length if that is past the limit. Each piece comes with its place."""
    n_words = int(max(max(arcs.heads.max(), arcs.dependents.max()) for _, arcs in pieces))
    if length_fault(n_words):
        return n_words
    values = np.full(
        (n_words + 1, n_words + 1), -np.inf, np.result_type(*{a.scores.dtype for _, a in pieces})
    )
    for place, arcs in pieces:
        cells = arcs.cells
        order = np.argsort(cells, kind="stable")
        repeats = np.flatnonzero(np.diff(cells[order]) == 0)
        if len(repeats):
            first, second = order[repeats[0] : repeats[0] + 2]
            raise InputError(
                f"{place} {arcs.rows[second]}: "
                f"sentence {key!r} already has an arc from head {arcs.heads[first]:g} to "
                f"word {arcs.dependents[first]:g}, in {place.split()[-1]} {arcs.rows[first]}. "
                "Each sentence needs its own id"
            )
        values[arcs.heads.astype(np.int64), arcs.dependents.astype(np.int64)] = arcs.scores
    return values
