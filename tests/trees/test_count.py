import math

import numpy as np
import pytest

import localopt
from localopt.trees.first_order.counting import stepping
from localopt.trees.first_order.counting.branches import top_level_branches
from localopt.trees.first_order.counting.count import Budget, count_branch, joined
from localopt.trees.first_order.counting.quick import count_quickly
from localopt.trees.first_order.figure1 import count_by_figure1
from localopt.trees.first_order.ranking import rank
from tests import oracle


@pytest.mark.parametrize("single_root", [False, True])
def test_sentence_and_branch_counts_equal_brute_force(single_root):
    totals = []
    for scores in oracle.small_graphs(250, seed=1):
        expected = oracle.branch_counts(scores, single_root)
        result = localopt.count_optima(scores, single_root=single_root, values="log")
        assert {word: count.exact for word, count in result.branches.items()} == expected
        assert result.exact == result.value == result.low == result.high == sum(expected.values())
        assert result.exact <= localopt.bound(len(scores) - 1)
        totals.append(result.exact)
    assert min(totals) == 0
    assert max(totals) > 10


def test_figure1_equals_brute_force():
    for scores in oracle.small_graphs(120, seed=2, most_words=5):
        assert count_by_figure1(scores) == len(oracle.optima(scores))


def test_the_counter_equals_figure1_on_longer_sentences():
    for scores in oracle.small_graphs(150, seed=3, most_words=14):
        assert localopt.count_optima(scores).exact == count_by_figure1(scores)


@pytest.mark.parametrize("n", [*range(1, 71), 300])
def test_the_tight_graph_meets_the_bound(n):
    assert localopt.count_optima(localopt.tight_scores(n)).exact == 2 ** (n - 1) == localopt.bound(n)


def test_large_counts_keep_every_digit():
    blocks = [oracle.random_scores(6, seed, root_bias=-1) for seed in range(60)]
    expected = math.prod(count_by_figure1(block) for block in blocks)
    assert expected > 2**150
    assert expected != int(float(expected))
    assert localopt.count_optima(oracle.side_by_side(blocks)).exact == expected


@pytest.mark.parametrize("n", [1, 2, 3, 5, 40, 120])
def test_a_single_root_has_the_same_bound_and_meets_it(n):
    count = localopt.count_optima(localopt.tight_scores(n), single_root=True)
    assert count.exact == localopt.bound(n) == 2 ** (n - 1)
    assert sum(branch.exact for branch in count.branches.values()) == count.exact


def with_root_child(scores, child):
    """The ordinary graph whose optima are the single-root optima that have this root child."""
    others = [child, *(word for word in range(1, len(scores)) if word != child)]
    ranks = np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0)  # These keep the tie rule.
    return np.where(np.isfinite(scores), -ranks, -np.inf)[np.ix_(others, others)]


def count_of(scores):
    """With the cells that are no arcs masked, no other layout has a tree where this one has none."""
    scores = scores.copy()
    scores[:, 0] = scores[np.eye(len(scores), dtype=bool)] = -np.inf
    has_arcs = np.isfinite(scores[0, 1:]).any()
    return localopt.count_optima(scores, layout="head-dependent", values="log").exact if has_arcs else 0


def test_each_root_childs_count_equals_a_count_of_its_own():
    for scores in oracle.small_graphs(120, seed=9, most_words=16):
        if len(scores) > 2:
            for child, branch in localopt.count_optima(
                scores, single_root=True, values="log"
            ).branches.items():
                assert branch.exact == (child and count_of(with_root_child(scores, child)))


@pytest.mark.parametrize("single_root", [False, True])
def test_a_count_in_steps_equals_the_quick_one(single_root, monkeypatch):
    monkeypatch.setattr(stepping, "_CELLS_PER_STEP", 20)
    for scores in oracle.small_graphs(150, seed=10, most_words=14):
        ranking = rank(scores, single_root)
        branches = {
            own.entry_word: count_branch(ranking, own, Budget()) for own in top_level_branches(ranking)
        }
        assert joined(branches, len(scores) - 1, single_root) == localopt.count_optima(
            scores, single_root=single_root
        )
        quick = count_quickly([scores], single_root, 10**6)
        assert quick.states[0] == max(branch.states for branch in branches.values())


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.longdouble])
def test_heads_are_ranked_in_the_precision_of_the_input(dtype):
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("this platform has no extended precision")
    scores = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]], dtype) + dtype(2**60)
    assert localopt.count_optima(scores, layout="head-dependent").exact == 2
    assert count_of(scores.astype(float)) == 1


def test_scores_are_not_modified_and_nan_or_a_mask_forbids_an_arc():
    scores = np.array([[5, 0, 0], [5, 5, np.nan], [5, 1, 5]])
    before = scores.copy()
    assert localopt.count_optima(scores, layout="head-dependent", values="log", nan="forbidden").exact == 1
    np.testing.assert_array_equal(scores, before)
    assert count_of(np.ma.masked_equal(np.nan_to_num(scores, nan=9), 9)) == 1


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        (np.zeros((2, 4)), "not square"),
        (np.zeros(4), "not square"),
        ([[0, np.inf], [0, 0]], r"head 0 to word 1 has the score \+inf"),
        (np.zeros((1, 1)), "no words"),
        (np.zeros((1002, 1002)), "1,001 words"),
        ([[0, 1], [0]], "not an array"),
        ([["a", "b"], ["c", "d"]], "integers or floats"),
    ],
)
def test_bad_scores_are_refused(scores, cause):
    with pytest.raises(ValueError, match=cause):
        localopt.count_optima(scores, layout="head-dependent")


@pytest.mark.parametrize("argument", [{"max_states": 0}, {"max_states": 1.5}, {"seed": -1}, {"precision": 0}])
def test_bad_arguments_are_named(argument):
    with pytest.raises(ValueError, match=next(iter(argument))):
        localopt.count_optima(localopt.tight_scores(2), **argument)
