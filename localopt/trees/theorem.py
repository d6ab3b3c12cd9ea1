"""Theorem 1: the bound, and the graph that meets it."""

import numpy as np

from localopt.trees.matrix import check_length, whole_number


def bound(n: int, single_root: bool = False) -> int:
    """The most local optima that n words can have: 2^(n-1), or n * 2^(n-2) with a single root."""
    n = whole_number("n", n, least=1)
    return n * 2**n // 4 if single_root and n > 1 else 2 ** (n - 1)


def tight_scores(n: int) -> np.ndarray:
    """The `[head, dependent]` scores of Theorem 1(b), whose n words have 2^(n-1) local optima."""
    check_length(whole_number("n", n, least=1))
    index = np.arange(n + 1, dtype=np.float64)
    scores = np.minimum.outer(index, index)
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores
