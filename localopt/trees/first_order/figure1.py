"""The recursive count of local optima in Figure 1 of the proof of the bound 2^(n-1), line by line.

It takes one step for each optimum, so it is slow. It is the reference for checking the faster counts.
"""

import numpy as np
from numpy.typing import ArrayLike

from localopt.trees.heads import lowest_cycle
from localopt.trees.matrix import as_matrix


def count_by_figure1(scores: ArrayLike) -> int:
    """Return the number of local optima of `[head, dependent]` scores, by the slow reference recursion."""
    return _count_optima(break_ties(scores))


def break_ties(scores: ArrayLike) -> np.ndarray:
    """Return scores that rank each word's heads in the same order, with ties going to the lower head.

    A contraction renumbers the vertices, so ties have to be broken before the first one.
    """
    matrix = as_matrix(scores)
    places = np.argsort(np.argsort(-matrix, axis=0, kind="stable"), axis=0)
    return np.where(matrix > -np.inf, -places, -np.inf)


def _count_optima(scores: np.ndarray) -> int:
    """Count the optima of scores without ties, by contracting a cycle of best heads in each possible way.

    The comments give the line numbers of the algorithm in Figure 1 of the proof.
    """
    if np.isneginf(scores[:, 1:]).all(axis=0).any():  # Not in the paper, which forbids no arc.
        return 0
    heads = scores.argmax(axis=0)  # Line 1, read as y(i) = argmax_j e_ji.
    cycle = lowest_cycle(heads.tolist())  # Line 3.
    if not cycle:  # Line 2.
        return 1
    return sum(_count_optima(contract(scores, cycle, entry_word)) for entry_word in cycle)  # Lines 4 to 13.


def contract(scores: np.ndarray, cycle: list[int], entry_word: int) -> np.ndarray:
    """Return the scores of the graph in which `cycle` is merged into one vertex, the proof's G^(i).

    The arcs into the new vertex are those into `entry_word`, the word of the cycle that takes its head from
    outside. The vertices outside the cycle keep their order, and the new vertex, w*, comes last.
    """
    outside = [vertex for vertex in range(len(scores)) if vertex not in cycle]
    contracted = np.full((len(outside) + 1, len(outside) + 1), -np.inf)  # Line 5.
    contracted[-1, :-1] = scores[np.ix_(cycle, outside)].max(axis=0)  # Line 6.
    contracted[:-1, -1] = scores[outside, entry_word]  # Line 8. Chu-Liu-Edmonds would subtract here.
    contracted[:-1, :-1] = scores[np.ix_(outside, outside)]  # Lines 9 and 10.
    return contracted
