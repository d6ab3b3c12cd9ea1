"""The top-level branches of a sentence, and the state that each starts from.

A state is an array `groups`. It gives each word the entry word of the contracted group that holds it,
or SETTLED once the word hangs from the root.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from localopt.trees.compiled import kernel
from localopt.trees.ranking import NO_HEAD, Ranking

SETTLED = 0
NO_CYCLE = 0
"""The entry word of the only branch of a sentence that does not divide."""


class Branch(NamedTuple):
    entry_word: int
    groups: np.ndarray
    bound: int


@register_jitable
def lowest_cycle(heads: Sequence[int] | np.ndarray) -> list[int]:
    """The words, in order, of the cycle that holds the lowest word; empty if there is no cycle."""
    size = len(heads)
    reached_from, cycle_of = [0] * size, [0] * size
    for start in range(1, size):
        word = start
        while word > 0 and not reached_from[word]:
            reached_from[word] = start
            word = heads[word]
        while word > 0 and reached_from[word] == start and not cycle_of[word]:
            cycle_of[word] = start
            word = heads[word]
    lowest = 0
    for word in range(1, size):
        lowest = lowest or cycle_of[word]
    return [word for word in range(1, size) if lowest and cycle_of[word] == lowest]


def best_heads(matrix: np.ndarray) -> list[int]:
    """Each vertex's best head in a checked matrix, or NO_HEAD."""
    return np.where(matrix.max(axis=0) > -np.inf, matrix.argmax(axis=0), NO_HEAD).tolist()


def entry_words_of(matrix: np.ndarray, single_root: bool) -> list[int]:
    """Those of `top_level_branches`, found without ranking every head or loading a kernel."""
    words = np.flatnonzero(matrix[0] > -np.inf).tolist() if single_root else lowest_cycle(best_heads(matrix))
    return words or [NO_CYCLE]


def top_level_branches(ranking: Ranking) -> list[Branch]:
    """The branches, by entry word. Their counts add up to the sentence's, and there is at least one."""
    entry_words, states = start_states(ranking.order, ranking.root_allowed, ranking.single_root)
    if entry_words[0] == NO_CYCLE:
        return [Branch(NO_CYCLE, states[0], 1)]
    bound = 2 ** max(ranking.n_words - (2 if ranking.single_root else len(entry_words)), 0)
    return [Branch(word, states[place], bound) for place, word in enumerate(entry_words.tolist())]


@kernel
def start_states(
    order: np.ndarray, root_allowed: np.ndarray, single_root: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each branch's entry word and state. With a single root, the entry word is the root's child."""
    size = len(order)
    words = (
        [word for word in range(1, size) if root_allowed[word]] if single_root else lowest_cycle(order[:, 0])
    )
    entry_words = np.full(max(len(words), 1), NO_CYCLE)
    states = np.empty((len(entry_words), size), np.int16)
    for branch in range(len(states)):
        for word in range(size):
            states[branch, word] = word
    for branch, entry_word in enumerate(words):
        entry_words[branch] = entry_word
        if single_root:
            states[branch, entry_word] = SETTLED
        else:
            for word in words:
                states[branch, word] = entry_word
    return entry_words, states


@kernel
def has_tree(order: np.ndarray, groups: np.ndarray) -> bool:
    """Whether every group can reach the root. If so the state has an optimum: its best tree is one."""
    reaches = np.zeros(len(groups), np.bool_)
    reaches[SETTLED] = True
    progress = True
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
