"""A new kind of problem needs one module and its registration, and no layer above knows its rules."""

import numpy as np
import pytest

from localopt.measures.registry import MEASURES
from localopt.trees.problems import PROBLEMS
from localopt.trees.rules import Rules
from localopt.trees.scoring_function import ScoringFunction
from localopt.trees.tree_scorer import TreeScorerProblem
from tests import oracle
from tests import second_order_oracle as brute
from tests.helpers import cli, new_tasks, write_scores
from tests.measures.long_arcs import LongArcs
from tests.trees.third_order import ThirdOrder


@pytest.fixture
def registered():
    PROBLEMS.append(ThirdOrder)
    MEASURES.append(LongArcs())
    yield
    PROBLEMS.pop()
    MEASURES.pop()


def brute_score(arrays, tree):
    arcs, chains = arrays
    deep = [word for word in range(1, len(tree)) if tree[word] > 0 and tree[tree[word]] > 0]
    return oracle.score(arcs, tree) + sum(
        chains[tree[tree[tree[m]]], tree[tree[m]], tree[m], m] for m in deep
    )


@pytest.mark.usefixtures("unrendered", "registered")
def test_a_third_order_problem_runs_on_dask_and_nothing_false_is_said_of_it(tmp_path, run_here, client):
    arcs, random = write_scores(tmp_path / "arcs.npz", [3, 4, 5, 11]), np.random.default_rng(0)
    chains = {name: random.normal(size=(len(own),) * 4) for name, own in arcs.items()}
    np.savez(tmp_path / "chains.npz", **chains)
    config = {
        "datasets": {"p": {"kind": "scores", "path": "arcs.npz", "arrays": {"chains": "chains.npz"}}},
        "sweep": {"grid": {"datasets.p.root_bias": [0.0, 1.0]}},
        "cluster": {"split": "always"},
        "long_arcs": {"over": 1},
    }
    first = run_here(client=client, **config)
    expected = [len(brute.optima((arcs[name], chains[name]), score=brute_score)) for name in list(arcs)[:3]]
    assert first.sentences.optima[:3].tolist() == expected
    assert first.sentences.status[3] == "at_least"
    assert first.sentences.bound.isna().all()
    assert first.sentences.n_long_arcs.notna().all()
    assert set(first.tasks.worker) <= set(client.nthreads())

    resumed = run_here(
        client=client, search={"restarts": 20}, landscape={"samples": 4}, with_report=True, **config
    )
    assert "count" not in set(new_tasks(resumed, first).kind)
    shown = [
        cli("show", resumed.folder, name, "--trial", "p (root_bias=0.0)").stdout for name in ("s2", "s3")
    ]
    page = (resumed.folder / "report.html").read_text(encoding="utf-8").split("<h2>Provenance")[0]
    said = " ".join(
        [page, *shown, cli("compare", resumed.folder).stdout, cli("report", resumed.folder).stdout]
    )
    assert f"{expected[2]} local optima" in said
    assert "third-order scores" in " ".join(said.split())
    untrue = ["2ⁿ⁻¹", "2^(n-1)", "cycle", "first-order", "second-order", "the bound", "its bound", "at most"]
    assert [words for words in untrue if words in said] == []


def test_a_function_without_counts_finds_no_optima_where_there_is_no_tree():
    arcs = np.full((3, 3), -np.inf)
    arcs[2, 1] = 1.0
    function = ScoringFunction(lambda trees, batch_size: np.zeros(len(trees)))
    assert TreeScorerProblem({"arcs": arcs}, Rules(counts=False), function).count().exact == 0
