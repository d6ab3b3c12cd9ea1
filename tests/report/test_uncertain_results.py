"""What is missing stays in sight, and figures and tables show only what they can."""

import re

import numpy as np
import pytest

import localopt
from localopt.report.figures.selection import draw_all
from localopt.report.figures.style import Canvas, figure_style
from localopt.report.results import Results
from localopt.report.text_tables import lines_of
from localopt.store.tables import Tables
from tests.helpers import cli, conllu, noise
from tests.oracle import random_scores

pytestmark = pytest.mark.usefixtures("unrendered")


def figures_of(run):
    with figure_style():
        return {
            drawn.name: drawn.figure for drawn in draw_all(Results(Tables.open(run.folder)), Canvas("page"))
        }


@pytest.mark.parametrize("counts", [True, False])
def test_failed_sentences_and_those_with_no_tree_stay_in_sight(tmp_path, run_here, counts):
    right, treeless = random_scores(3, seed=0), random_scores(3, seed=1)
    treeless[:, 2] = -np.inf
    np.savez(tmp_path / "x.npz", right=right, treeless=treeless, failed=np.full((4, 4), np.nan))
    gold = localopt.best_tree(right)[1:]
    (tmp_path / "g.conllu").write_text(conllu(*((name, gold) for name in ("right", "treeless", "failed"))))
    datasets = {"p": {"kind": "scores", "path": "x.npz", "gold": "g.conllu"}}
    settings = {"count": {"enabled": counts}, "search": {"restarts": 20}, "report": {"columns": ["uas"]}}
    run = run_here(datasets=datasets, with_report=True, **settings)
    assert run.summary[["uas", "failed", "no_tree"]].values.tolist() == [[0.5, 1, 1]]
    assert run.restarts.uas.iloc[-1] == 0.5
    assert "| Failed | No tree |" in (run.folder / "exports/summary.md").read_text()
    printed = cli("report", run.folder).stdout
    assert re.search(r"Sentences +Failed +No tree.*\n.*\n p +3 +1 +1 ", printed)
    assert "1 sentence failed." in printed
    assert localopt.compare(run, run)[["sentences", "failed", "no_tree"]].values.tolist() == [[2, 1, 1]]


def test_a_run_with_no_counts_has_no_count_columns_and_still_a_report(tmp_path, run_here):
    config = {"datasets": {"n": noise(12, [6, 20], signal=1.0)}, "search": {"restarts": 10}}
    sweep = {"grid": {"search.root_moves": [False, True]}}
    run = run_here(count={"enabled": False, "single_root": True}, sweep=sweep, with_report=True, **config)
    assert not {"optima", "status", "bound", "optima_p50"} & {*run.sentences, *run.summary}
    assert run.branches.empty
    assert "n, root fixed" in cli("report", run.folder).stdout
    assert (run.folder / "exports/restarts.pdf").exists()
    compared = cli("compare", run.folder, "--out", tmp_path / "compared", env={"COLUMNS": "300"})
    assert "One climb finds the best, points" in compared.stdout
    assert cli("show", run.folder, "--hardest").exit_code == 0


def test_swept_restarts_keep_their_column_and_the_curve_keeps_its_own(run_here):
    run = run_here(datasets={"n": noise()}, sweep={"grid": {"search.restarts": [0, 2, 5]}}, with_report=True)
    assert run.summary.restarts.tolist() == [0, 2, 5]
    curves = run.restarts.query("length == 'all'")
    assert curves[["restarts_setting", "restarts"]].values.tolist() == [
        [2, 1],
        [2, 2],
        [5, 1],
        [5, 2],
        [5, 5],
    ]


def test_a_sweep_may_turn_the_counts_off(run_here):
    sweep = {"grid": {"count.enabled": [True, False]}}
    run = run_here(datasets={"n": noise()}, search={"restarts": 5}, sweep=sweep, with_report=True)
    assert run.summary.failed.tolist() == [0, 0]
    assert run.summary.optima_p50.notna().tolist() == [True, False]


def test_no_line_joins_a_count_to_a_lower_bound_and_every_panel_has_ticks(run_here):
    sweep = {"grid": {"datasets.n.second_order_weight": [0.0, 0.5, 1.0]}}
    datasets = {"n": noise(3, [16], root_bias=-9.0, signal=0.5)}
    run = run_here(datasets=datasets, sweep=sweep, count={"max_states": 500}, search={"restarts": 3})
    figures = figures_of(run)
    (median,) = (
        own for own in figures["sweep_second_order_weight"].axes if own.get_title("left") == "Median optima"
    )
    assert np.isfinite(median.lines[0].get_ydata()).tolist() == [True, False, False]
    for axes in (axes for figure in figures.values() for axes in figure.axes):
        for axis in [axes.yaxis] if axes.get_label() == "<colorbar>" else [axes.xaxis, axes.yaxis]:
            low, high = sorted(axis.get_view_interval())
            assert any(low <= tick <= high for tick in axis.get_ticklocs())


def test_a_script_that_no_font_has_is_not_drawn_in_silence(tmp_path):
    view = localopt.landscape(random_scores(2, seed=0), words=["\U00012000", "b"])
    with pytest.warns(UserWarning, match="no installed font has \U00012000"):
        view.save(tmp_path / "x.png")


def test_the_pages_tables_use_the_title_and_compare_fits_its_terminal(run_here):
    datasets = {"key": noise(12, [5, 12], title="A fine title", signal=1.0)}
    sweep = {"grid": {"datasets.key.root_bias": [0.0, -3.0]}}
    run = run_here(datasets=datasets, sweep=sweep, search={"restarts": 5}, with_report=True)
    assert "<td>key" not in (run.folder / "report.html").read_text(encoding="utf-8")
    wide, narrow = (cli("compare", run.folder, env={"COLUMNS": width}).stdout for width in ("300", "60"))
    assert max(map(len, narrow.splitlines())) <= 60
    cells = re.findall(r"[+-][0-9.]+ \[.*?\]", wide)
    assert cells
    assert [cell for cell in cells if not all(line in narrow for line in lines_of(cell))] == []
