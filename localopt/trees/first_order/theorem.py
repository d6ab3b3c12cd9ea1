"""Theorem 1: the bound, and the graph that meets it."""

import numpy as np


def bound(n: int) -> int:
    """Theorem 1(a): n words have at most this many local optima, also with a single root."""
    return 2 ** (n - 1)


def tight_scores(n: int) -> np.ndarray:
    """Theorem 1(b): `[head, dependent]` scores that meet the bound."""
    index = np.arange(n + 1, dtype=np.float64)
    scores = np.minimum.outer(index, index)
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores
