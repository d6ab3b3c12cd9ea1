"""Files of named arrays: one matrix per key, or a padded batch `scores` with its `lengths`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from localopt.datasets.formats.stored import Stored, from_array, refuse_shape
from localopt.errors import InputError
from localopt.trees.matrix import length_fault

MAX_PADDED_SIZE = 4096
MAX_BATCH = 10_000_000

_HOW_TO_BATCH = "A padded batch is an array `scores` with an array `lengths`, in words, the root not counted"


class ArrayEntry(NamedTuple):
    key: str
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]
    slices: Callable[[], Iterator[np.ndarray]]
    """Along the first axis, without holding the whole."""


def read_archive(path: Path, entries: list[ArrayEntry], root_diagonal: bool) -> Iterator[Stored]:
    by_key = {entry.key.lower(): entry for entry in entries}
    scores, lengths = by_key.get("scores"), by_key.get("lengths")
    batches = [entry for entry in entries if len(entry.shape) == 3]
    if scores in batches and scores and lengths:
        yield from _read_batch(path, scores, _read_lengths(path, scores, lengths), root_diagonal)
    elif scores in batches or (batches and not any(len(entry.shape) == 2 for entry in entries)):
        lack = "under another name" if lengths else "with no lengths"
        raise InputError(
            f"{path}: {batches[0].key!r}, of shape {batches[0].shape}, is a padded batch {lack}. "
            + _HOW_TO_BATCH
        )
    elif lengths and len(lengths.shape) != 2:
        raise InputError(f"{path}: has `lengths`, but no three-dimensional `scores`. {_HOW_TO_BATCH}")
    else:
        for entry in entries:
            yield refuse_shape(entry.key, entry.shape) or from_array(entry.key, entry.read())


def _read_lengths(path: Path, scores: ArrayEntry, entry: ArrayEntry) -> np.ndarray:
    n_sentences, rows, columns = scores.shape
    if columns - rows not in (0, 1):
        raise InputError(f"{path}: `scores` has shape {scores.shape}, not (sentences, size, size)")
    if columns > MAX_PADDED_SIZE or n_sentences > MAX_BATCH:
        raise InputError(
            f"{path}: `scores` has shape {scores.shape}, and the limit is {MAX_BATCH:,} sentences "
            f"padded to {MAX_PADDED_SIZE:,}"
        )
    if entry.shape != (n_sentences,):
        raise InputError(
            f"{path}: `lengths` has shape {entry.shape}, but `scores` has {n_sentences:,} sentences"
        )
    lengths = entry.read()
    if lengths.dtype.kind not in "iuf":
        raise InputError(f"{path}: `lengths` must hold whole numbers, not {lengths.dtype}")
    for index in np.flatnonzero(~np.isfinite(lengths) | (lengths != np.floor(lengths)) | (lengths < 0))[:1]:
        raise InputError(f"{path}: lengths[{index}] is {lengths[index]}, which is not a number of words")
    return lengths


def _read_batch(path: Path, scores: ArrayEntry, lengths: np.ndarray, root_diagonal: bool) -> Iterator[Stored]:
    _, rows, columns = scores.shape
    root_columns = 0 if root_diagonal and rows == columns else 1
    root_rows = root_columns - (columns - rows)
    for index in np.flatnonzero(lengths.astype(np.float64) + root_columns > columns)[:1]:
        raise InputError(
            f"{path}: lengths[{index}] is {lengths[index]}, but `scores` has room for "
            f"{columns - root_columns} words. Lengths do not count the root. "
            'If the root\'s arcs lie on the diagonal, set layout = "root-diagonal"'
        )
    padding_seen = word_seen = False
    for length, padded in zip(lengths, scores.slices(), strict=True):
        n_words = int(length)
        if fault := length_fault(n_words):
            yield Stored(None, None, fault, n_words)
            continue
        stored = from_array(None, padded[: n_words + root_rows, : n_words + root_columns])
        if stored.values is not None and n_words > 2 and not word_seen:
            padding_seen = _ends_in_padding(stored.values)
            word_seen = not padding_seen
        yield stored
    if padding_seen:
        raise InputError(
            f"{path}: every sentence's last word looks like padding. Lengths do not count the root"
        )


def _ends_in_padding(values: np.ndarray) -> bool:
    """Whether the last word has no arc, or the same score on every arc while other words' scores vary."""

    def distinct(scores: np.ndarray) -> int:
        return len(np.unique(scores[np.isfinite(scores)]))

    last = distinct(np.concatenate([values[-1, :-1], values[:-1, -1]]))
    return last == 0 or (last == 1 and distinct(values[:-1, :-1]) > len(values))
