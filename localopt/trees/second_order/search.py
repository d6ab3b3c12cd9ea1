"""The exhaustive search for the local optima of second-order scores.

The search goes depth first, and fixes one word's head after another. After each choice, it drops the
candidate heads that no local optimum can have. When every word has one head left, that tree is checked
exactly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner
from localopt.jit.sets import lowest, only, pop
from localopt.trees.problem import FIRST_WORD
from localopt.trees.second_order.climb import Climber, climb, new_climber
from localopt.trees.second_order.node import Node, first_node, narrow, next_word
from localopt.trees.second_order.scores import Scores

# Terms used in this module:
# - A *node* of the search holds the heads that each word may still take. `node.py` prunes them.
# - A *branch* is the separate search for one choice of head for the first word. Each branch has its own limit
#   on the number of nodes.

DEAD_END = -1
"""The code that a step of the backtracking search returns if no local optimum fits the heads chosen so far.

A step normally returns the index of the next word to attach.
"""

_NODES_PER_STEP = 2000
"""The number of nodes that the backtracking search for local optima visits in one batch.

The search runs in batches because Ctrl-C cannot interrupt compiled code.
"""
_DEPTH, _NODES = range(2)
"""The indices of a depth-first search's two counters: its current depth, and the number of nodes visited."""


class _SearchPath(NamedTuple):
    """The stack of the depth-first search for local optima, which chooses the head of one word per level."""

    memories: np.ndarray
    """The saved states of the depth-first search for local optima, so that it can backtrack.

    `memories[depth]` is a flat copy of all that was known at that depth, such as each word's candidate heads.
    """
    words: np.ndarray
    """The word whose head is being chosen at each depth of the depth-first search for local optima."""
    heads_left: np.ndarray
    """The heads still to be tried at each depth of the depth-first search for local optima, as bit sets.

    Each depth chooses the head of one word.
    """
    counters: np.ndarray


class BranchSearch:
    """A backtracking search for all second-order local optima in which the first word has a given head.

    It visits at most `max_nodes` nodes of the search tree. It runs in short steps, so the caller can stop
    early.
    """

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
        """The number of nodes of the search tree that have been visited so far."""
        return int(self._path.counters[_NODES])

    @property
    def is_complete(self) -> bool:
        """Whether the search has run to its end, and so has found every local optimum that it looks for."""
        return bool(self._path.counters[_DEPTH] < 0)

    def steps(self) -> Iterator[np.ndarray]:
        """Run the search in short steps, and yield each step's local optima as an array, one tree per row.

        The steps end when the search is complete, or has reached its limit on the number of nodes visited.
        """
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
    """Continue the depth-first search for local optima until it ends or has visited `until` nodes in all.

    Write the optima that this call finds to the rows of `found`, and return their number. `path` records how
    far the search has got, and `node` and `climber` are scratch space.
    """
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
    """Attach `word` to `head`, as one step of the backtracking search for local optima.

    `parent` is the saved state of the search before the step. The new state is written to `node`.

    Return the next word to attach, or 0 if the tree is complete. Return DEAD_END if no local optimum has the
    heads chosen so far.
    """
    copy_memory(parent, node.memory)
    return next_word(node) if narrow(scores, node, word, only(head)) else DEAD_END


@inner
def copy_memory(source: np.ndarray, target: np.ndarray) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inner
def _is_optimum(scores: Scores, node: Node, climber: Climber, tree: np.ndarray) -> bool:
    """Return whether `node`, a search state with one head left for each word, is a local optimum.

    `tree` is an output array, and is always overwritten. It holds the optimum if the result is True.
    """
    # The search prunes by bounds, which cannot decide near ties. So the tree is checked exactly, by climbing.
    tree[0] = -1
    for word in range(1, len(tree)):
        tree[word] = lowest(node.heads[word])
    return not climb(scores, climber, tree)
