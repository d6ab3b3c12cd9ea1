"""Dividing a sentence's local optima into top-level branches, which can be counted separately.

When each word takes its best head, cycles may form. Every optimum keeps all but one arc of such a cycle, and
the word whose head lies outside the cycle is its *entry word*. There is a branch for each entry word of the
first cycle.

A branch starts from a *state*, which is a graph with some cycles contracted. Each vertex of it is a *group*
of one or more words. A state is stored as an array `groups`, which gives each word the entry word of its
group, or SETTLED once the word is connected to the root. With a single root, `groups[0]` is 0 until the root
has its child.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD, lowest_cycle

SETTLED = 0
"""The label, in a contracted graph's array `groups`, of a word whose heads already lead to the root."""
NO_CYCLE = 0
"""The `entry_word` of a sentence's only branch, when the words' best heads form no cycle to divide it by."""


class Branch(NamedTuple):
    """The subset of a sentence's optima in which one given word breaks the first cycle of best heads."""

    entry_word: int
    """The word of the first cycle of best heads that takes a head outside it, or NO_CYCLE."""
    groups: np.ndarray
    """The graph with the first cycle contracted, as a label for each word. The cycle's words share one."""
    bound: int
    """The most local optima that this branch can have."""


def top_level_branches(ranking: Ranking) -> list[Branch]:
    """Divide a sentence's optima into branches, one for each way to break the first cycle of best heads.

    The branches' counts add up to the sentence's count. If there is no cycle, there is a single branch.
    """
    entry_words, states = start_states(ranking)
    bound = 1 if entry_words[0] == NO_CYCLE else 2 ** (ranking.n_words - len(entry_words))
    return [Branch(word, states[place], bound) for place, word in enumerate(entry_words.tolist())]


@kernel
def start_states(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """Return the words of the first cycle of best heads, and a contracted graph for each of those words.

    In a word's graph, that word takes a head outside the cycle. Each graph is a row in the form of
    `Branch.groups`. If there is no cycle, the only word is NO_CYCLE, and nothing is contracted.
    """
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
    """Make a word or contracted cycle the root's only child, in `groups`, if it can take no other head."""
    for word in range(1, len(groups)):
        is_free = groups[0] == 0 and groups[word] == word and ranking.root_allowed[word]
        if is_free and best_outside(ranking.order, groups, word) == NO_HEAD:
            for member in range(1, len(groups)):
                if groups[member] == word:
                    groups[member] = SETTLED
            groups[0] = word


@kernel
def has_tree(ranking: Ranking, groups: np.ndarray) -> bool:
    """Return whether the allowed arcs hold a tree of the partly contracted graph `groups`.

    If they do, the graph also has a local optimum, since its best tree is one.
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
    """Return, for each word, whether it is the root's only child in some tree of the graph `groups`.

    In a contracted cycle, only the word that takes an outside head can be. No word may be SETTLED yet, that
    is, already connected to the root.
    """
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
    """Mark in `reaches` each vertex whose allowed heads can lead to a marked one. Return whether all can.

    The vertices are those of the partly contracted graph `groups`. `order[word]` lists a word's allowed
    heads.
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
