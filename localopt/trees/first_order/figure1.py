"""Figure 1 of the proof, line by line. It takes a step per optimum, and serves as the reference."""

import numpy as np
from numpy.typing import ArrayLike

from localopt.trees.heads import lowest_cycle
from localopt.trees.matrix import as_matrix


def count_by_figure1(scores: ArrayLike) -> int:
    """The number of local optima of `[head, dependent]` scores."""
    return _count_optima(break_ties(scores))


def break_ties(scores: ArrayLike) -> np.ndarray:
    """Scores that rank heads alike but never tie, so the lower head still wins after a contraction."""
    matrix = as_matrix(scores)
    places = np.argsort(np.argsort(-matrix, axis=0, kind="stable"), axis=0)
    return np.where(matrix > -np.inf, -places, -np.inf)


def _count_optima(scores: np.ndarray) -> int:
    if np.isneginf(scores[:, 1:]).all(axis=0).any():  # Not in the paper, which forbids no arc.
        return 0
    heads = scores.argmax(axis=0)  # Line 1, read as y(i) = argmax_j e_ji.
    cycle = lowest_cycle(heads.tolist())  # Line 3.
    if not cycle:  # Line 2.
        return 1
    return sum(_count_optima(contract(scores, cycle, entry_word)) for entry_word in cycle)  # Lines 4 to 13.


def contract(scores: np.ndarray, cycle: list[int], entry_word: int) -> np.ndarray:
    """The graph G^(i): the vertices outside the cycle in their order, then the new vertex w*."""
    outside = [vertex for vertex in range(len(scores)) if vertex not in cycle]
    contracted = np.full((len(outside) + 1, len(outside) + 1), -np.inf)  # Line 5.
    contracted[-1, :-1] = scores[np.ix_(cycle, outside)].max(axis=0)  # Line 6.
    contracted[:-1, -1] = scores[outside, entry_word]  # Line 8. Chu-Liu-Edmonds would subtract here.
    contracted[:-1, :-1] = scores[np.ix_(outside, outside)]  # Lines 9 and 10.
    return contracted
