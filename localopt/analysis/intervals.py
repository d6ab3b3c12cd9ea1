"""95% intervals for comparisons and for percentiles. They hold for few and for skewed sentences."""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from localopt.measures.shares import TAIL

LEAST_SENTENCES = 10
"""With fewer, the data cannot show how skewed the differences are."""
LEAST_DIFFERING = 6
"""If fewer sentences stand apart from the commonest difference, their spread says too little."""

_RESAMPLES = 2000
_CELLS_PER_BATCH = 40_000
"""So many fit in a processor's cache."""
_MOST_SENTENCES_KEPT = 10_000
"""The resamples of so many sentences take 20 MB. Those of more are drawn again for each interval."""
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
    """Give what `mean_and_error` would for each of the bootstrap's resamples of some values.

    Both follow from five sums over a resample, and those from how often it draws each value. The values
    should lie around 0, or the sums of their squares would lose digits.
    """
    size, weighted = len(values), weights * values
    terms = np.column_stack([weights, weighted, weights**2, weights * weighted, weighted**2])
    batches = _kept_resamples(size, seed) if size <= _MOST_SENTENCES_KEPT else _resamples(size, seed)
    w, wx, ww, wwx, wwxx = np.concatenate([times.astype(float) @ terms for times in batches]).T
    means = wx / w
    squares = np.maximum(wwxx - 2 * means * wwx + means**2 * ww, 0)
    return means, np.sqrt(squares * size / (size - 1)) / w


def _resamples(size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the bootstrap's resamples in batches. Each is a row that says how often it draws each value."""
    random, per_batch = np.random.default_rng(seed), max(_CELLS_PER_BATCH // size, 1)
    for start in range(0, _RESAMPLES, per_batch):
        drawn = random.integers(size, size=(min(per_batch, _RESAMPLES - start), size))
        cells = drawn + size * np.arange(len(drawn))[:, None]
        yield np.bincount(cells.ravel(), minlength=cells.size).astype(np.uint8).reshape(cells.shape)


@functools.lru_cache(maxsize=8)
def _kept_resamples(size: int, seed: int) -> list[np.ndarray]:
    """Draw the resamples once, since a comparison needs hundreds of intervals over equally many sentences."""
    return list(_resamples(size, seed))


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


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Give the weighted mean of some values, and its standard error as a ratio of two sums."""
    size, total = len(values), float(weights.sum())
    mean = float((values * weights).sum()) / total
    squares = (((values - mean) * weights) ** 2).sum()
    return mean, math.sqrt(squares * size / max(size - 1, 1)) / total


@functools.lru_cache(maxsize=1024)
def ranks_around(size: int, percent: int) -> tuple[int, int]:
    """Give the ranks, from 1, of the two values of a sample between which a percentile lies at 95%.

    Where the sample is too small to bound it, the rank is 0 or one more than the size.
    """

    def chance_of_at_most(n_below: int) -> float:
        return float(scipy.special.bdtr(n_below, size, percent / 100))

    low = bisect.bisect_right(range(size + 1), TAIL, key=chance_of_at_most)
    return low, bisect.bisect_left(range(size + 1), 1 - TAIL, key=chance_of_at_most) + 1
