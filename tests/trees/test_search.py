import itertools

import numpy as np
import pytest
from scipy import stats

import localopt
from localopt.trees.random_numbers import new_stream
from localopt.trees.rules import Rules
from localopt.trees.space import TreeSpace
from tests import oracle
from tests import second_order_oracle as brute
from tests.helpers import conllu, problem_of

both_root_modes = pytest.mark.parametrize("single_root", [False, True])


def rate(scores, single_root=False, restarts=4000):
    problem = problem_of(scores, single_root=single_root, root_moves=False)
    climbs = problem.climbs(restarts)
    return climbs and problem.success_rate(problem.best_tree, climbs)


@pytest.mark.parametrize("projective", [False, True])
@both_root_modes
def test_starting_trees_are_uniform(single_root, projective):
    p_values = []
    for index, scores in enumerate(oracle.small_graphs(120, seed=7, most_words=5)):
        if len(trees := oracle.trees(scores, single_root, projective)) > 1:
            drawn = np.empty((40 * len(trees), len(scores)), np.int64)
            TreeSpace(scores, Rules(single_root, projective=projective)).draw(new_stream(index), drawn)
            seen = oracle.tally(drawn)
            assert set(seen) == trees
            p_values.append(stats.chisquare(list(seen.values())).pvalue)
    assert len(p_values) > 50
    assert min(p_values) > 0.01 / len(p_values)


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
    scores = np.where((words > 0) & ((heads > words) | (heads == words - 1)), -1.0, -np.inf)
    assert rate(scores, restarts=1) is None


@pytest.mark.parametrize("projective", [False, True])
@pytest.mark.parametrize("order", [1, 2])
def test_a_climb_with_root_moves_ends_where_neither_kind_of_move_gains(order, projective):
    gains = 0
    for seed in range(12):
        arrays = brute.random_scores(5, seed, weight=order - 1)
        scores = arrays[0] if order == 1 else localopt.SecondOrder(*arrays)
        optima, trees = brute.optima(arrays, True, projective), oracle.trees(arrays[0], True, projective)
        plain, moving = (
            problem_of(scores, single_root=True, projective=projective, root_moves=own)
            for own in (False, True)
        )
        for end in map(tuple, moving.climbs(100).ends.tolist()):
            assert end in optima
            for new_child in range(1, 6):
                moved = list(end)
                moved[end.index(0)], moved[new_child] = new_child, 0
                assert tuple(moved) not in trees or brute.score(arrays, tuple(moved)) <= optima[end]
        gains += np.subtract(*(own.success_rate(own.best_tree, own.climbs(100)) for own in (moving, plain)))
    assert gains / 12 > 0.1


def test_the_curve_is_the_mean_over_all_subsets_of_the_climbs(tmp_path, run_here):
    scores = oracle.random_scores(12, seed=3, root_bias=-3)
    np.savez(tmp_path / "x.npz", scores)
    run = run_here(datasets={"p": {"kind": "scores", "path": "x.npz"}}, search={"restarts": 12})
    problem = problem_of(scores)
    climbs, best = problem.climbs(12), oracle.score(scores, problem.best_tree)
    gaps = np.repeat([best - oracle.score(scores, end) for end in climbs.ends], climbs.times)
    rows = run.restarts[run.restarts.length == "all"]
    assert rows.restarts.tolist() == [1, 2, 5, 10, 12]
    assert len(set(gaps)) > 2
    for row in rows.itertuples():
        decoded = np.array([min(subset) for subset in itertools.combinations(gaps, row.restarts)])
        assert (row.found_global, row.score_gap) == pytest.approx(((decoded == 0).mean(), decoded.mean()))


@pytest.mark.parametrize("order", [1, 2])
def test_the_curve_agrees_with_decoding_under_many_seeds(tmp_path, run_here, order):
    arrays = [brute.random_scores(n, seed=n, weight=0.3 * (order - 1)) for n in (7, 12, 17)]
    models = [own[0] if order == 1 else localopt.SecondOrder(*own) for own in arrays]
    golds = [localopt.best_tree(model) for model in models]
    (tmp_path / "gold.conllu").write_text(
        conllu(*((f"s{place}", gold[1:]) for place, gold in enumerate(golds)))
    )
    dataset = {"kind": "scores", "gold": "gold.conllu"}
    for place, key in enumerate(["path", "siblings", "grandparents"][: 2 * order - 1]):
        np.savez(tmp_path / key, **{f"s{number}": own[place] for number, own in enumerate(arrays)})
        dataset[key] = f"{key}.npz"
    run = run_here(datasets={"p": dataset}, search={"restarts": 5000}, count={"enabled": False})
    curve = run.restarts[run.restarts.length == "all"].set_index("restarts")
    best = [float(brute.score(own, gold)) for own, gold in zip(arrays, golds, strict=True)]
    for restarts in (1, 5, 20):
        outcomes = []
        for seed in range(1, 201):
            found = [localopt.decode(model, restarts, seed=seed) for model in models]
            gaps = np.subtract(best, [own.score for own in found])
            are_right = np.concatenate(
                [(own.tree == gold)[1:] for own, gold in zip(found, golds, strict=True)]
            )
            outcomes.append(((gaps < 1e-9).mean(), gaps.mean(), are_right.mean()))
        differences = np.mean(outcomes, axis=0) - curve.loc[restarts, ["found_global", "score_gap", "uas"]]
        assert (differences.abs() <= 4 * stats.sem(outcomes) + 0.002).all()
    needed = run.summary.restarts_for_99[0]
    assert ((curve.found_global >= 0.99) == (curve.index >= needed)).all()


@pytest.mark.parametrize("penalty", [-1e9, -(2.0**100), 2.0**100])
@pytest.mark.parametrize("projective", [False, True])
@pytest.mark.parametrize("order", [1, 2])
def test_with_a_single_root_a_constant_on_its_arcs_changes_nothing(penalty, projective, order):
    rules = {"single_root": True, "projective": projective}
    for seed in range(10):
        plain, penalised = oracle.random_scores(5, seed), oracle.random_scores(5, seed)
        plain[0, 1:], penalised[0, 1:] = 0, penalty
        if order == 2:
            parts = np.random.default_rng(seed).normal(size=(2, 6, 6, 6))
            plain, penalised = (localopt.SecondOrder(arcs, *parts) for arcs in (plain, penalised))
        ranked = [
            [tree.tolist() for tree in localopt.best_optima(arcs, **rules)] for arcs in (plain, penalised)
        ]
        assert ranked[0] == ranked[1]
        assert localopt.best_tree(penalised, **rules).tolist() == ranked[0][0]
        decoded = [localopt.decode(arcs, 20, root_moves=True, **rules) for arcs in (plain, penalised)]
        assert decoded[0].success_rate == decoded[1].success_rate


def test_integers_that_a_float_would_round_are_counted_exactly_or_refused():
    small = np.random.default_rng(0).integers(2, 9, size=(5, 5))
    large, stated = small + 2**60, {"layout": "head-dependent", "single_root": True}
    for projective in (False, True):
        first, second = (
            localopt.decode(arcs, 20, root_moves=True, projective=projective, **stated)
            for arcs in (small, large)
        )
        assert (first.tree.tolist(), first.success_rate) == (second.tree.tolist(), second.success_rate)
    for model in (
        localopt.TreeScorer(large, lambda trees: np.zeros(len(trees))),
        localopt.TreeScorer(small, lambda trees: trees[:, 1] + 2**60),
        localopt.SecondOrder(small, np.arange(125).reshape(5, 5, 5) + 2**60),
    ):
        with pytest.raises(localopt.InputError, match="more digits than float64"):
            localopt.count_optima(model, **stated)


def test_with_a_single_root_favourite_heads_that_form_a_tree_have_no_cycle():
    scores = np.array([[0, 9, 0, 0], [0, 0, 9, 9], [0, 1, 0, 1], [0, 0, 1, 0]])
    view = localopt.landscape(scores, single_root=True, layout="head-dependent")
    assert view.cycles == []
    assert "cycle" not in " ".join(view.lines())
