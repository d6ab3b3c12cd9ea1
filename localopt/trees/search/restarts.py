"""Randomized hill climbing: where climbs from uniformly random trees end, and how often at the best score."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from localopt.trees.compiled import kernel
from localopt.trees.digits import exact_arcs, merit
from localopt.trees.ranking import Ranking
from localopt.trees.search.climb import climb, new_scratch
from localopt.trees.search.starts import TreeSampler, draw_tree, new_sampler

MAX_RESTARTS = 1_000_000_000
_BLOCK = 1024
_ROUNDING = 2.0**-52
_HUGE = 2.0**40
"""Beside a score this large, such as a mask, a tolerance for rounding would hide real differences."""


class Climbs(NamedTuple):
    ends: np.ndarray
    """The distinct optima that were reached, a row each."""
    shares: np.ndarray
    """The share of climbs that reached each."""
    times: np.ndarray


def climb_repeatedly(ranking: Ranking, restarts: int, seed: int) -> Climbs | None:
    """Climb in a ranking that has a tree. None if no uniform tree could be drawn."""
    sampler, stream = new_sampler(ranking), ranking.stream("search", seed)
    reached: Counter[bytes] = Counter()
    for done in range(0, restarts, _BLOCK):
        ends = np.empty((min(_BLOCK, restarts - done), ranking.n_words + 1), np.int64)
        if not _climb_all(sampler, ranking.single_root, stream, ends):
            return None
        reached.update(ends.view(f"V{ends[0].nbytes}").ravel().tolist())
    times = np.array(list(reached.values()))
    return Climbs(np.frombuffer(b"".join(reached), np.int64).reshape(len(times), -1), times / restarts, times)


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
def _climb_all(sampler: TreeSampler, single_root: bool, stream: np.ndarray, ends: np.ndarray) -> bool:
    scratch = new_scratch(ends.shape[1])
    for restart in range(len(ends)):
        if not draw_tree(sampler, stream, ends[restart]):
            return False
        climb(sampler.order, ends[restart], single_root, scratch)
    return True
