"""The figures that a headline quotes, each with an interval over both the sentences and the replicates."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy

from localopt.analysis.intervals import (
    LEAST_SENTENCES,
    LEVEL,
    Interval,
    mean_and_error,
    replicate_margin,
    student_quantile,
    widened,
)

Sentences = Mapping[str, np.ndarray]
"""Some columns of one trial's sentences, as floats with no NaN."""

Statistic = Callable[[Sentences, float], Interval]
"""Gives a figure, and its interval at a level such as 0.95."""


def over_replicates(statistic: Statistic, trials: Sequence[Sentences], level: float = LEVEL) -> Interval:
    """The mean of a statistic over a group's trials, none of which is empty."""
    intervals = [statistic(sentences, level) for sentences in trials]
    mean, low, high = np.mean([interval[:3] for interval in intervals], axis=0).tolist()
    if not math.isfinite(mean):
        return Interval(mean)
    if min(len(sentences["n_words"]) for sentences in trials) < LEAST_SENTENCES:
        return Interval(mean, missing_because=f"fewer than {LEAST_SENTENCES} sentences")
    margin = replicate_margin(np.array([own.mean for own in intervals]), level)
    return widened(Interval(mean, low, high), margin)


def level_among(n_groups: int) -> float:
    """The level at which intervals must lie apart, so that no two of many groups do so by chance."""
    return 1 - (1 - LEVEL) / max(n_groups / 2, 1)


def direction(first: Interval, last: Interval) -> int:
    """1 or -1 where the intervals lie clear of each other, and else 0."""
    if last.low > first.high:
        return 1
    return -1 if last.high < first.low else 0


def log2_median(sentences: Sentences, level: float) -> Interval:
    """The median count. Its interval, between two order statistics, suits any distribution."""
    size, tail = len(sentences["optima"]), (1 - level) / 2
    ends = [0.0, math.inf]
    if 0.5**size <= tail:
        n_outside = math.floor(scipy.special.bdtrik(tail, size, 0.5))
        ends = [
            np.sort(sentences["optima_low"])[n_outside],
            np.sort(sentences["optima_high"])[-1 - n_outside],
        ]
    median = np.sort(sentences["optima"])[(size - 1) // 2]
    value, low, high = (math.log2(count) if count else -math.inf for count in (median, *ends))
    return Interval(value, low, high)


def multiple_optima(sentences: Sentences, level: float) -> Interval:
    """The share of sentences with several optima, by Clopper and Pearson.

    A lower bound of 1 may hide others.
    """
    size, tail = len(sentences["optima"]), (1 - level) / 2
    surely, possibly = int((sentences["optima"] > 1).sum()), int((sentences["optima_high"] > 1).sum())
    low = scipy.special.betaincinv(surely, size - surely + 1, tail) if surely else 0.0
    high = scipy.special.betaincinv(possibly + 1, size - possibly, 1 - tail) if possibly < size else 1.0
    return Interval(surely / size, low, high)


def accuracy(sentences: Sentences, level: float) -> Interval:
    return _mean_share(sentences["uas"], sentences["n_words"], level)


def climb_success(sentences: Sentences, level: float) -> Interval:
    rates = sentences["climb_success_rate"]
    return _mean_share(rates, np.ones(len(rates)), level)


def _mean_share(shares: np.ndarray, weights: np.ndarray, level: float) -> Interval:
    """Student's interval, with one more sentence at 0 for its low end and one at 1 for its high end.

    A few sentences often miss the rare, long one that goes all wrong, and their spread then says nothing of
    it.
    """
    padded_weights = np.append(weights, np.average(weights, weights=weights))
    reach = student_quantile(len(padded_weights), level)
    (lower, lower_error), (upper, upper_error) = (
        mean_and_error(np.append(shares, extreme), padded_weights) for extreme in (0.0, 1.0)
    )
    mean = np.average(shares, weights=weights)
    return Interval(float(mean), float(lower - reach * lower_error), float(upper + reach * upper_error))
