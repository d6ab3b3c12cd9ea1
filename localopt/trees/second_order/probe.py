"""Predicting the cost of an exhaustive search for second-order local optima.

The prediction samples a few nodes at each level of the search tree (Knuth, 1975). A search that would cost
far too much can then be skipped.
"""

# The search fixes one word's head after another, and each partial choice of heads is a *node* of its search
# tree. The estimate, or *probe*, goes down that tree one level at a time. It keeps only a sample of each
# level's nodes, and weights a sampled node by the number of nodes that it stands for (Knuth, 1975, with many
# descents at once). Each choice of head for the first word, called a *branch*, gets its own estimate.
#
# The sampling is seeded by the arc scores alone. So whether a sentence's optima are counted exactly depends
# on its scores and on the limit on nodes, `max_states`, but not on a run's seed.

import math
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel
from localopt.trees.problem import FIRST_WORD
from localopt.trees.random_numbers import new_stream
from localopt.trees.second_order.node import MAX_SEARCHED_WORDS, Node, first_node
from localopt.trees.second_order.scores import Scores
from localopt.trees.second_order.search import copy_memory, descend

_ALWAYS_SEARCHED_WORDS = 11
"""The longest sentence, in words, that is searched for all local optima without first estimating the cost.

For such short sentences, the estimate would cost about as much as the search itself.
"""
# There is one search for each head of the first word, each limited to `max_states` nodes. If any of them is
# predicted to be too large, all are skipped.
# The first trial run is rough, but rejects long sentences at little cost.
_STAGES = ((8, 50.0), (200, 2.0))
"""Two checks that skip the exhaustive search for local optima if it is predicted to be too large.

The first samples 8 search nodes per depth, and skips the search if it predicts over 50 times the user's limit
on nodes. The second samples 200 per depth, and skips it if it predicts over twice the limit.
"""


class Probe(NamedTuple):
    """A prediction of how large the exhaustive search for a sentence's second-order optima would be."""

    # The limit is `max_states`. Under a lower one, the search is predicted to be far too large, and is
    # skipped.
    least_budget: float
    """The smallest limit on search nodes that the user must allow for an exact count of optima to be tried.

    The value is inf if the sentence is too long for an exact count under any limit.
    """
    nodes: float
    """The predicted number of nodes in the exhaustive search for optima, or 0 if no prediction was made."""


def probe(scores: Scores, max_states: int) -> Probe:
    """Predict the cost, in search nodes, of finding all of a sentence's second-order local optima.

    `max_states` is the user's limit on search nodes. If the cost is far above that limit, the result may be
    an underestimate.
    """
    # Estimation stops early once the search is clearly too large.
    # The limit applies separately to each head of the first word.
    n_words = len(scores.arcs) - 1
    if n_words <= _ALWAYS_SEARCHED_WORDS:
        return Probe(0, 0)
    if n_words > MAX_SEARCHED_WORDS:
        return Probe(math.inf, 0)
    least_budget = 0
    for width, margin in _STAGES:
        nodes = _nodes_by_branch(scores, width, margin * max_states)
        least_budget = max(least_budget, math.ceil(nodes.max() / margin))
        if least_budget > max_states:
            break
    return Probe(least_budget, float(nodes.sum()))


def _nodes_by_branch(scores: Scores, width: int, enough: float) -> np.ndarray:
    """Estimate how many nodes the search for local optima visits, for each choice of the first word's head.

    The estimate goes down the search tree level by level, and samples at most `width` nodes per level. It
    stops early once the estimate for some head exceeds `enough`.
    """
    node, size = first_node(scores), len(scores.arcs)
    memories, words, head_sets = node.memory[None].copy(), np.array([FIRST_WORD]), node.heads[[FIRST_WORD]]
    nodes, branches, weight = np.zeros(size), np.empty(0, np.int64), 1.0
    for level in range(size):
        parents, heads = np.nonzero(head_sets[:, None] >> np.arange(size) & 1)
        branches = branches[parents] if level else heads
        nodes += weight * np.bincount(branches, minlength=size)
        if not len(parents) or nodes.max() > enough:
            break
        chosen = _evenly_spaced(
            len(parents), width, new_stream("probe", width, level, content=scores.arcs.tobytes())
        )
        weight *= len(parents) / len(chosen)
        parents, heads, branches = parents[chosen], heads[chosen], branches[chosen]
        memories, words, head_sets = memories[parents], words[parents], np.zeros(len(chosen), np.int64)
        _descend_all(scores, node, memories, words, heads, head_sets)
    return nodes


def _evenly_spaced(total: int, most: int, stream: np.ndarray) -> np.ndarray:
    """Return at most `most` evenly spaced indices below `total`, starting at a random offset.

    Every index has the same chance to be chosen.
    """
    if total <= most:
        return np.arange(total)
    return (np.arange(most) * total + int(stream[0]) % total) // most


@hot_kernel
def _descend_all(
    scores: Scores,
    node: Node,
    memories: np.ndarray,
    words: np.ndarray,
    heads: np.ndarray,
    head_sets: np.ndarray,
) -> None:
    """Advance several backtracking searches for local optima by one step each, in place.

    Search i attaches `words[i]` to `heads[i]`. Its saved state, `memories[i]`, is updated. Then `words[i]`
    becomes the next word to attach, and `head_sets[i]` the bit set of that word's candidate heads.
    """
    # If no local optimum is left, only `words[i]` changes, to DEAD_END. If every word has its head, only
    # `words[i]` changes, to 0. `node` is scratch space.
    for row in range(len(memories)):
        words[row] = descend(scores, node, memories[row], words[row], heads[row])
        if words[row] > 0:
            copy_memory(node.memory, memories[row])
            head_sets[row] = node.heads[words[row]]
