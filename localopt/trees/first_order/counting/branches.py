"""The top-level branches of a sentence, and the state that each starts from.

A state is an array `groups`. It gives each word the entry word of the contracted group that holds it,
or SETTLED once the word hangs from the root. With a single root, `groups[0]` is 0 until the root has its
child.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD, lowest_cycle

SETTLED = 0
NO_CYCLE = 0
"""The entry word of the only branch of a sentence that does not divide."""


class Branch(NamedTuple):
    entry_word: int
    groups: np.ndarray
    bound: int


def top_level_branches(ranking: Ranking) -> list[Branch]:
    """The branches, by entry word. Their counts add up to the sentence's, and there is at least one."""
    entry_words, states = start_states(ranking)
    bound = 1 if entry_words[0] == NO_CYCLE else 2 ** (ranking.n_words - len(entry_words))
    return [Branch(word, states[place], bound) for place, word in enumerate(entry_words.tolist())]


@kernel
def start_states(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """Each branch's entry word and state."""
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
    """An entry word with no word left for a head can only be the root's child."""
    for word in range(1, len(groups)):
        is_free = groups[0] == 0 and groups[word] == word and ranking.root_allowed[word]
        if is_free and best_outside(ranking.order, groups, word) == NO_HEAD:
            for member in range(1, len(groups)):
                if groups[member] == word:
                    groups[member] = SETTLED
            groups[0] = word


@kernel
def has_tree(ranking: Ranking, groups: np.ndarray) -> bool:
    """Whether the groups can form a tree. If so the state has an optimum: its best tree is one."""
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
    """For each entry word, whether some tree has it as the root's only child. No group may be settled."""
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
    """Mark each group whose heads can lead to a marked one. Says whether that is all of them."""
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
