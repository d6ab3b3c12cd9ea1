"""Following one path down the recursion of Figure 1 of the proof, contracting one cycle at a time.

A *group* is a single word or a contracted cycle, and its *entry word* is the one word that takes a head
outside it. A group is *settled* once its heads lead to the root. A path that settles every word ends in a
local optimum. Both ranking and sampling the optima follow such paths.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner
from localopt.trees.first_order.counting.branches import SETTLED
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD

TREE, DEAD_END = 0, -1
"""The results of `next_cycle` when the heads form a whole tree, and when they cannot be made into one."""


class Descent(NamedTuple):
    """The current position on one path of cycle contractions that leads towards a local optimum."""

    groups: np.ndarray
    """For each word, the entry word of the contracted cycle that contains it, or the word itself if none.

    A cycle's entry word is the one that takes a head outside it. A word whose heads lead to the root has the
    value SETTLED instead. `counting/branches.py` describes this array.
    """
    heads: np.ndarray
    """Each word's head so far.

    A head is final once the word is connected to the root, or lies in a contracted cycle and is not the one
    word that takes a head outside that cycle.
    """
    cycle: np.ndarray
    """The vertices of the cycle that was found last, in the first entries of the array.

    A vertex that is itself a contracted cycle is named by its word that takes a head outside it.
    """
    marks: np.ndarray
    """Scratch flags, one for each vertex, which are all False between calls."""
    n_settled: np.ndarray
    """An array of one number: how many words or contracted cycles this path has connected to the root."""


def top(ranking: Ranking) -> Descent:
    """Return the position from which every path of cycle contractions starts.

    Each word has its best head. The words whose best heads lead to the root are already marked SETTLED.
    """
    size = ranking.n_words + 1
    heads = ranking.order[:, 0].astype(np.int64)
    ancestors = np.where(heads == NO_HEAD, np.arange(size), heads)
    for _ in range(size.bit_length()):
        ancestors = ancestors[ancestors]
    groups = np.where(ancestors == 0, SETTLED, np.arange(size)).astype(np.int16)
    return at(groups, heads)


def at(groups: np.ndarray, heads: np.ndarray) -> Descent:
    """Return a position on a path of cycle contractions, with its own copies of `groups` and `heads`."""
    size = len(groups)
    return Descent(
        groups.copy(), heads.copy(), np.zeros(size, np.int64), np.zeros(size, bool), np.zeros(1, np.int64)
    )


@inner
def next_cycle(ranking: Ranking, descent: Descent) -> int:
    """Give words their best heads until a cycle forms, store it in `descent.cycle`, and return its length.

    A contracted cycle counts as one word, and words whose heads lead to the root are marked SETTLED. The
    result is TREE once every word is settled, and DEAD_END if some word has no head left to take.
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
    """Give the word `group` its best head outside its own group, and return the group of that head.

    A group is a single word or a contracted cycle, and is named by its word that takes a head outside it. The
    result is SETTLED if the head leads to the root, and DEAD_END if the word has no head left to take.
    """
    head = best_outside(ranking.order, descent.groups, group)
    if head != NO_HEAD:
        descent.heads[group] = head
        return int(descent.groups[head])
    if not ranking.single_root or descent.groups[0] or not ranking.root_allowed[group]:
        return DEAD_END
    descent.heads[group], descent.groups[0] = 0, 1  # Later steps only need to know that the root has a child.
    return SETTLED


@inner
def merge(descent: Descent, length: int, entry_word: int) -> None:
    """Contract the first `length` vertices of `descent.cycle` into one, which is named `entry_word`.

    Only the entry word will take a new head, outside the cycle. The other words keep the heads that they
    have. If `entry_word` is SETTLED, the vertices are instead marked as connected to the root.
    """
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
    """Reset `descent` to the position `start`, in place, to begin another path of cycle contractions."""
    copy_into(descent.groups, start.groups)
    copy_into(descent.heads, start.heads)
    descent.n_settled[0] = 0


def has_dead_ends(ranking: Ranking) -> bool:
    """Return whether some series of cycle contractions might fail to end in a tree.

    That can happen only if some arcs are forbidden.
    """
    n_heads = int(np.count_nonzero(ranking.order != NO_HEAD))
    dense = not ranking.single_root or n_heads == ranking.n_words * (ranking.n_words - 1)
    return not (dense and ranking.root_allowed[1:].all())
