"""Listing first-order local optima from the highest score down, by a best-first search.

The search runs over the recursion of Figure 1 of the proof, in which each node is a set of fixed arcs. By
Lemma 3, the best tree that keeps those arcs is itself a local optimum. Nodes are visited in the order of that
tree's score, so the search meets no dead end.
"""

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
    """Return a copy of `allowed[word, head]` in which each word whose head is fixed has only that head.

    A word's head is fixed, to `heads[word]`, if `groups[word]` is not the word itself.
    """
    remaining = allowed.copy()
    for word in range(1, len(groups)):
        if groups[word] != word:
            for head in range(len(groups)):
                remaining[word, head] = head == heads[word]
    return remaining


@kernel
def _siblings(ranking: Ranking, descent: Descent, tree: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow the cycle contractions from `descent` to the optimum `tree`, and return the alternatives.

    At each cycle, `tree` gives one of the words a head outside the cycle, and every other word of the cycle
    is an alternative. The result has the `groups` and the `heads` of each alternative, one in each row.
    """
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
