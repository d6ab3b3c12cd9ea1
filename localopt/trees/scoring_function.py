"""Calling a user's function that scores whole trees, and checking what it returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from localopt.errors import BadSentence, InputError
from localopt.trees.matrix import as_floats, as_numpy, in_float64

DEFAULT_BATCH_SIZE = 4096

TreeFunction = Callable[[np.ndarray], np.ndarray]
"""A function that takes an array of trees, one in each row, and returns a number for each tree."""


class ScoringFunction(NamedTuple):
    """A user's function that scores whole trees, with its batch size and its tolerance for rounding."""

    score: Callable[[np.ndarray, int], np.ndarray]
    """A wrapper around the user's tree-scoring function: `score(trees, batch_size)` scores each tree.

    The wrapper splits the trees into batches itself. So if the user's function runs in another process, one
    message can carry all the trees.
    """
    batch_size: int = DEFAULT_BATCH_SIZE
    """The most trees that the user's function gets in one call."""
    tolerance: float | None = None
    """How much the function's scores may differ by rounding alone, or None if the user has not said."""

    def __call__(self, trees: np.ndarray) -> np.ndarray:
        return self.in_own_precision(trees).astype(np.float64, copy=False)

    def in_own_precision(self, trees: np.ndarray) -> np.ndarray:
        """Return the trees' scores in float64, or in float32 if the user's function uses 32 or 16 bits."""
        return self.score(trees, self.batch_size) if len(trees) else np.empty(0)


def in_batches(score: TreeFunction, trees: np.ndarray, batch_size: int) -> np.ndarray:
    """Return the scores of the trees, calling `score` on at most `batch_size` of them at a time.

    `score` gets copies of the trees, since it may write into its argument.
    """
    starts = range(0, len(trees), batch_size)
    return np.concatenate([score(trees[start : start + batch_size].copy()) for start in starts])


def checked_scores(
    name: str, function: object, arguments: tuple[object, ...], trees: np.ndarray, batch_size: int
) -> np.ndarray:
    """Score some trees with a user's function, and raise BadSentence if it fails or returns bad scores.

    Args:
        name: The function's name, for messages.
        function: The user's function. It takes a batch of trees, followed by `arguments`.
        arguments: The function's other arguments.
        trees: An array of shape (k, n + 1), with one tree in each row.
        batch_size: The most trees that the function gets in one call.

    Returns:
        The scores, in float32 if the function returns floats of at most 32 bits, and otherwise in float64.
    """
    return in_batches(lambda batch: _checked_answer(name, function, batch, arguments), trees, batch_size)


def _checked_answer(
    name: str, function: object, trees: np.ndarray, arguments: tuple[object, ...]
) -> np.ndarray:
    """Call a user's function on one batch of trees, and check that it returns a finite score for each."""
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
