"""Random score matrices."""

import math

import numpy as np

from localopt.trees.compiled import inner, kernel
from localopt.trees.streams import below, uniform


@kernel
def noisy_scores(
    n_words: int, root_bias: float, signal: float, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal scores, and the hidden tree whose arcs got `signal` added."""
    scores = np.empty((n_words + 1, n_words + 1))
    for head in range(n_words + 1):
        for word in range(0, n_words + 1, 2):
            first, second = _normal_pair(stream)
            scores[head, min(word + 1, n_words)] = second
            scores[head, word] = first
        scores[head, 0] = scores[head, head] = -np.inf
    hidden = np.full(n_words + 1, -1)
    _draw_single_root_tree(hidden, stream)
    for word in range(1, n_words + 1):
        scores[0, word] += root_bias
        scores[hidden[word], word] += signal
    return scores, hidden


@inner
def _normal_pair(stream: np.ndarray) -> tuple[float, float]:
    """Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        square = x * x + y * y
        if 0 < square < 1:
            scale = math.sqrt(-2 * math.log(square) / square)
            return x * scale, y * scale


@inner
def _draw_single_root_tree(heads: np.ndarray, stream: np.ndarray) -> None:
    """Uniformly, by Aldous and Broder: in a random walk, a word's head is where it was first entered from."""
    n_words = len(heads) - 1
    previous = entered = 0
    while entered < n_words:
        word = 1 + below(stream, n_words)
        if heads[word] < 0:
            heads[word] = previous
            entered += 1
        previous = word
