"""This module computes means over sentences and their 95% intervals, a batch of sentences at a time."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from localopt.measures.base import Average
from localopt.measures.shares import Sums, share_interval

_LEAST_APART = 10
"""The fewest values that must differ from a metric's baseline for them to show how far unseen values lie.

The baseline is the metric's lowest possible value, or 0 if it can be negative. With fewer such values, the
interval allows for the metric's whole range.
"""

_UNSEEN_REACH = 20
"""The allowance that a mean's interval makes for values more extreme than any in the sample.

If k values differ from the metric's baseline, which is usually 0, an unseen value may lie 1 + 20/k times as
far from the baseline as the furthest of them.
"""

Renumbering = Callable[[np.ndarray], np.ndarray]
"""A function that maps the numbers of some sets of sentences to those of larger sets that contain them."""


class Means:
    """An accumulator of means and their 95% intervals, over numbered sets of sentences such as trials.

    It takes the sentences in batches, and keeps only their sums.
    """

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._slabs: list[np.ndarray] = []

    def add(
        self, numbers: np.ndarray, averages: Mapping[str, Average], whole_of: Renumbering | None = None
    ) -> None:
        """Add a batch of sentences' values to the means.

        Sentences that have the same number, such as that of their trial, must be next to each other.

        Args:
            numbers: For each sentence, the number of the set that it is averaged in.
            averages: The sentences' values, by the name of their mean.
            whole_of: A function from the sets' numbers to those of larger sets, in which the sentences are
                averaged too.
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
        """Return a row for each set of sentences, by its `number`, and each `metric` that has values in it.

        The row has the mean as `value`, the number of values as `size`, the 95% interval from `low` to
        `high`, and the metric's possible range from `least` to `most`.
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
    """Sum up one metric's known values for each numbered set of sentences, and return a column for each set.

    The 13 rows are the set's number, the metric's `code`, its `least`, `most` and `tail`, the six fields of
    `Sums`, how many values differ from the baseline, and the largest weighted distance from it. The baseline
    is `least`, or 0 if that is negative.
    """
    values = average.values[is_known]
    weights = np.ones(len(values)) if average.weights is None else average.weights[is_known]
    weighted, distances = weights * values, weights * np.abs(values - max(average.least, 0))
    starts = np.flatnonzero(np.diff(numbers, prepend=-1))
    terms = weights, weighted, weights**2, weights * weighted, weighted**2, distances > 0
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
    """Return the two ends of each mean's interval, by rescaling its values to lie between 0 and 1.

    A share is known to lie between 0 and 1. For any other metric, the range is judged from the sample:
    `n_apart` values differ from the baseline, which is usually 0, by at most `furthest`. If they are too few,
    the range is from `least` to `most`, and if that is unbounded, it is itself the interval.
    """
    is_shown = (n_apart >= _LEAST_APART) & ~((least == 0) & (most == 1))
    reach = np.where(is_shown, furthest * (1 + _UNSEEN_REACH / np.maximum(n_apart, 1)), np.inf)
    origin = np.maximum(least, 0)
    bottom, top = np.maximum(least, origin - reach), np.minimum(most, origin + reach)
    is_open = np.isinf(top - bottom)
    bottom, top = np.where(is_open, 0, bottom), np.where(is_open, 1, top)
    low, high = (bottom + (top - bottom) * end for end in share_interval(sums.rescaled(bottom, top), tail))
    return np.where(is_open, least, low), np.where(is_open, most, high)
