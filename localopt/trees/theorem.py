"""Theorem 1: the bound, and the graph that meets it."""

import numpy as np

from localopt.trees.matrix import check_length, whole_number


def bound(n: int, single_root: bool = False) -> int:
    """The most local optima that a sentence can have: 2^(n-1), by Theorem 1(a).

    Args:
        n: The number of words, the root not counted.
        single_root: Changes nothing. The single-root optima are optima of the same scores with the root
            ranked last, so the theorem covers them, and the tight graph still meets it.
    """
    return 2 ** (whole_number("n", n, least=1) - 1)


def tight_scores(n: int) -> np.ndarray:
    """The `[head, dependent]` scores of Theorem 1(b), whose n words have 2^(n-1) local optima.

    Returns:
        An array of shape (n + 1, n + 1). The arc between words i and j scores min(i, j).
    """
    check_length(whole_number("n", n, least=1))
    index = np.arange(n + 1, dtype=np.float64)
    scores = np.minimum.outer(index, index)
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores
