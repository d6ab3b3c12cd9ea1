"""The intervals of the restarts curve and of `restarts_for_99` hold the true value."""

import numpy as np
import pytest
import scipy

from localopt.measures.search import restarts_needed
from localopt.measures.shares import CURVE_TAIL, Sums, share_interval
from localopt.trees.climbs import chance_to_miss, restart_steps
from tests.helpers import noise

CLIMBS, RUNS = 300, 300
POPULATIONS = {
    "mostly easy, with rare hard sentences": lambda random: np.where(
        random.random(5000) < 0.9, 1, random.beta(0.6, 2, 5000)
    ),
    "spread out": lambda random: random.beta(0.9, 0.5, 5000),
    "too hard for the climbs made": lambda random: random.beta(0.4, 2, 5000),
}
"""For each sentence, the chance that one climb finds its best tree."""


@pytest.mark.parametrize("size", [20, 300, 2000])
@pytest.mark.parametrize("population", POPULATIONS)
def test_the_intervals_hold_in_93_runs_of_100(population, size):
    random = np.random.default_rng(size)
    chances, steps = POPULATIONS[population](random), np.array(restart_steps(CLIMBS))
    curve = 1 - ((1 - chances[:, None]) ** np.arange(1, CLIMBS + 1)).mean(axis=0)
    needed = np.searchsorted(curve, 0.99) + 1
    found_by_successes = 1 - chance_to_miss(CLIMBS, np.arange(CLIMBS + 1)[:, None], steps)
    curve_holds, needed_holds = [], []
    for _ in range(RUNS):
        successes = random.binomial(CLIMBS, random.choice(chances, size))
        found = found_by_successes[successes]
        low, high = share_interval(
            Sums.unweighted(size, found.sum(axis=0), (found**2).sum(axis=0)), CURVE_TAIL
        )
        curve_holds.append((low - 1e-9 <= curve[steps - 1]) & (curve[steps - 1] <= high + 1e-9))
        row = restarts_needed(successes / CLIMBS, (successes > 0) * 1.0, np.array([CLIMBS]))
        needed_holds.append(row["restarts_for_99_low"] <= needed <= (row["restarts_for_99_high"] or np.inf))
    assert np.mean(curve_holds, axis=0).min() >= 0.93
    assert np.mean(needed_holds) >= 0.93


@pytest.mark.parametrize("successes", [0, 3, 20])
def test_for_successes_and_failures_it_is_the_exact_binomial_interval(successes):
    expected = scipy.stats.binomtest(successes, 20).proportion_ci(0.95)
    assert np.array(share_interval(Sums.unweighted(20, successes, successes))) == pytest.approx(
        expected, abs=1e-8
    )


def test_few_sentences_leave_the_top_open_and_many_close_it(run_here):
    datasets = {"few": noise(14, [3], signal=3.0), "many": noise(600, [3], signal=3.0)}
    run = run_here(datasets=datasets, search={"restarts": 50})
    few, many = run.summary.itertuples()
    assert run.summary.restarts_for_99_high.isna().tolist() == [True, False]
    assert few.restarts_for_99_low <= few.restarts_for_99
    assert many.restarts_for_99_low <= many.restarts_for_99 <= many.restarts_for_99_high
    curves = run.restarts
    assert curves.found_global.between(curves.found_global_ci_low, curves.found_global_ci_high + 1e-9).all()
