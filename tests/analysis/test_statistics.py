"""On noise, a finding is seldom claimed, and an interval holds. A real difference is told."""

import numpy as np
import pandas as pd
import pytest

import localopt
from localopt.analysis import headline
from localopt.analysis.lengths import correlations, shared_growth
from localopt.report.findings import findings
from localopt.report.results import Results
from localopt.store.tables import Tables
from tests.helpers import noise
from tests.oracle import random_scores

RUNS = 1000
STATISTICS = {
    "median": headline.log2_median,
    "several": headline.multiple_optima,
    "uas": headline.accuracy,
    "success": headline.climb_success,
}
at_every_size = pytest.mark.parametrize("size", [10, 20, 200])


def sentences(random, size, rare_failures=True):
    """Counts and accuracy that are skewed as real ones are."""
    n_words = random.geometric(0.1, size) + 1.0
    optima = np.round(2 ** (random.random(size) ** 3 * n_words / 2))
    skill = np.where(random.random(size) < 0.1, 0.2, 0.95) if rare_failures else random.beta(6, 2, size)
    columns = {"n_words": n_words, "uas": random.binomial(n_words.astype(int), skill) / n_words}
    return (
        columns
        | dict.fromkeys(["optima", "optima_low", "optima_high"], optima)
        | {"climb_success_rate": skill**4}
    )


@at_every_size
@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("rare_failures", [False, True])
def test_a_headlines_interval_holds_93_times_in_100(name, size, rare_failures):
    random = np.random.default_rng(size)
    truth = STATISTICS[name](sentences(random, 200_000, rare_failures), 0.95).mean
    intervals = [
        headline.over_replicates(STATISTICS[name], [sentences(random, size, rare_failures)])
        for _ in range(RUNS)
    ]
    assert np.mean([own.low <= truth <= own.high for own in intervals]) >= 0.93


@at_every_size
@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize(("n_groups", "replicates"), [(2, 1), (2, 3), (10, 1)])
def test_groups_of_noise_are_seldom_said_to_differ(name, size, n_groups, replicates):
    random, level, claims = np.random.default_rng(size), headline.level_among(n_groups), []
    for _ in range(RUNS // 10):
        groups = ([sentences(random, size) for _ in range(replicates)] for _ in range(n_groups))
        intervals = [headline.over_replicates(STATISTICS[name], trials, level) for trials in groups]
        claims.append(any(headline.direction(one, other) for one in intervals for other in intervals))
    assert np.mean(claims) <= 0.07


@at_every_size
@pytest.mark.parametrize("n_lengths", [1, 3, 30])
@pytest.mark.parametrize("n_trials", [1, 6])
def test_a_link_is_seldom_found_in_noise(size, n_lengths, n_trials):
    random = np.random.default_rng(size)

    def trial(number):
        frame = pd.DataFrame(sentences(random, size) | {"trial": number})
        return frame.assign(n_words=random.integers(n_lengths, size=size), uas=random.permutation(frame.uas))

    claims = [
        correlations(pd.concat(map(trial, range(n_trials)), ignore_index=True)).is_clear.any()
        for _ in range(RUNS // 10)
    ]
    assert np.mean(claims) <= 0.07


def test_a_real_link_is_found():
    frame = pd.DataFrame(sentences(np.random.default_rng(0), 200) | {"trial": 0})
    frame["uas"] -= 0.3 * (frame.optima > 1)
    assert correlations(frame).is_clear.all()


def test_growth_is_compared_at_the_same_lengths():
    """The second trial grows faster at every length, but has only short sentences, where growth is slow."""
    n_words = np.array([*range(2, 30), *range(2, 8)])
    place = (np.arange(len(n_words)) >= 28).astype(int)
    frame = pd.DataFrame(
        {"place": place, "n_words": n_words, "optima": 2 ** (n_words**2 / (40 - 10 * place))}
    )
    (first, second), lengths = shared_growth(frame.assign(status="exact"))
    assert lengths == list(range(2, 8))
    assert first < second


def findings_of(run):
    return " ".join(findings(Results(Tables.open(run.folder))))


def test_a_clear_difference_between_datasets_is_a_headline(run_here):
    datasets = {f"d{number}": noise(30, [8], signal=4.0 * (number == 1)) for number in range(8)}
    assert "UAS is clearly higher in d1, at" in findings_of(run_here(datasets=datasets))


def test_a_lower_bound_has_no_top(run_here):
    run = run_here(datasets={"n": noise(10, [9], second_order_weight=1.0)}, count={"max_states": 1})
    assert "or more) local optima" in findings_of(run)


def test_what_is_said_of_a_single_root_depends_on_the_data(tmp_path, run_here):
    chain = np.where(np.eye(13, k=1), 2.5, -np.inf)
    np.savez(tmp_path / "x.npz", *[chain] * 10)
    datasets = {"near": {"kind": "tight", "lengths": list(range(10, 20))}}
    assert "lie near the bound" in findings_of(run_here("a", datasets=datasets, count={"single_root": True}))
    far = run_here("b", datasets={"far": {"kind": "scores", "path": "x.npz"}}, count={"single_root": True})
    assert "lie near the bound" not in findings_of(far)


def test_files_without_ids_are_compared_by_position_only_where_that_is_sure(tmp_path):
    paths = tmp_path / "a.npz", tmp_path / "b.npz"
    for lengths, is_sure in (([5, 3, 8, 3, 6, 7, 4, 9], True), ([5] * 8, False)):
        for number, path in enumerate(paths):
            np.savez(path, *(random_scores(n, seed + number) for seed, n in enumerate(lengths)))
        if not is_sure:
            with pytest.raises(localopt.InputError, match="cannot show whether they are in the same order"):
                localopt.compare(*paths)
        assert localopt.compare(*paths, match="auto" if is_sure else "position").sentences[0] == 8
