"""Hill climbing on second-order scores: each word in turn moves to its best head, until none moves.

A move is judged only by the scores that it changes, so no tree is scored as a whole. Near ties are decided
without rounding error.
"""

# While all other words keep their heads, the *worth* of a head to a word is the sum of the scores that depend
# on that choice:
#
# - the arc from the head to the word;
# - the grandparent score of the head's own head, the head and the word;
# - the grandparent scores of the head, the word and each of the word's children;
# - the change in sibling scores when the word joins the head's other children.
#
# The gain of a move is the difference between the worths of two heads, so no tree is ever scored as a whole.
# The word's *rivals*, the other heads that it could move to, are tried in decreasing order of an upper bound
# on their worth, so most are never scored. Worths that are too close for floats to tell apart are compared
# exactly.

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.heads import NO_HEAD, crosses, fill_bottom_up, is_under
from localopt.trees.second_order.scores import Scores


class Climber(NamedTuple):
    """The working memory of a hill climb: the current tree, and scratch arrays.

    The children of each word and of the root are kept as a linked list in word order, in `first_child` and
    `next_sibling`. The value 0 ends a list.
    """

    heads: np.ndarray
    first_child: np.ndarray
    next_sibling: np.ndarray
    words: np.ndarray
    """The words in the order in which one pass of the climb visits them, each after its children."""
    children_left: np.ndarray
    """Scratch space for ordering the words bottom-up: how many of each word's children are not yet listed."""
    partial_sums: np.ndarray
    """Scratch space for summing scores without rounding, which decides near ties between two heads."""


@kernel
def new_climber(size: int) -> Climber:
    """Allocate the working memory for hill climbs in a sentence of `size` - 1 words."""
    lists = np.zeros((5, size), np.int64)
    return Climber(lists[0], lists[1], lists[2], lists[3], lists[4], np.zeros(2 * size + 16))


@kernel
def climb_all(scores: Scores, trees: np.ndarray) -> None:
    """Replace each row of `trees` by the local optimum that a hill climb from that tree ends in."""
    climber = new_climber(trees.shape[1])
    for row in range(len(trees)):
        climb(scores, climber, trees[row])


@hot_kernel
def climb(scores: Scores, climber: Climber, tree: np.ndarray) -> bool:
    """Climb from `tree` to a local optimum, in place, and return whether the tree changed.

    Each pass visits the words bottom-up and moves each to its best head. Every move either raises the score,
    or keeps the score and takes a head with a lower index, so the climb always ends.
    """
    size = len(tree)
    for vertex in range(size):
        climber.heads[vertex], climber.first_child[vertex] = tree[vertex], 0
    for word in range(size - 1, 0, -1):
        climber.next_sibling[word] = climber.first_child[tree[word]]
        climber.first_child[tree[word]] = word
    moves, moves_before = 0, -1
    while moves > moves_before:
        moves_before = moves
        fill_bottom_up(climber.heads, climber.words, climber.children_left)
        for step in range(size - 1):
            word = climber.words[step]
            head = _best_head(scores, climber, word)
            if head != climber.heads[word]:
                _move(climber, word, head)
                moves += 1
    for word in range(1, size):
        tree[word] = climber.heads[word]
    return moves > 0


@inner
def _best_head(scores: Scores, climber: Climber, word: int) -> int:
    """Return the best head that a word can take while all other words keep theirs.

    The head must lie outside the word's own subtree, and keep the tree projective or single-rooted if that is
    required. A tie goes to the head with the lower index.
    """
    best = climber.heads[word]
    if scores.single_root and best == 0:
        return 0
    top, children_promise = _worth(scores, climber, word, best), 0.0
    child = climber.first_child[word]
    while child:
        children_promise += scores.child_promise[word, child]
        child = climber.next_sibling[child]
    doubt, place = _doubt(scores, top), 0
    while (
        scores.rivals[word, place] != NO_HEAD
        and scores.promise[word, place] + children_promise >= top - doubt
    ):
        rival = scores.rivals[word, place]
        place += 1
        if rival == climber.heads[word]:
            continue
        worth = _worth(scores, climber, word, rival)
        if worth < top - doubt or is_under(climber.heads, rival, word):
            continue
        if scores.projective and crosses(climber.heads, rival, word):
            continue
        gain = 1.0 if worth > top + doubt else _exact_gain(scores, climber, word, best, rival)
        if gain > 0 or (gain == 0 and rival < best):
            best, top, doubt = rival, worth, _doubt(scores, worth)
    return int(best)


@inner
def _doubt(scores: Scores, worth: float) -> float:
    """Return the rounding margin around `worth`, the computed score of attaching a word to some head.

    If another head's score lies within this margin, floats cannot tell which of the two heads is better.
    """
    return 4 * scores.rounding * (abs(worth) + scores.magnitude)


@inner
def _worth(scores: Scores, climber: Climber, word: int, head: int) -> float:
    """Return what attaching `word` to `head` adds to the tree's score, with all other heads fixed.

    This is the arc's score, plus the grandparent scores that include the arc, plus the change in sibling
    scores when the word joins the head's children.
    """
    left, right = _neighbours(climber, word, head)
    worth = scores.arcs[head, word] + scores.grandparents[max(climber.heads[head], 0), head, word]
    worth += scores.siblings[head, left, word] + scores.siblings[head, word, right]
    worth -= scores.siblings[head, left, right]
    child = climber.first_child[word]
    while child:
        worth += scores.grandparents[head, word, child]
        child = climber.next_sibling[child]
    return float(worth)


@inner
def _neighbours(climber: Climber, word: int, head: int) -> tuple[int, int]:
    """Return the left and right siblings that `word` would have as a child of `head`, with 0 for none."""
    left, right = 0, climber.first_child[head]
    while 0 < right < word:
        left, right = right, climber.next_sibling[right]
    return left, climber.next_sibling[right] if right == word else right


@inner
def _move(climber: Climber, word: int, head: int) -> None:
    """Attach the word to a new head, and update the lists of children of its old head and its new one."""
    former_head = climber.heads[word]
    left, right = _neighbours(climber, word, former_head)
    _link(climber, former_head, left, right)
    left, right = _neighbours(climber, word, head)
    _link(climber, head, left, word)
    climber.heads[word], climber.next_sibling[word] = head, right


@inner
def _link(climber: Climber, head: int, left: int, child: int) -> None:
    """Set one pointer in the linked list of the children of `head`, so that `child` comes after `left`.

    If `left` is 0, `child` becomes the first in the list.
    """
    if left:
        climber.next_sibling[left] = child
    else:
        climber.first_child[head] = child


@hot_kernel
def _exact_gain(scores: Scores, climber: Climber, word: int, old_head: int, new_head: int) -> float:
    """Compare `new_head` with `old_head` as the head of `word`, without any rounding error.

    Return a positive number if the tree scores higher with `new_head`, a negative number if it scores lower,
    and 0 for an exact tie.
    """
    sums, n_sums = climber.partial_sums, 0
    for head, sign in ((new_head, 1.0), (old_head, -1.0)):
        left, right = _neighbours(climber, word, head)
        for term in (
            scores.arcs[head, word],
            scores.grandparents[max(climber.heads[head], 0), head, word],
            scores.siblings[head, left, word],
            scores.siblings[head, word, right],
            -scores.siblings[head, left, right],
        ):
            n_sums = _add_exactly(sums, n_sums, sign * term)
        child = climber.first_child[word]
        while child:
            n_sums = _add_exactly(sums, n_sums, sign * scores.grandparents[head, word, child])
            child = climber.next_sibling[child]
    return float(sums[n_sums - 1]) if n_sums else 0.0


@inner
def _add_exactly(sums: np.ndarray, n_sums: int, term: float) -> int:
    """Add `term` without rounding to the sum held in `sums[:n_sums]`, and return the new `n_sums`.

    As in `math.fsum`, the sum is held as several floats whose bits do not overlap, with the largest last.
    This is the method of Shewchuk (1997).
    """
    kept = 0
    for place in range(n_sums):
        small, large = (term, sums[place]) if abs(term) < abs(sums[place]) else (sums[place], term)
        term = large + small
        lost = small - (term - large)
        if lost != 0:
            sums[kept] = lost
            kept += 1
    sums[kept] = term
    return kept + 1 if term != 0 else kept
