"""95% intervals for comparisons and for percentiles. They hold for few and for skewed sentences."""

import bisect
import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from localopt.measures.shares import TAIL

LEAST_SENTENCES = 10
"""With fewer, the data cannot show how skewed the differences are."""
LEAST_DIFFERING = 6
"""If fewer sentences stand apart from the commonest difference, their spread says too little."""

_RESAMPLES = 2000
_CELLS_PER_BATCH = 2_000_000
_ROW_BY_ROW = "...i,...i"
"""For `einsum`: the dot product of each row with its counterpart."""
LEVEL = 0.95
_SMALL_SAMPLE_ALLOWANCE = 0.15
"""Over the number of sentences, this raises the nominal level, which few skewed differences fall short of."""
_SKEW_ALLOWANCE = 1.2
"""A sample understates its source's skew, so the bootstrap's reach beyond Student's grows by this share."""
_MANY_SENTENCES = 100
"""From about so many sentences on, that allowance fades."""


class Interval(NamedTuple):
    mean: float
    low: float = math.nan
    high: float = math.nan
    missing_because: str | None = None
    """Why there is no interval, if there is none."""


def paired_interval(differences: np.ndarray, weights: np.ndarray, seed: int) -> Interval:
    """The weighted mean of some differences, with its 95% interval.

    The interval covers both Student's and the studentised bootstrap's, which reaches further on the side of
    a long tail.

    Args:
        differences: One for each sentence, with no NaN.
        weights: Of the same shape, such as each sentence's number of words.
        seed: For the bootstrap.
    """
    size = len(differences)
    if not size:
        return Interval(math.nan)
    mean, error = map(float, mean_and_error(differences, weights))
    obstacle = obstacle_to_interval(differences)
    if obstacle:
        return Interval(mean, missing_because=obstacle)

    def studentised(indices: np.ndarray, axis: int = -1) -> np.ndarray:
        means, errors = mean_and_error(differences[indices], weights[indices])
        # A resample of one repeated value has no spread of its own.
        return (means - mean) / np.maximum(errors, error / size)

    level = LEVEL + _SMALL_SAMPLE_ALLOWANCE / size
    pivots = scipy.stats.bootstrap(
        (np.arange(size),),
        studentised,
        n_resamples=_RESAMPLES,
        batch=max(_CELLS_PER_BATCH // size, 1),
        confidence_level=level,
        method="percentile",
        rng=np.random.default_rng(seed),
    ).confidence_interval
    student = student_quantile(size, level)
    stretch = 1 + _SKEW_ALLOWANCE * _MANY_SENTENCES / (_MANY_SENTENCES + size)
    below, above = (student + stretch * max(reach - student, 0) for reach in (pivots.high, -pivots.low))
    return Interval(mean, mean - below * error, mean + above * error)


def pooled_interval(differences: np.ndarray, weights: np.ndarray, seed: int) -> Interval:
    """The mean difference over replicates, with a 95% interval that allows for both them and the sentences.

    Student's margin over the replicates' means and the margin over the sentences' means add in quadrature.
    Noise that is peculiar to one sentence in one replicate is in both, so the interval errs on the wide side.

    Args:
        differences: Of shape (replicates, sentences), with NaN where a replicate lacks a sentence.
        weights: One for each sentence.
        seed: For the bootstrap.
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
    """How many standard errors an interval of a mean reaches to each side. NaN for a single value."""
    return scipy.special.stdtrit(size - 1, (1 + level) / 2)


def obstacle_to_interval(differences: np.ndarray) -> str | None:
    """Why these differences cannot carry an interval, if they cannot."""
    if len(differences) < LEAST_SENTENCES:
        return f"fewer than {LEAST_SENTENCES} sentences"
    _, times = np.unique(differences.round(12), return_counts=True)
    if len(differences) - times.max() < LEAST_DIFFERING:
        return f"the difference is the same in all but fewer than {LEAST_DIFFERING} sentences"
    return None


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean along the last axis, and its standard error as a ratio of two sums."""
    size, total = values.shape[-1], weights.sum(axis=-1)
    mean = np.einsum(_ROW_BY_ROW, values, weights) / total
    residuals = values - mean[..., None]
    residuals *= weights
    squares = np.einsum(_ROW_BY_ROW, residuals, residuals)
    return mean, np.sqrt(squares * size / max(size - 1, 1)) / total


@functools.lru_cache(maxsize=1024)
def ranks_around(size: int, percent: int) -> tuple[int, int]:
    """Give the ranks, from 1, of the two values of a sample between which a percentile lies at 95%.

    Where the sample is too small to bound it, the rank is 0 or one more than the size.
    """

    def chance_of_at_most(n_below: int) -> float:
        return float(scipy.special.bdtr(n_below, size, percent / 100))

    low = bisect.bisect_right(range(size + 1), TAIL, key=chance_of_at_most)
    return low, bisect.bisect_left(range(size + 1), 1 - TAIL, key=chance_of_at_most) + 1
