"""Hill climbing on second-order scores.

With the other heads fixed, a head is worth to a word: their arc, the grandparent part above the head, the
grandparent parts of the word's children, and what the word changes among the head's children. The difference
between two heads' worth is the gain of a move, so no tree is ever scored whole.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.heads import NO_HEAD, crosses, fill_bottom_up, is_under
from localopt.trees.second_order.scores import Scores


class Climber(NamedTuple):
    """A tree, with each vertex's children as a linked list in word order. 0 ends a list."""

    heads: np.ndarray
    first_child: np.ndarray
    next_sibling: np.ndarray
    words: np.ndarray
    children_left: np.ndarray
    partial_sums: np.ndarray
    """Room for `_exact_gain`, as the two arrays above are for `fill_bottom_up`."""


@kernel
def new_climber(size: int) -> Climber:
    lists = np.zeros((5, size), np.int64)
    return Climber(lists[0], lists[1], lists[2], lists[3], lists[4], np.zeros(2 * size + 16))


@kernel
def climb_all(scores: Scores, trees: np.ndarray) -> None:
    """Replace each row by the optimum that it climbs to."""
    climber = new_climber(trees.shape[1])
    for row in range(len(trees)):
        climb(scores, climber, trees[row])


@hot_kernel
def climb(scores: Scores, climber: Climber, tree: np.ndarray) -> bool:
    """Climb in place, in bottom-up passes, and say whether the tree changed.

    Every move raises the score, or keeps it and lowers a head, so a climb ends.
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
    """The word's best head outside its own subtree. A tie goes to the lower head."""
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
    """How close to this worth another must be for rounding to hide which is greater."""
    return 4 * scores.rounding * (abs(worth) + scores.magnitude)


@inner
def _worth(scores: Scores, climber: Climber, word: int, head: int) -> float:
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
    """The head's nearest other children to the left and to the right of the word, or 0."""
    left, right = 0, climber.first_child[head]
    while 0 < right < word:
        left, right = right, climber.next_sibling[right]
    return left, climber.next_sibling[right] if right == word else right


@inner
def _move(climber: Climber, word: int, head: int) -> None:
    former_head = climber.heads[word]
    left, right = _neighbours(climber, word, former_head)
    _link(climber, former_head, left, right)
    left, right = _neighbours(climber, word, head)
    _link(climber, head, left, word)
    climber.heads[word], climber.next_sibling[word] = head, right


@inner
def _link(climber: Climber, head: int, left: int, child: int) -> None:
    """Make the child follow `left` among the head's children, or come first if `left` is 0."""
    if left:
        climber.next_sibling[left] = child
    else:
        climber.first_child[head] = child


@hot_kernel
def _exact_gain(scores: Scores, climber: Climber, word: int, old_head: int, new_head: int) -> float:
    """A number with the exact sign of what the word gains from the new head over the old one."""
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
    """Add a term to a number that is held as floats with no bits in common, the largest last.

    This is the method of Shewchuk (1997). It returns how many floats it takes now.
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
