"""Means over sentences with their 95% intervals, built up as the sentences pass by."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from localopt.measures.base import Average
from localopt.measures.shares import Sums, share_interval

_LEAST_APART = 10
"""So many values must differ from a figure's floor, or a gap's 0, to show how far unseen values may lie."""

_UNSEEN_REACH = 20
"""With k values that differ from the floor, an unseen value may lie 1 + 20/k times as far as any of them."""

Renumbering = Callable[[np.ndarray], np.ndarray]


class Means:
    """Takes in sentences, each under a number such as its trial's, and gives the means for each number."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._slabs: list[np.ndarray] = []

    def add(
        self, numbers: np.ndarray, averages: Mapping[str, Average], whole_of: Renumbering | None = None
    ) -> None:
        """Take in some sentences' values. Sentences with the same number must be neighbours.

        Args:
            numbers: The number that each sentence is counted under.
            averages: The sentences' values, by the name of their mean.
            whole_of: Turns numbers into those of larger sets, under which the sentences are counted too.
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
        """Give a row for each `number` and `metric` that has values, with its `value` and `size`.

        The row also has the interval from `low` to `high`, and the metric's range from `least` to `most`.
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
    """Give a column for each number: what identifies the mean, its sums, and how far its values reach."""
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
    """Give the interval that a share would have, on a scale that spans the values that may still come.

    A share may be anywhere between 0 and 1. For any other figure the values that were seen have to show the
    span, and where they are too few, its interval stays open.
    """
    is_shown = (n_apart >= _LEAST_APART) & ~((least == 0) & (most == 1))
    reach = np.where(is_shown, furthest * (1 + _UNSEEN_REACH / np.maximum(n_apart, 1)), np.inf)
    origin = np.maximum(least, 0)
    bottom, top = np.maximum(least, origin - reach), np.minimum(most, origin + reach)
    is_open = np.isinf(top - bottom)
    bottom, top = np.where(is_open, 0, bottom), np.where(is_open, 1, top)
    low, high = (bottom + (top - bottom) * end for end in share_interval(sums.rescaled(bottom, top), tail))
    return np.where(is_open, least, low), np.where(is_open, most, high)
