"""Finite masks: the very low numbers, such as -1e9, with which parsers forbid arcs."""

import math

import numpy as np

from localopt.jit.decorators import inner, kernel

_NEAR = 0.05
"""A softmax or an added score moves a mask by less than this share of its size."""

_FAR = 1000.0
"""Beside a mask that was moved, the other scores lie within this of 0, or are so many times smaller."""

HIGHEST_MASK = -1e4 * (1 - _NEAR)


def _usual_masks() -> np.ndarray:
    """The powers of ten from -1e4 down, as each float type rounds them, and the types' least values."""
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
    index = 0
    while index < len(_USUAL_MASKS) - 1 and _USUAL_MASKS[index] > score:
        index += 1
    return _USUAL_MASKS[index] == score


@inner
def _is_nearly_round(score: float) -> bool:
    """Whether a score lies near a usual mask, or near a multiple of one, as a mask applied twice does."""
    for index in range(len(_USUAL_MASKS)):
        if is_near(score, _USUAL_MASKS[index]):
            return True
    power = 10.0 ** math.floor(math.log10(-score))
    return is_near(score, np.rint(score / power) * power)


@kernel
def find_masks(scores: np.ndarray, forbidden_below: float) -> np.ndarray:
    """A flag for each cell that holds a finite mask. `forbidden_below` is NaN unless the user has set it."""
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
