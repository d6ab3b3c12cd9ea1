"""Randomized hill climbing: where climbs from uniformly random trees end, and how often at the best score."""

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.climbs import Climbs, tally_climbs
from localopt.trees.exact_sums import exact_arcs, merit
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.first_order.search.climb import climb, new_scratch
from localopt.trees.first_order.search.starts import TreeSampler, draw_tree, new_sampler

_ROUNDING = 2.0**-52
_HUGE = 2.0**40
"""Beside a score this large, such as a mask, a tolerance for rounding would hide real differences."""


def climb_repeatedly(ranking: Ranking, restarts: int, seed: int) -> Climbs | None:
    """Climb in a ranking that has a tree. None if no uniform tree could be drawn."""
    sampler, stream = new_sampler(ranking), ranking.stream("search", seed)

    def fill(ends: np.ndarray) -> bool:
        return climb_all(sampler, ranking.single_root, stream, ends)

    return tally_climbs(ranking.n_words, restarts, fill)


def success_rate(matrix: np.ndarray, best: np.ndarray, climbs: Climbs) -> float:
    """The share of climbs that score as much as `best`, but for the rounding of scores such as 0.1."""
    words = np.arange(1, len(best))
    own, others = matrix[best[1:], words], matrix[climbs.ends[:, 1:], words]
    if max(np.abs(own).max(), np.abs(others).max()) < _HUGE:
        gaps = own - others
        as_good = gaps.sum(axis=1) <= np.abs(gaps).sum(axis=1) * len(best) * _ROUNDING
    else:
        arcs = exact_arcs(matrix)
        as_good = np.array([merit(arcs, end) >= merit(arcs, best) for end in climbs.ends])
    return int(climbs.times[as_good].sum()) / int(climbs.times.sum())


@kernel
def climb_all(sampler: TreeSampler, single_root: bool, stream: np.ndarray, ends: np.ndarray) -> bool:
    scratch = new_scratch(ends.shape[1])
    for restart in range(len(ends)):
        if not draw_tree(sampler, stream, ends[restart]):
            return False
        climb(sampler.order, ends[restart], single_root, scratch)
    return True
