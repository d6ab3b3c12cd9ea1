"""Comparisons claim only what their data can carry, and only about sentences that are the same."""

import numpy as np
import pandas as pd
import pytest
import scipy

import localopt
from localopt.analysis.intervals import _resampled, mean_and_error, paired_interval
from localopt.report.exports import as_csv
from tests.helpers import cli, noise

# How to draw some differences, and their true mean.
DIFFERENCES = {
    "normal": (lambda random, size: random.normal(size=size), 0.0),
    "exponential": (lambda random, size: random.exponential(size=size), 1.0),
    "log-normal": (lambda random, size: random.lognormal(size=size), np.exp(0.5)),
    "mostly zero": (lambda random, size: (random.random(size) < 0.1) * random.normal(1, 1, size), 0.1),
}


WITH_INTERVALS = [
    (kind, size) for kind in DIFFERENCES for size in (10, 20, 200) if kind != "mostly zero" or size > 50
]


@pytest.mark.parametrize(("kind", "size"), WITH_INTERVALS)
def test_at_most_7_in_100_intervals_miss(kind, size):
    (draw, truth), random = DIFFERENCES[kind], np.random.default_rng(size)
    intervals = [paired_interval(draw(random, size), np.ones(size), seed) for seed in range(300)]
    assert np.mean([interval.low <= truth <= interval.high for interval in intervals]) >= 0.93


@pytest.mark.parametrize("size", [10, 333, 10_001])
def test_the_resamples_are_those_of_a_plain_bootstrap(size):
    random = np.random.default_rng(size)
    values, weights = random.lognormal(size=size) - 1.6, random.integers(1, 60, size).astype(float)
    plain = scipy.stats.bootstrap(
        (values, weights),
        mean_and_error,
        paired=True,
        vectorized=False,
        n_resamples=50,
        method="percentile",
        rng=np.random.default_rng(7),
    )
    found = np.array(_resampled(values, weights, seed=7))
    np.testing.assert_allclose(found[:, :50], plain.bootstrap_distribution, rtol=1e-9)


@pytest.mark.parametrize(
    ("differences", "reason"),
    [(np.arange(9.0), "fewer than 10"), (np.arange(50.0).clip(44), "fewer than 6")],
)
def test_differences_that_cannot_carry_an_interval_get_the_reason(differences, reason):
    interval = paired_interval(differences, np.ones(len(differences)), seed=0)
    assert np.isnan(interval.low)
    assert reason in interval.missing_because


def test_two_sentences_get_no_interval_and_the_reason(run_here):
    run = run_here(datasets={"a": noise(2, [9]), "b": noise(2, [9], root_bias=-3.0)})
    (pair,) = localopt.compare(run).itertuples()
    assert np.isnan(pair.log2_ratio_low)
    assert "fewer than 10 sentences" in pair.no_interval
    printed = cli("compare", run.folder).stdout
    assert "An interval needs 10 sentences" in printed
    assert "[" not in printed


def test_the_interval_of_a_share_stays_within_0_and_1(run_here):
    run = run_here(datasets={"n": noise(2, [3])}, search={"restarts": 3}, sweep={"grid": {"seed": [0, 1]}})
    shares = run.groups[run.groups.metric.isin(["uas", "climb_success_rate", "root_is_best_head"])]
    assert shares.low.min() == 0
    assert shares.high.max() == 1


def test_random_runs_of_other_sizes_pair_the_same_matrices(run_here):
    first = run_here("a", datasets={"n": noise(100, [8, 12])})
    second = run_here("b", datasets={"n": noise(105, [8, 12])})
    reordered = run_here("c", datasets={"n": noise(100, [12, 5])})
    assert localopt.compare(first, second)[["sentences", "equal"]].values.tolist() == [[200, 200]]
    assert localopt.compare(first, reordered)[["sentences", "equal"]].values.tolist() == [[100, 100]]


def test_a_formula_stays_text_in_a_column_of_any_type():
    assert as_csv(pd.DataFrame({"text": pd.Series(["=1+1", None], dtype=object), "n": [-1, 2]})).startswith(
        "text,n\n'=1+1,-1\n"
    )
