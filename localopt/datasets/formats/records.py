"""The types that all readers of score files share, and their conversion to NumPy arrays.

An `ArraySpec` tells a reader which array to read. The reader yields a record for each sentence, which is that
array in the form in which the file holds it, or the reason why it was not read.
"""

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
"""The most entries that one sentence's array may have: 200 words in three dimensions, or 65 MB in float64."""

Shape = tuple[int, ...]


class OneSentence(NamedTuple):
    """A request for only one sentence of an input, so that a reader may skip the other sentences' arrays."""

    part_of_id: str
    """The id of the one sentence to read from a dataset, or a substring of that id.

    It must be the whole id if the sentence's position is given too.
    """
    position: int | None = None
    """The index from 0 of the one sentence to read from a dataset, or None to search for it by id alone."""

    def among(self, keys: Sequence[str | None]) -> set[int]:
        """Return the indices in `keys`, a file's sentence ids, at which the requested sentence may be.

        If the requested id is in `keys`, only its index is returned. Failing that, the requested position is
        returned, if there is one. Otherwise the result covers every id that contains the requested id as a
        substring.
        """
        if self.part_of_id in keys:
            return {keys.index(self.part_of_id)}
        if self.position is not None:
            return {self.position}
        # If the file gives a sentence no id, its position serves as its id.
        return {number for number, key in enumerate(keys) if self.part_of_id in (key or str(number))}


class ArraySpec(NamedTuple):
    """A description of the array, such as the arc scores, to be read for each sentence of a score file."""

    name: str = ARCS
    axes: Axes | None = Axes(("head", "dependent"))
    """What each axis of the array to be read stands for, such as head and dependent.

    It is None for an array that localopt merely passes on to a user's scoring function.
    """
    declared: Sequence[str] = ()
    """The array names that have a fixed meaning in localopt, such as "siblings".

    They prevent mix-ups: an array stored as "siblings" is never read when "grandparents" is wanted.
    """
    partitions: Sequence[str] = ()
    """The names of a score file's parent folders that have the form `key=value` (Hive partitions).

    For example, the folder `head=0` supplies a column `head` with the value 0 to the table in the file.
    """
    arcs_layout: Layout | None = None
    """For an array with an entry per arc, the order of its axes, such as "head-dependent". Otherwise None.

    An example is an array of predicted relations. Its axes must be in the same order as those of the arc
    scores.
    """
    only: OneSentence | None = None
    """The only sentence that has to be read, or None to read them all."""

    def wanted_of(self, keys: Sequence[str | None]) -> Container[int]:
        """Return the positions of the sentences that must be read from a file whose sentence ids are `keys`.

        That is every position, unless the user has asked for just one sentence.
        """
        return self.only.among(keys) if self.only else range(len(keys))

    @property
    def names(self) -> tuple[str, str]:
        """The two names under which a file may store the wanted array, in the order in which to try them.

        For example, sibling scores are looked for under "siblings", and then under "scores".
        """
        return ("scores", ARCS) if self.name == ARCS else (self.name.lower(), "scores")


class Padded(NamedTuple):
    """One sentence's array that may include padding, with the mask or length that its file gives for it."""

    values: np.ndarray
    mask: Any = None
    length: Any = None
    where: str = ""
    """The text that follows "mask" or "lengths" in an error message, to say which sentence is meant.

    For example, "[3]" gives the message "lengths[3] and mask[3] disagree".
    """


class Entries(NamedTuple):
    """One sentence's scores in sparse form, as read from table rows such as (head, dependent, score)."""

    indices: np.ndarray
    """The word positions, such as head and dependent, in one sentence's rows of a table of scores.

    For example, with one row per arc, `indices[0]` holds every row's head, and `indices[1]` its dependent.
    They are floats, so that a number too large for an integer type can still be read and then refused.
    """
    scores: np.ndarray

    @classmethod
    def none(cls, spec: ArraySpec) -> "Entries":
        """Return an instance with no scores, for a sentence that is absent from a table of scores."""
        return cls(np.empty((len(spec.axes.names) if spec.axes else 0, 0)), np.empty(0))

    def as_array(self, size: int, absent: float) -> np.ndarray:
        """Convert rows such as (head, dependent, score) to a dense array with every axis of length `size`.

        Cells for which there is no row get the value `absent`.
        """
        values = np.full((size,) * len(self.indices), absent, self.scores.dtype)
        values[tuple(self.indices.astype(np.int64))] = self.scores
        return values


class TooLarge(NamedTuple):
    """A placeholder for a sentence's array that was not read because it is too large.

    It keeps only the shape.
    """

    shape: Shape


class Unusable(NamedTuple):
    """A placeholder for one sentence whose data is not a valid array, in an otherwise readable file."""

    fault: str


UNREAD = Unusable("it was not read")
"""The placeholder for a sentence's array that was skipped, because only one other sentence was requested."""

Record = np.ndarray | Padded | Entries | TooLarge | Unusable
"""One sentence's data as read from a score file: a plain array, a padded array, or rows of a table.

It may instead be a placeholder that says why the array was not read, such as that it is too large.
"""


class Item(NamedTuple):
    """A pair of a sentence's id and its scores, as yielded by a reader of score files.

    If the scores were not read, a placeholder that says why takes their place.
    """

    key: str | None
    """The sentence's id, if the file gives one."""
    record: Record


class OtherArray(NamedTuple):
    """A notice from a reader that the score file holds another array besides the one that was asked for."""

    name: str
    is_cube: bool
    """Whether the array has three equally long axes per sentence, as sibling and grandparent scores do."""


Items = Iterator[Item | OtherArray]


@contextlib.contextmanager
def refusing(where: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn any exception of the types `faults` in the block into an InputError that starts with `where`."""
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise InputError(f"{where}: {str(error) or 'it ends early'}") from None


def is_too_large(shape: Shape) -> bool:
    return math.prod(shape) > MAX_CELLS


def ragged(rows: Sequence[Sequence[object]]) -> Unusable | None:
    """Return an Unusable that describes the fault if the rows differ in length, and otherwise None."""
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            return Unusable(
                f"the matrix is not square: row 1 has {len(rows[0])} cells, and row {number} has {len(row)}"
            )
    return None


def shape_of(record: Record) -> Shape:
    """Return the shape of one sentence's array as a reader found it, or () if it has no usable shape."""
    if isinstance(record, Entries):
        size = record.indices.max(initial=-1) + 1
        return (int(size),) * len(record.indices) if size < EXACT_FLOAT_LIMIT else ()
    if isinstance(record, Unusable):
        return ()
    return (record.values if isinstance(record, Padded) else record).shape


def matrix_of(record: Record) -> np.ndarray:
    """Convert one sentence's arc scores, in whatever form a file held them, to a matrix of floats.

    If they come from a table with one row per arc, an arc with no row gets -inf, which forbids it.

    Raises:
        BadSentence: If the scores do not form an n x n or n x (n+1) matrix of numbers, of a supported size.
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
    """Convert `record`, one of a sentence's additional arrays such as sibling scores, to a NumPy array.

    `spec` gives the array's name and axes. Padding is cut off. If the scores come from a table with one row
    per score, any missing score is 0.

    Raises:
        BadSentence: If the array is unreadable or too large.
        InputError: If the array does not fit `n_words` words, and so seems to belong to another sentence.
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
    """Remove the padding from a sentence's array, by cutting the axes that run over words to length `size`.

    For example, with `size` 5 the shape (9, 9, 40) becomes (5, 5, 40). An axis is assumed to run over words
    if it is as long as the first axis.
    """
    return values[tuple(slice(size if length == len(values) else None) for length in values.shape)]


def without_last_words(values: np.ndarray, n_words: int) -> np.ndarray:
    """Drop a sentence's last `n_words` words from an array whose first two axes are head and dependent."""
    return values[: values.shape[0] - n_words, : values.shape[1] - n_words]
