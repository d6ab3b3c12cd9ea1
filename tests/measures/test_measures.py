from pathlib import Path

import numpy as np
import pytest

import localopt
from localopt.measures import registry
from tests import oracle
from tests.helpers import conllu, noise
from tests.measures.long_arcs import LongArcs


def test_a_measure_is_one_module_and_one_line(run_here, request):
    module = Path(__file__).with_name("long_arcs.py").read_text()
    assert (
        module[module.index("class ") :] in (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    )
    before = run_here(datasets={"n": noise()})
    registry.MEASURES.append(LongArcs())
    request.addfinalizer(registry.MEASURES.pop)
    run = run_here(datasets={"n": noise()}, sweep={"grid": {"long_arcs.over": [0, 2]}})
    assert set(run.tasks.kind[~run.tasks.task.isin(before.tasks.task)]) == {"long_arcs"}
    own, arcs = run.sentences[run.sentences.over == 2], run.table("arcs")
    assert run.sentences.n_long_arcs[run.sentences.over == 0].isna().all()
    assert run.summary.n_long_arcs[1] == own.n_long_arcs.mean() == len(arcs) / len(own) > 0
    for row in arcs.itertuples():
        assert localopt.best_tree(run.scores(row.sentence_id, row.trial))[row.word] == row.head


@pytest.mark.parametrize("single_root", [False, True])
def test_the_landscape_and_search_equal_brute_force(tmp_path, run_here, single_root):
    graphs = list(oracle.small_graphs(50, seed=15, most_words=5))
    np.savez(tmp_path / "x.npz", *graphs)
    (tmp_path / "g.conllu").write_text(conllu(*((f"g{n}", range(len(g) - 1)) for n, g in enumerate(graphs))))
    run = run_here(
        datasets={"p": {"kind": "scores", "path": "x.npz", "gold": "g.conllu", "values": "log"}},
        count={"single_root": single_root},
        landscape={"samples": 6},
        search={"restarts": 2000, "root_moves": False},
    )
    assert set(run.sentences.sampling) == {"all", "uniform"}
    assert len(run.words) == run.sentences.n_words.sum()
    for row, graph in zip(run.sentences.itertuples(), graphs, strict=True):
        optima = np.array(sorted(oracle.optima(graph, single_root)))
        words = run.words[run.words.position == row.position]
        assert (row.sampling == "all") == (len(optima) <= 6)
        assert words.gold_head.tolist() == list(range(row.n_words))
        if not len(optima):
            assert words.best_head.isna().all()
            continue
        totals = sorted(oracle.score(graph, tree) for tree in optima)
        best = localopt.best_tree(graph, single_root, values="log")
        assert (
            np.isnan(row.second_best_gap)
            if len(totals) == 1
            else row.second_best_gap == pytest.approx(totals[-1] - totals[-2])
        )
        ends = np.array(
            [
                localopt.hill_climb(graph, tree, single_root, values="log")
                for tree in oracle.trees(graph, single_root)
            ]
        )
        assert words.climb_share.tolist() == pytest.approx((ends == best).mean(axis=0)[1:], abs=0.05)
        assert words.best_head.tolist() == best[1:].tolist()
        assert row.optima_found == len(optima)
        if row.sampling == "all":
            assert words.optimum_share.tolist() == (optima == best).mean(axis=0)[1:].tolist()
            assert row.disputed_words == (optima != best).any(axis=0).sum()
            assert row.optima_mean_uas == (optima[:, 1:] == np.arange(row.n_words)).mean()
