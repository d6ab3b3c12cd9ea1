"""Estimating the size of a search before it starts, so that a hopeless one is never begun.

A few nodes stand for each level of the search, and a few of their children for the next (Knuth, 1975, with
many descents at once). The choice is seeded by the arcs alone. So whether a sentence is counted exactly
depends on its scores and on the budget, but not on a run's seed.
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
"""Up to this length, a probe would cost about as much as the search."""
_STAGES = ((8, 50.0), (200, 2.0))
"""How many nodes stand for a level, and how many times the budget a branch's estimate may then be. The first
stage is rough, and is there to turn a long sentence away at little cost."""


class Probe(NamedTuple):
    least_budget: float
    """The search is started only with at least so many states for each branch."""
    nodes: float
    """The estimate for all branches together. It is 0 where none was made."""


def probe(scores: Scores, max_states: int) -> Probe:
    """The probe stops early once the budget is seen not to be enough."""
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
    """Estimate each branch's nodes, level by level, until one has more than `enough`."""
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
    """Up to `most` of so many places, each with the same chance."""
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
    """Replace each node and its word by its child for that head, and note the heads that the child offers."""
    for row in range(len(memories)):
        words[row] = descend(scores, node, memories[row], words[row], heads[row])
        if words[row] > 0:
            copy_memory(node.memory, memories[row])
            head_sets[row] = node.heads[words[row]]
