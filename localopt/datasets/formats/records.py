"""What a reader is asked for, the records that it yields, and the arrays that those stand for."""

import contextlib
import math
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from localopt.datasets.arcs import Layout, as_float_matrix, check_shape
from localopt.errors import BadSentence, InputError
from localopt.trees.matrix import EXACT_FLOAT_LIMIT
from localopt.trees.problem import ARCS, Axes

MAX_CELLS = 201**3
"""Of one sentence's array. That is 200 words in three dimensions, and 65 MB in float64."""

Shape = tuple[int, ...]


class OneSentence(NamedTuple):
    """The only sentence that is wanted of an input. A reader may leave the others' arrays unread."""

    part_of_id: str
    position: int | None = None
    """If this is known, so is the whole id."""

    def among(self, keys: Sequence[str | None]) -> set[int]:
        """Give the numbers of the sentences that it may be, in a file that has these keys."""
        if self.part_of_id in keys:
            return {keys.index(self.part_of_id)}
        if self.position is not None:
            return {self.position}
        # A sentence with no key has its position for an id.
        return {number for number, key in enumerate(keys) if self.part_of_id in (key or str(number))}


class ArraySpec(NamedTuple):
    """Which of a sentence's arrays a file is read for."""

    name: str = ARCS
    axes: Axes | None = Axes(("head", "dependent"))
    """None for an array that only a user's own function understands."""
    declared: Sequence[str] = ()
    """The names that built-in models have for their arrays. One is never taken for another."""
    partitions: Sequence[str] = ()
    """The folders above the file, named like `head=0`, that may give a long table a column."""
    arcs_layout: Layout | None = None
    """The stated layout of the arcs, or of an array whose first two axes are laid out like them."""
    only: OneSentence | None = None

    def wanted_of(self, keys: Sequence[str | None]) -> Container[int]:
        """Give the numbers of the sentences to read, in a file that has these keys. The rest are UNREAD."""
        return self.only.among(keys) if self.only else range(len(keys))

    @property
    def names(self) -> tuple[str, str]:
        """What a file may call it, the likelier name first."""
        return ("scores", ARCS) if self.name == ARCS else (self.name.lower(), "scores")


class Padded(NamedTuple):
    """An array that may be larger than its sentence, with whatever its file says of that."""

    values: np.ndarray
    mask: Any = None
    length: Any = None
    where: str = ""
    """Such as "[3]", for messages about its mask or its length."""


class Entries(NamedTuple):
    """A sentence's rows of a long table."""

    indices: np.ndarray
    """Of shape (axes, rows).

    They are floats, since an index of any size must be seen before it is refused.
    """
    scores: np.ndarray

    @classmethod
    def none(cls, spec: ArraySpec) -> "Entries":
        """For a sentence that has no row."""
        return cls(np.empty((len(spec.axes.names) if spec.axes else 0, 0)), np.empty(0))

    def as_array(self, size: int, absent: float) -> np.ndarray:
        values = np.full((size,) * len(self.indices), absent, self.scores.dtype)
        values[tuple(self.indices.astype(np.int64))] = self.scores
        return values


class TooLarge(NamedTuple):
    """An array that was not read, since it has more than MAX_CELLS."""

    shape: Shape


class Unusable(NamedTuple):
    """One sentence's record is no array, but the rest of its file can be read."""

    fault: str


UNREAD = Unusable("it was not read")

Record = np.ndarray | Padded | Entries | TooLarge | Unusable


class Item(NamedTuple):
    key: str | None
    """The sentence's id, if the file gives one."""
    record: Record


class OtherArray(NamedTuple):
    """An array that the file holds beside the wanted one."""

    name: str
    is_cube: bool
    """Whether it has a number for every three words, as second-order parts do."""


Items = Iterator[Item | OtherArray]


@contextlib.contextmanager
def refusing(where: str, *faults: type[Exception]) -> Iterator[None]:
    """Give a library's errors the place that they lack."""
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise InputError(f"{where}: {str(error) or 'it ends early'}") from None


def is_too_large(shape: Shape) -> bool:
    return math.prod(shape) > MAX_CELLS


def ragged(rows: Sequence[Sequence[object]]) -> Unusable | None:
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            return Unusable(
                f"the matrix is not square: row 1 has {len(rows[0])} cells, and row {number} has {len(row)}"
            )
    return None


def shape_of(record: Record) -> Shape:
    """The shape of the array that a record stands for, or () if it has none."""
    if isinstance(record, Entries):
        size = record.indices.max(initial=-1) + 1
        return (int(size),) * len(record.indices) if size < EXACT_FLOAT_LIMIT else ()
    if isinstance(record, Unusable):
        return ()
    return (record.values if isinstance(record, Padded) else record).shape


def matrix_of(record: Record) -> np.ndarray:
    """A record of arcs as a matrix of floats. In a long table, an arc that has no row is forbidden.

    Raises:
        BadSentence: If it is no matrix that some layout can use.
    """
    if isinstance(record, Unusable):
        raise BadSentence(record.fault)
    if isinstance(record, TooLarge):
        check_shape(record.shape)
        raise BadSentence("the scores must be integers or floats")
    if not isinstance(record, Entries):
        return as_float_matrix(record.values if isinstance(record, Padded) else record)
    size = int(record.indices.max()) + 1
    check_shape((size, size))
    without_row = np.setdiff1d(np.arange(1, size), record.indices[1])
    if len(without_row):
        raise BadSentence(
            f"no row has the dependent {without_row[0]}, though the words count up to {size - 1}. A row of "
            "totals, a misspelt id or a missing file does that"
        )
    return as_float_matrix(record.as_array(size, absent=-np.inf))


def extra_array(spec: ArraySpec, record: Any, n_words: int) -> np.ndarray:
    """One of a sentence's arrays beside its arcs. In a long table, an entry that has no row is 0.

    Raises:
        BadSentence: For a fault of this array.
        InputError: If it is another sentence's.
    """
    name, axes, size = spec.name, spec.axes, n_words + 1
    if isinstance(record, Unusable):
        raise BadSentence(record.fault)
    rank = len(record.indices) if isinstance(record, Entries) else len(axes.names) if axes else 0
    if is_too_large((size,) * rank) or (isinstance(record, TooLarge) and not axes):
        longest = f"{int(MAX_CELLS ** (1 / rank) - 0.5):,} words" if rank else f"{MAX_CELLS:,} numbers"
        raise BadSentence(f"the sentence has {n_words:,} words, and the limit for the {name} is {longest}")
    if isinstance(record, Entries):
        if record.indices.max(initial=0) > n_words:
            raise InputError(
                f"the {name} have a row for word {record.indices.max():g}, but the arcs are those of "
                f"{n_words:,} words"
            )
        return record.as_array(size, absent=0.0)
    values = cut_to(record.values, size) if isinstance(record, Padded) else record
    if axes and values.shape != (size,) * rank:
        raise InputError(
            f"the {name} have the shape {values.shape}, but the arcs are those of {n_words:,} words and the "
            f"root, which need {(size,) * rank}"
        )
    return np.array(values)


def cut_to(values: np.ndarray, size: int) -> np.ndarray:
    """Cut the axes that run over the words, which are all those that are as long as the first."""
    return values[tuple(slice(size if length == len(values) else None) for length in values.shape)]


def without_last_words(values: np.ndarray, n_words: int) -> np.ndarray:
    """Cut so many words off the first two axes of an array that is laid out like arcs."""
    return values[: values.shape[0] - n_words, : values.shape[1] - n_words]
