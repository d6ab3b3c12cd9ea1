"""Checking many matrices of the usual kind in one call: square ones, of log scores that float64 holds.

`Decoding` says what a matrix means, and can check any of them alone. But a real sentence is so short that
the calls for it would then take longer than its count. Both ways give the same matrix and findings.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from localopt.datasets.layout import sign_of
from localopt.datasets.score_warnings import N_FINDINGS, SIGN, find_missing_rows, find_warning_signs
from localopt.jit.decorators import inner, kernel
from localopt.trees.matrix import MAX_WORDS, PLAIN_FLOATS

_FALSE: Any = np.False_
"""Given Python's own False as an argument, Numba would compile the kernel that takes it once more."""


class Meaning(NamedTuple):
    """What the numbers of these matrices stand for."""

    dependent_first: bool
    named_axes: bool
    forbidden_below: float
    root_bias: float


def is_plain(values: np.ndarray) -> bool:
    rows, columns = values.shape
    return rows == columns and 2 <= rows <= MAX_WORDS + 1 and values.dtype in PLAIN_FLOATS


def check_together(
    matrices: Sequence[np.ndarray], meaning: Meaning
) -> tuple[list[np.ndarray | None], np.ndarray]:
    """Check some matrices for which `is_plain` holds. They are left as they are.

    Returns:
        Each one as `as_matrix` would give it, or None if one of its arcs scores +inf. And a row of findings
        for each, with all that the matrix alone can tell.
    """
    sizes = [len(values) for values in matrices]
    with np.errstate(invalid="ignore"):  # A signalling NaN is a NaN like any other.
        cells = np.concatenate([values.ravel() for values in matrices], dtype=np.float64)
    findings = np.zeros((len(sizes), N_FINDINGS))
    are_sound = check_joined(cells, np.array(sizes, np.int64), meaning, findings)
    checked: list[np.ndarray | None] = []
    end = 0
    for size, is_sound in zip(sizes, are_sound.tolist(), strict=True):
        start, end = end, end + size * size
        checked.append(cells[start:end].reshape(size, size) if is_sound else None)
    return checked, findings


@kernel
def check_joined(cells: np.ndarray, sizes: np.ndarray, meaning: Meaning, findings: np.ndarray) -> np.ndarray:
    """Work in place on the matrices whose cells lie one after the other. Says which of them are sound."""
    for cell in range(len(cells)):
        if cells[cell] < meaning.forbidden_below:
            cells[cell] = -np.inf
    are_sound = np.empty(len(sizes), np.bool_)
    first_cell = 0
    for sentence, size in enumerate(sizes):
        matrix = cells[first_cell : first_cell + size * size].reshape((size, size))
        first_cell += size * size
        findings[sentence, SIGN] = sign_of(matrix, _FALSE)
        if meaning.named_axes:
            find_missing_rows(matrix, findings[sentence])
        if meaning.dependent_first:
            _transpose(matrix)
        is_tidy = find_warning_signs(matrix, _FALSE, findings[sentence])
        are_sound[sentence] = is_tidy or _tidy(matrix)
        if meaning.root_bias:
            for word in range(size):
                matrix[0, word] += meaning.root_bias
    return are_sound


@inner
def _transpose(matrix: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column in range(row):
            matrix[row, column], matrix[column, row] = matrix[column, row], matrix[row, column]


@inner
def _tidy(matrix: np.ndarray) -> bool:
    """Forbid the diagonal, the root's column and every NaN. False if some other arc scores +inf."""
    is_sound = True
    for head in range(len(matrix)):
        for word in range(len(matrix)):
            if word == 0 or word == head or np.isnan(matrix[head, word]):
                matrix[head, word] = -np.inf
            is_sound &= matrix[head, word] < np.inf
    return is_sound
