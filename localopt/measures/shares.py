"""This module computes a 95% interval for the mean of values between 0 and 1.

The interval holds the true mean in about 95% of samples or more.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

TAIL = 0.025
"""The chance that a 95% interval lies wholly above the true value, and likewise wholly below it."""

CURVE_TAIL = TAIL / 2
"""The allowed chance of missing on each side, for a confidence interval on hill climbing's success rate.

It is half of the usual 0.025, because the rate is reported at many numbers of restarts at once. As a
result, it takes 437 sentences to show a rate of 99%, since 0.99 ** 437 is just below 0.0125.
"""


class Sums(NamedTuple):
    """The sums over some values x with weights w, from which their mean and its interval are computed.

    `size` is the number of values. Every other name spells the product that is summed, so `wwx` is the sum of
    w * w * x. Each field may be an array, with an entry for each of several means.
    """

    size: Any
    w: Any
    wx: Any
    ww: Any
    wwx: Any
    wwxx: Any

    @classmethod
    def unweighted(cls, size: Any, total: Any, squares: Any) -> "Sums":
        """Return the sums for values that all have weight 1, from their number, sum and sum of squares."""
        return cls(size, size, total, size, total, squares)

    def rescaled(self, zero: Any, one: Any) -> "Sums":
        """Return the sums of the values after a linear rescaling that maps `zero` to 0 and `one` to 1."""
        span = one - zero
        return self._replace(
            wx=(self.wx - zero * self.w) / span,
            wwx=(self.wwx - zero * self.ww) / span,
            wwxx=(self.wwxx - 2 * zero * self.wwx + zero**2 * self.ww) / span**2,
        )


def share_interval(sums: Sums, tail: Any = TAIL) -> tuple[np.ndarray, np.ndarray]:
    """Return the two ends of a confidence interval for a weighted mean of values between 0 and 1.

    `sums` holds the weighted sums of the values and their squares. `tail` is the allowed chance of missing on
    each side.

    The method is Gaffke's bound. Unlike a normal interval, it allows for rare values that a small sample has
    not shown. For unweighted values that are all 0 or 1, it equals the Clopper-Pearson interval.
    """
    return _quantile(sums, 0.0, tail), _quantile(sums, 1.0, 1 - tail)


def _quantile(sums: Sums, added_value: float, level: Any) -> np.ndarray:
    """Return one end of Gaffke's confidence interval for a mean of values between 0 and 1.

    `sums` summarises the sample. One more value of average weight, `added_value`, joins it: 0 for the lower
    end, or 1 for the upper. The result is the `level` quantile of the mean under random weights, as in a
    Bayesian bootstrap. That mean's distribution is approximated by a beta distribution with the same mean and
    variance.
    """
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
