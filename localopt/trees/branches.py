"""The top-level branches of a sentence, and the state that each starts from.

A state is an array `groups`. It gives each word the entry word of the contracted group that holds it,
or SETTLED once the word hangs from the root.
"""

from typing import NamedTuple

import numpy as np

from localopt.trees.compiled import kernel
from localopt.trees.ranking import NO_HEAD, Ranking

SETTLED = 0
NO_CYCLE = 0
"""The entry word of the only branch of a sentence that does not divide."""


class Branch(NamedTuple):
    entry_word: int
    groups: np.ndarray
    bound: int


def lowest_cycle(heads: list[int]) -> list[int]:
    """The words, in order, of the cycle that holds the lowest word; empty if there is no cycle."""
    reached_from = [0] * len(heads)
    cycles = []
    for start in range(1, len(heads)):
        word = start
        while word > 0 and not reached_from[word]:
            reached_from[word] = start
            word = heads[word]
        if word > 0 and reached_from[word] == start:
            cycle = [word]
            while heads[cycle[-1]] != word:
                cycle.append(heads[cycle[-1]])
            cycles.append(sorted(cycle))
    return min(cycles, default=[])


def top_level_branches(ranking: Ranking) -> list[Branch]:
    """The branches, by entry word. Their counts add up to the sentence's, and there is at least one."""
    n_words = ranking.n_words
    uncontracted = np.arange(n_words + 1, dtype=np.int16)
    branches = []
    if ranking.single_root:
        for child in np.flatnonzero(ranking.root_allowed).tolist():
            groups = uncontracted.copy()
            groups[child] = SETTLED
            branches.append(Branch(child, groups, 2 ** max(n_words - 2, 0)))
    else:
        cycle = lowest_cycle(ranking.order[:, 0].tolist())
        for entry_word in cycle:
            groups = uncontracted.copy()
            groups.put(cycle, entry_word)
            branches.append(Branch(entry_word, groups, 2 ** (n_words - len(cycle))))
    return branches or [Branch(NO_CYCLE, uncontracted, 1)]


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
