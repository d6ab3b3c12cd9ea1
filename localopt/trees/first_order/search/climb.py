"""Hill climbing: give each word its best head outside its own subtree, until nothing changes."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import NO_HEAD, fill_bottom_up


class ClimbScratch(NamedTuple):
    words: np.ndarray
    children_left: np.ndarray
    seen_below: np.ndarray
    """For each vertex, the word in whose subtree it was last found during this pass."""


@kernel
def is_optimum(ranking: Ranking, tree: np.ndarray) -> bool:
    """Whether a checked tree is a local optimum. It may have several root children in either root mode."""
    if _word_on_forbidden_arc(ranking.order, ranking.root_allowed, tree):
        return False
    reached, root_children = climbed(ranking.order, tree, ranking.single_root), 0
    for word in range(1, len(tree)):
        root_children += tree[word] == 0
        if reached[word] != tree[word]:
            return False
    return root_children == 1 or not ranking.single_root


@kernel
def _word_on_forbidden_arc(order: np.ndarray, root_allowed: np.ndarray, tree: np.ndarray) -> int:
    """The first such word, or 0."""
    for word in range(1, len(tree)):
        place = 0
        while order[word, place] != NO_HEAD and order[word, place] != tree[word]:
            place += 1
        if not (root_allowed[word] if tree[word] == 0 else order[word, place] != NO_HEAD):
            return word
    return 0


@kernel
def new_scratch(size: int) -> ClimbScratch:
    return ClimbScratch(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64))


@kernel
def climbed(order: np.ndarray, start: np.ndarray, single_root: bool) -> np.ndarray:
    heads = start.copy()
    climb(order, heads, single_root, new_scratch(len(heads)))
    return heads


@inner
def climb(order: np.ndarray, heads: np.ndarray, single_root: bool, scratch: ClimbScratch) -> None:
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
            while order[word, place] != heads[word] and _is_below(heads, order[word, place], word, scratch):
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
