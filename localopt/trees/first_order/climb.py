"""First-order hill climbing: give each word its best head outside its own subtree, until none changes."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import crosses, fill_bottom_up


class ClimbScratch(NamedTuple):
    """The working arrays of a climb, which are allocated once and reused for every tree."""

    words: np.ndarray
    children_left: np.ndarray
    # The cache is cleared before each pass over the words.
    seen_below: np.ndarray
    """A cache that speeds up testing whether a vertex is a descendant of a word.

    The test follows heads upward from the vertex. It sets `seen_below[v] = word` for each vertex v on the
    way, so that later tests for that word can stop at v.
    """


@kernel
def climb_all(ranking: Ranking, projective: bool, trees: np.ndarray) -> None:
    """Replace each row of `trees` by the local optimum that a climb from it reaches."""
    size = trees.shape[1]
    scratch = ClimbScratch(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64))
    for row in range(len(trees)):
        _climb(ranking.order, trees[row], ranking.single_root, projective, scratch)


@inner
def _climb(
    order: np.ndarray, heads: np.ndarray, single_root: bool, projective: bool, scratch: ClimbScratch
) -> None:
    """Change the tree `heads` in place, one head at a time, until it is a local optimum.

    `order[word]` lists the word's heads, best first. Every move gives one word a head that it ranks higher
    and leaves the other words alone, so the climb always ends.
    """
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
    """Return whether `vertex` is in the subtree of `word`, in the tree `heads`.

    The vertices visited are cached in `scratch` as descendants of `word`. A result of False makes those
    entries wrong. So clear the cache before asking about that word again.
    """
    scratch.seen_below[word] = word
    while vertex != 0 and scratch.seen_below[vertex] != word:
        scratch.seen_below[vertex] = word
        vertex = heads[vertex]
    return vertex != 0
