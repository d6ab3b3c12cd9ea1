"""Labels, replicates and comparisons, against plain pandas."""

import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import localopt
from localopt.analysis.group_figures import over_replicates
from localopt.analysis.intervals import paired_interval
from localopt.analysis.lengths import correlations
from tests.helpers import cli, noise, write_config, write_scores

LENGTHS = [3, 5, 8, 12, 14, 9, 6, 22]


def checkpoints(folder, prefix="a"):
    """Three seeds of two epochs, as six files."""
    points = [(epoch, seed) for epoch in (1, 5) for seed in range(3)]
    for epoch, seed in points:
        write_scores(folder / f"{prefix}{epoch}-{seed}.npz", LENGTHS, seed=100 * epoch + 10 * seed)
    zipped = {
        "datasets.p.path": [f"{prefix}{epoch}-{seed}.npz" for epoch, seed in points],
        "datasets.p.labels.epoch": [epoch for epoch, _ in points],
        "datasets.p.labels.seed": [seed for _, seed in points],
    }
    return {"datasets": {"p": {"kind": "scores"}}, "sweep": {"zip": zipped}}


@pytest.mark.usefixtures("unrendered")
def test_groups_equal_plain_pandas(tmp_path, run_here):
    run = run_here(**checkpoints(tmp_path), search={"restarts": 4}, with_report=True)
    assert run.summary.trial[4] == "p (epoch=5, seed=1)"
    assert set(run.branches.epoch) == {1, 5}
    summary = run.summary.assign(log2_optima_p90=np.log2(run.summary.optima_p90))
    for metric in ("log2_optima_p90", "climb_success_rate"):
        expected = summary.groupby("epoch")[metric].agg(["mean", "std", "sem"])
        found = run.groups[run.groups.metric == metric]
        np.testing.assert_allclose(found[["mean", "sd"]].T, [expected["mean"], expected["std"]])
        # The sentences add to the margin that the replicates alone would give.
        low, high = stats.t.interval(0.95, 2, expected["mean"], expected["sem"])
        assert (found.low <= low.clip(0)).all()
        assert (found.high >= high.clip(max=1 if metric == "climb_success_rate" else None)).all()
        assert found.replicates.tolist() == [3, 3]
        assert found.epoch.tolist() == [1, 5]
        assert "seed" not in found
    assert {path.stem for path in run.folder.glob("exports/sweep_*")} == {"sweep_epoch"}
    rows = (run.folder / "exports/summary.md").read_text().splitlines()
    assert "One climb finds the best" in rows[0]
    assert [row.count("[") >= 3 for row in rows[2:5]] == [True, True, False]
    assert "p, epoch 5" in cli("report", run.folder).stdout


def test_other_columns_can_be_the_replicates(run_here):
    sweep = {
        "grid": {"seed": [0, 1], "datasets.n.signal": [0.0, 1.0, 2.0]},
        "replicates": ["datasets.n.signal"],
    }
    groups = run_here(datasets={"n": noise()}, sweep=sweep).groups.query("metric == 'uas'")
    assert groups.seed.tolist() == [0, 1]
    assert groups.replicates.tolist() == [3, 3]
    with pytest.raises(localopt.InputError, match="did you mean 'signal'"):
        run_here(datasets={"n": noise()}, sweep=sweep | {"replicates": ["sigal"]})
    with pytest.raises(localopt.InputError, match=r"labels\.uas: a column has that name"):
        run_here(datasets={"n": noise(labels={"uas": 1})})


def test_both_kinds_of_interval_hold_the_truth_about_95_times_in_100():
    random = np.random.default_rng(0)
    values = random.normal(7, 2, 6000)
    figures = {"group": np.arange(6000) // 3, "value": values, "low": values, "high": values}
    groups = over_replicates(pd.DataFrame(figures).assign(least=-np.inf, most=np.inf), ["group"])
    assert 0.935 < ((groups.low <= 7) & (groups.high >= 7)).mean() < 0.965
    for size in (15, 100):
        ends = np.array(
            [paired_interval(random.normal(1, 3, size), np.ones(size), seed)[:3] for seed in range(300)]
        )
        assert 0.92 <= ((ends[:, 1] <= 1) & (ends[:, 2] >= 1)).mean() <= 0.98


@pytest.mark.usefixtures("unrendered")
def test_a_comparison_equals_plain_pandas(tmp_path, run_here):
    datasets = {"a": noise(15, [4, 12, 24]), "b": noise(15, [4, 12, 24], signal=1.0)}
    run = run_here(datasets=datasets, search={"restarts": 9}, count={"max_states": 100, "precision": 0.2})
    a, b = (run.sentences[run.sentences.trial == name].set_index("sentence_id") for name in "ab")
    (row,) = localopt.compare(run).itertuples()
    fewer, more = (b.optima_high < a.optima_low).sum(), (b.optima_low > a.optima_high).sum()
    assert (row.trial_a, row.trial_b, row.sentences, row.fewer, row.more) == ("a", "b", 45, fewer, more)
    assert row.equal == (a.optima_exact == b.optima_exact).sum() == 45 - fewer - more - row.undecided
    assert row.log2_ratio_low < row.log2_ratio == pytest.approx((b.log2_optima - a.log2_optima).mean())
    assert row.uas_difference == pytest.approx(run.summary.uas.diff()[1])
    assert row.uas_difference_low > 0
    assert row.success_difference == pytest.approx((b.climb_success_rate - a.climb_success_rate).mean())
    assert localopt.compare(run.folder).equals(localopt.compare(run))

    same = localopt.compare(run, run)
    assert len(same) == 2
    assert not same.filter(regex="fewer|more|ratio|difference").any().any()
    assert cli("compare", run.folder, "--out", tmp_path / "page").exit_code == 0
    by_length = pd.read_csv(tmp_path / "page/exports/by_length.csv")
    assert by_length.words.tolist() == ["1-10", "11-20", "21-30"]
    assert by_length.fewer.sum() == fewer
    assert (tmp_path / "page/comparison.html").read_text().count("<img") == 2


@pytest.mark.usefixtures("unrendered")
def test_trials_pair_by_their_labels_or_in_order_when_only_paths_differ(tmp_path, run_here):
    first, second = (run_here(prefix, **checkpoints(tmp_path, prefix)) for prefix in "ab")
    pairs = localopt.compare(first, second)
    assert pairs.trial_a.equals(pairs.trial_b)
    assert pairs.equal.tolist() == [8] * 6
    assert localopt.compare(first).trial_b.tolist() == [f"p (epoch=5, seed={seed})" for seed in range(3)]

    def by_paths(prefix):
        grid = {"datasets.p.path": [f"{prefix}1-0.npz", f"{prefix}5-0.npz"]}
        return run_here(f"paths-{prefix}", datasets={"p": {"kind": "scores"}}, sweep={"grid": grid}).folder

    assert "all agree, over 16 sentences" in cli("report", by_paths("a"), by_paths("b")).stdout
    other = run_here("other", datasets={"q": {"kind": "scores", "path": "a1-0.npz"}, "n": noise()})
    with pytest.raises(localopt.InputError, match=r"no trial of .* \(p \(epoch=1.*--trials"):
        localopt.compare(first, other)
    printed = cli("compare", first.folder, other.folder, "--trials", "p (epoch=1, seed=0)", "q").stdout
    assert re.search(r" 8 +0 +8 +0 ", printed)
    assert "share no counted sentence" in cli("compare", other.folder).stderr


def test_the_correlation_holds_length_fixed():
    random = np.random.default_rng(0)
    lengths = random.integers(5, 40, 3000)
    sentences = pd.DataFrame({"trial": "t", "n_words": lengths, "uas": random.normal(1 - lengths / 50, 0.05)})
    sentences["optima"] = 2 ** random.normal(lengths, 2)
    (row,) = correlations(sentences).itertuples()
    assert row.overall == pytest.approx(stats.spearmanr(sentences.uas, sentences.optima).statistic)
    assert row.overall < -0.9
    assert abs(row.length_fixed) < 0.05


def test_text_in_a_label_stays_text(tmp_path):
    name, texts = "=<i>&_$/%", ["=1+1 <script>", "[red]50% & $x$ \x1b[2J"]
    grid = {f"datasets.n.labels.{name}": texts, "seed": [0, 1]}
    config = write_config(tmp_path / "c.toml", datasets={"n": noise()}, sweep={"grid": grid})
    out = tmp_path / "out"
    printed = cli("run", config, "--out", out).stdout
    printed += cli("compare", out, "--out", out / "compared").stdout
    pages = (out / "report.html").read_text() + (out / "compared/comparison.html").read_text()
    assert "<script" not in pages
    assert "<i>" not in pages
    assert "\x1b" not in pages + printed
    assert texts[0] in html.unescape(pages)
    assert "[red]50%" in printed
    assert len(list(out.glob("exports/sweep_*"))) == 2
    assert pd.read_csv(out / "exports/groups.csv")[f"'{name}"][0] == f"'{texts[0]}"
    tables = (out / "exports/summary.tex").read_text() + (out / "compared/exports/pairs.tex").read_text()
    assert r"50\% \& \$x\$" in tables
    assert re.search(r"\\%\\\\\{\[\}[0-9.]+, [0-9.]+\]", tables)
    if shutil.which("pdflatex"):
        (tmp_path / "x.tex").write_text(
            r"\documentclass{article}\begin{document}" + tables + r"\end{document}"
        )
        assert (
            subprocess.run(
                ["pdflatex", "-halt-on-error", "x.tex"], cwd=tmp_path, capture_output=True
            ).returncode
            == 0
        )
