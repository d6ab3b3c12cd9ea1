"""Building one local optimum step by step, by contracting cycles. Ranking and sampling optima use this.

Each word takes its best head. If a cycle forms, one of its words is chosen to take a head outside it, and the
cycle is contracted. That repeats until the heads form a tree, which is a local optimum. Different choices
give different optima.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner
from localopt.trees.first_order.counting.branches import SETTLED
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD

# Terms used in this module:
# - The *entry word* of a cycle is the one word of it that takes a head outside the cycle.
# - A *group* is a single word or a contracted cycle.
# - A group is *settled* once its chain of heads reaches the root.

TREE, DEAD_END = 0, -1
"""Return codes for a search that finds no cycle among the words' chosen heads.

TREE means that the heads form a tree. DEAD_END means that some word has no allowed head left.
"""


class Descent(NamedTuple):
    """A partly built local optimum: the heads chosen so far, and the cycles that have been contracted.

    An optimum is built by giving each word its best head, and breaking each cycle at one chosen word.
    """

    # For example, `[0, 1, 3, 3]` means that words 2 and 3 are contracted, and that word 3 will take a head
    # outside the cycle. Word 1 is in no cycle. The label 0 is SETTLED.
    groups: np.ndarray
    """A label for each word. Words that were contracted together, as in Chu-Liu-Edmonds, share a label.

    The label is 0 if the word is known to be connected to the root.
    """
    # A head is final once its word is connected to the root. The heads within a contracted cycle are final
    # too, except for that of the word chosen to take a head outside the cycle.
    heads: np.ndarray
    """Each word's head so far, in a partly built local optimum. The heads may still form cycles."""
    # If the cycle passes through an earlier, contracted cycle, a single word stands for that earlier cycle.
    cycle: np.ndarray
    """A buffer for the most recently found cycle among the words' heads.

    The words of the cycle fill the front of the buffer. The remaining entries are meaningless.
    """
    marks: np.ndarray
    """One temporary flag per word, used to mark words while finding or contracting a cycle of heads.

    A function that sets flags must clear them before it returns.
    """
    # Words that were connected from the start are not counted.
    n_settled: np.ndarray
    """How many words have been connected to the root since the building of this tree began.

    A contracted cycle counts as one word. The number is kept in a one-element array so that it can be
    updated.
    """


def top(ranking: Ranking) -> Descent:
    """Return the starting point for building a local optimum, in which each word has its best head.

    These heads may form cycles, which later steps have to break.
    """
    # Words whose chains of heads reach the root are marked as final (SETTLED).
    size = ranking.n_words + 1
    heads = ranking.order[:, 0].astype(np.int64)
    ancestors = np.where(heads == NO_HEAD, np.arange(size), heads)
    for _ in range(size.bit_length()):
        ancestors = ancestors[ancestors]
    groups = np.where(ancestors == 0, SETTLED, np.arange(size)).astype(np.int16)
    return at(groups, heads)


def at(groups: np.ndarray, heads: np.ndarray) -> Descent:
    """Return a new `Descent`, the record of a partly built tree, with copies of `groups` and `heads`.

    `heads` has each word's head so far. `groups` has a label for each word. Words share a label if they
    belong to the same contracted cycle, as in Chu-Liu-Edmonds.
    """
    size = len(groups)
    return Descent(
        groups.copy(), heads.copy(), np.zeros(size, np.int64), np.zeros(size, bool), np.zeros(1, np.int64)
    )


@inner
def next_cycle(ranking: Ranking, descent: Descent) -> int:
    """Give words their best available heads until a cycle forms, and return the cycle's length.

    `descent` is the partly built tree, and is updated in place. The cycle's words are written to
    `descent.cycle`. Return 0 if the tree is finished with no cycle, and -1 if some word has no available
    head.
    """
    # An already contracted cycle acts as one word. Words whose heads reach the root are marked SETTLED.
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
    """Give the word with index `group` its best available head, in the partly built tree `descent`.

    Return the next vertex to visit in the search for a cycle. That is the head, or the id of the contracted
    cycle that contains it. Return 0 if the head is connected to the root, and -1 if no head is available.
    """
    # `group` may stand for a contracted cycle. It is then the word that breaks the cycle, and only heads
    # outside the cycle are available. If the head lies in a contracted cycle, that cycle's id is returned.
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
    """Contract a cycle of the partly built tree `descent` into one vertex, as in Chu-Liu-Edmonds.

    The cycle's words are `descent.cycle[:length]`. One of them, `entry_word`, will later take a head outside
    the cycle. The others keep their heads.
    """
    # If `entry_word` is the marker SETTLED, the vertices are instead marked as connected to the root.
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
    """Reset the partly built local optimum `descent` to `start`, in place, so as to build another optimum."""
    copy_into(descent.groups, start.groups)
    copy_into(descent.heads, start.heads)
    descent.n_settled[0] = 0


def has_dead_ends(ranking: Ranking) -> bool:
    """Return whether forbidden arcs might make an attempt to build a local optimum get stuck.

    An optimum is built by giving each word its best head, and then moving one word of each cycle to a head
    outside that cycle. The attempt is stuck if that word has no such head.
    """
    n_heads = int(np.count_nonzero(ranking.order != NO_HEAD))
    dense = not ranking.single_root or n_heads == ranking.n_words * (ranking.n_words - 1)
    return not (dense and ranking.root_allowed[1:].all())
