"""Listing the local optima of a first-order model in order of score, the highest first.

The method is like Lawler's for the k best solutions. The optima not yet listed are divided into subsets.
Chu-Liu-Edmonds finds the best tree of each subset, and the best of those trees is listed next.
"""

# An optimum is built by giving each word its best head, and breaking each cycle at one chosen word. Each
# choice fixes the cycle's other arcs, so a subset is defined by its fixed arcs. The best tree that keeps
# those arcs is itself a local optimum (Lemma 3 of Tao Lei's proof).

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.exact_sums import ExactArcs, merit
from localopt.trees.first_order.best import best_optimum
from localopt.trees.first_order.optima.descent import Descent, at, copy_into, merge, next_cycle, top
from localopt.trees.first_order.ranking import Ranking


def by_falling_score(arcs: ExactArcs, ranking: Ranking) -> Iterator[np.ndarray]:
    """Yield every local optimum once, from the highest score to the lowest.

    Each one takes at most O(n^3) time, however many optima there are.
    """
    waiting: list[tuple[int, int, np.ndarray, np.ndarray]] = []
    arrivals = itertools.count()

    def add(groups: np.ndarray, heads: np.ndarray) -> None:
        tree = best_optimum(ExactArcs(arcs.digits, _keeping(arcs.allowed, groups, heads)), ranking)
        if len(tree):
            heapq.heappush(waiting, (-merit(arcs, tree), next(arrivals), groups, tree))

    start = top(ranking)
    add(np.arange(len(start.groups), dtype=np.int16), start.heads)
    while waiting:
        _, _, groups, tree = heapq.heappop(waiting)
        yield tree.copy()
        descent = at(groups, tree)
        for sibling, heads in zip(*_siblings(ranking, descent, tree), strict=True):
            add(sibling.copy(), heads)


@kernel
def _keeping(allowed: np.ndarray, groups: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return a copy of the arc mask `allowed[word, head]` that forces some words to keep their `heads`.

    A word stays free if `groups[word] == word`. For example, with `groups = [0, 1, 3, 3]`, words 1 and 3 stay
    free, and word 2 may take only the head `heads[2]`.
    """
    # A head becomes final when a cycle is contracted, or when its word is connected to the root.
    remaining = allowed.copy()
    for word in range(1, len(groups)):
        if groups[word] != word:
            for head in range(len(groups)):
                remaining[word, head] = head == heads[word]
    return remaining


@kernel
def _siblings(ranking: Ranking, descent: Descent, tree: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the local optima that complete a partial tree into disjoint subsets, leaving out `tree`.

    This is the partition step of Lawler's k-best method. `descent` is the partial tree, and `tree` is its
    best completion. Return two matrices with a row per subset and a column per word. The first says which
    contracted cycle each word is in. The second has each word's head so far.
    """
    # An optimum is built by breaking each cycle of best heads at one word. Rebuild `tree` in that way, and
    # record every choice that it did not make.
    size, found = len(tree), 0
    groups, heads = np.empty((size, size), np.int16), np.empty((size, size), np.int64)
    before = descent.groups.copy()
    length = next_cycle(ranking, descent)
    while length > 0:
        copy_into(before, descent.groups)
        own_entry = descent.cycle[0]
        for place in range(length):
            entry_word = descent.cycle[place]
            if tree[entry_word] != descent.heads[entry_word]:  # By Lemma 2, just one word differs.
                own_entry = entry_word
                continue
            merge(descent, length, entry_word)
            copy_into(groups[found], descent.groups)
            copy_into(heads[found], descent.heads)
            copy_into(descent.groups, before)
            found += 1
        merge(descent, length, own_entry)
        length = next_cycle(ranking, descent)
    return groups[:found], heads[:found]
