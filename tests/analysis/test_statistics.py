"""On noise, a link is seldom claimed, and a real one is found."""

import numpy as np
import pandas as pd
import pytest

import localopt
from localopt.analysis.lengths import correlations
from tests.oracle import random_scores

RUNS = 1000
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


def test_files_without_ids_are_compared_by_position_only_where_that_is_sure(tmp_path):
    paths = tmp_path / "a.npz", tmp_path / "b.npz"
    for lengths, is_sure in (([5, 3, 8, 3, 6, 7, 4, 9], True), ([5] * 8, False)):
        for number, path in enumerate(paths):
            np.savez(path, *(random_scores(n, seed + number) for seed, n in enumerate(lengths)))
        if not is_sure:
            with pytest.raises(localopt.InputError, match="cannot show whether they are in the same order"):
                localopt.compare(*paths)
        assert localopt.compare(*paths, match="auto" if is_sure else "position").sentences[0] == 8
