"""Listing every first-order local optimum, by breaking cycles in every possible way.

Each word takes its best head. If a cycle forms, each of its words in turn is chosen to take a head outside
it, and the search continues with the cycle contracted. `figure1.py` counts optima by the same recursion.
"""

from collections.abc import Iterator

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.first_order.counting.branches import SETTLED, has_tree, start_states
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD, lowest_cycle


def _starts(ranking: Ranking) -> Iterator[np.ndarray]:
    """Yield the starting graphs of the searches that together list each local optimum exactly once.

    Each graph is an array that maps every word to its vertex. With a single root, there is a graph for each
    word that may be the root's child. Otherwise the first cycle among the words' best heads is contracted,
    and there is a graph for each word that could break it.
    """
    if not ranking.single_root:
        yield from start_states(ranking)[1]
        return
    for child in np.flatnonzero(ranking.root_allowed):
        groups = np.arange(ranking.n_words + 1, dtype=np.int16)
        groups[0], groups[child] = child, SETTLED
        yield groups


def all_optima(ranking: Ranking) -> Iterator[np.ndarray]:
    """Yield every local optimum once, lazily and in no particular order."""
    for start in _starts(ranking):
        heads = np.where(start == SETTLED, 0, ranking.order[:, 0]).astype(np.int64)
        heads[0] = -1
        stack: list[Iterator[tuple[np.ndarray, np.ndarray]]] = [iter([(start, heads)])]
        while stack:
            state = next(stack[-1], None)
            if state is None:
                stack.pop()
            # Without this test, forbidden arcs could put exponentially many dead ends between two trees.
            elif has_tree(ranking, state[0]):
                groups, heads = state[0], state[1].copy()
                cycle = lowest_cycle(_point_groups(ranking.order, groups, heads).tolist())
                if cycle:
                    stack.append(_contractions(groups, heads, cycle))
                else:
                    yield heads


def _contractions(
    groups: np.ndarray, heads: np.ndarray, cycle: list[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Contract `cycle` once for each of its words, and yield the new `(groups, heads)` each time.

    The chosen word is the one that will take a head outside the cycle. `groups` maps each word to its vertex,
    and the cycle's words are all mapped to the chosen word. `heads` is passed on unchanged.
    """
    on_cycle = np.zeros(len(groups), bool)
    on_cycle[cycle] = True
    for entry_word in cycle:
        yield np.where(on_cycle[groups], entry_word, groups), heads


@kernel
def _point_groups(order: np.ndarray, groups: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Give each vertex of a contracted graph its best head, and return the vertex that holds each such head.

    `groups` maps each word to its vertex. A contracted cycle is named by its one word that takes an outside
    head, and only that word's entry in `heads` is overwritten. The result has NO_HEAD for the cycle's other
    words. `order[word]` lists the word's heads, best first.
    """
    pointers = np.full(len(groups), NO_HEAD)
    for word in range(1, len(groups)):
        if groups[word] == word:
            heads[word] = best_outside(order, groups, word)
            pointers[word] = groups[heads[word]]
    return pointers
