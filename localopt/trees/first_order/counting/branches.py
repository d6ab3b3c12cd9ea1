"""Splitting a sentence's local optima into disjoint sets that can be counted separately.

Giving each word its best head may make a cycle. Every local optimum breaks that cycle at exactly one word, so
the optima can be divided by which word that is.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD, lowest_cycle

# Terms used in this module:
# - The *entry word* of a cycle is the one word of it that takes a head outside the cycle. Every optimum has
#   exactly one, and the cycle's other words keep their best heads.
# - A *branch* is the set of optima that have one particular entry word. The split uses the cycle with the
#   lowest-numbered word, and has one branch for each possible entry word.
# - A *state* is the sentence's graph with some cycles contracted. Counting a branch starts from the state in
#   which the cycle used for the split is one vertex.
#
# A state is stored as an array `groups`:
# - `groups[word]` is the entry word of the contracted cycle that contains the word, or the word itself if
#   there is none, or SETTLED once the word is connected to the root.
# - With a single root, `groups[0]` is 0 until the root has its child.

# The marker is used in the arrays `groups`, which otherwise say which contracted cycle each word belongs to.
SETTLED = 0
"""The marker for a word whose head is final, while a local optimum is being built.

A head is final once the chain of heads from its word reaches the root.
"""
NO_CYCLE = 0
"""A placeholder for a word's index, which means that giving each word its best head makes no cycle."""


class Branch(NamedTuple):
    """One of the disjoint sets into which a sentence's local optima are split, to be counted separately.

    Giving each word its best head may make a cycle. In every optimum, exactly one word of that cycle takes a
    head outside it. A branch is all the optima in which that word is `entry_word`.
    """

    # If there are several cycles, the one with the lowest-numbered word is used.
    entry_word: int
    """The word that identifies this subset of a sentence's local optima.

    Giving each word its best head may make a cycle. Every optimum breaks that cycle at exactly one word, and
    the optima of this subset break it at `entry_word`. If there is no cycle, the value is NO_CYCLE.
    """
    groups: np.ndarray
    """The sentence's graph with one cycle of heads contracted, as an array of each word's vertex id.

    In `[0, 1, 3, 3]`, position 0 is the root, and words 2 and 3 form the cycle. Their shared id, 3, is the
    word that will take a head outside the cycle.
    """
    bound: int
    """An upper bound on the number of local optima in this subset of the sentence's optima."""


def top_level_branches(ranking: Ranking) -> list[Branch]:
    """Split a sentence's local optima into disjoint sets (branches) that can be counted separately.

    Take the first cycle that forms when each word takes its best head. In every optimum, exactly one word of
    the cycle has a head outside it, and there is a branch for each such word. With no cycle, there is one
    branch.
    """
    entry_words, states = start_states(ranking)
    bound = 1 if entry_words[0] == NO_CYCLE else 2 ** (ranking.n_words - len(entry_words))
    return [Branch(word, states[place], bound) for place, word in enumerate(entry_words.tolist())]


@kernel
def start_states(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """Find a cycle among the words' best heads, and list the ways to break it.

    Return the cycle's words, and a matrix with one row per way. For three words and the cycle `[2, 3]`, the
    rows are `[0, 1, 2, 2]` and `[0, 1, 3, 3]`. A row is `0..n`, with the cycle's words replaced by the one
    that takes a head outside the cycle.
    """
    # With no cycle, the words are `[NO_CYCLE]`, and the only row has nothing contracted.
    size = len(ranking.order)
    cycle = lowest_cycle(ranking.order[:, 0])
    entry_words = np.zeros(max(len(cycle), 1), np.int64)
    states = np.empty((len(entry_words), size), np.int16)
    for branch in range(len(states)):
        for word in range(size):
            states[branch, word] = word
        for word in cycle:
            entry_words[branch] = states[branch, word] = cycle[branch]
        if ranking.single_root:
            _settle_headless_group(ranking, states[branch])
    return entry_words, states


@inner
def _settle_headless_group(ranking: Ranking, groups: np.ndarray) -> None:
    """Make a word the root's only child, if the root is the only head that the word can take.

    `groups` is updated in place. Position 0 gets the word's index, and the word's own position gets 0, for
    "attached". For word 2, `[0, 1, 2, 3]` becomes `[2, 1, 0, 3]`. With no such word, nothing changes.
    """
    # A contracted cycle is attached as a whole.
    # The attached words are marked SETTLED, and `groups[0]` becomes the root's child.
    for word in range(1, len(groups)):
        is_free = groups[0] == 0 and groups[word] == word and ranking.root_allowed[word]
        if is_free and best_outside(ranking.order, groups, word) == NO_HEAD:
            for member in range(1, len(groups)):
                if groups[member] == word:
                    groups[member] = SETTLED
            groups[0] = word


@kernel
def has_tree(ranking: Ranking, groups: np.ndarray) -> bool:
    """Return whether a graph with some cycles contracted still has a spanning tree of allowed arcs.

    `groups` maps each word to its vertex in that graph. A graph with a tree also has a local optimum, since
    its best tree is one.
    """
    if ranking.single_root and groups[0] == 0:
        found = False
        for possible in possible_root_children(ranking, groups):
            found |= possible
        return found
    reaches = np.zeros(len(groups), np.bool_)
    reaches[SETTLED] = True
    return _all_reach(ranking.order, groups, reaches)


@kernel
def possible_root_children(ranking: Ranking, groups: np.ndarray) -> np.ndarray:
    """Return a mask of the words that can be the root's only child in some tree of allowed arcs.

    `ranking` lists each word's allowed heads. `groups` gives the same id to words that are contracted into
    one vertex, as in Chu-Liu-Edmonds. With nothing contracted, it is `[0, 1, ..., n]`.
    """
    # In a contracted cycle, only the word that names it may take a new head. No word may be attached to the
    # root yet.
    size, top = len(groups), 0
    reaches, possible = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    for word in range(1, size):  # If all groups can reach some group, they can reach the last one found here.
        if groups[word] == word and not reaches[word]:
            top, reaches[word] = word, True
            _all_reach(ranking.order, groups, reaches)
    for word in range(size):
        reaches[word] = word == top
    if not _all_reach(ranking.order, groups, reaches):
        return possible
    # Then they also reach every group that this one reaches, and no other.
    waiting, n_waiting = np.empty(size, np.int64), 1
    waiting[0], possible[top] = top, True
    while n_waiting:
        n_waiting -= 1
        for head in ranking.order[waiting[n_waiting]]:
            if head != NO_HEAD and not possible[groups[head]]:
                waiting[n_waiting], possible[groups[head]] = groups[head], True
                n_waiting += 1
    for word in range(size):
        possible[word] &= ranking.root_allowed[word]
    return possible


@inner
def _all_reach(order: np.ndarray, groups: np.ndarray, reaches: np.ndarray) -> bool:
    """Return whether every vertex can reach a marked vertex, by following a chain of allowed heads.

    `reaches` holds the marks, and each vertex that succeeds is marked too. `order[word]` lists the word's
    allowed heads. `groups` maps each word to its vertex, since a vertex may be a contracted cycle.
    """
    progress, stranded = True, False
    while progress:
        progress = stranded = False
        for word in range(1, len(groups)):
            if groups[word] == word and not reaches[word]:
                place = 0
                while order[word, place] != NO_HEAD and not reaches[groups[order[word, place]]]:
                    place += 1
                reaches[word] = order[word, place] != NO_HEAD
                progress |= reaches[word]
                stranded |= not reaches[word]
    return not stranded
