"""Exports that go into a two-column paper as they are."""

import re
import shutil
import subprocess

import pytest
from matplotlib.text import Text

from localopt.report.figures import style
from localopt.report.widths import WIDTHS
from tests.helpers import cli, noise

TITLE = "Türkçe – ș ę đ “50% & co_”"


@pytest.fixture(params=list(WIDTHS))
def exported(request, run_here, monkeypatch):
    """A sweep with seeds at one width: the width in points, the folder, and each figure as it is laid out."""
    figures = []

    def keep(figure):
        figures.append(figure)
        return {"png": b"", "pdf": b""}

    monkeypatch.setattr(style, "_render", keep)
    datasets = {"tr": noise(6, [4, 11], title=TITLE)}
    sweep = {"grid": {"datasets.tr.signal": [0.3, 1.0, 3.0], "seed": [0, 1]}}
    settings = {"search": {"restarts": 3}, "report": {"width": request.param}}
    run = run_here(datasets=datasets, sweep=sweep, with_report=True, **settings)
    assert cli("compare", run.folder, "--out", run.folder / "compared").exit_code == 0
    return WIDTHS[request.param], run.folder, figures


@pytest.mark.filterwarnings("error:constrained_layout")
def test_figures_and_tables_fit_their_width(exported, tmp_path):
    width, folder, figures = exported
    texts = [
        text for figure in figures for text in figure.findobj(Text) if text.get_text() and text.get_visible()
    ]
    assert {round(figure.get_figwidth() * 72) for figure in figures} == {round(width)}
    assert min(text.get_fontsize() for text in texts) >= 7
    assert max(f.get_figheight() for f in figures) * 72 < 640
    assert any("Türkçe" in text.get_text() for text in texts)
    assert [0.3, 1.0, 3.0] in [list(axes.get_xticks()) for figure in figures for axes in figure.axes]
    with style.figure_style():
        assert b"Type3" not in style.as_file(figures[0], "pdf")
    assert (folder / "exports/sentences.pdf").exists()
    assert (folder / "exports/sentence_1.tex").exists()

    tables = "\n\n".join(
        path.read_text() for path in [folder / "exports/summary.tex", *folder.glob("compared/exports/*.tex")]
    )
    assert "resizebox" not in tables
    assert "ș" in tables
    assert "localoptchar{" not in tables
    if shutil.which("pdflatex"):
        preamble = rf"\documentclass{{article}}\textwidth={width}bp\begin{{document}}"
        (tmp_path / "x.tex").write_text(preamble + tables + r"\end{document}")
        done = subprocess.run(["pdflatex", "-halt-on-error", "x.tex"], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stdout
        assert not re.search(rb"Overfull .hbox|\.\d+pk", done.stdout), done.stdout


@pytest.mark.usefixtures("unrendered")
def test_the_config_chooses_the_columns_and_a_title_changes_no_result(run_here):
    first = run_here(datasets={"n": noise()}, with_report=True)
    report = {"columns": ["multiple_optima", "uas"]}
    second = run_here(datasets={"n": noise(title="Noise")}, report=report, with_report=True)
    header, _, row, *_ = (second.folder / "exports/summary.md").read_text().splitlines()
    assert header == "| Dataset | More than one optimum | UAS |"
    assert second.tasks.equals(first.tasks)
    assert row.startswith(f"| Noise | {(second.sentences.optima > 1).mean():.1%} [")
