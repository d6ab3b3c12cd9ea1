"""Enumeration, the best tree, single climbs and Lemma 1."""

import itertools

import networkx as nx
import numpy as np
import pytest

import localopt
from tests import oracle

both_root_modes = pytest.mark.parametrize("single_root", [False, True])


@both_root_modes
def test_enumeration_equals_brute_force(single_root):
    for scores in oracle.small_graphs(150, seed=4):
        found = sorted(tuple(tree) for tree in localopt.enumerate_optima(scores, single_root))
        assert found == sorted(oracle.optima(scores, single_root))


@both_root_modes
def test_is_local_optimum_and_climbs_agree_with_brute_force(single_root):
    for scores in oracle.small_graphs(60, seed=5, most_words=4):
        optima, allowed = oracle.optima(scores, single_root), oracle.trees(scores, single_root)
        for tree in oracle.trees(np.zeros_like(scores), single_root):
            assert localopt.is_local_optimum(scores, tree, single_root, values="log") == (tree in optima)
            if tree in allowed:
                end = tuple(localopt.hill_climb(scores, tree, single_root, values="log"))
                assert end in optima
                assert oracle.score(scores, end) >= oracle.score(scores, tree)
            else:
                with pytest.raises(
                    ValueError, match=r"word \d starts with head \d, but that arc is forbidden"
                ):
                    localopt.hill_climb(scores, tree, single_root, values="log")


def test_real_optima_are_distinct_and_as_many_as_counted(known_counts):
    for scores, count in [case for case in known_counts if case[1] <= 10_000][::10]:
        trees = list(localopt.enumerate_optima(scores))
        assert len({tree.tobytes() for tree in trees}) == len(trees) == count
        assert all(localopt.is_local_optimum(scores, tree) for tree in trees)


def test_enumeration_is_lazy_and_needs_no_recursion():
    deep = localopt.tight_scores(1000)
    assert localopt.is_local_optimum(deep, next(localopt.enumerate_optima(deep)))
    first = itertools.islice(localopt.enumerate_optima(localopt.tight_scores(200)), 1000)
    assert len({tree.tobytes() for tree in first}) == 1000


@both_root_modes
def test_the_best_tree_equals_brute_force(single_root):
    for scores in oracle.small_graphs(200, seed=6, most_words=5):
        if trees := oracle.trees(scores, single_root):
            best = tuple(localopt.best_tree(scores, single_root))
            assert best in oracle.optima(scores, single_root)
            assert oracle.score(scores, best) == pytest.approx(max(oracle.score(scores, t) for t in trees))
        else:
            with pytest.raises(ValueError, match="no tree"):
                localopt.best_tree(scores, single_root)


@both_root_modes
def test_the_best_tree_equals_networkx(single_root):
    for seed in range(25):
        scores = oracle.random_scores(25, seed)
        scores[np.random.default_rng(seed).random(scores.shape) < seed % 3 / 4] = -np.inf
        graph = nx.DiGraph()
        for head, word in np.argwhere(np.isfinite(scores)).tolist():
            graph.add_edge(head, word, weight=scores[head, word] - 1000 * (single_root and head == 0))
        expected = sum(scores[arc] for arc in nx.maximum_spanning_arborescence(graph).edges)
        assert oracle.score(scores, localopt.best_tree(scores, single_root)) == pytest.approx(expected)


def test_the_best_tree_of_a_thousand_words():
    scores = localopt.tight_scores(1000)
    assert oracle.score(scores, localopt.best_tree(scores)) == sum(range(1000))


@both_root_modes
def test_the_best_tree_survives_the_most_negative_mask(single_root):
    scores = oracle.random_scores(6, seed=0)
    scores[0, 2:] = -np.inf
    masked = np.nan_to_num(scores)
    assert list(localopt.best_tree(masked, single_root)) == list(localopt.best_tree(scores, single_root))


def test_a_path_changes_one_head_at_a_time_through_trees():
    for seed in range(30):
        start, goal = (localopt.best_tree(oracle.random_scores(12, seed + shift)) for shift in (0, 100))
        path = localopt.reachability_path(start, goal)
        assert len(path) == 13
        assert list(path[0]) == list(start)
        assert list(path[-1]) == list(goal)
        assert all(oracle.is_tree(tree) for tree in path)
        assert all((before != after).sum() <= 1 for before, after in itertools.pairwise(path))


@pytest.mark.parametrize(
    ("heads", "cause"),
    [
        ([-1, 0, 3, 2], "word 2 is on a cycle"),
        ([-1, 0, 2, 0], "word 2 is on a cycle"),
        ([-1, 0, 1], "word 3 has no head"),
        ([-1, 0, 1, 1, 1], "there is no word 4"),
        ([-1, 0, 1, 7], "word 3 has head 7"),
        ([-1, 0, -1, 1], "word 2 has head -1"),
        ([0, 0, 1, 1], "must be -1"),
        ([-1, 0, 1.5, 1], "integers"),
    ],
)
def test_an_invalid_tree_is_refused(heads, cause):
    for function in localopt.is_local_optimum, localopt.hill_climb:
        with pytest.raises(ValueError, match=cause):
            function(localopt.tight_scores(3), heads)
    with pytest.raises(ValueError, match=cause):
        localopt.reachability_path([-1, 0, 0, 0], heads)


def test_two_root_children_are_refused_with_a_single_root():
    with pytest.raises(ValueError, match="word 1 and word 3"):
        localopt.is_local_optimum(localopt.tight_scores(3), [-1, 0, 1, 0], single_root=True)
