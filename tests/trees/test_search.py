import numba
import numpy as np
import pytest
from localopt.trees.first_order.search.restarts import climb_repeatedly, success_rate
from localopt.trees.first_order.search.starts import draw_tree, new_sampler
from scipy import stats

import localopt
from localopt.trees.first_order.ranking import rank
from localopt.trees.random_numbers import new_stream
from tests import oracle

both_root_modes = pytest.mark.parametrize("single_root", [False, True])


@numba.njit
def draw_trees(sampler, stream, trees):
    for tree in trees:
        draw_tree(sampler, stream, tree)


def rate(scores, single_root=False, restarts=4000):
    best = localopt.best_tree(scores, single_root)
    climbs = climb_repeatedly(rank(scores, single_root), restarts, seed=0)
    return climbs and success_rate(scores, best, climbs)


@both_root_modes
def test_starting_trees_are_uniform(single_root):
    p_values = []
    for index, scores in enumerate(oracle.small_graphs(120, seed=7, most_words=5)):
        if len(trees := oracle.trees(scores, single_root)) > 1:
            drawn = np.empty((40 * len(trees), len(scores)), np.int64)
            draw_trees(new_sampler(rank(scores, single_root)), new_stream(index), drawn)
            seen = oracle.tally(drawn)
            assert set(seen) == trees
            p_values.append(stats.chisquare(list(seen.values())).pvalue)
    assert len(p_values) > 50 and min(p_values) > 0.01 / len(p_values)


@both_root_modes
def test_the_success_rate_is_the_share_of_starts_that_reach_the_best_score(single_root):
    for scores in oracle.small_graphs(80, seed=8, most_words=4):
        if trees := oracle.trees(scores, single_root):
            ends = np.array(
                [oracle.score(scores, localopt.hill_climb(scores, t, single_root)) for t in trees]
            )
            assert rate(scores, single_root) == pytest.approx(np.mean(ends == ends.max()), abs=0.035)
            if len(oracle.optima(scores, single_root)) == 1:
                assert rate(scores, single_root) == 1


def test_search_gives_up_when_walks_cannot_find_the_root():
    heads, words = np.indices((41, 41))
    scores = np.where((words > 0) & ((heads > words) | (heads == words - 1)), 0.0, -np.inf)
    assert rate(scores, restarts=1) is None
