"""The public function `decode`, which searches for the best tree by hill climbing with random restarts."""

from dataclasses import dataclass

import numpy as np

from localopt.api.arguments import Scores, problem_of
from localopt.datasets.arcs import Layout, Nan, Values, checked_format
from localopt.errors import InputError
from localopt.signals import interruptible
from localopt.trees.climbs import MAX_RESTARTS
from localopt.trees.counts import Budget
from localopt.trees.matrix import whole_number
from localopt.trees.rules import Rules


@dataclass(frozen=True, eq=False)
class Decoded:
    """The result of `decode`: the best tree that its climbs found. A better tree may exist.

    Attributes:
        tree: The tree, of shape (n + 1,), holding -1 for the root and then each word's head.
        score: The tree's score.
        optima_found: How many different local optima the climbs ended in.
        success_rate: The share of the climbs that reached `score`.
    """

    tree: np.ndarray
    score: float
    optima_found: int
    success_rate: float


@interruptible
def decode(
    scores: Scores,
    restarts: int = 300,
    single_root: bool = False,
    seed: int = 0,
    *,
    root_moves: bool = True,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> Decoded:
    """Decode by randomised greedy search: climb from uniformly random trees, and keep the best tree reached.

    This is the decoder of Zhang, Lei, Barzilay and Jaakkola (2014). It takes a matrix of arc scores, a
    `SecondOrder` or a `TreeScorer`.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: The sentence's scores, which
            trees are allowed, and how to read the matrix, as for `count_optima`.
        restarts: How many climbs to make.
        seed: The seed for the random starting trees. The same seed gives the same climbs.
        root_moves: With `single_root`, whether a climb may also make another word the root's child.

    Returns:
        A `Decoded`, with the best `tree` that was found, its `score`, `optima_found` and `success_rate`.

    Raises:
        InputError: If no tree can be built from the allowed arcs.
    """
    restarts = whole_number("restarts", restarts, least=1, most=MAX_RESTARTS)
    budget = Budget(seed=whole_number("seed", seed, least=0))
    rules = Rules(bool(single_root), budget, bool(projective), bool(root_moves))
    problem = problem_of(scores, rules, checked_format(layout, values, forbidden_below, nan))
    climbs = problem.climbs(restarts)
    if climbs is None:
        if not problem.space.has_tree:
            raise problem.rules.no_tree()
        raise InputError(
            "no random tree could be drawn, since the allowed arcs nearly all lead away from the root. "
            "Use hill_climb, with a start of your own"
        )
    tree = problem.best_among(climbs.ends)
    return Decoded(tree, problem.score(tree), len(climbs.ends), problem.success_rate(tree, climbs))
