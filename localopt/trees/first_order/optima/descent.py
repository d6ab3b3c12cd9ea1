"""One path down Figure 1's recursion, a cycle at a time. Ranking and sampling the optima both walk it."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner
from localopt.trees.first_order.counting.branches import SETTLED
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD

TREE, DEAD_END = 0, -1


class Descent(NamedTuple):
    groups: np.ndarray
    """The state, as in `counting.branches`."""
    heads: np.ndarray
    """Fixed for good, but for the entry words of unsettled groups."""
    cycle: np.ndarray
    """The entry words of the cycle that was found last."""
    marks: np.ndarray
    n_settled: np.ndarray
    """One number: how many groups have settled on the way."""


def top(ranking: Ranking) -> Descent:
    """The start of every path. Words whose best heads lead to the root are settled already."""
    size = ranking.n_words + 1
    heads = ranking.order[:, 0].astype(np.int64)
    ancestors = np.where(heads == NO_HEAD, np.arange(size), heads)
    for _ in range(size.bit_length()):
        ancestors = ancestors[ancestors]
    groups = np.where(ancestors == 0, SETTLED, np.arange(size)).astype(np.int16)
    return at(groups, heads)


def at(groups: np.ndarray, heads: np.ndarray) -> Descent:
    size = len(groups)
    return Descent(
        groups.copy(), heads.copy(), np.zeros(size, np.int64), np.zeros(size, bool), np.zeros(1, np.int64)
    )


@inner
def next_cycle(ranking: Ranking, descent: Descent) -> int:
    """Point groups at their best heads, settling those that reach the root, until a cycle closes.

    Returns the cycle's length, TREE once every word is settled, or DEAD_END.
    """
    groups, walk = descent.groups, descent.cycle
    for word in range(1, len(groups)):
        group, length = int(groups[word]), 0
        while group > SETTLED and not descent.marks[group]:
            descent.marks[group], walk[length] = True, group
            length += 1
            group = _follow(ranking, descent, group)
        for place in range(length):
            descent.marks[walk[place]] = False
        if group == DEAD_END:
            return DEAD_END
        if group != SETTLED:
            start = 0
            while walk[start] != group:
                start += 1
            for place in range(start, length):
                walk[place - start] = walk[place]
            return length - start
        if length:
            merge(descent, length, SETTLED)
            descent.n_settled[0] += length
    return TREE


@inner
def _follow(ranking: Ranking, descent: Descent, group: int) -> int:
    """Give a group's entry word its best head. Returns that head's group, or DEAD_END."""
    head = best_outside(ranking.order, descent.groups, group)
    if head != NO_HEAD:
        descent.heads[group] = head
        return int(descent.groups[head])
    if not ranking.single_root or descent.groups[0] or not ranking.root_allowed[group]:
        return DEAD_END
    descent.heads[group], descent.groups[0] = 0, 1  # Which word it is makes no difference to what follows.
    return SETTLED


@inner
def merge(descent: Descent, length: int, entry_word: int) -> None:
    """Contract the cycle. All its words but the entry word keep the heads that they have."""
    for place in range(length):
        descent.marks[descent.cycle[place]] = True
    for word in range(1, len(descent.groups)):
        if descent.marks[descent.groups[word]]:
            descent.groups[word] = entry_word
    for place in range(length):
        descent.marks[descent.cycle[place]] = False


@inner
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inner
def restart(descent: Descent, start: Descent) -> None:
    copy_into(descent.groups, start.groups)
    copy_into(descent.heads, start.heads)
    descent.n_settled[0] = 0


def has_dead_ends(ranking: Ranking) -> bool:
    """Whether a path can fail to end in a tree, which takes forbidden arcs."""
    n_heads = int(np.count_nonzero(ranking.order != NO_HEAD))
    dense = not ranking.single_root or n_heads == ranking.n_words * (ranking.n_words - 1)
    return not (dense and ranking.root_allowed[1:].all())
