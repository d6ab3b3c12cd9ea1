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
    """Yield starting points for listing all local optima. Each optimum follows from exactly one of them.

    A starting point fixes one choice: the root's only child, or else the word at which to break a cycle of
    best heads. It is an array indexed by word. For example, `[0, 1, 3, 3]` means that words 2 and 3 form a
    cycle, to be broken at word 3.
    """
    # With a single root, there is a case for each word that may be the root's child. Otherwise there is a
    # case for each word that could break the first cycle among the best heads.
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
    """Yield a pair `(new_groups, heads)` for each word at which the cycle of heads `cycle` can be broken.

    `groups` maps each word to its vertex. In `new_groups`, the whole cycle is one vertex, named after the
    chosen word. For example, the cycle `[2, 3]` turns `[0, 1, 2, 3]` into `[0, 1, 2, 2]` and then into `[0,
    1, 3, 3]`. `heads` is passed on unchanged.
    """
    on_cycle = np.zeros(len(groups), bool)
    on_cycle[cycle] = True
    for entry_word in cycle:
        yield np.where(on_cycle[groups], entry_word, groups), heads


@kernel
def _point_groups(order: np.ndarray, groups: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return the best head of each vertex, in a graph where some cycles are contracted into one vertex.

    `groups[word]` is the vertex that contains the word. `order[word]` lists the word's heads, best first. The
    sentence's head array, `heads`, is also updated with the chosen arcs.
    """
    # A contracted cycle's id is the word that takes a head outside it. The cycle's other words keep their
    # entries in `heads`, and get NO_HEAD in the result.
    pointers = np.full(len(groups), NO_HEAD)
    for word in range(1, len(groups)):
        if groups[word] == word:
            heads[word] = best_outside(order, groups, word)
            pointers[word] = groups[heads[word]]
    return pointers
