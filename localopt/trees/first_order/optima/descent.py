"""Building one local optimum step by step, by contracting cycles. Ranking and sampling optima use this.

Each word takes its best head. If a cycle forms, one of its words, the *entry word*, is chosen to take a head
outside it, and the cycle is contracted. That repeats until the heads form a tree, which is a local optimum.
Different choices give different optima.

A *group* is a single word or a contracted cycle. It is *settled* once its chain of heads reaches the root.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner
from localopt.trees.first_order.counting.branches import SETTLED
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD

TREE, DEAD_END = 0, -1
"""Codes returned when a search for a cycle finds none: the heads form a tree, or no tree is possible."""


class Descent(NamedTuple):
    """A partly built local optimum: the heads chosen so far, and the cycles that have been contracted.

    An optimum is built by giving each word its best head, and breaking each cycle at one chosen word.
    """

    groups: np.ndarray
    """For each word, the id of the contracted cycle that contains it, in a partly built local optimum.

    For example, `[0, 1, 3, 3]` means that words 2 and 3 are contracted, and that word 3 will take a head
    outside the cycle. Word 1 is in no cycle. A word that is already connected to the root has the id 0
    (SETTLED).
    """
    # A head is final once its word is connected to the root. The heads within a contracted cycle are final
    # too, except for that of the word chosen to take a head outside the cycle.
    heads: np.ndarray
    """Each word's head so far, in a partly built local optimum. The heads may still form cycles."""
    # If the cycle passes through an earlier, contracted cycle, a single word stands for that earlier cycle.
    cycle: np.ndarray
    """Scratch space for building a local optimum: it starts with the words of the cycle to be broken next.

    Such cycles form when each word takes its best head.
    """
    marks: np.ndarray
    """Scratch flags, one for each vertex, which are all False between calls."""
    # Words that were connected from the start are not counted.
    n_settled: np.ndarray
    """A one-element array that counts the vertices connected to the root while this local optimum is built.

    A vertex is a word, or a cycle of words that has been contracted into one.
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
    """Return a partly built local optimum, made from copies of `groups` and `heads`.

    `groups` says which contracted cycle each word is in, and `heads` has each word's head so far.
    """
    size = len(groups)
    return Descent(
        groups.copy(), heads.copy(), np.zeros(size, np.int64), np.zeros(size, bool), np.zeros(1, np.int64)
    )


@inner
def next_cycle(ranking: Ranking, descent: Descent) -> int:
    """Find the next cycle that must be broken to build a local optimum, and return the cycle's length.

    The words of the unfinished tree `descent` take their best heads until a cycle forms, which is written to
    `descent.cycle`. The result is 0 (TREE) if they form a tree instead, and -1 (DEAD_END) if some word has no
    possible head.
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
    """Do one step of building a local optimum: give the word `group` its best available head.

    The arc is recorded in the unfinished tree `descent`. Return the head's vertex, so that the caller can
    follow the heads in search of a cycle. The result is 0 (SETTLED) if the head is already connected to the
    root, and -1 (DEAD_END) if no head is available.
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
    """Do one step of building a local optimum: contract a cycle into one vertex, as in Chu-Liu-Edmonds.

    The cycle is `descent.cycle[:length]`. Its word `entry_word` will take a new head outside the cycle, and
    the other words keep their heads.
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
