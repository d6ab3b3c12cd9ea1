"""Projective counts, optima and best trees, against brute force and the references."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import localopt
from tests import oracle
from tests import second_order_oracle as brute
from tests.helpers import cli, conllu, problem_of

pytestmark = pytest.mark.parametrize("single_root", [False, True])


def as_tuples(trees):
    return [tuple(tree.tolist()) for tree in trees]


def test_first_order_equals_brute_force(single_root):
    rules, totals = {"single_root": single_root, "projective": True}, []
    for scores in oracle.small_graphs(200, seed=11):
        optima, count = oracle.optima(scores, **rules), localopt.count_optima(scores, **rules, values="log")
        assert count.exact == len(optima) == sum(branch.exact for branch in count.branches.values())
        assert sorted(as_tuples(localopt.enumerate_optima(scores, **rules, values="log"))) == sorted(optima)
        ranked = [oracle.score(scores, tree) for tree in localopt.best_optima(scores, **rules, values="log")]
        assert ranked == sorted((oracle.score(scores, tree) for tree in optima), reverse=True)
        if optima:
            assert oracle.score(scores, localopt.best_tree(scores, **rules, values="log")) == ranked[0]
            assert set(as_tuples(problem_of(scores, **rules).climbs(20).ends)) <= optima
        totals.append(len(optima))
    assert min(totals) == 0
    assert max(totals) > 10


def test_second_order_equals_brute_force(single_root):
    rules = {"single_root": single_root, "projective": True}
    for arrays in brute.small_graphs(100, seed=12, single_root=single_root):
        scores, optima = localopt.SecondOrder(*arrays), brute.optima(arrays, **rules)
        assert localopt.count_optima(scores, **rules, values="log").exact == len(optima)
        assert sorted(as_tuples(localopt.enumerate_optima(scores, **rules, values="log"))) == sorted(optima)
        if optima:
            assert optima[tuple(localopt.best_tree(scores, **rules, values="log"))] == pytest.approx(
                max(optima.values()), abs=1e-12
            )
            assert set(as_tuples(problem_of(scores, **rules).climbs(20).ends)) <= set(optima)


def test_samples_are_uniform(single_root):
    scores = oracle.random_scores(6, seed=2, root_bias=-2)
    seen = oracle.tally(localopt.sample_optima(scores, 4000, single_root, projective=True).trees)
    assert set(seen) == oracle.optima(scores, single_root, projective=True)
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


def test_past_the_budget_the_count_is_a_lower_bound(single_root):
    scores = oracle.random_scores(25, seed=0)
    exact, bounded = (localopt.count_optima(scores, own, single_root, projective=True) for own in (10**6, 2))
    assert (bounded.status, bounded.high) == ("at_least", np.inf)
    assert 1 <= bounded.value <= exact.exact


def test_a_large_count_keeps_every_digit(single_root):
    """The blocks' trees cannot cross, so their counts multiply. With a single root they hang from word 1."""
    blocks = [oracle.random_scores(5, seed, root_bias=-1) for seed in range(30)]
    expected = np.prod([len(oracle.optima(block, projective=True)) for block in blocks], dtype=object)
    scores = oracle.side_by_side(blocks)
    if single_root:
        scores = np.pad(scores, (1, 0), constant_values=-np.inf)
        scores[0, 1] = 0.0
    assert expected != int(float(expected))
    assert localopt.count_optima(scores, single_root=single_root, projective=True).exact == expected


def test_a_gold_tree_that_is_not_projective_is_no_error(tmp_path, single_root):
    scores, gold = oracle.random_scores(4, seed=0), [3, 4, 0, 3]
    scores[gold, range(1, 5)] += 20
    np.savez(tmp_path / "x.npz", s=scores)
    (tmp_path / "gold.conllu").write_text(conllu(("s", gold)))
    options = [
        "--gold",
        tmp_path / "gold.conllu",
        "--projective",
        *(["--single-root"] if single_root else []),
    ]
    assert " 1  75.0% " in cli("count", tmp_path / "x.npz", *options).stdout
    assert "among projective trees" in cli("show", tmp_path / "x.npz", "s", *options).stdout


def test_the_reference_counts_agree(data, single_root):
    references = pd.read_csv(data / "scores/rbg_tr.projective.csv", dtype=str, index_col=0)
    known = references["exact_single_root" if single_root else "exact"].dropna()
    with np.load(data / "scores/rbg_tr.npz") as archive:
        for name, digits in known.items():
            if len(archive[name]) <= 36:
                assert localopt.count_optima(
                    archive[name], single_root=single_root, projective=True
                ).exact == int(digits)
