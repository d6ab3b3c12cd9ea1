"""This module detects finite masks: the very low scores, such as -1e9, with which parsers forbid arcs."""

import math

import numpy as np

from localopt.jit.decorators import inner, kernel

_NEAR = 0.05
"""The relative tolerance for recognising a masking value such as -1e9, with which a parser forbids an arc.

A parser may apply a log-softmax or add a score after masking, which changes the value by less than this
fraction.
"""

_FAR = 1000.0
"""How many times larger than a matrix's real scores a value such as -1.02e9 must be to count as a mask.

Parsers mask (forbid) arcs with round values such as -1e9. A value that is only nearly round could be a real
score, so it must also dwarf the matrix's other scores. That test is waived if those scores all lie between
-1000 and 1000.
"""

HIGHEST_MASK = -1e4 * (1 - _NEAR)
"""The highest score that is automatically recognised as masking (forbidding) an arc, as -1e9 does."""


def _usual_masks() -> np.ndarray:
    """Return the numbers with which parsers commonly forbid arcs, from highest to lowest.

    They are -1e4, -1e5 and so on, as each float type rounds them, and the lowest values of numeric types.
    """
    powers = np.array([-float(10**exponent) for exponent in range(4, 39)])
    in_float32 = powers.astype(np.float32)
    in_bfloat16 = ((in_float32.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    least_floats = [float(np.finfo(kind).min) for kind in (np.float16, np.float32, np.float64)]
    least_bfloat16 = -(2.0**128 - 2.0**120)
    least_integers = [-(2.0**31), 1 - 2.0**32, -(2.0**63)]
    masks = np.concatenate([powers, in_float32, in_bfloat16, least_floats, [least_bfloat16], least_integers])
    return np.unique(masks)[::-1].copy()


_USUAL_MASKS = _usual_masks()


@inner
def is_near(score: float, mask: float) -> bool:
    return abs(score / mask - 1) <= _NEAR


@inner
def _is_usual(score: float) -> bool:
    """Return whether a score is exactly one of the numbers with which parsers commonly forbid arcs."""
    index = 0
    while index < len(_USUAL_MASKS) - 1 and _USUAL_MASKS[index] > score:
        index += 1
    return _USUAL_MASKS[index] == score


@inner
def _is_nearly_round(score: float) -> bool:
    """Return whether a score is near a common mask value such as -1e9, or near a multiple such as -2e9.

    A multiple comes from a mask that was added more than once.
    """
    for index in range(len(_USUAL_MASKS)):
        if is_near(score, _USUAL_MASKS[index]):
            return True
    power = 10.0 ** math.floor(math.log10(-score))
    return is_near(score, np.rint(score / power) * power)


@kernel
def find_masks(scores: np.ndarray, forbidden_below: float) -> np.ndarray:
    """Return a boolean array that flags each finite score so low that it is meant to forbid its arc.

    `forbidden_below` is the user's own threshold, or NaN to recognise common values such as -1e9.
    """
    is_mask = np.zeros(scores.shape, np.bool_)
    largest_ordinary = -1.0
    for row in range(scores.shape[0]):
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if not np.isfinite(score):
                continue
            if score <= HIGHEST_MASK and (_is_usual(score) or _is_nearly_round(score)):
                is_mask[row, column] = True
            else:
                largest_ordinary = max(largest_ordinary, abs(score))
    for row in range(scores.shape[0]):
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if is_mask[row, column] and not _is_usual(score):
                is_far_below = largest_ordinary <= max(_FAR, -score / _FAR)
                is_mask[row, column] = is_far_below and largest_ordinary >= 0
            if not np.isnan(forbidden_below):
                # A user who writes -1e4 for the limit means the mask -1e4 too.
                is_the_limit = is_mask[row, column] and is_near(score, forbidden_below)
                is_mask[row, column] = is_the_limit or -np.inf < score < forbidden_below
    return is_mask
