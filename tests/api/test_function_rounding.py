"""A function's default tolerance follows the size and the precision of its scores."""

import itertools

import numpy as np
import pytest

import localopt
from localopt import TreeScorer
from tests import oracle
from tests import second_order_oracle as brute

LOG_SCORES = {"layout": "head-dependent", "values": "log", "forbidden_below": -np.inf}


def chains(weights):
    """A function that scores each word with its head and its grandparent."""

    def score(trees):
        heads = trees[:, 1:]
        return weights[np.take_along_axis(trees, heads, 1), heads, np.arange(1, trees.shape[1])].sum(axis=1)

    return score


def times(factor, function):
    return lambda trees: factor * function(trees)


def brute_optima(arcs, function, **rules):
    def score(_, tree):
        return oracle.score(arcs, tree) + float(function(np.array([tree]))[0])

    return brute.optima((arcs,), score=score, **rules)


def assert_finds(optima, model, **rules):
    found = [tuple(tree.tolist()) for tree in localopt.best_optima(model, **rules, **LOG_SCORES)]
    assert localopt.count_optima(model, **rules, **LOG_SCORES).exact == len(optima)
    assert sorted(found) == sorted(optima)
    best = min(tree for tree, score in optima.items() if score == max(optima.values()))
    assert tuple(localopt.best_tree(model, **rules, **LOG_SCORES)) == best


@pytest.mark.parametrize("seed", range(12))
def test_scaling_the_arcs_and_the_function_changes_nothing(seed):
    random, n = np.random.default_rng(seed), 4 + seed % 2
    arcs, weights = random.normal(size=(n + 1, n + 1)), 2 * random.normal(size=(n + 1,) * 3)
    if seed % 3 == 0:  # Whole numbers give many ties, which a factor's rounding must not break.
        arcs, weights = arcs.round(), weights.round()
    rules = {"single_root": seed % 4 == 1, "projective": seed % 4 == 2}
    optima = brute_optima(arcs, chains(weights), **rules)
    for factor in 2.0 ** np.array([-60, 0, 20, *random.uniform(-60, 20, 3)]):
        assert_finds(optima, TreeScorer(factor * arcs, times(factor, chains(weights))), **rules)


@pytest.mark.parametrize(("dtype", "spread"), [(np.float64, 2), (np.float64, 30), (np.float32, 4)])
def test_tiny_probabilities_of_very_different_sizes_are_told_apart(dtype, spread):
    for seed, arc in itertools.product(range(2), [0.0, -1.5]):
        logits = chains(spread * np.random.default_rng(seed).normal(size=(6, 6, 6)))

        def probability(trees, logits=logits):
            return np.exp(logits(trees) - 10 * spread).astype(dtype)

        optima = brute_optima(np.zeros((6, 6)), logits)
        assert_finds(optima, TreeScorer(np.full((6, 6), arc), probability))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_penalty_on_most_trees_hides_no_difference_among_the_rest(dtype):
    small = chains(1e-3 * np.random.default_rng(0).normal(size=(6, 6, 6)))

    def penalised(trees):
        is_allowed = (trees[:, 1] == 0) & (trees[:, 2] == 1)
        return np.where(is_allowed, small(trees), -1e9 * (1 + trees[:, 1] + abs(trees[:, 2] - 1))).astype(
            dtype
        )

    assert_finds(brute_optima(np.zeros((6, 6)), penalised), TreeScorer(np.zeros((6, 6)), penalised))


def network(seed, n_words, offset):
    """A network on sorted valencies, under which many trees tie: in float64, and in float32.

    As on a GPU, the order of the float32 sum depends on the size of the batch.
    """
    random = np.random.default_rng(seed)
    first, second = random.normal(size=(n_words + 1, 32)), random.normal(size=32)

    def terms(trees):
        valencies = np.sort((trees[:, 1:, None] == np.arange(n_words + 1)).sum(axis=1))
        return np.tanh((valencies[:, :, None] * first).sum(axis=1)) * second + offset / 32

    def rounded(trees):
        order = np.random.default_rng(len(trees)).permutation(32)
        return terms(trees).astype(np.float32)[:, order].cumsum(axis=1)[:, -1]

    return lambda trees: terms(trees).sum(axis=1), rounded


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_a_float32_network_gives_the_same_results_in_any_batches(seed, offset):
    arcs, single_root = np.zeros((6, 6)), bool(seed % 2)
    exact, rounded = network(seed, 5, offset)
    optima = brute_optima(arcs, exact, single_root=single_root)
    expected = localopt.decode(TreeScorer(arcs, exact), 30, single_root, **LOG_SCORES)
    in_float64 = times(np.float64(1e-9), rounded)
    for function, batch_size in (rounded, 4096), (rounded, 50), (in_float64, 4096):
        model = TreeScorer(arcs, function, batch_size)
        assert_finds(optima, model, single_root=single_root)
        found = localopt.decode(model, 30, single_root, **LOG_SCORES)
        assert found.tree.tolist() == expected.tree.tolist()
        assert (found.optima_found, found.success_rate) == (expected.optima_found, expected.success_rate)


@pytest.mark.parametrize("factor", [2.0**-60, 1.0, 2.0**20])
def test_chance_and_other_trees_are_not_taken_for_rounding(factor):
    random, score = np.random.default_rng(0), chains(np.random.default_rng(1).normal(size=(5, 5, 5)))

    def with_dropout(trees):
        return score(trees) + 0.1 * random.normal(size=len(trees)) - 1e9 * (trees[:, 1] > 0)

    def centred_in_its_batch(trees):
        return score(trees) - score(trees).mean()

    for function in with_dropout, centred_in_its_batch:
        with pytest.raises(localopt.InputError, match="two scores"):
            localopt.count_optima(TreeScorer(np.zeros((5, 5)), times(factor, function)), **LOG_SCORES)


def test_a_stated_tolerance_is_absolute():
    arcs, score = np.zeros((5, 5)), chains(np.random.default_rng(0).normal(size=(5, 5, 5)))
    optima = brute_optima(arcs, score)
    assert len(optima) > 1
    assert_finds(optima, TreeScorer(arcs, score, tolerance=1e-5))
    assert_finds({(-1, 0, 0, 0, 0): 0}, TreeScorer(arcs, times(1e-9, score), tolerance=1e-5))


@pytest.mark.parametrize("seed", range(40))
def test_float32_scores_in_a_list_tie_as_their_exact_values_do(seed):
    arcs = np.zeros((5, 5))
    tenths = np.random.default_rng(seed).integers(-3, 4, (5, 5, 5))

    def count(weights):
        def grandparents(trees):
            heads = trees[:, 1:]
            return weights[np.take_along_axis(trees, heads, 1), heads, np.arange(1, 5)].sum(axis=1).tolist()

        scorer = localopt.TreeScorer(arcs, grandparents)
        return localopt.count_optima(scorer, layout="head-dependent", values="log").exact

    assert count((tenths / 10).astype(np.float32)) == count(tenths)
