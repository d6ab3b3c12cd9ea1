"""The best optima in order, and uniform samples."""

import collections
import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import localopt
from localopt.trees.first_order.optima import sampling
from localopt.trees.first_order.ranking import rank
from tests import oracle

both_root_modes = pytest.mark.parametrize("single_root", [False, True])


def exact_score(scores, tree):
    return sum(
        Fraction(*scores[head, word].item().as_integer_ratio()) for word, head in enumerate(tree) if word
    )


@both_root_modes
def test_the_best_optima_are_all_optima_by_falling_score(single_root):
    for scores in oracle.small_graphs(200, seed=11):
        found = list(map(tuple, localopt.best_optima(scores, single_root, values="log")))
        assert sorted(found) == sorted(oracle.optima(scores, single_root))
        totals = [exact_score(scores, tree) for tree in found]
        assert totals == sorted(totals, reverse=True)
        assert found[:1] == [tuple(localopt.best_tree(scores, single_root, values="log")) for _ in found[:1]]


@both_root_modes
def test_the_best_optima_equal_sorted_enumeration_on_longer_sentences(single_root):
    for scores in oracle.small_graphs(40, seed=12, most_words=11):
        expected = sorted(
            (oracle.score(scores, t) for t in localopt.enumerate_optima(scores, single_root)), reverse=True
        )
        assert [oracle.score(scores, tree) for tree in localopt.best_optima(scores, single_root)] == expected


def test_the_best_optima_are_lazy():
    scores = oracle.random_scores(90, seed=0, root_bias=-9)
    trees = list(itertools.islice(localopt.best_optima(scores), 20))
    assert len({tree.tobytes() for tree in trees}) == 20
    assert all(localopt.is_local_optimum(scores, tree) for tree in trees)


SCALES = {
    "offset": lambda s, r: (s * 3).round().clip(-99).astype(np.int64) + 2**62,
    "float32 mask": lambda s, r: np.where(r.random(s.shape) < 0.7, -3.4e38, s),
    "float64 mask": lambda s, r: np.nan_to_num(np.where(r.random(s.shape) < 0.7, -np.inf, s)),
    "every magnitude": lambda s, r: s * 10.0 ** r.integers(-320, 307, s.shape),
    "decimals": lambda s, r: (s / 4).round(1),
}


@both_root_modes
@pytest.mark.parametrize("scale", SCALES)
def test_the_best_tree_is_right_at_any_scale(scale, single_root):
    for seed in range(40):
        scores = SCALES[scale](oracle.random_scores(4, seed), np.random.default_rng(seed))
        best = max(exact_score(scores, tree) for tree in oracle.trees(scores, single_root))
        found = localopt.best_tree(scores, single_root, layout="head-dependent", forbidden_below=-np.inf)
        assert exact_score(scores, found) == best


METHODS = {
    "rejection": lambda sampler, size: sampler.by_rejection(size),
    "stored count": lambda sampler, size: sampler.from_count(sampler.count(10**5), size, sampler._stream),
    "whichever": lambda sampler, size: sampler.draw(size)[0],
}


@both_root_modes
@pytest.mark.parametrize("method", METHODS)
def test_samples_are_uniform(method, single_root):
    p_values = []
    for index, scores in enumerate(oracle.small_graphs(150, seed=13, most_words=9)):
        optima = set(map(tuple, localopt.enumerate_optima(scores, single_root, values="log")))
        if len(optima) > 1:
            drawn = METHODS[method](
                sampling.Sampler(rank(scores, single_root), index, 1000), 60 * len(optima)
            )
            seen = oracle.tally(drawn)
            assert set(seen) == optima
            p_values.append(stats.chisquare(list(seen.values())).pvalue)
    assert len(p_values) > 50
    assert min(p_values) > 0.01 / len(p_values)
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


@both_root_modes
def test_all_optima_are_used_if_they_are_few(single_root):
    for scores in oracle.small_graphs(150, seed=14, most_words=9):
        if optima := sorted(map(tuple, localopt.enumerate_optima(scores, single_root, values="log"))):
            sampler = sampling.Sampler(rank(scores, single_root), 0, 1)
            assert sorted(map(tuple, sampler.all_up_to(len(optima)))) == optima
            assert sampler.all_up_to(len(optima) - 1) is None


def test_a_sample_that_fits_no_exact_method_says_so_and_is_close():
    blocks = [oracle.random_scores(6, seed, root_bias=-1) for seed in range(25)]
    scores = oracle.side_by_side(blocks)
    sample = localopt.sample_optima(scores, 300, max_states=1)
    assert not sample.uniform
    assert localopt.sample_optima(scores, 3).uniform
    assert all(localopt.is_local_optimum(scores, tree) for tree in sample.trees)
    small = sampling.Sampler(rank(blocks[1], False), 0, 1).by_resampling(3000)
    seen = collections.Counter(map(tuple, small.tolist()))
    assert set(seen) == oracle.optima(blocks[1])
    assert stats.chisquare(list(seen.values())).pvalue > 1e-4


def test_a_sample_depends_on_its_seed_and_needs_a_tree():
    scores = localopt.tight_scores(70)
    first, again, other = (localopt.sample_optima(scores, 5, seed=seed).trees for seed in (1, 1, 2))
    assert first.shape == (5, 71)
    assert (first == again).all()
    assert (first != other).any()
    scores[0] = -np.inf
    assert list(localopt.best_optima(scores)) == []
    with pytest.raises(localopt.InputError, match="no tree"):
        localopt.sample_optima(scores, 5)
