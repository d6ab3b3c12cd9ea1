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
"""The fewest sentences for which a mean difference gets an interval.

Fewer sentences cannot show how skewed the differences are.
"""
LEAST_DIFFERING = 6
"""The fewest per-sentence differences that must be unequal to the commonest, for a confidence interval.

For example, if two parsers' difference in UAS is 0 on all but 5 sentences, the mean difference gets no
interval. So few sentences say too little about the spread.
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
"""How much a bootstrap confidence interval is widened, since small samples understate their skew.

Where the interval reaches a distance d beyond Student's t interval, it is extended by at most a further 1.2 *
d. The extension shrinks as the sample grows.
"""
_MANY_SENTENCES = 100
"""The sample size, in sentences, at which a bootstrap interval's extra width for skew is halved.

With n sentences, the extra width is scaled by 100 / (100 + n).
"""


class Interval(NamedTuple):
    """A mean with the two ends of its 95% interval, which are NaN if no interval can be given."""

    mean: float
    low: float = math.nan
    high: float = math.nan
    missing_because: str | None = None
    """The reason why the mean has no interval, in words for the user, or None."""


def paired_interval(differences: np.ndarray, weights: np.ndarray, seed: int) -> Interval:
    """Return the weighted mean of some per-sentence differences, with its 95% interval.

    The interval covers both Student's interval and the studentised bootstrap's, which reaches further on the
    side of a long tail.

    Args:
        differences: A difference for each sentence, with no NaN.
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
    """Return the weighted mean of per-sentence differences from repeated comparisons, with a 95% interval.

    A repetition, such as one with another seed, is a replicate. The interval combines a margin over sentences
    with Student's t margin over replicates, as the root of the sum of their squares. Both margins include the
    noise of single values, so the interval errs on the wide side.

    Args:
        differences: An array of shape (replicates, sentences), with NaN where a replicate lacks a sentence.
        weights: A weight for each sentence.
        seed: The seed of the bootstrap over sentences.
    """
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
    """Return why these per-sentence differences are too few or too alike for an interval, or else None."""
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
