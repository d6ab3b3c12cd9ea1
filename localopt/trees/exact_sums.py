"""Scores as long integers, so that sums of them compare exactly at any scale.

Floats fail at this: 2^62 + 5 is 2^62 + 9 to them, and an arc of -3.4e38 swallows the rest of its tree.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel

_DIGIT_BITS = 48
_SUM_BITS = 13
"""Room for the sum or difference of all arcs of a few trees. Digits are therefore added with no carry."""


class ExactArcs(NamedTuple):
    digits: np.ndarray
    """`digits[word, head]`: signed, the highest first. Sums of them are in the order of the scores' sums."""
    allowed: np.ndarray
    """`allowed[word, head]`."""


def exact_arcs(matrix: np.ndarray) -> ExactArcs:
    """The arcs of a matrix that `as_matrix` has checked."""
    return split_scores(matrix) if matrix.dtype == np.float64 else _split_scores(matrix)


def _split_scores(matrix: np.ndarray) -> ExactArcs:
    """Peel off digits until nothing is left. A stretch of bits that no score uses is skipped."""
    size = len(matrix)
    rest, allowed = np.zeros_like(matrix), np.zeros((size, size), np.bool_)
    one = rest[0, 0] + 1
    largest = rest[0, 0]
    for word in range(size):
        for head in range(size):
            if matrix[head, word] > -np.inf:
                rest[word, head], allowed[word, head] = matrix[head, word], True
                largest = max(largest, abs(matrix[head, word]))
    digits, lowest_bit = np.zeros((size, size, 0), np.int64), 2**20
    while largest > 0 or digits.shape[2] == 0:
        highest_bit = int(np.log2(largest)) + 1 if largest > 0 else 0
        lowest_bit = min(lowest_bit, highest_bit + _SUM_BITS) - _DIGIT_BITS
        # The scale comes in two factors, since it may itself be too large for a float.
        half, other_half = np.ldexp(one, -(lowest_bit // 2)), np.ldexp(one, lowest_bit // 2 - lowest_bit)
        longer, largest = np.empty((size, size, digits.shape[2] + 1), np.int64), one - one
        for word in range(size):
            for head in range(size):
                for place in range(digits.shape[2]):
                    longer[word, head, place] = digits[word, head, place]
                digit = np.trunc(rest[word, head] * half * other_half)
                longer[word, head, -1] = int(digit)
                rest[word, head] -= digit / half / other_half
                largest = max(largest, abs(rest[word, head]))
        digits = longer
    return ExactArcs(digits, allowed)


split_scores = kernel(_split_scores)


@inner
def exceeds(digits: np.ndarray, row: int, column: int, other_row: int, other_column: int) -> bool:
    """Whether `digits[row, column]` is the greater number."""
    lead = 0
    for place in range(digits.shape[2]):
        lead = (lead << _DIGIT_BITS) + digits[row, column, place] - digits[other_row, other_column, place]
        if abs(lead) >= 2**_SUM_BITS:
            break
    return lead > 0


def merit(arcs: ExactArcs, tree: np.ndarray) -> int:
    """A number that orders trees exactly as their scores do."""
    number = 0
    for digit in arcs.digits[np.arange(1, len(tree)), tree[1:]].sum(axis=0).tolist():
        number = (number << _DIGIT_BITS) + digit
    return number


def score_gap(matrix: np.ndarray, best: np.ndarray, tree: np.ndarray) -> float:
    """How much less `tree` scores than `best`, rounded only once."""
    words = np.flatnonzero(best != tree)
    terms = [*matrix[best[words], words], *-matrix[tree[words], words]]
    gap = sum((Fraction(*term.as_integer_ratio()) for term in terms), Fraction(0))
    if abs(gap) > np.finfo(np.float64).max.item():
        return np.inf if gap > 0 else -np.inf
    return float(gap)
