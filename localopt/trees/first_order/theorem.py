"""Theorem 1: the bound of 2^(n-1) local optima for n words, and a graph that has exactly that many."""

import numpy as np


def bound(n: int) -> int:
    """Return the most local optima that first-order scores for n words can have, by Theorem 1(a).

    The same bound holds with a single root.
    """
    return 2 ** (n - 1)


def tight_scores(n: int) -> np.ndarray:
    """Return `[head, dependent]` scores for n words with exactly 2^(n-1) optima, as in Theorem 1(b)."""
    index = np.arange(n + 1, dtype=np.float64)
    scores = np.minimum.outer(index, index)
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores
