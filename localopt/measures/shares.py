"""An interval for the mean of values between 0 and 1, which holds in at least 95% of samples."""

from typing import Any

import numpy as np
import scipy

_TAIL = 0.0125
"""Half of what a single 95% interval could allow, since a curve is read at many points."""


def share_interval(size: Any, total: Any, squares: Any) -> tuple[np.ndarray, np.ndarray]:
    """The interval's two ends, given the number of values, their sum, and the sum of their squares.

    This is Gaffke's bound. It adds one value at 0 for the lower end, or at 1 for the upper, and takes a
    quantile of the mean under random weights. A beta distribution with the same two moments stands for that
    mean. For values that are all 0 or 1, it is the interval of Clopper and Pearson.
    """
    return _quantile(size + 1, total, squares, _TAIL), _quantile(size + 1, total + 1, squares + 1, 1 - _TAIL)


def _quantile(size: Any, total: Any, squares: Any, level: float) -> np.ndarray:
    mean = np.asarray(total / size, float)
    variance = (squares / size - mean**2) / (size + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        weight = mean * (1 - mean) / variance - 1
        quantile = scipy.special.betaincinv(mean * weight, (1 - mean) * weight, level)
    # The last digits of SciPy's result differ among machines, and tables must not.
    return np.where((variance > 0) & np.isfinite(quantile), quantile, mean).round(9)
