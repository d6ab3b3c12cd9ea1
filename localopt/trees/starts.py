"""Uniformly random trees over the allowed arcs, by Wilson's loop-erased walks."""

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import NO_HEAD
from localopt.trees.random_numbers import below, uniform

_MAX_STEPS = 50_000_000
"""Arcs that mostly lead away from the root can make a walk exponentially long."""

NO_ROOT_CHILD = np.empty(0)
"""Stands for `root_child_chances` where the root may have any number of children."""


def root_child_chances(ranking: Ranking) -> np.ndarray:
    """Give each word's cumulative chance to be the single root's child, for a ranking that has a tree."""
    cumulative = (_trees_by_top_word(ranking) * ranking.root_allowed).cumsum()
    return (cumulative / cumulative[-1]).astype(np.float64)


def _trees_by_top_word(ranking: Ranking) -> np.ndarray:
    """In proportion, how many trees over the words alone have each word on top.

    By the Markov chain tree theorem, that is the stationary law of a walk from words to their heads.
    It is found by eliminating words (Grassmann, Taksar and Heyman), which never subtracts.
    """
    n_words = ranking.n_words
    is_listed = ranking.order != NO_HEAD
    if np.count_nonzero(is_listed) == n_words * (n_words - 1):
        return np.ones(n_words + 1)
    words, places = np.nonzero(is_listed)
    rates = np.zeros((n_words + 1, n_words + 1), np.longdouble)
    rates[words, ranking.order[words, places]] = 1
    left = list(range(1, n_words + 1))
    eliminated = []
    while len(left) > 1:
        # A word with no way out is the only one that can be on top, so it must be left to the end.
        place = -1 if rates[left[-1], left[:-1]].any() else -2
        word = left.pop(place)
        rates[left, word] /= rates[word, left].sum()
        rates[np.ix_(left, left)] += np.outer(rates[left, word], rates[word, left])
        eliminated.append(word)
    weights = np.zeros(n_words + 1, np.longdouble)
    weights[left] = 1
    for word in reversed(eliminated):
        weights[word] = weights @ rates[:, word]
    return weights


@kernel
def draw_trees(order: np.ndarray, root_child_cdf: np.ndarray, stream: np.ndarray, trees: np.ndarray) -> bool:
    """Fill each row with a random tree. Returns False if the walks took too many steps.

    `order` is that of a ranking, and `root_child_cdf` is from `root_child_chances` or is NO_ROOT_CHILD.
    """
    n_heads, in_tree = np.empty(len(order), np.int64), np.empty(len(order), np.bool_)
    for word in range(len(order)):
        n_heads[word] = 0
        while order[word, n_heads[word]] != NO_HEAD:
            n_heads[word] += 1
    row = 0
    while row < len(trees) and _draw_tree(order, n_heads, root_child_cdf, stream, trees[row], in_tree):
        row += 1
    return row == len(trees)


@inner
def _draw_tree(
    order: np.ndarray,
    n_heads: np.ndarray,
    root_child_cdf: np.ndarray,
    stream: np.ndarray,
    heads: np.ndarray,
    in_tree: np.ndarray,
) -> bool:
    heads[0] = -1
    for vertex in range(len(heads)):
        in_tree[vertex] = vertex == 0
    if len(root_child_cdf):
        chance, child = uniform(stream), 1
        while root_child_cdf[child] <= chance:
            child += 1
        heads[child] = 0
        in_tree[child] = True
    steps = 0
    for start in range(1, len(heads)):
        word = start
        while not in_tree[word]:  # Overwriting a head on a second visit erases the loop.
            heads[word] = order[word, below(stream, n_heads[word])]
            word = heads[word]
            steps += 1
            if steps > _MAX_STEPS:
                return False
        word = start
        while not in_tree[word]:
            in_tree[word] = True
            word = heads[word]
    return True
