"""Exact sums and comparisons of scores, whatever their scale, mostly by turning them into long integers.

Floats are not enough: they round 2^62 + 5 and 2^62 + 9 to the same number, and one arc of -3.4e38 hides the
scores of all other arcs in its tree.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import for_type_of, inner, kernel

_DIGIT_BITS = 48
# The scores of a few trees can be added or subtracted without carrying.
_SUM_BITS = 13
"""How many bits of an int64 are left unused, so that thousands of values can be added without overflow.

This matters for exact sums, where each score is cut into 48-bit pieces and each piece is stored in an int64.
"""

_ROUNDING = 2.0**-52
# Normally, a difference that is tiny relative to the scores is taken for a rounding error and set to 0.
_HUGE = 2.0**40
"""The threshold for deciding whether to subtract trees' scores in floats or in exact arithmetic.

Exact arithmetic is used if any term is at least this large in absolute value, since floats could then round a
real difference away.
"""


class ExactArcs(NamedTuple):
    """A sentence's arc scores as multi-digit integers, so that sums can be compared without rounding."""

    digits: np.ndarray
    """The arc scores, rescaled to integers and written in base 2^48, so that they add up without rounding.

    For example, `digits[word, head] == [3, 5]` means that the arc from `head` to `word` has the integer score
    3 * 2^48 + 5. A negative score has negative digits.
    """
    allowed: np.ndarray
    """A boolean `[dependent, head]` matrix that is True where the arc's score is above -inf."""


def exact_arcs(matrix: np.ndarray) -> ExactArcs:
    """Convert a `[head, dependent]` score matrix into multi-digit integers, which add up without rounding.

    The matrix must be a square float array, with -inf for each missing arc and no NaN or +inf.
    """
    return split_scores(matrix) if matrix.dtype == np.float64 else _split_scores(matrix)


def _split_scores(matrix: np.ndarray) -> ExactArcs:
    """Convert each score of a matrix into a multi-digit integer, with enough digits that no bit is lost.

    A range of bits that no score uses is skipped, so that scores of very different sizes need few digits.
    """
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
    """Return whether `digits[row, column]` is a greater number than `digits[other_row, other_column]`.

    Each number is a multi-digit integer, whose digits lie along the last axis, the most significant first.
    """
    lead = 0
    for place in range(digits.shape[2]):
        lead = (lead << _DIGIT_BITS) + digits[row, column, place] - digits[other_row, other_column, place]
        if abs(lead) >= 2**_SUM_BITS:
            break
    return lead > 0


def merit(arcs: ExactArcs, tree: np.ndarray) -> int:
    """Return an integer sort key for a tree, which orders trees exactly as their sums of arc scores do."""
    number = 0
    for digit in arcs.digits[np.arange(1, len(tree)), tree[1:]].sum(axis=0).tolist():
        number = (number << _DIGIT_BITS) + digit
    return number


def reduced_arcs(arcs: np.ndarray, single_root: bool) -> tuple[np.ndarray, float]:
    """Shift the arc scores towards 0, so that their sums lose less precision in float64.

    Every tree's score falls by the same amount. Return the shifted scores and that amount.
    """
    # The score of each word's best arc is subtracted from all arcs into that word. With `single_root`, the
    # score of the root's best arc is also subtracted from all arcs out of the root, since every tree has
    # exactly one such arc. That cancels any large penalty that the root's arcs share.
    reduced, taken_off = arcs.copy(), []

    def level_the_root() -> None:
        if single_root and reduced[0].max() > -np.inf:
            taken_off.append(reduced[0].max())
            reduced[0] -= taken_off[-1]

    level_the_root()
    best_arcs = reduced[int(single_root) :].max(axis=0)
    best_arcs[best_arcs == -np.inf] = 0
    reduced -= best_arcs
    level_the_root()
    return reduced.astype(np.float64), rounded_sum(np.append(best_arcs, taken_off))


def _exact_sum(terms: np.ndarray) -> Fraction:
    """Return the exact sum of some finite floats, as a fraction.

    Every float's denominator is a power of two, so the largest one is a common denominator.
    """
    ratios = [term.as_integer_ratio() for term in terms.tolist()]
    common = max((denominator for _, denominator in ratios), default=1)
    return Fraction(sum(numerator * (common // denominator) for numerator, denominator in ratios), common)


def rounded_sum(terms: np.ndarray) -> float:
    """Return the sum of some finite numbers, computed exactly and rounded only once."""
    if terms.dtype == np.float64:
        try:
            return math.fsum(terms.tolist())
        except OverflowError:
            pass
    total = _exact_sum(terms)
    if abs(total) > np.finfo(np.float64).max.item():
        return math.inf if total > 0 else -math.inf
    return float(total)


@np.errstate(over="ignore", invalid="ignore")
def gaps(best: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return `best.sum() - row.sum()` for each row of `terms`: how far each tree scores below the best.

    `best` and each row hold the numbers that add up to one tree's score. A difference small enough to be a
    rounding error, as between 0.1 + 0.2 and 0.3, is returned as 0.
    """
    sums = np.add.reduce(best - terms, axis=1)
    if for_type_of(terms, _clear_rounding)(best, terms, sums):
        return sums.astype(np.float64, copy=False)
    return gaps_rounded_once(best, terms)


def gaps_rounded_once(best: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return the sum of `best` minus the sum of each row of `terms`, computed exactly and rounded once."""
    return np.array([rounded_sum(np.concatenate([best, -row])) for row in terms])


@kernel
def _clear_rounding(best: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> bool:
    """Replace score differences that are mere rounding errors by 0, in place in `sums`.

    `sums[i]` is one tree's score minus another's. The first score is the sum of `best`, and the second is the
    sum of `terms[i]`. Return True on success, or False if the numbers are too large to tell rounding from a
    real difference.
    """
    for row in range(len(terms)):
        size = 0.0
        for place in range(len(best)):
            if abs(best[place]) >= _HUGE or abs(terms[row, place]) >= _HUGE:
                return False
            size += abs(best[place] - terms[row, place])
        if abs(sums[row]) <= size * (len(best) + 1) * _ROUNDING:
            sums[row] = 0
    return True


@np.errstate(over="ignore", invalid="ignore")
def falling_order(terms: np.ndarray) -> np.ndarray:
    """Return the row indices that sort `terms` by the rows' exact sums, the greatest first.

    Rows with equal sums keep their order.
    """
    sums = terms.sum(axis=1)
    order = (-sums).argsort(kind="stable")
    falling, doubt = sums[order], np.abs(terms).max() * terms.shape[1] ** 2 * _ROUNDING
    is_clear = falling[:-1] - falling[1:] > 2 * doubt
    if not is_clear.all():
        in_doubt = np.append(~is_clear, False) | np.append(False, ~is_clear)
        order[in_doubt] = sorted(order[in_doubt], key=lambda row: (-_exact_sum(terms[row]), row))
    return order
