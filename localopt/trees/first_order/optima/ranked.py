"""The optima by falling score: a best-first search through Figure 1's recursion.

A node of the recursion is a set of fixed arcs. By Lemma 3, the best tree that keeps them is itself a local
optimum, so with that tree's score as the key the search meets no dead end.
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
    """Every local optimum once, the best first. Each takes O(n^3) at most, however many there are."""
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
    """The arcs that remain when each word that is no entry word must keep its head."""
    remaining = allowed.copy()
    for word in range(1, len(groups)):
        if groups[word] != word:
            for head in range(len(groups)):
                remaining[word, head] = head == heads[word]
    return remaining


@kernel
def _siblings(ranking: Ranking, descent: Descent, tree: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow an optimum down from a node. Returns the groups and heads of the nodes beside its path."""
    size, found = len(tree), 0
    groups, heads = np.empty((size, size), np.int16), np.empty((size, size), np.int64)
    before = descent.groups.copy()
    length = next_cycle(ranking, descent)
    while length > 0:
        copy_into(before, descent.groups)
        own_entry = descent.cycle[0]
        for place in range(length):
            entry_word = descent.cycle[place]
            if tree[entry_word] != descent.heads[entry_word]:  # By Lemma 2, this holds for just one.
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
