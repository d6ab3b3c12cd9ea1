"""Uniformly random trees for climbs to start from, drawn by Wilson's loop-erased random walks."""

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import NO_HEAD
from localopt.trees.random_numbers import below, uniform

# If the arcs scored above -inf mostly lead away from the root, a walk can take exponentially long.
_MAX_STEPS = 50_000_000
"""The most random-walk steps that Wilson's algorithm may take to draw one random tree, before giving up."""

NO_ROOT_CHILD = np.empty(0)
"""An empty array that tells the random-tree sampler to let the root have any number of children.

For single-root trees, the sampler instead gets the cumulative probabilities of each word being the root's
child.
"""


def root_child_chances(ranking: Ranking) -> np.ndarray:
    """Return the cumulative distribution of the root's child in a uniformly random single-root tree.

    Entry m is the chance that the child is one of the words 1 to m. `ranking` lists each word's candidate
    heads, which must permit at least one such tree.
    """
    cumulative = (_trees_by_top_word(ranking) * ranking.root_allowed).cumsum()
    return (cumulative / cumulative[-1]).astype(np.float64)


def _trees_by_top_word(ranking: Ranking) -> np.ndarray:
    """Return an array whose entry m is proportional to the number of trees with word m at the top.

    The top word is the one that all other words descend from. Arcs from the artificial root are ignored, and
    so is entry 0. `ranking` says which heads each word may take.
    """
    # By the Markov chain tree theorem, the weights are the stationary distribution of a random walk from
    # words to their allowed heads. The Grassmann-Taksar-Heyman algorithm computes that distribution without
    # subtraction, and so accurately.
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
        # A word with no head among the remaining words has to be the top, so it is never eliminated.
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
    """Fill each row of `trees` with a uniformly random tree. Return False if sampling took too long.

    `order[word]` lists the word's candidate heads, padded with -1. `root_child_cdf` is the cumulative
    distribution of the root's only child, or is empty if the root may have several. `stream` is the random
    generator's state.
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
    """Fill `heads` with one random tree by Wilson's algorithm. Return False if that took too many steps."""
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
