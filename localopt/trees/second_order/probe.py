"""Estimating the size of the search for second-order optima, so that a hopeless search is never begun.

The search fixes one word's head after another, and each partial choice of heads is a *node*. The estimate, or
*probe*, goes down the search tree one level at a time. It keeps only a sample of each level's nodes, and
weights each by the number of nodes that it stands for (Knuth, 1975, with many descents at once). There is an
estimate for each *branch*, which is one head of the first word.

The sample is seeded by the arc scores alone. So whether a sentence is counted exactly depends on its scores
and on the budget, but not on a run's seed.
"""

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
"""A sentence of at most this many words is searched without first estimating the size of the search.

At such lengths, the estimate would cost about as much as the search itself.
"""
_STAGES = ((8, 50.0), (200, 2.0))
"""The stages in which the size of a search is estimated, as pairs of a sample size and a margin.

A stage samples that many nodes at each level of the search tree. It rejects the search if the estimate for
some top-level branch exceeds the margin times the budget. The first stage is rough, and serves to reject a
long sentence at little cost.
"""


class Probe(NamedTuple):
    """An estimate of the size of the search for a sentence's second-order optima, made before it starts."""

    least_budget: float
    """The smallest `max_states` with which the search is worth starting, or inf for too long a sentence."""
    nodes: float
    """The estimated number of nodes in the whole search tree, or 0 if no estimate was made."""


def probe(scores: Scores, max_states: int) -> Probe:
    """Estimate the size of the search for a sentence's second-order optima, and the budget that it needs.

    The estimate stops early, and so is too low, once it shows that `max_states` is not enough.
    """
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
    """Estimate the number of nodes in the search tree under each head of the first word.

    The estimate goes down one level at a time, with a sample of at most `width` nodes from each. It stops
    early once the number for some head exceeds `enough`.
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
    """Move each sampled search node one level down, by giving the word `words[i]` the head `heads[i]`.

    `memories[i]` holds node i, and is replaced by its child. `words[i]` becomes the word that the child fixes
    next, and `head_sets[i]` the bit set of that word's heads. If the child is a dead end or a whole tree,
    only `words[i]` changes, to DEAD_END or 0. `node` is scratch space.
    """
    for row in range(len(memories)):
        words[row] = descend(scores, node, memories[row], words[row], heads[row])
        if words[row] > 0:
            copy_memory(node.memory, memories[row])
            head_sets[row] = node.heads[words[row]]
