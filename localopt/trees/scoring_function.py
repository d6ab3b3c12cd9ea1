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
    score: Callable[[np.ndarray, int], np.ndarray]
    """Takes trees and a batch size. It splits the trees into batches itself, so that one request to
    another process can carry them all."""
    batch_size: int = DEFAULT_BATCH_SIZE
    """The most trees that the user's function gets in one call."""
    tolerance: float | None = None
    """How much its scores may differ by rounding alone, if the user has stated that."""

    def __call__(self, trees: np.ndarray) -> np.ndarray:
        return self.in_own_precision(trees).astype(np.float64, copy=False)

    def in_own_precision(self, trees: np.ndarray) -> np.ndarray:
        """Score the trees, in float32 if that is all the precision that the function has."""
        return self.score(trees, self.batch_size) if len(trees) else np.empty(0)


def in_batches(score: TreeFunction, trees: np.ndarray, batch_size: int) -> np.ndarray:
    """Score some trees a batch at a time. `score` gets copies, since it may write into its argument."""
    starts = range(0, len(trees), batch_size)
    return np.concatenate([score(trees[start : start + batch_size].copy()) for start in starts])


def checked_scores(
    name: str, function: object, arguments: tuple[object, ...], trees: np.ndarray, batch_size: int
) -> np.ndarray:
    """Have a user's function score some trees. Whatever is wrong with its answer fails the sentence.

    Args:
        name: The function's name in messages.
        function: It takes a batch of trees, and then the other arguments.
        arguments: Whatever else it takes.
        trees: Of shape (k, n + 1).
        batch_size: The most trees that it gets in one call.

    Returns:
        The scores, in float32 if the function's own are floats of no more precision, and else in float64.
    """
    return in_batches(lambda batch: _checked_answer(name, function, batch, arguments), trees, batch_size)


def _checked_answer(
    name: str, function: object, trees: np.ndarray, arguments: tuple[object, ...]
) -> np.ndarray:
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
