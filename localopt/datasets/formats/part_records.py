"""Second-order parts as readers give them: whole arrays, padded batches, and long tables."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from localopt.datasets.formats.batches import Padding, Shape, checked_ids
from localopt.datasets.formats.listing import Listing, Records
from localopt.datasets.formats.table_rows import Part, Rows, joined, last_batches, row_groups
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.trees.second_order.parts import MAX_WORDS, WrongShape, check_shape

MAX_CUBE_BYTES = 8 * (MAX_WORDS + 1) ** 3
_MAX_PADDED_SIZE = 512


class Padded(NamedTuple):
    """A sentence's slice of a batch that says nothing of lengths. Its arcs say where to cut it."""

    values: np.ndarray


class Sparse(NamedTuple):
    """A sentence's rows of a long table. An entry that has no row is 0."""

    indices: np.ndarray
    """Of shape (3, rows)."""
    scores: np.ndarray


class TooLarge(NamedTuple):
    """An array that was not read, since no sentence within the limit on length is so large."""

    shape: Shape


PartRecord = np.ndarray | Padded | Sparse | TooLarge


def cube_of(kind: str, record: PartRecord, n_words: int) -> np.ndarray:
    """The parts of a sentence that is within the limit on length. Raises WrongShape if they are another's."""
    size = n_words + 1
    if isinstance(record, Sparse):
        if record.indices.max(initial=0) > n_words:
            raise WrongShape(
                f"the {kind} have a row for word {record.indices.max():g}, "
                f"but the arcs are those of {n_words:,} words"
            )
        cube = np.zeros((size, size, size))
        cube[tuple(record.indices.astype(np.int64))] = record.scores
        return cube
    values = record.values[:size, :size, :size] if isinstance(record, Padded) else record
    check_shape(kind, values.shape, n_words)
    assert isinstance(values, np.ndarray)
    return values


def as_it_is(record: Any) -> Any:
    """The decoder of records that a reader has already made."""
    return record


def list_part_batch(
    file: InputFile,
    kind: str,
    shapes: Mapping[str, Shape],
    read: Callable[[str], np.ndarray],
    slices: Callable[[str], Iterator[np.ndarray]],
) -> Listing | None:
    """None if the arrays hold no batch. It is named after its kind or `scores`, unless it is the only one."""
    batches = [key for key, shape in shapes.items() if len(shape) == 4]
    if not batches:
        return None
    names = {key.lower(): key for key in shapes}
    named = [names[name] for name in (kind, "scores") if names.get(name) in batches]
    other_kind = "grandparents" if kind == "siblings" else "siblings"
    if not named and (len(batches) > 1 or batches[0].lower() == other_kind):
        raise InputError(f"{file.path}: none of its padded batches, {', '.join(batches)}, is named {kind}")
    key = [*named, *batches][0]
    n_sentences, *sides = shapes[key]
    given = {name: read(names[name]) for name in ("lengths", "mask", "ids") if name in names}
    try:
        if len(set(sides)) > 1 or sides[0] > _MAX_PADDED_SIZE:
            raise InputError(
                f"`{key}` has shape {shapes[key]}, not (sentences, size, size, size) "
                f"with a size of at most {_MAX_PADDED_SIZE}"
            )
        padding = Padding(shapes[key][:3], given.get("lengths"), given.get("mask"), root_diagonal=False)
        keys = checked_ids(given["ids"], n_sentences) if "ids" in given else [None] * n_sentences
    except InputError as error:
        raise InputError(f"{file.path}: {error}") from None
    knows_lengths = "lengths" in given or "mask" in given

    def records() -> Records:
        for index, padded in enumerate(slices(key)):
            size = min(int(padding.lengths[index]), MAX_WORDS + 1) + 1
            values = padded[:size, :size, :size]
            yield index, values if knows_lengths else Padded(values)

    return Listing([file], keys, records, as_it_is)


def list_part_table(parts: list[Part]) -> Listing:
    """All rows under one id are one sentence's, whichever of the table's files they are in."""
    last_batch = last_batches(parts)
    n_groups = Counter(key for _, key in last_batch)
    index_of = {key: index for index, key in enumerate(n_groups)}

    def records() -> Records:
        under_way: dict[str, list[tuple[Part, Rows]]] = {}
        for (number, key), rows in row_groups(parts, last_batch):
            under_way.setdefault(key, []).append((parts[number], rows))
            if len(under_way[key]) == n_groups[key]:
                yield index_of[key], _sparse(key, under_way.pop(key))

    return Listing([part.file for part in parts], list(n_groups), records, as_it_is, named_axes=True)


def _sparse(key: str, groups: list[tuple[Part, Rows]]) -> Sparse:
    numbers, *columns, scores = joined([rows for _, rows in groups])
    indices = np.array(columns, np.float64)
    order = np.lexsort(indices)
    repeats = np.flatnonzero((np.diff(indices[:, order]) == 0).all(axis=0))
    if len(repeats):
        row = order[repeats[0] + 1]
        part = groups[np.searchsorted(np.cumsum([len(rows[0]) for _, rows in groups]), row, side="right")][0]
        entry = ", ".join(
            f"{name} {index:g}" for name, index in zip(part.columns[1:], indices[:, row], strict=False)
        )
        raise InputError(f"{part} {numbers[row]}: sentence {key!r} already has a row with {entry}")
    return Sparse(indices, scores)
