"""Long tables, with a row per arc, in one file or in many. An arc that has no row is forbidden."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localopt.datasets.formats.listing import Listing, Records, from_array
from localopt.datasets.formats.table_rows import Part, RowGroup, joined, last_batches, row_groups
from localopt.errors import InputError
from localopt.trees.matrix import length_fault


class ArcRows(NamedTuple):
    """The `Rows` of a table of arcs."""

    rows: np.ndarray
    heads: np.ndarray
    dependents: np.ndarray
    scores: np.ndarray

    @property
    def cells(self) -> np.ndarray:
        return self.heads * 2.0**26 + self.dependents


def list_table(parts: list[Part]) -> Listing:
    """Sentences come in the order of their first rows, which may be mixed with other sentences' rows."""
    last_batch = last_batches(parts)
    sentences, notes = _sentences(parts, last_batch)
    index_of = {group: index for index, groups in enumerate(sentences) for group in groups}

    def records() -> Records:
        under_way: dict[int, list[tuple[str, ArcRows]]] = {}
        for (number, key), arcs in _arc_groups(parts, last_batch):
            index = index_of[number, key]
            under_way.setdefault(index, []).append((str(parts[number]), arcs))
            if len(under_way[index]) == len(sentences[index]):
                yield index, _matrix(key, under_way.pop(index))

    keys = [groups[0][1] for groups in sentences]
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
    """Groups of rows under one id are one sentence, until one comes that repeats an arc of the others."""
    times = Counter(key for _, key in last_batch)
    first_of = {group: group for group in last_batch}
    so_far: dict[str, tuple[RowGroup, ArcRows]] = {}
    notes = []
    repeated = {group: batch for group, batch in last_batch.items() if times[group[1]] > 1}
    for (number, key), arcs in _arc_groups(parts, repeated):
        first, before = so_far.get(key, ((number, key), ArcRows(*(column[:0] for column in arcs))))
        _, here, there = np.intersect1d(arcs.cells, before.cells, return_indices=True)
        both_whole = _looks_whole(before) and _looks_whole(arcs)
        if not len(here):
            first_of[number, key], so_far[key] = first, (first, ArcRows(*joined([before, arcs])))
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
    for group, first in first_of.items():
        sentences.setdefault(first, []).append(group)
    return list(sentences.values()), notes


def _looks_whole(arcs: ArcRows) -> bool:
    """Whether the root has a child, and every word a head."""
    words = np.unique(arcs.dependents[arcs.dependents > 0])
    return bool((arcs.heads == 0).any() and len(words) == max(arcs.heads.max(), arcs.dependents.max()))


def _arc_groups(parts: list[Part], last_batch: dict[RowGroup, int]) -> Iterator[tuple[RowGroup, ArcRows]]:
    for group, rows in row_groups(parts, last_batch):
        yield group, ArcRows(*rows)


def _matrix(key: str, groups: list[tuple[str, ArcRows]]) -> np.ndarray | int:
    """A sentence's matrix, or its length if that is past the limit. Each group comes with its place."""
    n_words = int(max(max(arcs.heads.max(), arcs.dependents.max()) for _, arcs in groups))
    if length_fault(n_words):
        return n_words
    values = np.full(
        (n_words + 1, n_words + 1), -np.inf, np.result_type(*{a.scores.dtype for _, a in groups})
    )
    for place, arcs in groups:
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
