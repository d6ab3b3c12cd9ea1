"""This module computes means over sentences and their 95% intervals, a batch of sentences at a time."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from localopt.measures.base import Average
from localopt.measures.shares import Sums, share_interval

_LEAST_APART = 10
"""The fewest nonzero values that a sample needs, for a metric's range to be estimated from that sample.

The confidence interval of a mean needs a range for the values. With fewer nonzero values, it uses the whole
range that is possible in theory. (For a metric with a positive minimum, such as 1, read "nonzero" as "above
that minimum".)
"""

_UNSEEN_REACH = 20
"""A constant that sets how far unseen values are assumed to reach, in the confidence interval of a mean.

Suppose that a sample has k nonzero values, and their largest magnitude is m. Values outside the sample are
then assumed to be at most m * (1 + 20 / k) in magnitude. If the metric has a positive minimum, such as 1,
that minimum is first subtracted from the values.
"""

Renumbering = Callable[[np.ndarray], np.ndarray]
"""A function that takes the integer ids of some sets of sentences, and returns the id of a superset of each.

For example, it may map the id of "this dataset's short sentences" to the id of "all its sentences".
"""


class Means:
    """An accumulator that computes means of per-sentence values, with 95% confidence intervals.

    Sentences are added in batches, and only running sums are kept. Each sentence comes with an integer id,
    such as the index of its trial. A separate mean is computed for each id.
    """

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._slabs: list[np.ndarray] = []

    def add(
        self, numbers: np.ndarray, averages: Mapping[str, Average], whole_of: Renumbering | None = None
    ) -> None:
        """Add a batch of per-sentence values to the running means.

        Args:
            numbers: An integer id for each sentence, such as the index of its trial. Sentences with the same
                id are averaged together, and must be adjacent.
            averages: The sentences' values and weights, keyed by the name of the metric, such as "uas".
            whole_of: An optional function that maps each id to a second id, under which the sentence is
                averaged too. For example, a short sentence can also count towards the mean over all lengths.
        """
        for name, average in averages.items():
            is_known = ~np.isnan(average.values)
            if is_known.any():
                code = self._names.setdefault(name, len(self._names))
                sums = _sums_by_number(code, numbers[is_known], average, is_known)
                self._slabs.append(sums)
                if whole_of:
                    self._slabs.append(np.vstack([whole_of(sums[0].astype(int)), sums[1:]]))

    def frame(self) -> pd.DataFrame:
        """Return a DataFrame of means, with one row per pair of a metric and a group of sentences.

        `metric` names what was averaged, such as "uas". `number` identifies the group: for example, group 3
        may be the sentences of trial 3. `value` is the mean, and `size` is how many values were averaged.
        `low` and `high` are the ends of the confidence interval. `least` and `most` are the metric's lowest
        and highest possible values.
        """
        rows = np.hstack([np.empty((13, 0)), *self._slabs])
        rows = rows[:, np.lexsort(rows[1::-1])]
        starts = np.flatnonzero(np.diff(rows[:2], prepend=-1).any(axis=0))
        numbers, codes, least, most, tail = rows[:5, starts]
        *totals, n_apart = np.add.reduceat(rows[5:-1], starts, axis=1)
        sums, furthest = Sums(*totals), np.maximum.reduceat(rows[-1], starts)
        low, high = _interval(sums, n_apart, furthest * sums.size / sums.w, least, most, tail)
        value = sums.wx / sums.w
        columns = {
            "number": numbers.astype(int),
            "metric": np.array(list(self._names), str)[codes.astype(int)],
        }
        columns |= {"value": value, "size": sums.size, "least": least, "most": most}
        return pd.DataFrame(columns | {"low": np.minimum(low, value), "high": np.maximum(high, value)})


def _sums_by_number(code: int, numbers: np.ndarray, average: Average, is_known: np.ndarray) -> np.ndarray:
    """Reduce one metric's per-sentence values to the sums that are needed for means and confidence intervals.

    The result is a 2-D array. It has one column of sums for each set of sentences that is averaged together.

    Args:
        code: An integer that identifies the metric. It is copied into the result.
        numbers: For each value that is not NaN, the id of its set, such as the index of its trial.
        average: The values, with their weights and their possible range.
        is_known: A mask of the values that are not NaN.
    """
    values = average.values[is_known]
    weights = np.ones(len(values)) if average.weights is None else average.weights[is_known]
    weighted, distances = weights * values, weights * np.abs(values - max(average.least, 0))
    starts = np.flatnonzero(np.diff(numbers, prepend=-1))
    terms = weights, weighted, weights**2, weights * weighted, weighted**2, distances > 0
    # The rows are the set's id; the metric's code, least, most and tail; the six fields of `Sums`; how many
    # values differ from the baseline, max(least, 0); and the largest weighted distance from that baseline.
    return np.vstack(
        [
            numbers[starts],
            np.repeat([[code], [average.least], [average.most], [average.tail]], len(starts), axis=1),
            np.diff(starts, append=len(numbers)),
            *(np.add.reduceat(term, starts, dtype=float) for term in terms),
            np.maximum.reduceat(distances, starts),
        ]
    )


def _interval(
    sums: Sums,
    n_apart: np.ndarray,
    furthest: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    tail: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper ends of the confidence intervals of several means.

    Each argument has one entry per mean. A value's "baseline" is 0, or the metric's minimum if that is
    positive.

    Args:
        sums: The weighted sums of the values and of their squares.
        n_apart: How many values differ from the baseline.
        furthest: The largest distance of a value from the baseline, scaled by the value's relative weight.
        least, most: The metric's possible range.
        tail: The allowed chance of missing the true mean on each side, such as 0.025.
    """
    # The method needs a finite range for the values. A proportion has the range 0 to 1. For other metrics,
    # the range is estimated from the sample if enough values differ from the baseline. Otherwise the whole
    # possible range is used. If that range is infinite, it is returned as the interval.
    is_shown = (n_apart >= _LEAST_APART) & ~((least == 0) & (most == 1))
    reach = np.where(is_shown, furthest * (1 + _UNSEEN_REACH / np.maximum(n_apart, 1)), np.inf)
    origin = np.maximum(least, 0)
    bottom, top = np.maximum(least, origin - reach), np.minimum(most, origin + reach)
    is_open = np.isinf(top - bottom)
    bottom, top = np.where(is_open, 0, bottom), np.where(is_open, 1, top)
    low, high = (bottom + (top - bottom) * end for end in share_interval(sums.rescaled(bottom, top), tail))
    return np.where(is_open, least, low), np.where(is_open, most, high)
