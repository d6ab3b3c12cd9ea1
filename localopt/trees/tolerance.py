"""Measuring the rounding error of a user's function that scores whole trees.

Two scores that differ by no more than this error are treated as equal. The error is measured by scoring a few
trees repeatedly, and is proportional to the size of the scores. A user may state a fixed error instead.
"""

from typing import NamedTuple

import numpy as np

from localopt.errors import BadSentence
from localopt.trees.scoring_function import ScoringFunction

_SINGLE_PRECISION = 2.0**-21
"""The relative rounding error assumed for a float32 score: about 4 units in its last place."""
_DOUBLE_PRECISION = 2.0**-46
"""The relative rounding error assumed for a float64 score: about 64 units in its last place."""

_MOST_BY_BATCH = 2.0**-12
"""The largest relative change in a tree's score that scoring it in a different batch may cause.

A scoring function whose scores change by more is treated as faulty.
"""
# The normal relative error is taken to be 2^-21 in float32 and 2^-46 in float64.
_MOST_BY_CHANCE = 16
"""The limit on how much a user's scoring function may disagree with itself on identical calls.

Two results may differ by up to 16 times the usual rounding error of their float type. Beyond that, the
function is treated as faulty.
"""

_OTHER_BATCH_SIZES = (1, 3)
"""The batch sizes that are tried on a user's scoring function, to see if batching changes its scores."""
_HEADROOM = 8
"""The safety factor for the rounding error of a user's scoring function.

The error is measured on only a few trees, and is multiplied by this factor to cover all other trees.
"""


class Tolerance(NamedTuple):
    """How much two scores from a tree-scoring function may differ by rounding alone, and still tie."""

    absolute: float = 0.0
    relative: float = 0.0
    """The rounding error that a score may have, as a share of the score's magnitude."""
    relative_between_calls: float = 0.0
    """The largest relative change in a tree's score that is accepted when the tree is scored again.

    A scoring function whose scores change by more is treated as faulty.
    """

    def of(self, scores: np.ndarray) -> np.ndarray:
        """Return the largest rounding error that each of the scores may have."""
        return np.asarray(np.maximum(self.absolute, self.relative * np.abs(scores)))

    def between(self, scores: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return, for each pair of scores, the greatest difference at which the two still tie."""
        return np.asarray(np.maximum(self.of(scores), self.of(others)))

    def between_calls(self, scores: np.ndarray) -> np.ndarray:
        """Return the largest change to accept in each score when the same tree is scored a second time."""
        return np.asarray(np.maximum(self.of(scores), self.relative_between_calls * np.abs(scores)))


NO_TOLERANCE = Tolerance()


def tolerance_of(function: ScoringFunction, trees: np.ndarray) -> Tolerance:
    """Return how much a scoring function's results may differ by rounding alone, and still tie.

    A tolerance stated by the user is returned as it is. Otherwise it is measured by scoring `trees` several
    times. Raise BadSentence if a tree's scores vary by more than rounding explains.
    """
    # The trees are scored in batches of different sizes. If the scores never change, the tolerance is just
    # the relative precision of their float type, so that even tiny scores can be told apart.
    if function.tolerance is not None:
        return Tolerance(absolute=function.tolerance)
    scores = function.in_own_precision(trees)
    precision = _SINGLE_PRECISION if _are_single_precision(scores) else _DOUBLE_PRECISION
    scores = scores.astype(np.float64)

    batch_sizes = [function.batch_size, *(min(size, function.batch_size) for size in _OTHER_BATCH_SIZES)]
    repeats = np.array([function._replace(batch_size=size)(trees) for size in batch_sizes])
    changes = np.abs(repeats - scores)
    has_changed = changes.any(axis=0)
    if not has_changed.any():
        return Tolerance(0.0, precision, _MOST_BY_BATCH)

    sizes = np.maximum(np.abs(scores), np.abs(repeats).max(axis=0))[has_changed]
    limits = np.full(len(repeats), _MOST_BY_BATCH * sizes.max())
    limits[0] = _MOST_BY_CHANCE * precision * sizes.max()
    for repeat, row in np.argwhere(changes > limits[:, None]):
        raise two_scores(trees[row], scores[row], repeats[repeat, row])

    # A score near 0 may be a difference of large numbers, and has their rounding. So the smaller scores show
    # the absolute part of the tolerance, and the larger ones the relative part.
    rounding, middle = _HEADROOM * changes.max(axis=0)[has_changed], np.median(sizes)
    absolute, relative = rounding[sizes <= middle].max(), (rounding / sizes)[sizes >= middle].max()
    return Tolerance(float(absolute), float(np.clip(relative, precision, _MOST_BY_BATCH)), _MOST_BY_BATCH)


def _are_single_precision(scores: np.ndarray) -> bool:
    """Guess whether the scores were computed in float32, even if they were later converted to float64."""
    # The guess is yes if float32 holds every score exactly, and some score uses the last bit of its float32
    # mantissa. Whole numbers are ignored in the second test, since large ones may use that bit by chance.
    with np.errstate(over="ignore"):
        narrowed = scores.astype(np.float32)
    need_the_last_bit = (narrowed.view(np.uint32) & 1).astype(bool) & (scores != np.floor(scores))
    return bool(scores.dtype == np.float32 or ((narrowed == scores).all() and need_the_last_bit.any()))


def two_scores(tree: np.ndarray, first: float, second: float) -> BadSentence:
    """Return the error for a scoring function that has given the same tree two different scores."""
    return BadSentence(
        f"the scoring function gave the tree {tree.tolist()} two scores, {first:.10g} and {second:.10g}, "
        "which differ by more than the `tolerance` allows. If that is rounding, as a GPU's depends on the "
        f"batch, raise the tolerance to several times their difference of {abs(first - second):.2g}. "
        "Otherwise the score depends on chance, as it does with dropout, or on other trees"
    )
