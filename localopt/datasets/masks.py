"""Finite masks: the very low numbers, such as -1e9, with which parsers forbid arcs."""

import numpy as np

HIGHEST_MASK = -9000.0
"""The usual -1e4 is -9984 in bfloat16, and a softmax or an added score moves it a little further."""

_SURE_MASK = -9900.0
"""Some value of a mask has to be this low."""

_ORDINARY = 1000.0
_FAR = 1000.0
"""The other scores must be ordinary in size, or else this many times smaller than the mask."""

_CLOSE = 0.05
_ROUND = 0.01
_LEAST_OF_TYPES = np.array([65504.0, 3.4e38, 1.797e308])


def highest_mask(values: np.ndarray) -> float:
    """The highest value that is a mask, or -inf if there is none.

    A mask's values lie close together, and far below all the others. So large scores are no mask.
    """
    finite = np.unique(values[np.isfinite(values)])
    if not len(finite) or finite[0] > _SURE_MASK:
        return -np.inf
    for first_other in range(min(int(np.count_nonzero(finite <= HIGHEST_MASK)), len(finite) - 1), 0, -1):
        largest_other, top = max(abs(finite[first_other]), abs(finite[-1])), finite[first_other - 1]
        if largest_other <= max(_ORDINARY, -top / _FAR) and _lie_together(-finite[:first_other]):
            return float(top)
    return -np.inf


def _lie_together(sizes: np.ndarray) -> bool:
    """Masks that were applied in turn, as -1e4 twice or -1e4 and -1e9, lie at several round levels."""
    if sizes.min() >= (1 - _CLOSE) * sizes.max():
        return True
    leading = sizes / 10 ** np.floor(np.log10(sizes))
    is_least = (np.abs(sizes[:, None] / _LEAST_OF_TYPES - 1) < _ROUND).any(axis=1)
    return bool(((np.abs(leading / np.round(leading) - 1) < _ROUND) | is_least).all())


def is_meant_by(forbidden_below: float, mask: float) -> bool:
    """A user who writes -1e4 for the limit means the mask -1e4 too, and what rounding made of it."""
    return abs(mask / forbidden_below - 1) < _CLOSE if forbidden_below else False
