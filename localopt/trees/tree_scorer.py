"""A user's own function of whole trees as a problem. All but the checks of its answers is inherited."""

from collections.abc import Collection

import numpy as np

from localopt.errors import BadSentence, InputError
from localopt.trees.matrix import as_floats, as_numpy
from localopt.trees.problem import THE_THEOREM, Description, Problem
from localopt.trees.rules import Rules


class TreeScorerProblem(Problem):
    name = "tree_scorer"

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return has_function

    @classmethod
    def describe(cls, rules: Rules) -> Description:
        return Description("scores of whole trees", THE_THEOREM)

    def extra_scores(self, trees: np.ndarray) -> np.ndarray:
        assert self.function
        return self.function(trees)

    def terms(self, trees: np.ndarray) -> np.ndarray:
        """The function gets a copy, since it may write into its argument."""
        return np.column_stack([self.arc_terms(trees), self.extra_scores(trees.copy())])


def checked_answer(name: str, function: object, trees: np.ndarray, *arguments: object) -> np.ndarray:
    """Call a user's function. Whatever is wrong with its answer fails the sentence.

    Args:
        name: The function's name in messages.
        function: It takes the trees, and then the other arguments.
        trees: Of shape (k, n + 1).
        arguments: Whatever else it takes.
    """
    assert callable(function)
    try:
        answer = function(trees, *arguments)
    except (Exception, SystemExit) as error:
        raise BadSentence(f"{name} raised {type(error).__name__}: {error}") from error
    try:
        scores = np.asarray(as_numpy(answer))
        scores = as_floats(scores.astype(int) if scores.dtype == bool else scores).astype(float, copy=False)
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
    return scores
