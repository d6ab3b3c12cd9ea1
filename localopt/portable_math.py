"""Exponentials and logarithms whose results do not depend on which processor computes them.

NumPy's functions round differently on a processor with AVX-512 than on one without. The functions here call
the C library for each value. Like NumPy's, they return an infinity or NaN where there is no finite result.
"""

import math
import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

_LARGEST_EXPONENT = math.log(sys.float_info.max)


def exp(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values, float)
    return _for_each(math.exp, np.where(values > _LARGEST_EXPONENT, np.inf, values))


def log(values: ArrayLike) -> np.ndarray:
    return _logarithms(math.log, np.asarray(values, float))


def log2(values: ArrayLike) -> np.ndarray:
    return _logarithms(math.log2, np.asarray(values, float))


def _logarithms(function: Callable[[float], float], values: np.ndarray) -> np.ndarray:
    """Apply a logarithm from `math` to each value, returning -inf for 0 and NaN for a negative value."""
    of_positive = _for_each(function, np.where(values > 0, values, np.nan))
    return np.where(values == 0, -np.inf, of_positive)


def _for_each(function: Callable[[float], float], values: np.ndarray) -> np.ndarray:
    return np.fromiter(map(function, values.flat), float, values.size).reshape(values.shape)
