"""Hill climbing: give each word its best head outside its own subtree, until nothing changes."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import crosses, fill_bottom_up


class ClimbScratch(NamedTuple):
    words: np.ndarray
    children_left: np.ndarray
    seen_below: np.ndarray
    """For each vertex, the word in whose subtree it was last found during this pass."""


@kernel
def climb_all(ranking: Ranking, projective: bool, trees: np.ndarray) -> None:
    """Replace each row by the optimum that it climbs to."""
    size = trees.shape[1]
    scratch = ClimbScratch(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64))
    for row in range(len(trees)):
        _climb(ranking.order, trees[row], ranking.single_root, projective, scratch)


@inner
def _climb(
    order: np.ndarray, heads: np.ndarray, single_root: bool, projective: bool, scratch: ClimbScratch
) -> None:
    """Climb in place. Every move betters one word's rank and worsens none, so it ends."""
    changed = True
    while changed:
        changed = False
        fill_bottom_up(heads, scratch.words, scratch.children_left)
        for word in range(len(heads)):
            scratch.seen_below[word] = 0
        for step in range(len(heads) - 1):
            word = scratch.words[step]
            if single_root and heads[word] == 0:
                continue
            place = 0
            while order[word, place] != heads[word]:
                head = order[word, place]
                if not ((projective and crosses(heads, head, word)) or _is_below(heads, head, word, scratch)):
                    break
                place += 1
            changed |= order[word, place] != heads[word]
            heads[word] = order[word, place]


@inner
def _is_below(heads: np.ndarray, vertex: int, word: int, scratch: ClimbScratch) -> bool:
    """Whether `vertex` is in the subtree of `word`. A word's search ends at the first that is not."""
    scratch.seen_below[word] = word
    while vertex != 0 and scratch.seen_below[vertex] != word:
        scratch.seen_below[vertex] = word
        vertex = heads[vertex]
    return vertex != 0
