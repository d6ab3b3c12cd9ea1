"""The figures that a headline quotes, each with a 95% interval over both the sentences and the replicates."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from localopt.analysis.intervals import LEAST_SENTENCES, Interval, mean_and_error, replicate_margin, widened

_Z = 1.96
_STUDENT_CORRECTION = 3.0
"""Over the number of sentences, this brings the normal quantile up to about Student's."""

Statistic = Callable[[pd.DataFrame], Interval]
"""Gives a figure and its interval from the sentences of one trial."""


def over_replicates(statistic: Statistic, trials: Sequence[pd.DataFrame]) -> Interval:
    """The mean of a statistic over a group's trials."""
    intervals = [statistic(sentences) for sentences in trials]
    mean, low, high = np.mean([interval[:3] for interval in intervals], axis=0).tolist()
    if not math.isfinite(mean):
        return Interval(mean)
    if min(map(len, trials)) < LEAST_SENTENCES:
        return Interval(mean, missing_because=f"fewer than {LEAST_SENTENCES} sentences")
    return widened(Interval(mean, low, high), replicate_margin(np.array([own.mean for own in intervals])))


def direction(first: Interval, last: Interval) -> int:
    """1 or -1 where the intervals lie clear of each other, and else 0.

    This asks for more than a test of the difference would, which keeps a report with several headlines from
    finding a trend in noise.
    """
    if last.low > first.high:
        return 1
    return -1 if last.high < first.low else 0


def log2_percentile(percent: int) -> Statistic:
    """A percentile of the counts. Its interval, between two order statistics, suits any distribution."""

    def statistic(sentences: pd.DataFrame) -> Interval:
        size, share = len(sentences), percent / 100
        reach = _Z * math.sqrt(size * share * (1 - share))
        low_rank, high_rank = math.floor(size * share - reach), math.ceil(size * share + reach) + 1
        value = np.percentile(sentences.optima, percent, method="inverted_cdf")
        low = np.sort(sentences.optima_low)[low_rank - 1] if low_rank >= 1 else 1.0
        high = np.sort(sentences.optima_high)[high_rank - 1] if high_rank <= size else math.inf
        if not value:
            return Interval(-math.inf, -math.inf, -math.inf)
        return Interval(math.log2(value), math.log2(max(low, 1.0)), math.log2(high))

    return statistic


def multiple_optima(sentences: pd.DataFrame) -> Interval:
    """The share of sentences with more than one optimum. A lower bound of 1 may hide others."""
    surely, possibly = (sentences.optima > 1).mean(), (sentences.optima_high > 1).mean()
    return Interval(surely, _wilson(surely, len(sentences), -_Z), _wilson(possibly, len(sentences), _Z))


def accuracy(sentences: pd.DataFrame) -> Interval:
    judged = sentences.dropna(subset="uas") if "uas" in sentences else sentences.head(0)
    if judged.empty:
        return Interval(math.nan)
    mean, error = map(float, mean_and_error(judged.uas.to_numpy(float), judged.n_words.to_numpy(float)))
    margin = (_Z + _STUDENT_CORRECTION / len(judged)) * error
    return Interval(mean, mean - margin, mean + margin)


def _wilson(share: float, size: int, z: float) -> float:
    """One end of Wilson's interval for a share."""
    spread = math.sqrt(share * (1 - share) / size + z**2 / (4 * size**2))
    return (share + z**2 / (2 * size) + z * spread) / (1 + z**2 / size)
