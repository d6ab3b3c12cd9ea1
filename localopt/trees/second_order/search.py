"""The exact search: fix one word's head after another, narrow each node, and check each tree that is left."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner
from localopt.jit.sets import lowest, only, pop
from localopt.trees.problem import FIRST_WORD
from localopt.trees.second_order.climb import Climber, climb, new_climber
from localopt.trees.second_order.node import Node, first_node, narrow, next_word
from localopt.trees.second_order.scores import Scores

DEAD_END = -1

_NODES_PER_STEP = 2000
"""After so many the kernel returns, so that Ctrl-C gets through."""
_DEPTH, _NODES = range(2)


class _SearchPath(NamedTuple):
    """The nodes from the top of the search to where it is. The first three have a row for each."""

    memories: np.ndarray
    words: np.ndarray
    heads_left: np.ndarray
    """The heads of that node's word that have not been tried."""
    counters: np.ndarray


class BranchSearch:
    """The search of the trees in which the first word has one head. It can be left at any step."""

    def __init__(self, scores: Scores, head: int, max_nodes: int) -> None:
        size = len(scores.arcs)
        self._scores, self._max_nodes = scores, max_nodes
        self._node, self._climber = first_node(scores), new_climber(size)
        words, heads_left = np.zeros((2, size + 1), np.int64)
        self._path = _SearchPath(
            np.tile(self._node.memory, (size + 1, 1)), words, heads_left, np.zeros(2, np.int64)
        )
        words[0], heads_left[0] = FIRST_WORD, only(head)

    @property
    def nodes(self) -> int:
        return int(self._path.counters[_NODES])

    @property
    def is_complete(self) -> bool:
        return bool(self._path.counters[_DEPTH] < 0)

    def steps(self) -> Iterator[np.ndarray]:
        """The optima that each step finds, a row each, until the search is complete or out of nodes."""
        room = np.empty((_NODES_PER_STEP, len(self._scores.arcs)), np.int64)
        while not self.is_complete and self.nodes < self._max_nodes:
            until = min(self.nodes + _NODES_PER_STEP, self._max_nodes)
            n_found = _advance(self._scores, self._node, self._climber, self._path, until, room)
            yield room[:n_found].copy()


@hot_kernel
def _advance(
    scores: Scores,
    node: Node,
    climber: Climber,
    path: _SearchPath,
    until: int,
    found: np.ndarray,
) -> int:
    """Search depth first, up to node number `until`. Returns how many rows of `found` it has filled."""
    depth, nodes, n_found = path.counters[_DEPTH], path.counters[_NODES], 0
    while depth >= 0:
        if path.heads_left[depth] == 0:
            depth -= 1
            continue
        if nodes == until:
            break
        nodes += 1
        head, path.heads_left[depth] = pop(path.heads_left[depth])
        word = descend(scores, node, path.memories[depth], path.words[depth], head)
        if word == DEAD_END:
            continue
        if word:
            depth += 1
            copy_memory(node.memory, path.memories[depth])
            path.words[depth], path.heads_left[depth] = word, node.heads[word]
        elif _is_optimum(scores, node, climber, found[n_found]):
            n_found += 1
    path.counters[_DEPTH], path.counters[_NODES] = depth, nodes
    return n_found


@inner
def descend(scores: Scores, node: Node, parent: np.ndarray, word: int, head: int) -> int:
    """Make `node` a child of the parent's memory. Returns the word to fix next, 0 for none, or DEAD_END."""
    copy_memory(parent, node.memory)
    return next_word(node) if narrow(scores, node, word, only(head)) else DEAD_END


@inner
def copy_memory(source: np.ndarray, target: np.ndarray) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inner
def _is_optimum(scores: Scores, node: Node, climber: Climber, tree: np.ndarray) -> bool:
    """Write the one tree that the node allows, and check it exactly: the bounds have left near ties open."""
    tree[0] = -1
    for word in range(1, len(tree)):
        tree[word] = lowest(node.heads[word])
    return not climb(scores, climber, tree)
