"""This module computes means over sentences and their 95% intervals, a batch of sentences at a time."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from localopt.measures.base import Average
from localopt.measures.shares import Sums, share_interval

_LEAST_APART = 10
"""The fewest nonzero values that a sample needs before a metric's range is estimated from the sample.

With fewer, the confidence interval of the mean assumes that the metric's whole possible range can occur. If
the metric's lowest possible value is positive, that value takes the place of zero.
"""

_UNSEEN_REACH = 20
"""The allowance that a mean's confidence interval makes for values more extreme than any in the sample.

Suppose that k sampled values are nonzero, and the largest magnitude is m. Unseen values are then assumed to
reach at most m * (1 + 20 / k). For a metric whose lowest possible value is positive, distances are measured
from that value instead of 0.
"""

Renumbering = Callable[[np.ndarray], np.ndarray]
"""A function that maps integer ids of sets of sentences to the ids of larger sets that contain them.

For example, it may map the id for a dataset's short sentences to the id for all its sentences.
"""


class Means:
    """An accumulator of per-sentence values, which yields their means with 95% confidence intervals.

    Sentences are added in batches, each with an integer id that says which set it is averaged in, such as the
    index of its trial. Only running sums are kept.
    """

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._slabs: list[np.ndarray] = []

    def add(
        self, numbers: np.ndarray, averages: Mapping[str, Average], whole_of: Renumbering | None = None
    ) -> None:
        """Add a batch of per-sentence values to the running means, which are kept for each set of sentences.

        Args:
            numbers: For each sentence, the integer id of its set, such as the index of its trial. Equal ids
                must be adjacent.
            averages: The sentences' values and weights for each metric, by name, such as "uas".
            whole_of: A function that maps each set's id to the id of a larger set. If it is given, the
                sentences are averaged in the larger sets too.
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
        """Return the accumulated means, in one row per pair of metric and set of sentences that has values.

        The columns are `number` (the set's id, such as a trial's index), `metric` (a name such as "uas"),
        `value` (the mean), `size` (how many values), `low` and `high` (the 95% interval), and `least` and
        `most` (the metric's possible range).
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
    """Return the sums that one metric's mean and confidence interval need, for each set of sentences.

    `average` holds the metric's per-sentence values, and `is_known` masks those that are not NaN. `numbers`
    holds the id of the set that each known value belongs to. `code` is the metric's integer id.

    The result has one column per set, and 13 rows: five that identify and describe the set and the metric,
    and eight that summarise the values.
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
    """Return the lower and upper ends of the confidence intervals of some means, given their `sums`.

    The method needs a finite range for the values. A proportion has the range 0 to 1. For other metrics, the
    range is estimated from the sample if enough values are away from the baseline, which is usually 0.
    Otherwise the whole possible range is used. If that range is infinite, it is returned as the interval.

    Args:
        sums: The weighted sums of the values and of their squares.
        n_apart: How many values differ from the baseline.
        furthest: The largest distance of a value from the baseline, scaled by the value's relative weight.
        least, most: The metric's possible range.
        tail: The allowed chance of missing the true mean on each side, such as 0.025.
    """
    is_shown = (n_apart >= _LEAST_APART) & ~((least == 0) & (most == 1))
    reach = np.where(is_shown, furthest * (1 + _UNSEEN_REACH / np.maximum(n_apart, 1)), np.inf)
    origin = np.maximum(least, 0)
    bottom, top = np.maximum(least, origin - reach), np.minimum(most, origin + reach)
    is_open = np.isinf(top - bottom)
    bottom, top = np.where(is_open, 0, bottom), np.where(is_open, 1, top)
    low, high = (bottom + (top - bottom) * end for end in share_interval(sums.rescaled(bottom, top), tail))
    return np.where(is_open, least, low), np.where(is_open, most, high)
