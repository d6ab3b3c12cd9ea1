"""Uniformly random trees over the allowed arcs, by Wilson's loop-erased walks."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import NO_HEAD
from localopt.trees.random_numbers import below, uniform

_MAX_STEPS = 50_000_000
"""Arcs that mostly lead away from the root can make a walk exponentially long."""


class TreeSampler(NamedTuple):
    order: np.ndarray
    n_heads: np.ndarray
    root_child_cdf: np.ndarray
    """With a single root, the cumulative chance of each word to be its child. Otherwise empty."""
    in_tree: np.ndarray


def new_sampler(ranking: Ranking) -> TreeSampler:
    """A sampler for a ranking that has a tree."""
    cdf = np.empty(0)
    if ranking.single_root:
        cumulative = np.cumsum(_trees_by_top_word(ranking) * ranking.root_allowed)
        cdf = (cumulative / cumulative[-1]).astype(np.float64)
    n_heads = (ranking.order != NO_HEAD).sum(axis=1)
    return TreeSampler(ranking.order, n_heads, cdf, np.empty(len(n_heads), bool))


def _trees_by_top_word(ranking: Ranking) -> np.ndarray:
    """In proportion, how many trees over the words alone have each word on top.

    By the Markov chain tree theorem, that is the stationary law of a walk from words to their heads.
    It is found by eliminating words (Grassmann, Taksar and Heyman), which never subtracts.
    """
    n_words = ranking.n_words
    words, places = np.nonzero(ranking.order != NO_HEAD)
    if len(words) == n_words * (n_words - 1):
        return np.ones(n_words + 1)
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
def draw_trees(sampler: TreeSampler, stream: np.ndarray, trees: np.ndarray) -> bool:
    """Fill each row with a random tree. Returns False if the walks took too many steps."""
    row = 0
    while row < len(trees) and _draw_tree(sampler, stream, trees[row]):
        row += 1
    return row == len(trees)


@inner
def _draw_tree(sampler: TreeSampler, stream: np.ndarray, heads: np.ndarray) -> bool:
    heads[0] = -1
    for vertex in range(len(heads)):
        sampler.in_tree[vertex] = vertex == 0
    if len(sampler.root_child_cdf):
        chance, child = uniform(stream), 1
        while sampler.root_child_cdf[child] <= chance:
            child += 1
        heads[child] = 0
        sampler.in_tree[child] = True
    steps = 0
    for start in range(1, len(heads)):
        word = start
        while not sampler.in_tree[word]:  # Overwriting a head on a second visit erases the loop.
            heads[word] = sampler.order[word, below(stream, sampler.n_heads[word])]
            word = heads[word]
            steps += 1
            if steps > _MAX_STEPS:
                return False
        word = start
        while not sampler.in_tree[word]:
            sampler.in_tree[word] = True
            word = heads[word]
    return True
