"""What a reader is asked for, and what it yields. A reader knows nothing of layouts or models."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from localopt.errors import InputError
from localopt.trees.problem import ARCS, Axes

MAX_CELLS = 201**3
"""Of one sentence's array. That is 200 words in three dimensions, and 65 MB in float64."""

Shape = tuple[int, ...]


class Wanted(NamedTuple):
    """Which of a sentence's arrays a file is read for."""

    name: str = ARCS
    axes: Axes | None = Axes(("head", "dependent"))
    """None for an array that only a user's own function understands."""
    partitions: Sequence[str] = ()
    """The folders above the file, named like `head=0`, that may give a long table a column."""

    @property
    def names(self) -> tuple[str, str]:
        """What a file may call it, the likelier name first."""
        return ("scores", ARCS) if self.name == ARCS else (self.name.lower(), "scores")


class Padded(NamedTuple):
    """An array that may be larger than its sentence, with whatever its file says of that."""

    values: np.ndarray
    mask: Any = None
    length: Any = None
    place: str = ""
    """Such as "[3]", for messages about its mask or its length."""


class Entries(NamedTuple):
    """A sentence's rows of a long table."""

    indices: np.ndarray
    """Of shape (axes, rows).

    They are floats, since an index of any size must be seen before it is refused.
    """
    scores: np.ndarray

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


Record = np.ndarray | Padded | Entries | TooLarge | Unusable


class Item(NamedTuple):
    key: str | None
    """The sentence's id, if the file gives one."""
    record: Record


class Aside(NamedTuple):
    """An array that the file holds beside the wanted one."""

    name: str
    is_cube: bool
    """Whether it has a number for every three words, as second-order parts do."""


Items = Iterator[Item | Aside]


class InPlace(NamedTuple):
    """For a file whose sentences can each be read from their own bytes, so that it need not be copied."""

    keys: list[str]
    places: np.ndarray
    """A row for each sentence: the start and the end of its bytes, and three facts for `decode`."""
    decode: "Decoder"


Decoder = Callable[[str, memoryview, list[int]], Record]
"""Takes a sentence's id for messages, its bytes, and its three facts."""


@contextlib.contextmanager
def refusing(place: str, *faults: type[Exception]) -> Iterator[None]:
    """Give a library's errors the place that they lack."""
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise InputError(f"{place}: {str(error) or 'it ends early'}") from None


def is_too_large(shape: Shape) -> bool:
    return math.prod(shape) > MAX_CELLS


def ragged(rows: Sequence[Sequence[object]]) -> Unusable | None:
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            return Unusable(
                f"the matrix is not square: row 1 has {len(rows[0])} cells, and row {number} has {len(row)}"
            )
    return None
