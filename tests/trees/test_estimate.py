import numpy as np
import pytest

import localopt
from localopt.trees.first_order.counting.branches import top_level_branches
from localopt.trees.first_order.counting.count import Budget, count_branch
from localopt.trees.first_order.ranking import rank
from tests import oracle


def check_estimates(cases, **settings):
    results = [(localopt.count_optima(scores, max_states=5, **settings), truth) for scores, truth in cases]
    assert all(result.exact is None and result.low <= result.value <= result.high for result, _ in results)
    assert np.mean([result.low <= truth <= result.high for result, truth in results]) >= 0.9
    assert abs(np.mean([result.value / truth - 1 for result, truth in results])) < 0.005
    assert np.mean([result.value != truth for result, truth in results]) > 0.8, "these were not sampled"


def test_intervals_hold_real_counts(known_counts):
    cases = [(scores, count) for scores, count in known_counts if count > 1e5]
    assert len(cases) >= 200
    check_estimates(cases)


@pytest.mark.parametrize(("single_root", "n_graphs"), [(False, 100), (True, 20)])
def test_intervals_hold_random_counts(single_root, n_graphs):
    graphs = [oracle.random_scores(27, seed, root_bias=-3) for seed in range(n_graphs)]
    cases = [(scores, localopt.count_optima(scores, 10**8, single_root).exact) for scores in graphs]
    check_estimates(cases, single_root=single_root)


def test_an_estimate_depends_on_the_seed_alone():
    scores = oracle.random_scores(30, seed=0, root_bias=-3)
    first, again, other = (localopt.count_optima(scores, max_states=10, seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert first.value != other.value
    assert first.value == pytest.approx(sum(branch.value for branch in first.branches.values()))


@pytest.mark.parametrize("n", [30, 64, 300])
def test_an_estimate_never_passes_the_bound(n):
    result = localopt.count_optima(localopt.tight_scores(n), max_states=3)
    assert result.exact is None
    assert result.low <= result.value <= result.high == 2 ** (n - 1)


def test_the_interval_is_wider_than_asked_when_the_effort_runs_out():
    ranking = rank(oracle.random_scores(44, seed=1, root_bias=-3), single_root=False)
    branch = top_level_branches(ranking)[0]
    truth = count_branch(ranking, branch, Budget(max_states=10**9)).total.exact
    result = count_branch(ranking, branch, Budget(max_states=10, precision=1e-9)).total
    assert 1e-5 < result.high / result.value - 1 < 0.02
    assert result.low <= truth <= result.high


def test_a_graph_with_no_tree_is_exactly_zero_on_any_budget():
    scores = oracle.random_scores(60, seed=0)
    scores[0] = -np.inf
    assert localopt.count_optima(scores, max_states=1).exact == 0


@pytest.mark.parametrize("mask", [0, 0.6])
def test_root_childrens_intervals_hold_their_counts(mask):
    held = []
    for seed in range(12):
        scores = oracle.random_scores(26, seed)
        scores[np.random.default_rng(seed).random(scores.shape) < mask] = -np.inf
        truth, estimate = (localopt.count_optima(scores, budget, single_root=True) for budget in (10**8, 5))
        assert estimate.branches.keys() == truth.branches.keys()
        for word, branch in estimate.branches.items():
            assert branch.high <= 2**24
            held.append(branch.low <= truth.branches[word].exact <= branch.high)
    assert np.mean(held) >= 0.93


def test_the_interval_holds_where_a_light_path_has_a_large_future():
    scores, truth = oracle.rare_path(chain=16, crowd=16, future=40, seed=0)
    counts = [localopt.count_optima(scores, max_states=200, seed=seed) for seed in range(10)]
    assert localopt.count_optima(scores, max_states=10**7).exact >= truth
    assert all(
        count.exact is None and truth <= count.high <= localopt.bound(len(scores) - 1) for count in counts
    )


def test_the_hard_cases(data):
    with np.load(data / "hard-cases/rare_path.npz") as archive:
        counts = [localopt.count_optima(archive["s"], seed=seed) for seed in range(3)]
    assert [count.exact for count in counts] == [36_893_565_018_664_556_329] * 3
    with np.load(data / "hard-cases/s0629_top8.npz") as archive:
        counts = [localopt.count_optima(archive["s"], max_states=500, seed=seed) for seed in range(30)]
    assert np.mean([count.low <= 840 <= count.high for count in counts]) >= 0.93
