import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import localopt
from localopt.wording import share_text
from tests.helpers import cli, noise, write_config, write_scores

HOSTILE = ["<script>alert(1)</script>", "=1+1", "[red]x[/red]", "50% & _", r"$\frac$ | 文 ğ", "\x1b[2J"]


def table_rows(page):
    rows = re.findall(r"<tr>(.*?)</tr>", re.sub("</?small>", "", page))
    return [[html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", row)] for row in rows]


@pytest.mark.usefixtures("unrendered")
def test_the_report_has_the_numbers_of_the_tables(run_here):
    grid = {"datasets.n.root_bias": [0.0, -2.0]}
    settings = {"count": {"max_states": 30}, "search": {"restarts": 5}, "sweep": {"grid": grid}}
    run = run_here(datasets={"n": noise(10, [4, 8, 16])}, with_report=True, **settings)
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert f"Counts: {run.summary.exact.sum()} exact and {run.summary.estimated.sum()} estimated (≈)." in page
    assert "No count exceeds the bound" in page
    assert run.summary.optima_p90_estimated.all()
    for row in run.summary.itertuples():
        overview, counts, search, *_ = [
            [cell.split(" [")[0] for cell in cells]
            for cells in table_rows(page)
            if cells[:1] == [f"n, root bias {row.root_bias}"]
        ]
        assert overview[1:4] == ["30", f"{row.uas:.1%}", f"{row.climb_success_rate:.1%}"]
        assert overview[5:7] == [f"{row.multiple_optima:.1%}", f"{row.optima_p50:,.0f}"]
        assert overview[7] == f"≈{row.optima_max:,.0f}"
        assert search[1:3] == ["5", f"{row.found_global_up_to_15:.1%}"]
        assert counts[2] == f"≈{row.optima_p90:,.0f}"
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    for name in ("optima_by_length", "distribution", "sweep_root_bias", "search"):
        assert {path.suffix for path in run.folder.glob(f"exports/{name}.*")} >= {".pdf", ".png"}
    exported = pd.read_csv(run.folder / "exports/summary.csv")
    assert exported.optima_p90.tolist() == pytest.approx(run.summary.optima_p90.tolist(), rel=1e-15)


def test_the_figures_are_real_files_and_the_same_each_time(run_here):
    run = run_here(datasets={"n": noise(1, [3])}, with_report=True)
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    for suffix, signature in (("pdf", b"%PDF"), ("png", b"\x89PNG")):
        assert {path.read_bytes()[:4] for path in run.folder.glob(f"exports/*.{suffix}")} == {signature}
    (run.folder / "report.html").unlink()
    assert cli("report", run.folder).exit_code == 0
    assert (run.folder / "report.html").read_text(encoding="utf-8") == page


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run whose dataset names, sentence ids and text all look like markup, and what it printed."""
    folder = tmp_path_factory.mktemp("hostile")
    np.savez(folder / "x.npz", localopt.tight_scores(2))
    datasets, sentence = {}, " ".join(f"{text} here" for text in HOSTILE)
    words = "1\tw\t_\tX\t_\t_\t0\t_\t_\t_\n2\tw\t_\tX\t_\t_\t1\t_\t_\t_\n"
    for index, text in enumerate(HOSTILE):
        (folder / f"{index}.conllu").write_text(
            f"# sent_id = {text}\n# text = {sentence}\n{words}", encoding="utf-8"
        )
        datasets[text] = {"kind": "scores", "path": "x.npz", "gold": f"{index}.conllu"}
    config = write_config(folder / "c.toml", datasets=datasets, search={"restarts": 1})
    result = cli("run", config, "--out", folder / "out")
    assert result.exit_code == 0
    return folder / "out", result.stdout


def test_users_text_stays_text(hostile):
    folder, printed = hostile
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert localopt.load_run(folder).sentences.sentence_id.tolist() == HOSTILE
    assert "<script" not in page
    assert "\x1b" not in page + printed
    for text in HOSTILE[:-1]:
        assert f"{text} here" in html.unescape(page)
        assert text in printed
    assert pd.read_csv(folder / "exports/summary.csv").trial[1] == "'=1+1"
    markdown = (folder / "exports/summary.md").read_text(encoding="utf-8")
    assert "<script" not in markdown
    assert r"\[red\]" in markdown
    assert r"\$ \| 文" in markdown
    assert r"50\% \& \_" in (folder / "exports/summary.tex").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_export_compiles(hostile, tmp_path):
    table = (hostile[0] / "exports/summary.tex").read_text(encoding="utf-8")
    document = r"\documentclass{article}\begin{document}" + table + r"\end{document}"
    (tmp_path / "x.tex").write_text(document, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "x.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


def test_comparing_runs(tmp_path, run_here):
    write_scores(tmp_path / "x.npz")
    datasets = {"p": {"kind": "scores", "path": "x.npz"}}
    first, reseeded = run_here("a", datasets=datasets), run_here("b", datasets=datasets, seed=5)
    printed = cli("report", first.folder, reseeded.folder).stdout
    assert re.search(r"seed +0 +5", printed)
    assert "all agree, over 4 sentences" in printed
    single = run_here("c", datasets=datasets, count={"single_root": True})
    differing = (first.sentences.optima != single.sentences.optima).sum()
    assert f"{differing} of 4 differ" in cli("report", first.folder, single.folder).stdout


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert list(map(share_text, [0, 1e-9, 0.5, 0.99999, 1])) == [
        "0.0%",
        "1/1.00e9",
        "50.0%",
        "99.9%",
        "100.0%",
    ]


def page_of(run):
    return (run.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("unrendered")
def test_the_page_opens_with_a_table_and_has_the_contrasts_of_compare(run_here):
    sweep = {"grid": {"count.single_root": [False, True], "count.projective": [False, True], "seed": [0, 1]}}
    datasets = {"n": noise(10, [5, 9], signal=1.0, title="Noise")}
    run = run_here(datasets=datasets, search={"restarts": 5}, sweep=sweep, with_report=True)
    before, after = page_of(run).split("</h1>")[1].split("<h2>")[0].split("<table>")
    assert len(re.sub("<.*?>", " ", before + after.split("</table>")[1]).split()) < 100
    names = [cells[0] for cells in table_rows(after) if cells]
    assert names == ["Noise", "Noise, projective", "Noise, single root", "Noise, single root, projective"]
    contrasts = localopt.compare(run, pool=True)
    assert len(contrasts) == 4
    for row in contrasts.itertuples():
        cell = f"{row.log2_ratio:+.2f} [{row.log2_ratio_low:+.2f}, {row.log2_ratio_high:+.2f}]"
        assert any(cell in cells for cells in table_rows(page_of(run)))


@pytest.mark.usefixtures("unrendered")
def test_a_single_root_moves_unless_the_table_says_otherwise(run_here):
    config = {
        "datasets": {"n": noise(10, [8], signal=4.0)},
        "count": {"single_root": True},
        "with_report": True,
    }
    moving = run_here("moving", search={"restarts": 20}, **config)
    fixed = run_here("fixed", search={"restarts": 20, "root_moves": False}, **config)
    assert fixed.summary.climb_success_rate[0] < 0.3 < 0.7 < moving.summary.climb_success_rate[0]
    assert ["root fixed" in page_of(run) for run in (moving, fixed)] == [False, True]


@pytest.mark.usefixtures("unrendered")
def test_without_proofs_the_table_has_what_is_known(run_here):
    datasets = {"n": noise(2, [3, 25], second_order_weight=2.0)}
    run = run_here(
        datasets=datasets, count={"enabled": False}, search={"restarts": 5, "max_rounds": 1}, with_report=True
    )
    opening = page_of(run).split("<h2>")[0]
    assert "Climbs that agree" in opening
    assert "Score gap" in opening
    assert "finds the best" not in opening


@pytest.mark.usefixtures("unrendered")
@pytest.mark.parametrize(("lengths", "drawn"), [([6, 30], "n = 6"), ([30], "n = 30")])
def test_the_drawn_sentences_are_short_if_there_are_any(run_here, lengths, drawn):
    page = page_of(run_here(datasets={"n": noise(2, lengths)}, with_report=True))
    assert set(re.findall(r"for (n = \d+)", page)) == {drawn}


@pytest.mark.usefixtures("unrendered")
def test_a_papers_table_names_a_column_that_it_lacks(run_here):
    run = run_here(datasets={"n": noise()}, report={"columns": ["uas", "restarts_for_99"]}, with_report=True)
    assert "no figure for: Restarts for 99%" in (run.folder / "exports/summary.md").read_text()


def test_count_fits_a_screen_unless_it_is_asked_for_all(tmp_path):
    write_scores(tmp_path / "x.npz", lengths=[3, 4] * 40)
    assert len(cli("count", tmp_path / "x.npz").stdout.splitlines()) <= 24
    assert len(cli("count", tmp_path / "x.npz", "--all").stdout.splitlines()) > 80
