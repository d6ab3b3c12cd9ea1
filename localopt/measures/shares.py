"""An interval for the mean of values between 0 and 1, which holds in about 95% of samples or more."""

from typing import Any, NamedTuple

import numpy as np
import scipy

TAIL = 0.025
"""The chance that a 95% interval lies above the true value, and likewise below it."""

CURVE_TAIL = TAIL / 2
"""The restarts curve is read at many points, so each of them may miss only half as often."""


class Sums(NamedTuple):
    """What an interval needs to know of some values x with weights w. Each field may be an array."""

    size: Any
    w: Any
    wx: Any
    ww: Any
    wwx: Any
    wwxx: Any

    @classmethod
    def unweighted(cls, size: Any, total: Any, squares: Any) -> "Sums":
        """Give the sums of values that all weigh the same, from their number, sum and sum of squares."""
        return cls(size, size, total, size, total, squares)

    def rescaled(self, zero: Any, one: Any) -> "Sums":
        """Give the sums of the same values on a scale whose 0 and 1 lie at these two numbers."""
        span = one - zero
        return self._replace(
            wx=(self.wx - zero * self.w) / span,
            wwx=(self.wwx - zero * self.ww) / span,
            wwxx=(self.wwxx - 2 * zero * self.wwx + zero**2 * self.ww) / span**2,
        )


def share_interval(sums: Sums, tail: Any = TAIL) -> tuple[np.ndarray, np.ndarray]:
    """Give the two ends of the interval for a weighted mean of values between 0 and 1.

    This is Gaffke's bound. It adds one value of average weight, at 0 for the lower end or at 1 for the upper,
    and takes a quantile of the mean under random weights. A beta distribution with the same two moments
    stands for that mean. For unweighted values that are all 0 or 1, it is the interval of Clopper and
    Pearson. Unlike a normal interval, it allows for rare values that a small sample has not shown.
    """
    return _quantile(sums, 0.0, tail), _quantile(sums, 1.0, 1 - tail)


def _quantile(sums: Sums, added_value: float, level: Any) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        added_weight = np.divide(sums.w, sums.size)
        total_weight = sums.w + added_weight
        mean = np.asarray((sums.wx + added_weight * added_value) / total_weight)
        spread = sums.wwxx - 2 * mean * sums.wwx + mean**2 * sums.ww
        spread = spread + (added_weight * (added_value - mean)) ** 2
        variance = spread / total_weight**2 * (sums.size + 1) / (sums.size + 2)
        concentration = mean * (1 - mean) / variance - 1
        quantile = scipy.special.betaincinv(mean * concentration, (1 - mean) * concentration, level)
    # No beta distribution has a variance of 0, or one as large as very unequal weights can give.
    fallback = np.where(variance > 0, added_value, mean)
    # The last digits of SciPy's result differ among machines, and tables must not.
    return np.where((variance > 0) & np.isfinite(quantile), quantile, fallback).round(9)
