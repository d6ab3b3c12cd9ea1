"""A function that uses only each word's ranking of heads does not ask if its scores are probabilities."""

import itertools

import numpy as np
import pytest

import localopt
from tests import oracle

RULES = [
    {"single_root": single, "projective": flat} for single, flat in itertools.product([False, True], repeat=2)
]
QUESTION = "look like probabilities"


def in_doubt(n_words, seed):
    """Positive scores that add up to less than 1 for each word. Some have ties or forbidden arcs."""
    random = np.random.default_rng(seed)
    scores = random.uniform(0.05, 0.95, (n_words + 1, n_words + 1)) ** 3
    if seed % 3 == 0:
        scores = np.ceil(scores * 4) / 4
    if seed % 2 == 0:
        scores[(random.random(scores.shape) < 0.2) & ~np.eye(n_words + 1, k=1, dtype=bool)] = -np.inf
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores / (n_words + 1)


def chain(n_words):
    return np.arange(-1, n_words)


def by_ranks(scores, max_states, **settings):
    """What the functions that use only ranks return."""
    start = chain(len(scores) - 1)
    results = [
        localopt.count_optima(scores, max_states, **settings),
        localopt.hill_climb(scores, start, **settings).tolist(),
        localopt.is_local_optimum(scores, start, **settings),
    ]
    if not settings["projective"]:
        results.append(localopt.sample_optima(scores, 5, max_states=max_states, **settings).trees.tolist())
    return results


@pytest.mark.parametrize("rules", RULES)
def test_both_readings_have_the_optima_of_brute_force(rules):
    for seed in range(40):
        scores = in_doubt(2 + seed % 4, seed)
        expected, start = oracle.optima(scores, **rules), chain(len(scores) - 1)
        for values in ("auto", "log", "probability"):
            settings = rules | {"values": values}
            assert localopt.count_optima(scores, **settings).exact == len(expected)
            assert sorted(map(tuple, localopt.enumerate_optima(scores, **settings))) == sorted(expected)
            end = localopt.hill_climb(scores, start, **settings)
            assert tuple(end) in expected
            assert localopt.is_local_optimum(scores, end, **settings)
            assert localopt.is_local_optimum(scores, start, **settings) == (tuple(start) in expected)


@pytest.mark.parametrize("rules", RULES)
def test_both_readings_give_the_same_results_within_and_past_the_budget(rules):
    are_exact = set()
    for seed, max_states in itertools.product(range(6), [1, 10**6]):
        scores = in_doubt(16, seed)
        scores[0] /= 100  # Weak arcs from the root make many optima.
        results = by_ranks(scores, max_states, **rules)
        for values in ("log", "probability"):
            assert results == by_ranks(scores, max_states, values=values, **rules)
        are_exact.add(results[0].exact is not None)
    assert are_exact == {False, True}


BY_RANKS = {
    "count_optima": localopt.count_optima,
    "enumerate_optima": localopt.enumerate_optima,
    "sample_optima": lambda scores: localopt.sample_optima(scores, 5),
    "hill_climb": lambda scores: localopt.hill_climb(scores, chain(4)),
    "is_local_optimum": lambda scores: localopt.is_local_optimum(scores, chain(4)),
}


@pytest.mark.parametrize("function", BY_RANKS)
def test_an_arc_of_0_or_scores_that_are_added_to_the_arcs_bring_the_question_back(function):
    arcs = in_doubt(4, 1)
    with_zero = arcs.copy()
    with_zero[3, 1] = 0
    for scores in (
        with_zero,
        localopt.SecondOrder(arcs, grandparents=np.ones((5, 5, 5))),
        localopt.TreeScorer(arcs, lambda trees: trees[:, 1]),
    ):
        with pytest.raises(localopt.InputError, match=QUESTION):
            BY_RANKS[function](scores)


def test_zeros_that_are_no_arcs_and_a_second_order_with_no_parts_raise_no_question():
    arcs = in_doubt(4, 1)
    for scores in (np.maximum(arcs, 0), np.maximum(arcs, 0).T, localopt.SecondOrder(arcs)):
        assert localopt.count_optima(scores).exact == len(oracle.optima(arcs))


@pytest.mark.parametrize(
    "call",
    [
        lambda scores, **values: localopt.best_tree(scores, **values).tolist(),
        lambda scores, **values: np.array(list(localopt.best_optima(scores, **values))).tolist(),
        lambda scores, **values: localopt.decode(scores, **values).score,
        lambda scores, **values: localopt.landscape(scores, **values).optima.gap.tolist(),
        lambda scores, **values: localopt.best_trees([scores], **values).tolist(),
        lambda scores, **values: localopt.count_batch([scores], gold=[chain(8)], **values).uas.tolist(),
        lambda scores, **values: localopt.sample_optima(
            scores, 20, max_states=1, projective=True, **values
        ).trees.tolist(),
    ],
)
@pytest.mark.filterwarnings("ignore:.*most arcs tie")
def test_a_function_asks_if_the_answer_can_change_its_result(call):
    sentences = (in_doubt(8, seed) for seed in range(500))
    scores = next(own for own in sentences if call(own, values="log") != call(own, values="probability"))
    with pytest.raises(localopt.InputError, match=QUESTION):
        call(scores)


def test_an_untrained_parsers_logits_are_counted(data):
    with np.load(data / "scores/biaffine_en_untrained.npz") as archive:
        for scores in sorted(archive.values(), key=len)[:759]:
            assert localopt.count_optima(scores) == localopt.count_optima(scores, values="log")
