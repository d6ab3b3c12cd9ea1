"""The theorem that n words have at most 2^(n-1) first-order local optima, and scores with that many."""

import numpy as np


def bound(n: int) -> int:
    """Return 2^(n-1), the most local optima that first-order scores for n words can have.

    This is Theorem 1(a) of Tao Lei's proof. It also holds if the root may have only one child.
    """
    return 2 ** (n - 1)


def tight_scores(n: int) -> np.ndarray:
    """Return `[head, dependent]` scores for n words that have 2^(n-1) local optima, the most possible.

    This is the construction in Theorem 1(b) of Tao Lei's proof.
    """
    index = np.arange(n + 1, dtype=np.float64)
    scores = np.minimum.outer(index, index)
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores
