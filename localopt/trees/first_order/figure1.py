"""A slow but simple recursive count of local optima, against which the faster algorithms are checked.

It follows, line by line, Figure 1 of Tao Lei's proof that n words have at most 2^(n-1) local optima. Its time
grows with the number of optima.
"""

import numpy as np
from numpy.typing import ArrayLike

from localopt.trees.heads import lowest_cycle
from localopt.trees.matrix import as_matrix


def count_by_figure1(scores: ArrayLike) -> int:
    """Count the local optima of a `[head, dependent]` score matrix, by a slow but simple recursion.

    The result serves to check the faster counting algorithms.
    """
    return _count_optima(break_ties(scores))


def break_ties(scores: ArrayLike) -> np.ndarray:
    """Return a score matrix with the same order of heads for each word, but with no ties.

    A word's best head scores 0, the next -1, and so on. Among equal scores, the head with the lower index
    wins. Forbidden arcs stay at -inf.
    """
    # Contracting a cycle renumbers the vertices, so ties have to be broken before any contraction.
    matrix = as_matrix(scores)
    places = np.argsort(np.argsort(-matrix, axis=0, kind="stable"), axis=0)
    return np.where(matrix > -np.inf, -places, -np.inf)


def _count_optima(scores: np.ndarray) -> int:
    """Return the number of local optima of a score matrix that has no ties, by recursion.

    Each word takes its best head. If that makes a tree, it is the only optimum. Otherwise a cycle is
    contracted, once for each of its words that could take a head outside it, and the counts are added.
    """
    # The line numbers in this module are those of the algorithm in Figure 1 of the proof.
    if np.isneginf(scores[:, 1:]).all(axis=0).any():  # Not in the paper, which forbids no arc.
        return 0
    heads = scores.argmax(axis=0)  # Line 1, read as y(i) = argmax_j e_ji.
    cycle = lowest_cycle(heads.tolist())  # Line 3.
    if not cycle:  # Line 2.
        return 1
    return sum(_count_optima(contract(scores, cycle, entry_word)) for entry_word in cycle)  # Lines 4 to 13.


def contract(scores: np.ndarray, cycle: list[int], entry_word: int) -> np.ndarray:
    """Return the score matrix of the smaller graph in which the words of `cycle` are merged into one vertex.

    `entry_word` is the one word of the cycle that will take a head outside it, so the new vertex gets that
    word's incoming arcs. The other vertices keep their order, and the new vertex comes last.
    """
    # The proof calls the contracted graph G^(i), and the new vertex w*.
    outside = [vertex for vertex in range(len(scores)) if vertex not in cycle]
    contracted = np.full((len(outside) + 1, len(outside) + 1), -np.inf)  # Line 5.
    contracted[-1, :-1] = scores[np.ix_(cycle, outside)].max(axis=0)  # Line 6.
    contracted[:-1, -1] = scores[outside, entry_word]  # Line 8. Chu-Liu-Edmonds would subtract here.
    contracted[:-1, :-1] = scores[np.ix_(outside, outside)]  # Lines 9 and 10.
    return contracted
