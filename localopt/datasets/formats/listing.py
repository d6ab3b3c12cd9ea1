"""What a reader gives: a file's sentences as records, which a worker decodes into matrices."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.trees.matrix import EXACT_FLOAT_LIMIT, MAX_WORDS, PLAIN_FLOATS, as_floats, length_fault

Decoder = Callable[[Any], Any]
"""Gives a matrix of floats, which may be a view of the record and must not be changed, or a `PartRecord`.
Raises BadMatrix, or InputError for a file's fault."""
Records = Iterator[tuple[int, Any]]
"""Each sentence's index in the listing, with its record. They may come in any order."""


class ReadingHints(NamedTuple):
    """What a reader must know beside the file's content."""

    root_diagonal: bool = False
    """Whether the layout is root-diagonal, since cutting a padded batch to size depends on that."""
    partitions: Sequence[str] = ()
    """The folders above the file, named like `head=0`, that may give a long table a column."""
    holds: str = "arcs"
    """Or else "siblings" or "grandparents", whose records are decoded as `part_records.py` says."""


class Stored(NamedTuple):
    """The record of a sentence that can be read from its place in a file."""

    name: str
    content: memoryview
    facts: list[int]
    """The three numbers that follow its start and its end in its row of `Listing.records`."""


class Listing(NamedTuple):
    files: list[InputFile]
    keys: Sequence[str | None]
    """Each sentence's id, where the file gives one."""
    records: Callable[[], Records] | np.ndarray
    """A way to go through the records. Or, if they can be read in place, their places: a row for each, of
    its start, its end and three facts. `decode` then takes a `Stored`."""
    decode: Decoder
    notes: Sequence[str] = ()
    doubt: str | None = None
    """A warning that gold trees make needless."""
    named_axes: bool = False
    """Whether the file itself says that rows are heads."""
    whole_file: bool = False
    spans_files: bool = False


class BadMatrix(Exception):
    """One sentence cannot be counted, but the rest of its file can."""

    def __init__(self, fault: str, n_words: int | None = None) -> None:
        super().__init__(fault)
        self.n_words = n_words


@contextlib.contextmanager
def refusing(place: str, *faults: type[Exception]) -> Iterator[None]:
    """Give a library's errors the place that they lack."""
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise InputError(f"{place}: {str(error) or 'it ends early'}") from None


def check_words(n_words: int) -> None:
    fault = length_fault(n_words)
    if fault:
        raise BadMatrix(fault, n_words if n_words < EXACT_FLOAT_LIMIT else None)


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a shape that no layout could use. Readers ask before they allocate."""
    if len(shape) != 2 or (max(shape) > MAX_WORDS + 1 and shape[1] - shape[0] not in (0, 1)):
        raise BadMatrix(f"the matrix is not square: its shape is {shape}")
    if max(shape) > MAX_WORDS + 1:
        check_words(shape[1] - 1)


def from_array(array: np.ndarray | int) -> np.ndarray:
    """A reader that already knows a sentence to be too long or empty gives its number of words instead."""
    if isinstance(array, int):
        check_words(array)
    assert isinstance(array, np.ndarray)
    check_shape(array.shape)
    if array.dtype in PLAIN_FLOATS and type(array) is np.ndarray:  # A subclass may have a mask.
        return array
    try:
        return as_floats(array)
    except InputError as error:
        raise BadMatrix(str(error)) from None


def shape_of_rows(rows: Sequence[Sequence[object]]) -> tuple[int, int]:
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise BadMatrix(
                f"the matrix is not square: row 1 has {len(rows[0])} cells, and row {number} has {len(row)}"
            )
    return len(rows), len(rows[0]) if rows else 0


def would_round(floats: np.ndarray) -> bool:
    """Whether these may be integers that float64 has rounded into ties, so that they need a wider type."""
    return bool(((np.abs(floats) >= EXACT_FLOAT_LIMIT) & (np.abs(floats) <= 2.0**64)).any())
