"""This module computes 95% intervals for paired differences and for percentiles.

They are made to hold even where there are few sentences, or the values are skewed.
"""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from localopt.measures.shares import TAIL

LEAST_SENTENCES = 10
"""The fewest sentences needed to give a confidence interval for the mean difference between two trials.

A smaller sample cannot show how skewed the per-sentence differences are.
"""
LEAST_DIFFERING = 6
"""The fewest sentences that must depart from the commonest value, for a mean to get a confidence interval.

For example, suppose that two parsers' difference in UAS is 0 on all but 5 sentences. The mean difference then
gets no interval, because 5 sentences say too little about the spread.
"""

_RESAMPLES = 2000
_CELLS_PER_BATCH = 40_000
"""The number of random draws in one batch of bootstrap resamples, chosen to fit in a processor's cache."""
_MOST_SENTENCES_KEPT = 10_000
"""The largest sample, in sentences, whose bootstrap resamples are cached. At this size they take 20 MB.

For a larger sample, the resamples are drawn again for each confidence interval.
"""
LEVEL = 0.95
_SMALL_SAMPLE_ALLOWANCE = 0.15
"""A correction for small samples: with n sentences, the bootstrap's confidence level is 0.95 + 0.15 / n.

Without it, an interval from a few skewed values would cover the true mean in fewer than 95% of samples.
"""
_SKEW_ALLOWANCE = 1.2
"""A factor for widening a bootstrap confidence interval, because small samples understate their skew.

Suppose that one end of the bootstrap interval lies a distance d outside Student's t interval. That end is
then moved further out, by at most 1.2 * d. Larger samples are widened less.
"""
_MANY_SENTENCES = 100
"""A sample size, in sentences, that sets how fast a small-sample correction fades.

Bootstrap confidence intervals are widened, because small samples understate their skew. With n sentences, the
added width is multiplied by 100 / (100 + n).
"""


class Interval(NamedTuple):
    """A mean with the two ends of its 95% interval, which are NaN if no interval can be given."""

    mean: float
    low: float = math.nan
    high: float = math.nan
    missing_because: str | None = None
    """The reason why the mean has no interval, in words for the user, or None."""


def paired_interval(differences: np.ndarray, weights: np.ndarray, seed: int) -> Interval:
    """Return the weighted mean of some per-sentence differences, with its 95% confidence interval.

    The interval contains both Student's t interval and the studentised bootstrap interval. The bootstrap
    makes it wider on the side where the differences have a long tail.

    Args:
        differences: A difference for each sentence, such as in two parsers' UAS. None may be NaN.
        weights: A weight for each sentence, such as its number of words.
        seed: The seed of the bootstrap.
    """
    size = len(differences)
    if not size:
        return Interval(math.nan)
    mean, error = mean_and_error(differences, weights)
    obstacle = obstacle_to_interval(differences)
    if obstacle:
        return Interval(mean, missing_because=obstacle)

    shifts, errors = _resampled(differences - mean, weights, seed)
    pivots = shifts / np.maximum(errors, error / size)  # A resample of one repeated value has no spread.
    level = LEVEL + _SMALL_SAMPLE_ALLOWANCE / size
    lowest, highest = np.quantile(pivots, [(1 - level) / 2, (1 + level) / 2])
    student = student_quantile(size, level)
    stretch = 1 + _SKEW_ALLOWANCE * _MANY_SENTENCES / (_MANY_SENTENCES + size)
    below, above = (student + stretch * max(reach - student, 0) for reach in (highest, -lowest))
    return Interval(mean, mean - below * error, mean + above * error)


def _resampled(values: np.ndarray, weights: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean of `values` and its standard error, for each bootstrap resample.

    The values should be centred near 0, or the sums of their squares would lose precision.
    """
    size, weighted = len(values), weights * values
    # The mean and its error follow from five sums, which need only how often a resample draws each value.
    terms = np.column_stack([weights, weighted, weights**2, weights * weighted, weighted**2])
    batches = _kept_resamples(size, seed) if size <= _MOST_SENTENCES_KEPT else _resamples(size, seed)
    w, wx, ww, wwx, wwxx = np.concatenate([times.astype(float) @ terms for times in batches]).T
    means = wx / w
    squares = np.maximum(wwxx - 2 * means * wwx + means**2 * ww, 0)
    return means, np.sqrt(squares * size / (size - 1)) / w


def _resamples(size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield bootstrap resamples of `size` values in batches.

    Each resample is a row that says how often each value is drawn.
    """
    random, per_batch = np.random.default_rng(seed), max(_CELLS_PER_BATCH // size, 1)
    for start in range(0, _RESAMPLES, per_batch):
        drawn = random.integers(size, size=(min(per_batch, _RESAMPLES - start), size))
        cells = drawn + size * np.arange(len(drawn))[:, None]
        yield np.bincount(cells.ravel(), minlength=cells.size).astype(np.uint8).reshape(cells.shape)


@functools.lru_cache(maxsize=8)
def _kept_resamples(size: int, seed: int) -> list[np.ndarray]:
    """Return and cache bootstrap resamples of `size` values, as a list of arrays with one row per resample.

    A row says how often each value is drawn. The cache helps because a comparison of trials needs hundreds of
    confidence intervals for the same sample size.
    """
    return list(_resamples(size, seed))


def pooled_interval(differences: np.ndarray, weights: np.ndarray, seed: int) -> Interval:
    """Return the weighted mean of per-sentence differences between two parsers, with a 95% interval.

    The comparison may have been repeated, for example with several training seeds. The interval allows for
    variation both among the sentences and among the repetitions, and errs on the wide side.

    Args:
        differences: An array of shape (repetitions, sentences), with NaN where a repetition lacks a sentence.
        weights: A weight for each sentence.
        seed: The seed of the bootstrap over sentences.
    """
    # A margin over sentences is combined with Student's t margin over repetitions (replicates), as the root
    # of the sum of their squares. Both include the noise of single values, which is thus counted twice.
    is_known = ~np.isnan(differences)
    replicates, sentences = is_known.any(axis=1), is_known.any(axis=0)
    differences, weights = differences[replicates][:, sentences], weights[sentences]
    if not differences.size:
        return Interval(math.nan)
    over_sentences = paired_interval(np.nanmean(differences, axis=0), weights, seed)
    if len(differences) == 1 or over_sentences.missing_because:
        return over_sentences
    means = np.nansum(differences * weights, axis=1) / (~np.isnan(differences) * weights).sum(axis=1)
    margin = float(student_quantile(len(means)) * means.std(ddof=1) / math.sqrt(len(means)))
    mean, low, high, _ = over_sentences
    return Interval(mean, mean - math.hypot(mean - low, margin), mean + math.hypot(high - mean, margin))


def student_quantile(size: Any, level: float = LEVEL) -> Any:
    """Return how many standard errors Student's interval reaches on each side of a mean of `size` values.

    The result is NaN for a single value.
    """
    return scipy.special.stdtrit(size - 1, (1 + level) / 2)


def obstacle_to_interval(differences: np.ndarray) -> str | None:
    """Return the reason why the mean of `differences` can have no confidence interval, or None if it can.

    The reason is a message which says that there are too few values, or that nearly all of them are equal.
    """
    if len(differences) < LEAST_SENTENCES:
        return f"fewer than {LEAST_SENTENCES} sentences"
    _, times = np.unique(differences.round(12), return_counts=True)
    if len(differences) - times.max() < LEAST_DIFFERING:
        return f"fewer than {LEAST_DIFFERING} sentences have a difference other than the commonest one"
    return None


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the weighted mean of some values, and its standard error as a ratio estimator."""
    size, total = len(values), float(weights.sum())
    mean = float((values * weights).sum()) / total
    squares = (((values - mean) * weights) ** 2).sum()
    return mean, math.sqrt(squares * size / max(size - 1, 1)) / total


@functools.lru_cache(maxsize=1024)
def ranks_around(size: int, percent: int) -> tuple[int, int]:
    """Return the ranks of the two values in a sorted sample that form a 95% interval for a percentile.

    Ranks count from 1. If the sample is too small to bound the percentile on one side, that rank is 0 or
    `size + 1`.
    """

    def chance_of_at_most(n_below: int) -> float:
        return float(scipy.special.bdtr(n_below, size, percent / 100))

    low = bisect.bisect_right(range(size + 1), TAIL, key=chance_of_at_most)
    return low, bisect.bisect_left(range(size + 1), 1 - TAIL, key=chance_of_at_most) + 1
