"""Converting and checking score matrices.

`scores[h, m]` is the score of the arc from head h to word m, and index 0 is the root.
"""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from localopt.errors import BadSentence, InputError

MAX_WORDS = 1000
EXACT_FLOAT_LIMIT = 2**53
"""The limit below which a float64 holds every integer exactly."""


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    """Return `value` as an int, or raise InputError unless it is a whole number from `least` to `most`.

    `name` is what the error message calls the value. A whole float is accepted, since people write large
    limits as 1e6.
    """
    is_whole_float = isinstance(value, float | np.floating) and float(value).is_integer()
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_whole_float or is_integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and value > most:
        raise InputError(f"{name} is {int(value):,}, and the limit is {most:,}")
    return int(value)


def length_fault(n_words: int) -> str | None:
    """Return an error message if a sentence of `n_words` words is empty or too long, and otherwise None."""
    if n_words > MAX_WORDS:
        return f"the sentence has {n_words:,} words, and the limit is {MAX_WORDS:,}"
    return "the sentence has no words" if n_words < 1 else None


def check_length(n_words: int) -> None:
    fault = length_fault(n_words)
    if fault:
        raise BadSentence(fault)


def as_numpy(tensor: Any) -> Any:
    """Convert a tensor of any framework, or a list, to a NumPy array. None is returned unchanged.

    Tensors are recognised by their methods, so that no framework has to be imported.
    """
    if getattr(tensor, "is_nested", False):
        raise InputError("a nested tensor is no single array. Pass one of the tensors that `unbind` gives")
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        is_narrow_float = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_narrow_float else tensor).numpy()
    try:
        array = None if tensor is None else np.asanyarray(tensor)
    except (ValueError, TypeError) as error:
        raise InputError(f"not an array of numbers: {error}") from None
    if isinstance(tensor, list) and array is not None and array.dtype.kind == "f" and would_round(array):
        return np.array(tensor, np.longdouble)
    return array


def would_round(floats: np.ndarray) -> bool:
    """Return whether any of these floats may be the rounded value of a large 64-bit integer.

    That is possible for magnitudes from 2^53 to 2^64. Rounding can turn different scores into ties, so the
    caller should then convert the original values to a wider type than float64.
    """
    return bool(((np.abs(floats) >= EXACT_FLOAT_LIMIT) & (np.abs(floats) <= 2.0**64)).any())


def in_float64(scores: np.ndarray, subject: str) -> np.ndarray:
    """Convert float scores to float64, and raise BadSentence if that would round any of them.

    Only a wider type, such as longdouble, can be rounded. `subject` is what the error message calls the
    scores, such as "the arcs".
    """
    with np.errstate(over="ignore"):
        narrow = scores.astype(np.float64, copy=False)
    if narrow is not scores and not np.array_equal(narrow, scores, equal_nan=True):
        raise BadSentence(
            f"{subject} have more digits than float64 holds, which only first-order scores may. Subtract a "
            "constant from them, or scale them down"
        )
    return narrow


@np.errstate(invalid="ignore")  # A signalling NaN is a NaN like any other.
def as_floats(values: ArrayLike) -> np.ndarray:
    """Copy numbers into a new float array, in a type wide enough that different values stay different.

    The type is float64 wherever that is enough. The masked entries of a masked array become -inf.
    """
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"the scores are not a matrix of numbers: {error}") from None
    if array.dtype.type.__module__ == "ml_dtypes":  # Such as bfloat16, which float32 holds exactly.
        array = array.astype(np.float32)
    if array.dtype.kind not in "iuf":
        raise BadSentence(f"the scores must be integers or floats, not {array.dtype}")
    wide = array.dtype.itemsize > 8
    if array.dtype.kind != "f" and array.size:
        wide = max(int(array.max()), -int(array.min())) > EXACT_FLOAT_LIMIT
        if wide and np.finfo(np.longdouble).nmant < 63:
            raise InputError("integer scores beyond 2^53 cannot be ranked exactly on this platform")
    floats = array.astype(np.longdouble if wide else np.float64, order="C")
    if isinstance(values, np.ma.MaskedArray):
        floats[np.ma.getmaskarray(values)] = -np.inf
    return floats


def as_matrix(scores: ArrayLike) -> np.ndarray:
    """Validate a `[head, dependent]` matrix of log scores, and return a copy of it as floats.

    The copy has -inf wherever there is no arc: in the root's column, on the diagonal, and in place of NaN.
    """
    return tidied(as_floats(scores))


def forbid_non_arcs(matrix: np.ndarray) -> None:
    """Set the root's column and the diagonal to -inf, in place. The matrix must be square and C-ordered."""
    matrix[:, 0] = matrix.ravel()[:: len(matrix) + 1] = -np.inf


def tidied(matrix: np.ndarray) -> np.ndarray:
    """Validate a score matrix, and set its NaNs, its diagonal and the root's column to -inf, in place.

    The matrix must be a C-ordered float array, and is returned. BadSentence is raised if it is not square,
    has no words or too many, or gives an arc the score +inf.
    """
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise BadSentence(f"the matrix is not square: its shape is {matrix.shape}")
    check_length(len(matrix) - 1)
    forbid_non_arcs(matrix)
    if not matrix.max() < np.inf:
        matrix[np.isnan(matrix)] = -np.inf
        if (matrix == np.inf).any():
            head, word = np.argwhere(matrix == np.inf)[0]
            raise BadSentence(f"the arc from head {head} to word {word} has the score +inf")
    return matrix
