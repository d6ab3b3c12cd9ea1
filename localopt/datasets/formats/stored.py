"""A matrix as its file holds it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.errors import InputError
from localopt.trees.matrix import EXACT_FLOAT_LIMIT, MAX_WORDS, as_floats, length_fault


class Stored(NamedTuple):
    key: str | None
    values: np.ndarray | None
    """Two-dimensional floats, or None if there is a `fault`."""
    fault: str | None = None
    n_words: int | None = None
    """With a fault, the length if that is known."""
    named_axes: bool = False
    """Whether the file itself says that rows are heads."""
    whole_file: bool = False


def refuse_shape(key: str | None, shape: tuple[int, ...]) -> Stored | None:
    """The fault of a shape that no layout could use. Readers ask before they allocate."""
    if len(shape) != 2 or (max(shape) > MAX_WORDS + 1 and shape[1] - shape[0] not in (0, 1)):
        return Stored(key, None, f"the matrix is not square: its shape is {shape}")
    if max(shape) > MAX_WORDS + 1:
        return Stored(key, None, length_fault(shape[1] - 1), shape[1] - 1)
    return None


def from_array(key: str | None, array: np.ndarray) -> Stored:
    try:
        return refuse_shape(key, array.shape) or Stored(key, as_floats(array))
    except InputError as error:
        return Stored(key, None, str(error))


def from_rows(key: str | None, rows: Sequence[Sequence[int | float]]) -> Stored:
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            fault = (
                f"the matrix is not square: row 1 has {len(rows[0])} cells, and row {number} has {len(row)}"
            )
            return Stored(key, None, fault)
    shape = len(rows), len(rows[0]) if rows else 0
    try:
        return refuse_shape(key, shape) or Stored(key, exact_floats(rows).reshape(shape))
    except OverflowError:
        return Stored(key, None, "a score is too large for a float")


def exact_floats(numbers: Sequence[object]) -> np.ndarray:
    """Python numbers as float64, or as a wider type if that would round integers into ties."""
    floats = np.array(numbers, np.float64)
    if ((np.abs(floats) >= EXACT_FLOAT_LIMIT) & (np.abs(floats) <= 2.0**64)).any():
        return np.array(numbers, np.longdouble)
    return floats
