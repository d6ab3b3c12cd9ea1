"""Every function that takes scores reads them by the same rules."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import localopt
from tests.datasets.formats import LAYOUTS
from tests.oracle import optima, random_scores

SCORES = random_scores(5, seed=1, root_bias=-3)
START = [-1, 0, 1, 2, 3, 4]
CALLS = {
    "count_optima": lambda scores, **layout: localopt.count_optima(scores, **layout).exact,
    "enumerate_optima": lambda scores, **layout: list(localopt.enumerate_optima(scores, **layout)),
    "best_optima": lambda scores, **layout: list(localopt.best_optima(scores, **layout)),
    "sample_optima": lambda scores, **layout: localopt.sample_optima(scores, 5, **layout).trees,
    "best_tree": localopt.best_tree,
    "hill_climb": lambda scores, **layout: localopt.hill_climb(scores, START, **layout),
    "is_local_optimum": lambda scores, **layout: localopt.is_local_optimum(
        scores, localopt.best_tree(SCORES), **layout
    ),
    "landscape": lambda scores, **layout: localopt.landscape(scores, **layout).optima.gap,
}


@pytest.mark.parametrize("function", CALLS)
def test_each_layout_gives_the_same_result(function):
    call = CALLS[function]
    for form in ("dependent-head", "root-diagonal", "no-root-row"):
        layout = "dependent-head" if form == "no-root-row" else form
        np.testing.assert_array_equal(call(LAYOUTS[form][0](SCORES), layout=layout), call(SCORES))


@pytest.mark.parametrize("function", CALLS)
def test_auto_takes_what_the_masks_settle_and_otherwise_asks(function):
    call = CALLS[function]
    np.testing.assert_array_equal(call(SCORES.T), call(SCORES))
    with pytest.raises(localopt.InputError, match="does not settle the layout"):
        call(np.nan_to_num(SCORES, neginf=0.5))
    with pytest.raises(localopt.InputError, match="contradicts layout"):
        call(SCORES.T, layout="head-dependent")


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, np.finfo(np.float64).min])
@pytest.mark.parametrize("normalised", [False, True])
def test_a_finite_mask_forbids_its_arcs(mask, normalised):
    differing = 0
    for seed in range(20):
        scores = random_scores(5, seed, root_bias=-1)
        scores[np.random.default_rng(seed).random(scores.shape) < 0.4] = -np.inf
        scores[range(5), range(1, 6)] = 0.1 * np.arange(5)  # This keeps a tree.
        masked = np.nan_to_num(scores, neginf=mask)
        if normalised:
            masked[:, 1:] = special.log_softmax(masked[:, 1:], axis=0)
        assert localopt.count_optima(masked).exact == len(optima(scores))
        differing += len(optima(masked)) != len(optima(scores))
    assert differing > 2


@pytest.mark.parametrize(
    "kind", [np.float16, np.float32, np.longdouble, np.int8, np.int64, np.array, ml_dtypes.bfloat16]
)
def test_the_lowest_allowed_score_may_be_any_of_numpys_numbers(kind):
    expected = optima(np.where(SCORES < -2, -np.inf, SCORES))
    assert expected != optima(SCORES)
    assert set(map(tuple, localopt.enumerate_optima(SCORES, forbidden_below=kind(-2)))) == expected
    assert localopt.count_batch([SCORES], forbidden_below=kind(-2)).optima[0] == len(expected)


@pytest.mark.parametrize("limit", [np.float32("nan"), np.float32("inf"), "-1", np.zeros(2), 1j])
def test_a_lowest_allowed_score_that_is_no_limit_is_refused(limit):
    with pytest.raises(localopt.InputError, match="forbidden_below must be a number"):
        localopt.count_optima(SCORES, forbidden_below=limit)


def test_words_and_trees_of_the_wrong_kind_are_refused():
    with pytest.raises(localopt.InputError, match="words must be a list"):
        localopt.landscape(SCORES, words=5)
    for function in (localopt.hill_climb, localopt.is_local_optimum):
        with pytest.raises(localopt.InputError, match="not an array of numbers"):
            function(SCORES, [-1, [0, 1]])


@pytest.mark.parametrize("scale", [1e3, 1e5, 1e9])
def test_scores_that_are_merely_large_keep_their_result(scale):
    for seed in range(20):
        scores = random_scores(5, seed, root_bias=-1)
        assert localopt.count_optima(scale * scores).exact == len(optima(scores))


def test_probabilities_are_read_as_probabilities():
    scores = SCORES.copy()
    scores[0, 2:] = -np.inf
    shares = np.exp(scores) / np.exp(scores).sum(axis=0).clip(1e-9)
    assert localopt.count_optima(shares).exact == len(optima(scores)) != len(optima(shares))


def test_a_matrix_with_no_finite_arc_is_no_count_of_0():
    with pytest.raises(localopt.InputError, match="no arc has a finite score"):
        localopt.count_optima(np.full((4, 4), np.nan), layout="head-dependent")


def test_nan_on_any_arc_fails_a_sentence_or_forbids_the_arc_as_it_is_told_to():
    random = np.random.default_rng(0)
    for seed in range(100):
        scores = random_scores(4, seed)
        is_lost = np.isfinite(scores) & (random.random(scores.shape) < 0.5)
        forbidding, lost = np.where(is_lost, -np.inf, scores), np.where(is_lost, np.nan, scores)
        count = localopt.count_optima(lost, layout="head-dependent", values="log", nan="forbidden")
        assert count.exact == len(optima(forbidding))
        with pytest.raises(localopt.InputError, match="NaN"):
            localopt.count_optima(lost, layout="head-dependent")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.longdouble])
def test_a_word_whose_arcs_are_all_forbidden_leaves_no_tree(dtype):
    scores = SCORES.astype(dtype)
    scores[:, 2] = -np.inf
    scores[:, 0] = scores[2, 2] = np.nan
    assert localopt.count_optima(scores, layout="head-dependent").exact == 0


def test_siblings_beside_other_arcs_need_their_layout():
    with pytest.raises(localopt.InputError, match="Set sibling_layout"):
        localopt.count_optima(localopt.SecondOrder(SCORES.T, np.zeros((6, 6, 6))))


def test_a_whole_number_may_be_written_as_a_float():
    assert localopt.count_optima(SCORES, max_states=1e6) == localopt.count_optima(SCORES)
    assert localopt.decode(SCORES, restarts=1e2).score == localopt.decode(SCORES, restarts=100).score
