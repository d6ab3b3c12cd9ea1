"""A user's own function of whole trees, from Python and in a config."""

import sys

import numpy as np
import psutil
import pytest

import localopt
from localopt import SecondOrder, TreeScorer
from tests import oracle
from tests import second_order_oracle as brute
from tests.helpers import assert_same_tables, cli, new_tasks, noise, write_config, write_scores

RULES = [{"single_root": one, "projective": other} for one in (False, True) for other in (False, True)]

MODEL = """
import os
import pathlib
import numpy as np

pathlib.Path({mark!r}).touch()

def score(trees, sentence):
    if sentence.id == "s1":
        {fault}
    return {weight} * sentence.arrays["bonus"][(trees[:, 1:] == 0).sum(axis=1)]
"""


def nothing(trees):
    return np.zeros(len(trees))


def with_parts(arrays):
    def score(trees):
        parts = [brute.parts_of(tree) for tree in trees.tolist()]
        return [
            sum(arrays[1][own] for own in pairs) + sum(arrays[2][own] for own in chains)
            for pairs, chains in parts
        ]

    return TreeScorer(arrays[0], score)


def optima_of(scores, rules):
    return sorted(tuple(tree.tolist()) for tree in localopt.enumerate_optima(scores, **rules))


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_a_scorer_that_adds_0_gives_the_first_order_optima(rules):
    for scores in oracle.small_graphs(60, seed=13, most_words=5):
        expected = sorted(oracle.optima(scores, **rules))
        assert localopt.count_optima(TreeScorer(scores, nothing), **rules).exact == len(expected)
        assert optima_of(TreeScorer(scores, nothing), rules) == expected


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_a_scorer_that_adds_parts_gives_what_second_order_gives(rules):
    for seed in range(10):
        arrays = [np.round(own * (1 + 63 * (seed % 2))) for own in brute.random_scores(4, seed)]
        own, built_in, optima = with_parts(arrays), SecondOrder(*arrays), brute.optima(arrays, **rules)
        assert optima_of(own, rules) == optima_of(built_in, rules) == sorted(optima)
        assert optima[tuple(localopt.best_tree(own, **rules))] == max(optima.values())
        first, second = (localopt.decode(model, 20, **rules) for model in (own, built_in))
        assert (first.score, first.success_rate) == (second.score, second.success_rate)


def test_a_long_sentence_has_a_lower_bound_and_no_proved_best_tree():
    scores = oracle.random_scores(12, seed=0, root_bias=-2)
    count = localopt.count_optima(TreeScorer(scores, nothing))
    assert count.status == "at_least"
    assert 1 < count.value <= localopt.count_optima(scores).exact
    assert not localopt.landscape(TreeScorer(scores, nothing)).best_is_certain
    with pytest.raises(localopt.InputError, match="Use decode"):
        localopt.best_tree(TreeScorer(scores, nothing))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda trees: 1 / 0, "raised ZeroDivisionError"),
        (lambda trees: np.full(len(trees), np.nan), "returned NaN for the tree"),
        (lambda trees: trees, "returned the shape"),
        (lambda trees: None, "returned NoneType"),
        (lambda trees, random=np.random.default_rng(0): random.random(len(trees)), "two scores"),  # noqa: B008
    ],
)
@pytest.mark.parametrize("call", [localopt.count_optima, localopt.decode])
def test_a_bad_function_gets_a_clear_message(function, cause, call):
    with pytest.raises(localopt.InputError, match=cause):
        call(TreeScorer(oracle.random_scores(4, seed=0), function))


@pytest.fixture
def dataset_with(tmp_path):
    matrices = write_scores(tmp_path / "x.npz", [4, 5, 3, 10])
    np.savez(tmp_path / "bonus.npz", **{name: -np.arange(len(own)) for name, own in matrices.items()})

    def written(weight=1.0, fault="pass"):
        (tmp_path / "model.py").write_text(
            MODEL.format(mark=str(tmp_path / "ran"), weight=weight, fault=fault)
        )
        return {
            "p": {
                "kind": "scores",
                "path": "x.npz",
                "tree_scorer": "model.py:score",
                "arrays": {"bonus": "bonus.npz"},
            }
        }

    return written


def test_an_edit_is_never_answered_from_stale_rows(tmp_path, run_here, dataset_with):
    first = run_here(datasets=dataset_with(weight=0.0))
    with np.load(tmp_path / "x.npz") as archive:
        assert first.sentences.optima[:3].tolist() == [
            len(oracle.optima(archive[name])) for name in list(archive)[:3]
        ]
    assert first.sentences.status.tolist() == ["exact", "exact", "exact", "at_least"]
    assert first.sentences.best_is_certain.tolist() == [True, True, True, False]
    assert new_tasks(run_here(datasets=dataset_with(weight=0.0)), first).empty
    edited = run_here(datasets=dataset_with(weight=9.0))
    assert edited.sentences.optima.tolist() != first.sentences.optima.tolist()
    assert_same_tables(edited.folder, run_here("fresh", datasets=dataset_with(weight=9.0)).folder)


LOADS_WEIGHTS = """
import pathlib

WEIGHT = float(pathlib.Path(__file__).with_name("weight.txt").read_text())

def score(trees, sentence):
    return (WEIGHT if sentence.id == "s2" else 1.0) * (trees == 0).sum(axis=1)
"""


@pytest.mark.parametrize("on_workers", [False, True])
def test_changed_weights_are_never_answered_from_stale_rows(tmp_path, client, on_workers):
    def run(out, weight, reuse=(), **tables):
        (tmp_path / "weight.txt").write_text(str(weight))
        config = write_config(tmp_path / "c.toml", datasets={"p": dataset}, **tables)
        return localopt.run(config, tmp_path / out, client if on_workers else None, reuse=reuse, report=False)

    write_scores(tmp_path / "x.npz", [4, 5, 5])
    (tmp_path / "model.py").write_text(LOADS_WEIGHTS)
    dataset = {"kind": "scores", "path": "x.npz", "tree_scorer": "model.py:score"}
    first = run("out", -9.0)
    assert new_tasks(run("out", -9.0), first).empty
    fresh = run("fresh", 9.0)  # The same processes have run the file before.
    assert fresh.sentences.optima[2] == 1 < first.sentences.optima[2]
    assert_same_tables(run("other", 9.0, reuse=[first.folder]).folder, fresh.folder)
    again = run("out", 9.0)
    assert_same_tables(again.folder, fresh.folder)
    assert "gives other scores than it did before" in (again.folder / "run.log").read_text()
    assert localopt.load_run(again.folder / "history/001").sentences.equals(first.sentences)
    assert new_tasks(run("out", 9.0), again).empty


USES_A_HELPER = """
import multiprocessing
import numpy as np
import helper

with multiprocessing.get_context("fork").Pool(1) as pool:
    WEIGHT = pool.apply(float, [helper.WEIGHT])

def score(trees, sentence):
    n_roots = (trees == 0).sum(axis=1)
    return (WEIGHT * (trees == 1).sum(axis=1) - 1e9 * (n_roots > 1)).astype(np.float32)
"""


@pytest.mark.parametrize("on_workers", [False, True])
def test_each_function_has_the_helpers_that_lie_beside_it_as_they_are_now(
    tmp_path, run_here, client, on_workers
):
    def best_scores(**weights):
        for folder, weight in weights.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            (tmp_path / folder / "model.py").write_text(USES_A_HELPER)
            (tmp_path / folder / "helper.py").write_text(f"WEIGHT = {weight!r}")
        datasets = {folder: noise(1, [5], tree_scorer=f"{folder}/model.py:score") for folder in weights}
        return run_here(
            client=client if on_workers else None, datasets=datasets
        ).sentences.best_score.tolist()

    low, high = best_scores(early="10", late="20")
    assert high - low == pytest.approx(40)
    assert best_scores(early="20", late="10") == [high, low]
    assert np.isnan(best_scores(early="nan", late="10")).tolist() == [True, False]
    assert not any("scorer_process" in str(child.cmdline()) for child in psutil.Process().children(True))


COUNTS_ITS_TREES = """
import pathlib

def score(trees, sentence):
    with open(pathlib.Path(__file__).with_name("calls.txt"), "a") as file:
        print(len(trees), file=file)
    return (trees == 1).sum(axis=1)
"""


def test_with_counts_off_the_function_gets_only_the_climbs_in_small_batches(tmp_path, run_here):
    (tmp_path / "model.py").write_text(COUNTS_ITS_TREES)
    dataset = noise(1, [7], tree_scorer="model.py:score", batch_size=16)
    run = run_here(datasets={"n": dataset}, count={"enabled": False}, search={"restarts": 10})
    calls = np.loadtxt(tmp_path / "calls.txt")
    assert calls.max() == 16
    assert calls.sum() < 10 * 7 * 7 * 5  # Each climb makes a few passes, and tries each head of each word.
    assert run.sentences.climbs[0] == 10
    assert not run.sentences.best_is_certain[0]


def test_a_sentence_that_takes_long_is_named(tmp_path, run_here, monkeypatch):
    monkeypatch.setattr("localopt.datasets.user_function._LONG_SECONDS", 0)
    monkeypatch.setattr("localopt.runner.run_log._ACTIVITY_SECONDS", 0)
    (tmp_path / "model.py").write_text(COUNTS_ITS_TREES)
    run = run_here(datasets={"n": noise(1, [2], tree_scorer="model.py:score")})
    assert "Scoring the trees of sentence 0 with model.py" in (run.folder / "run.log").read_text()


def by_valency(trees):
    return np.sort((trees[:, 1:, None] == np.arange(6)).sum(axis=1)) @ np.arange(6.0) ** 2


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_rounding_within_the_tolerance_changes_nothing(rules):
    random = np.random.default_rng(0)

    def rounded(trees):
        return by_valency(trees) + random.uniform(-4e-4, 4e-4, len(trees))

    arcs = oracle.random_scores(5, 0).round() - 2
    exact, noisy = TreeScorer(arcs, by_valency), TreeScorer(arcs, rounded, tolerance=1e-3)
    assert optima_of(noisy, rules) == optima_of(exact, rules)
    first, second = (localopt.decode(model, 30, root_moves=True, **rules) for model in (exact, noisy))
    assert (first.optima_found, first.success_rate) == (second.optima_found, second.success_rate)
    with pytest.raises(localopt.InputError, match="raise the tolerance"):
        localopt.decode(TreeScorer(arcs, rounded), **rules)


def test_a_function_that_exits_is_not_taken_for_a_bad_sentence():
    """Once dask-jobqueue is imported, that is what Ctrl-C does inside the function."""
    with pytest.raises(SystemExit):
        localopt.decode(TreeScorer(oracle.random_scores(3, 0), lambda trees: sys.exit()))


@pytest.mark.parametrize(
    "fault",
    ["raise KeyError('x')", "return trees", "return np.random.random(len(trees))", "os.abort()", "exit()"],
)
def test_a_fault_fails_only_its_sentence(run_here, dataset_with, fault):
    sentences = run_here(datasets=dataset_with(fault=fault), search={"restarts": 5}).sentences
    assert sentences.sentence_id[sentences.status == "failed"].tolist() == ["s1"]
    assert sentences.climb_success_rate.notna().sum() == 3


def test_workers_run_it_from_its_text(run_here, dataset_with, client):
    config = {"datasets": dataset_with(), "search": {"restarts": 5}, "cluster": {"split": "always"}}
    assert_same_tables(
        run_here(client=client, **config).folder, run_here("here", **config | {"cluster": {}}).folder
    )


@pytest.mark.usefixtures("unrendered")
def test_a_run_folder_never_executes_it(tmp_path, dataset_with):
    datasets = dataset_with(weight=2.0) | {"n": noise(4, [4])}
    config = write_config(tmp_path / "c.toml", datasets=datasets, search={"restarts": 5})
    out = tmp_path / "out"
    assert cli("run", config, "--out", out, "--dry-run").exit_code == 0
    assert cli("run", config, "--out", out, "--no-report").exit_code == 0
    (tmp_path / "ran").unlink()
    commands = [("report", out), ("status", out), ("compare", out, out), ("show", out, "s3"), ("clean", out)]
    results = [cli(*command) for command in commands]
    assert [result.exit_code for result in results] == [0] * len(commands)
    assert "best tree is not proved" in " ".join(results[3].stdout.split())
    with pytest.raises(localopt.InputError, match="never runs its tree_scorer"):
        localopt.count_optima(localopt.load_run(out).scores("s0"))
    assert not (tmp_path / "ran").exists()
