"""Second-order counts, optima, best trees and climbs, against brute force and a real parser's references."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import localopt
from localopt import SecondOrder
from localopt.trees.second_order.proof import prove_best
from tests import oracle
from tests import second_order_oracle as brute
from tests.helpers import problem_of


@pytest.mark.parametrize("single_root", [False, True])
def test_counts_optima_and_best_trees_equal_brute_force(single_root):
    for given in brute.small_graphs(120, seed=single_root, single_root=single_root):
        scores, optima = SecondOrder(*given), brute.optima(given, single_root)
        count = localopt.count_optima(scores, single_root=single_root, values="log")
        by_first_head = {head: own.exact for head, own in count.branches.items() if own.exact}
        assert count.exact == len(optima)
        assert by_first_head == Counter(tree[1] for tree in optima)
        assert sorted(map(tuple, localopt.enumerate_optima(scores, single_root, values="log"))) == sorted(
            optima
        )
        ranked = list(map(tuple, localopt.best_optima(scores, single_root, values="log")))
        assert [optima[tree] for tree in ranked] == sorted(optima.values(), reverse=True)
        if optima:
            assert optima[tuple(localopt.best_tree(scores, single_root, values="log"))] == pytest.approx(
                max(optima.values()), abs=1e-12
            )
        else:
            with pytest.raises(localopt.InputError, match="hold no tree"):
                localopt.decode(scores, single_root=single_root, values="log")


@pytest.mark.parametrize("single_root", [False, True])
def test_climbs_end_in_optima_and_never_lose(single_root):
    for given in brute.small_graphs(32, seed=2, single_root=single_root):
        scores, optima = SecondOrder(*given), brute.optima(given, single_root)
        for start in sorted(oracle.trees(given[0], single_root))[::29]:
            end = tuple(localopt.hill_climb(scores, start, single_root, values="log"))
            assert end in optima
            assert optima[end] >= brute.score(given, start)
            assert (
                localopt.is_local_optimum(scores, start, single_root, values="log")
                == (start in optima)
                == (end == start)
            )
        if optima:
            found = localopt.decode(scores, 50, single_root, values="log")
            assert found.score == float(optima[tuple(found.tree)])
            assert 1 <= found.optima_found <= len(optima)
            assert 0 < found.success_rate <= 1


def test_longer_counts_equal_the_optima_that_many_climbs_and_a_check_confirm():
    """Brute force is too slow here, but no climb may end in an optimum that the search missed."""
    for seed in range(3):
        scores = SecondOrder(*brute.random_scores(8, seed, weight=0.3))
        listed = {tuple(tree) for tree in localopt.enumerate_optima(scores)}
        ends = problem_of(scores).climbs(5000).ends
        assert set(map(tuple, ends)) <= listed
        assert len(listed) == localopt.count_optima(scores).exact


def test_parts_of_zero_give_the_first_order_count():
    for seed in range(5):
        arcs, zeros = oracle.random_scores(9, seed, root_bias=-2), np.zeros((10, 10, 10))
        assert localopt.count_optima(SecondOrder(arcs, zeros)).exact == localopt.count_optima(arcs).exact
        assert localopt.count_optima(SecondOrder(arcs)) == localopt.count_optima(arcs)


def test_a_tie_goes_to_the_lower_head_at_every_order():
    arcs, zeros = np.where(np.isfinite(oracle.random_scores(5, seed=0)), 0.0, -np.inf), np.zeros((6, 6, 6))
    models = (
        arcs,
        SecondOrder(arcs, zeros, zeros),
        localopt.TreeScorer(arcs, lambda trees: np.zeros(len(trees))),
    )
    assert [localopt.count_optima(model).exact for model in models] == [1, 1, 1]


@pytest.mark.parametrize("single_root", [False, True])
def test_an_upper_bound_is_never_below_the_best_score(single_root):
    unproved = 0
    for seed in range(40):
        arrays = brute.random_scores(5, seed, weight=3.0)
        best = float(max(brute.optima(arrays, single_root).values()))
        for max_rounds in (1, 3, 10):
            problem = problem_of(SecondOrder(*arrays), single_root=single_root, max_rounds=max_rounds)
            tree, upper_bound = problem.best
            assert (problem.score(tree) if upper_bound is None else upper_bound) >= best
            unproved += upper_bound is not None
    assert unproved > 40


@pytest.mark.parametrize("single_root", [False, True])
def test_a_proof_from_a_poor_start_ends_at_the_best_of_all_optima(single_root):
    """Past brute force, and with parts so heavy that the proof has to branch."""
    for seed in range(6):
        scores = SecondOrder(*brute.random_scores(8, seed, weight=2.0))
        problem = problem_of(scores, single_root=single_root)
        optima = sorted(localopt.enumerate_optima(scores, single_root), key=problem.score)
        tree, upper_bound = prove_best(problem.scores, optima[0], max_rounds=10**6)
        assert (tree.tolist(), upper_bound) == (optima[-1].tolist(), None)


def test_a_tree_that_is_not_proved_is_never_called_the_best(run_here):
    with pytest.raises(localopt.InputError, match="Raise max_rounds, or use decode"):
        localopt.best_tree(SecondOrder(*brute.random_scores(20, seed=0)), max_rounds=2)
    datasets = {"n": {"kind": "random", "lengths": [20], "sentences": 2, "second_order_weight": 1.0}}
    run = run_here(datasets=datasets, search={"restarts": 5, "max_rounds": 2}, count={"enabled": False})
    assert not run.sentences.best_is_certain.any()
    assert (run.sentences.best_score < run.sentences.best_score_high).all()
    assert run.sentences.found_global.isna().all()
    assert run.restarts.found_global.isna().all()
    assert run.summary.restarts_for_99.isna().all()


def test_past_the_budget_the_count_is_a_lower_bound():
    scores = SecondOrder(*brute.random_scores(8, seed=1))
    exact = localopt.count_optima(scores)
    for max_states in (1, 10, 100):
        count = localopt.count_optima(scores, max_states)
        assert (count.status, count.exact, count.high) == ("at_least", None, np.inf)
        assert 1 <= count.value == count.low <= exact.exact
        assert all(own.value <= exact.branches[head].exact for head, own in count.branches.items())


def test_a_hopeless_search_is_not_started(monkeypatch):
    monkeypatch.setattr(
        "localopt.trees.second_order.problem.BranchSearch", lambda *_: pytest.fail("it began")
    )
    for n_words in (25, 61):
        scores = SecondOrder(*brute.random_scores(n_words, seed=0))
        assert localopt.count_optima(scores).status == "at_least"
        with pytest.raises(localopt.InputError, match="Use landscape"):
            localopt.best_optima(scores)


def test_a_count_is_exact_from_the_budget_that_it_names_whatever_the_seed():
    scores = SecondOrder(*brute.random_scores(12, seed=0, weight=0.05))
    problem = problem_of(scores)
    states = max(count().states for count in problem.branches().values())
    assert localopt.count_optima(scores, states, seed=5).exact == problem.count().exact
    assert localopt.count_optima(scores, states - 1).status == "at_least"


def test_supars_siblings_are_the_next_child_inward():
    arcs, by_dependent, _ = brute.random_scores(4, seed=3)

    def supar_score(tree):
        total = oracle.score(arcs, tree)
        for word in range(1, 5):
            head = tree[word]
            inward = [
                other
                for other in range(1, 5)
                if tree[other] == head and min(head, word) < other < max(head, word)
            ]
            if inward:
                total += by_dependent[word, head, min(inward, key=lambda other: abs(other - word))]
        return total

    scores = SecondOrder(arcs.T, by_dependent, sibling_layout="dependent-head-inner")
    problem = problem_of(scores, "dependent-head")
    for tree in oracle.trees(arcs):
        assert problem.score(np.array(tree)) == pytest.approx(supar_score(tree))


def test_bad_parts_are_refused_with_their_place():
    arcs, siblings, grandparents = brute.random_scores(3, seed=0)
    with pytest.raises(localopt.InputError, match=r"siblings have the shape \(3, 4, 4\).*need \(4, 4, 4\)"):
        SecondOrder(arcs, siblings[1:])
    with pytest.raises(localopt.InputError, match="sibling_layout must be"):
        SecondOrder(arcs, siblings, sibling_layout="supar")
    grandparents[0, 1, 2] = siblings[0, 1, 3] = np.nan
    with pytest.raises(localopt.InputError, match="word 2 with head 1 and grandparent 0 has the score NaN"):
        localopt.decode(SecondOrder(arcs, None, grandparents), values="log")
    with pytest.raises(localopt.InputError, match="siblings 1 and 3 under head 0"):
        localopt.count_optima(SecondOrder(arcs, siblings), values="log")
    assert localopt.count_optima(SecondOrder(arcs, siblings), single_root=True, values="log").exact >= 3
    assert np.isnan(siblings[0, 1, 3])
    long = SecondOrder(np.zeros((202, 202)), np.broadcast_to(0.0, (202, 202, 202)))
    with pytest.raises(localopt.InputError, match="201 words, and the limit for the siblings is 200"):
        localopt.decode(long, layout="head-dependent", values="log")


def test_decode_takes_first_order_scores_too():
    scores = oracle.random_scores(7, seed=4, root_bias=-3)
    found, again = localopt.decode(scores), localopt.decode(scores.T, layout="dependent-head")
    assert found.tree.tolist() == again.tree.tolist() == localopt.best_tree(scores).tolist()
    assert found.score == pytest.approx(oracle.score(scores, found.tree))
    assert found.optima_found > 1


@pytest.fixture(scope="module")
def real(data):
    """Each reference row of `rbg2_en` with its scores."""
    arrays = [
        dict(np.load(data / f"second-order/rbg2_en.{kind}.npz"))
        for kind in ("arcs", "siblings", "grandparents")
    ]
    references = pd.read_csv(data / "second-order/rbg2_en.counts.csv")
    return [(row, SecondOrder(*(own[row.sentence_id] for own in arrays))) for row in references.itertuples()]


def test_the_reference_counts_and_best_scores_agree(real):
    counted = [(row, scores) for row, scores in real if pd.notna(row.exact)]
    assert len(counted) == 289
    for row, scores in counted:
        problem = problem_of(scores)
        assert (problem.count().exact, problem.score(problem.best_tree)) == (row.exact, row.best_score)
        assert localopt.count_optima(scores, max_states=3).low <= row.exact


def test_decode_scores_as_well_as_the_parsers_own_decoder(real):
    assert np.mean([localopt.decode(scores).score >= row.rbg_score for row, scores in real]) >= 0.97


@pytest.mark.parametrize(("single_root", "column"), [(False, "best_score"), (True, "best_score_single_root")])
def test_every_real_best_tree_is_proved_and_has_the_reference_score(data, real, single_root, column):
    references = pd.read_csv(data / "second-order/rbg2_en.best.csv", index_col=0)[column]
    for row, scores in real:
        problem = problem_of(scores, single_root=single_root)
        assert (problem.best_is_certain, problem.score(problem.best_tree)) == (
            True,
            references[row.sentence_id],
        )
