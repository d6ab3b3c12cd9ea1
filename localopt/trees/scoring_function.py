"""A user's function of whole trees: how it is called, and what it has to return."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from localopt.errors import BadSentence, InputError
from localopt.trees.matrix import as_floats, as_numpy, in_float64

DEFAULT_BATCH_SIZE = 4096

TreeFunction = Callable[[np.ndarray], np.ndarray]
"""Gives a number for each row of an array of trees."""


class ScoringFunction(NamedTuple):
    score: TreeFunction
    batch_size: int = DEFAULT_BATCH_SIZE
    """The most trees that `score` gets in one call."""
    tolerance: float | None = None
    """How much its scores may differ by rounding alone, if the user has stated that."""

    def __call__(self, trees: np.ndarray) -> np.ndarray:
        return self.in_own_precision(trees).astype(np.float64, copy=False)

    def in_own_precision(self, trees: np.ndarray) -> np.ndarray:
        """Score the trees in batches. The function gets copies, since it may write into its argument."""
        starts = range(0, len(trees), self.batch_size)
        batches = [self.score(trees[start : start + self.batch_size].copy()) for start in starts]
        return np.concatenate(batches) if batches else np.empty(0)


def checked_answer(name: str, function: object, trees: np.ndarray, *arguments: object) -> np.ndarray:
    """Call a user's function. Whatever is wrong with its answer fails the sentence.

    Args:
        name: The function's name in messages.
        function: It takes the trees, and then the other arguments.
        trees: Of shape (k, n + 1).
        arguments: Whatever else it takes.

    Returns:
        The scores, in float32 if the function's own are floats of no more precision, and else in float64.
    """
    assert callable(function)
    try:
        answer = function(trees, *arguments)
    except Exception as error:
        raise BadSentence(f"{name} raised {type(error).__name__}: {error}") from error
    try:
        given = np.asarray(as_numpy(answer))
        scores = as_floats(given.astype(int) if given.dtype == bool else given)
    except InputError:
        raise BadSentence(
            f"{name} returned {type(answer).__name__}, where it should return numbers"
        ) from None
    if scores.shape != (len(trees),):
        raise BadSentence(
            f"{name} returned the shape {scores.shape} for {len(trees):,} trees. It should return one "
            f"number for each, in the shape ({len(trees)},)"
        )
    if not np.isfinite(scores).all():
        row = np.flatnonzero(~np.isfinite(scores))[0]
        raise BadSentence(
            f"{name} returned {'NaN' if np.isnan(scores[row]) else scores[row]} for the tree "
            f"{trees[row].tolist()}. Only arcs can be forbidden, so give every tree a finite score"
        )
    if given.dtype.kind not in "biu" and given.dtype.itemsize <= 4:
        return scores.astype(np.float32)
    return in_float64(scores, f"the scores that {name} returned")
