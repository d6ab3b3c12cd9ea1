"""Randomized hill climbing: how often a climb from a uniformly random tree reaches the best score."""

import numpy as np

from localopt.trees.climb import climb, new_scratch
from localopt.trees.compiled import inner, kernel
from localopt.trees.ranking import Ranking
from localopt.trees.sampling import TreeSampler, draw_tree, new_sampler

_ROUNDING = 2.0**-52


def success_rate(
    values: np.ndarray, ranking: Ranking, best: np.ndarray, restarts: int, seed: int
) -> float | None:
    """The share of climbs that score as much as `best`, or None if no uniform tree could be drawn."""
    stream = ranking.stream("search", seed)
    successes = _count_successes(values, new_sampler(ranking), best, ranking.single_root, restarts, stream)
    return successes / restarts if successes >= 0 else None


@kernel
def _count_successes(
    values: np.ndarray,
    sampler: TreeSampler,
    best: np.ndarray,
    single_root: bool,
    restarts: int,
    stream: np.ndarray,
) -> int:
    heads = np.empty(len(best), np.int64)
    scratch = new_scratch(len(best))
    successes = 0
    for _ in range(restarts):
        if not draw_tree(sampler, stream, heads):
            return -1
        climb(sampler.order, heads, single_root, scratch)
        successes += _scores_as_much(values, heads, best)
    return successes


@inner
def _scores_as_much(values: np.ndarray, heads: np.ndarray, best: np.ndarray) -> bool:
    """Only the arcs that differ are summed, so a huge score that both trees share hides nothing."""
    shortfall = magnitude = 0.0
    for word in range(1, len(heads)):
        difference = values[best[word], word] - values[heads[word], word]
        shortfall += difference
        magnitude += abs(difference)
    return shortfall <= magnitude * len(heads) * _ROUNDING
