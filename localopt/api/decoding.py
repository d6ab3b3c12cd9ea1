"""The public function that decodes by hill climbing."""

from dataclasses import dataclass

import numpy as np

from localopt.api.arguments import Scores, problem_of
from localopt.errors import InputError
from localopt.signals import interruptible
from localopt.trees.climbs import MAX_RESTARTS
from localopt.trees.counts import Budget
from localopt.trees.layouts import StatedLayout
from localopt.trees.matrix import whole_number
from localopt.trees.problem import no_tree


@dataclass(frozen=True, eq=False)
class Decoded:
    """The best tree that some climbs found. A better one may exist."""

    tree: np.ndarray
    """Of shape (n + 1,): -1, and then each word's head."""
    score: float
    optima_found: int
    """How many different local optima the climbs ended in."""
    success_rate: float
    """The share of the climbs that reached `score`."""


@interruptible
def decode(
    scores: Scores,
    restarts: int = 300,
    single_root: bool = False,
    seed: int = 0,
    *,
    layout: StatedLayout = "head-dependent",
) -> Decoded:
    """Decode by randomised greedy search: climb from uniformly random trees, and keep the best end.

    This is the decoder of Zhang, Lei, Barzilay and Jaakkola (2014). It takes scores of either order.

    Args:
        scores, single_root, layout: As for `count_optima`.
        restarts: How many climbs to make.
        seed: The same seed gives the same climbs.

    Returns:
        The best `tree` that was found, its `score`, `optima_found` and `success_rate`.

    Raises:
        InputError: If the allowed arcs hold no tree.
    """
    restarts = whole_number("restarts", restarts, least=1, most=MAX_RESTARTS)
    problem = problem_of(scores, layout, single_root, Budget(seed=whole_number("seed", seed, least=0)))
    climbs = problem.climbs(restarts)
    if climbs is None:
        if problem.best_tree is None:
            raise no_tree(single_root)
        raise InputError(
            "no random tree could be drawn, since the allowed arcs nearly all lead away from the root. "
            "Use hill_climb, with a start of your own"
        )
    tree = problem.best_among(climbs.ends)
    return Decoded(tree, problem.score(tree), len(climbs.ends), problem.success_rate(tree, climbs))
