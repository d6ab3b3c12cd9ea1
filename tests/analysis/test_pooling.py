"""Conclusions that allow for both the replicates and the sentences."""

import re

import numpy as np
import pytest

import localopt
from localopt.analysis.intervals import pooled_interval
from tests.helpers import cli, noise, write_scores


@pytest.mark.parametrize(("of_seeds", "of_sentences"), [(1, 1), (1, 0.2), (0.1, 2)])
def test_the_pooled_interval_holds_the_truth_93_times_in_100(of_seeds, of_sentences):
    random, held = np.random.default_rng(0), []
    for seed in range(400):
        differences = 0.5 + random.normal(0, of_seeds, (3, 1)) + random.normal(0, of_sentences, 30)
        interval = pooled_interval(differences + random.normal(0, 1, (3, 30)), np.ones(30), seed)
        held.append(interval.low <= 0.5 <= interval.high)
    assert np.mean(held) >= 0.93


def test_the_terminal_has_a_row_for_each_group(run_here):
    sweep = {"grid": {"datasets.n.signal": [0.0, 3.0], "seed": [0, 1, 2]}}
    run = run_here(datasets={"n": noise(30, [3])}, sweep=sweep)
    printed = cli("run", run.folder / "config.toml", "--out", run.folder, "--no-report").stdout
    for signal, uas in run.summary.groupby("signal").uas.mean().items():
        assert re.search(rf"n, signal {signal} +30 +{uas:.1%}", printed)
    assert printed.splitlines()[-1].endswith(f"localopt show {run.folder} --hardest")


def test_compare_pools_the_seeds_unless_told_not_to(run_here):
    sweep = {"grid": {"datasets.n.root_bias": [0.0, -3.0], "seed": [0, 1, 2]}}
    run = run_here(datasets={"n": noise(12, [7])}, sweep=sweep)
    singles, (pooled,) = localopt.compare(run), localopt.compare(run, pool=True).itertuples()
    assert len(singles) == pooled.replicates == 3
    assert pooled.trial_b == "n (root_bias=-3.0)"
    assert 0 < pooled.log2_ratio_low < pooled.log2_ratio == pytest.approx(singles.log2_ratio.mean())
    assert cli("compare", run.folder).stdout.count("0.0 → -3.0") == 1
    assert cli("compare", run.folder, "--no-pool").stdout.count("0.0 → -3.0") == 3


def test_uas_without_punctuation_leaves_out_the_words_tagged_so(tmp_path, run_here):
    best = localopt.best_tree(write_scores(tmp_path / "x.npz", [4])["s0"])
    rows = (f"{n}\tw\t_\t{'PUNCT' if n > 2 else 'X'}\t_\t_\t{n - 1}\t_\t_\t_\n" for n in range(1, 5))
    (tmp_path / "g.conllu").write_text("".join(rows))
    run = run_here(
        datasets={"p": {"kind": "scores", "path": "x.npz", "gold": "g.conllu"}, "n": noise(1, [3])}
    )
    assert run.sentences.uas_without_punctuation[0] == np.mean(best[1:3] == [0, 1])
    assert run.summary.uas_without_punctuation.isna().tolist() == [False, True]
