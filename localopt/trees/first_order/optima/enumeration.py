"""Listing every first-order local optimum, by contracting each cycle of best heads in every possible way.

This is the recursion of Figure 1 of the proof, with each of its leaves expanded into a tree as in Lemma 3.
"""

from collections.abc import Iterator

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.first_order.counting.branches import SETTLED, has_tree, start_states
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD, lowest_cycle


def _starts(ranking: Ranking) -> Iterator[np.ndarray]:
    """Yield the partly contracted graphs, as `groups` arrays, from which the optima are listed.

    With a single root, there is one for each word that may be the root's child. Otherwise there is one for
    each way to break the first cycle of best heads.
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
    """Yield the `groups` and `heads` that result from each way to contract `cycle` into one vertex.

    Each word of the cycle in turn is the one that takes a head outside it. The others keep their heads.
    """
    on_cycle = np.zeros(len(groups), bool)
    on_cycle[cycle] = True
    for entry_word in cycle:
        yield np.where(on_cycle[groups], entry_word, groups), heads


@kernel
def _point_groups(order: np.ndarray, groups: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Give each group its best head outside itself, in `heads`, and return the group of each such head.

    A group is a single word or a contracted cycle. Both arrays are indexed by the group's entry word, the one
    that takes a head outside it. The result has NO_HEAD for all other words.
    """
    pointers = np.full(len(groups), NO_HEAD)
    for word in range(1, len(groups)):
        if groups[word] == word:
            heads[word] = best_outside(order, groups, word)
            pointers[word] = groups[heads[word]]
    return pointers
