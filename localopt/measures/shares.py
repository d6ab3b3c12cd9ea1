"""This module computes a 95% confidence interval for the mean of values between 0 and 1.

The interval is conservative: it may contain the true mean in more than 95% of samples.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

TAIL = 0.025
"""The chance that a 95% interval lies wholly above the true value, and likewise wholly below it."""

CURVE_TAIL = TAIL / 2
"""The chance that a confidence interval for hill climbing's success rate is allowed to miss on each side.

It is 0.0125, half of the usual 0.025, because the rate is reported for many numbers of restarts at once.

With this value, showing a success rate of at least 99% takes 437 sentences or more, since 0.99 ** 437 is just
below 0.0125.
"""


class Sums(NamedTuple):
    """The sufficient statistics for a weighted mean and its confidence interval, for values x with weights w.

    `size` is the number of values. Each other field is a sum over the values, and its name spells the term:
    `wwx` is the sum of w * w * x. A field may be an array, with one entry for each of several means.
    """

    size: Any
    w: Any
    wx: Any
    ww: Any
    wwx: Any
    wwxx: Any

    @classmethod
    def unweighted(cls, size: Any, total: Any, squares: Any) -> "Sums":
        """Build the sufficient statistics for a mean and its confidence interval, from an unweighted sample.

        `size` is the number of values in the sample, `total` is their sum, and `squares` is the sum of their
        squares.
        """
        return cls(size, size, total, size, total, squares)

    def rescaled(self, zero: Any, one: Any) -> "Sums":
        """Return these sufficient statistics for a mean as they would be after rescaling the sample's values.

        The rescaling is linear. It maps the value `zero` to 0, and the value `one` to 1.
        """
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
    """Return one end of a confidence interval for a mean of values between 0 and 1, by Gaffke's method.

    `sums` holds the weighted sums of the values and their squares. For the lower end of a 95% interval, pass
    `added_value` 0 and `level` 0.025. For the upper end, pass 1 and 0.975.
    """
    # `added_value` joins the sample, with an average weight. The result is the `level` quantile of the mean
    # under random weights, as in a Bayesian bootstrap. That mean's distribution is approximated by a beta
    # distribution with the same mean and variance.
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
