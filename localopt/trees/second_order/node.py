"""Pruning for the backtracking search that counts second-order local optima.

The search keeps a set of candidate heads for each word. This module drops the candidates that no local
optimum can have. For example, it drops a head if the word could always move to a better one.
"""

# The search fixes one word's head after another. A *node* of the search holds the heads that each word may
# still take, and the ancestors and descendants that each word is known to have.
#
# The *worth* of a head to a word is the sum of the scores that depend on that choice. The word's *rivals* are
# the other heads that it could move to. In a local optimum, every rival that is worth more than the word's
# head lies in the word's subtree, or else the word would move there. Pruning computes lower and upper bounds
# on each worth, and so finds the rivals that surely beat a candidate head. The candidate is dropped if those
# rivals cannot all be descendants of the word. Each dropped head may tighten other bounds, so this repeats
# until nothing changes.
#
# A *vertex* is a word or the root. A set of vertices is stored as the bits of one integer.

import math
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner
from localopt.jit.sets import has, highest, lowest, only, pop, size_of
from localopt.trees.second_order.scores import Scores

MAX_SEARCHED_WORDS = 60
"""The most words that a sentence may have for an exhaustive search for its second-order local optima.

The search stores each set of words in the bits of one 64-bit integer.
"""


class Node(NamedTuple):
    """One state of the backtracking search for second-order local optima.

    It holds each word's remaining candidate heads, its known ancestors and descendants, and bounds on its
    scores.
    """

    # Sets of words are the bits of integers, and bit 0 is the root. All other fields are views of the one
    # array `memory`, so copying that array saves or restores the node.

    heads: np.ndarray
    """For each word, the bit set of the heads that it may still take."""
    possible_children: np.ndarray
    """For each head, the bit set of the words that may still become its children in the search for optima."""
    sure_children: np.ndarray
    """For each head, the bit set of the words that are sure to be its children, in the search for optima.

    These are the words that have no other candidate head left.
    """
    above: np.ndarray
    """For each position (a word or the root), the bit set of the positions known to be its ancestors."""
    below: np.ndarray
    """For the root and each word, the bit set of the words that are known to be its descendants."""
    rivals: np.ndarray
    """For each word, the bit set of all heads that a hill-climbing move could give it, before any pruning."""
    # The bounds are `least_worth` and `most_worth`. The search can tighten them as it rules out arcs.
    stale_heads: np.ndarray
    """The heads whose arcs need their score bounds recomputed, as a bit set in a one-element array."""
    has_changed: np.ndarray
    """A flag that tells the search for local optima to make another pass of pruning, as a one-element array.

    It is nonzero if the current pass has ruled out a candidate head, or has learned that one word must be an
    ancestor of another.
    """
    # With a single root, `beaten_by[word, 0]` instead holds all the other words, since they all descend from
    # the root's only child.
    beaten_by: np.ndarray
    """For each arc, a bit set of heads that its dependent is known to prefer, as `beaten_by[word, head]`.

    If a local optimum has that arc, all those heads must be descendants of `word`. Otherwise `word` could
    move to one of them without making a cycle, and raise the score.
    """
    # The bound covers the arc, its grandparent score and the change in sibling scores.
    least_worth: np.ndarray
    """`least_worth[word, head]` is a lower bound on what attaching `word` to `head` adds to a tree's score.

    The grandparent scores of the word's children are not counted.
    """
    # The bound is set to -inf if `head` can attach only to `word` or to a descendant of `word`. Once `head`
    # is itself recorded as a descendant of `word`, the bound is no longer updated.
    most_worth: np.ndarray
    """`most_worth[word, head]` is an upper bound on what attaching `word` to `head` adds to a tree's score.

    The grandparent scores of the word's children are not counted.
    """
    memory: np.ndarray


def first_node(scores: Scores) -> Node:
    """Return the starting node of the search for local optima, in which a word may take any allowed head.

    No head has been pruned yet: `narrow` does that.
    """
    size, allowed = len(scores.arcs), scores.arcs > -np.inf
    memory = np.zeros(6 * size + 2 + 3 * size * size, np.int64)
    sets, flags, tables = np.split(memory, [6 * size, 6 * size + 2])
    beaten_by, least_worth, most_worth = tables.reshape(3, size, size)
    views = [
        *sets.reshape(6, size),
        flags[:1],
        flags[1:],
        beaten_by,
        least_worth.view(float),
        most_worth.view(float),
    ]
    node = Node._make([*views, memory])
    singletons = 1 << np.arange(size)
    all_words = int(singletons[1:].sum())
    node.heads[:], node.possible_children[:] = singletons @ allowed, allowed @ singletons
    node.above[1:], node.below[0] = only(0), all_words
    node.rivals[:] = node.heads & all_words if scores.single_root else node.heads
    node.sure_children[:] = (allowed & (allowed.sum(axis=0) == 1)) @ singletons
    node.stale_heads[0] = all_words | only(0)
    if scores.single_root:  # The root's only child has all other words under it.
        node.beaten_by[:, 0] = all_words & ~singletons
    return node


@hot_kernel
def narrow(scores: Scores, node: Node, word: int, heads: int) -> bool:
    """Prune the search for local optima, given that `word` must take one of the heads in the bit set `heads`.

    `node` holds every word's candidate heads, and is updated in place. Candidates that cannot occur in a
    local optimum are dropped, repeatedly, until nothing changes. Return False if no local optimum is left.
    """
    size = len(node.heads)
    if not _keep_heads(node, word, heads):
        return False
    while True:
        node.has_changed[0] = 0
        if _reachable(node, 0, 0) != only(size) - 1:
            return False
        while node.stale_heads[0]:
            head, node.stale_heads[0] = pop(node.stale_heads[0])
            _bound_worth(scores, node, head)
        for other in range(1, size):
            if not _narrow_word(scores, node, other):
                return False
        if not node.has_changed[0]:
            return True


@inner
def next_word(node: Node) -> int:
    """Return the word that the backtracking search for local optima should attach next, or 0 if none is left.

    `node` holds each word's candidate heads. The choice is among the words that still have several, and
    favours a word with few candidates and many known descendants.
    """
    chosen, least = 0, math.inf
    for word in range(1, len(node.heads)):
        n_heads = size_of(node.heads[word])
        breadth = n_heads / (1 + size_of(node.below[word]))
        if n_heads > 1 and breadth < least:
            chosen, least = word, breadth
    return chosen


# Bounds on what each head can add to a tree's score.


@inner
def _bound_worth(scores: Scores, node: Node, head: int) -> None:
    """Update the score bounds that prune the search for local optima, for all arcs out of `head`.

    Each arc gets a lower and an upper bound on what it adds to a tree's score, in `node.least_worth` and
    `node.most_worth`. The bounds are widened to cover rounding errors.
    """
    for word in range(1, len(node.heads)):
        if scores.arcs[head, word] == -math.inf or has(node.above[head], word):
            continue
        least_chain, most_chain = _grandparent_range(scores, node, word, head)
        if least_chain > most_chain:  # The head can only lie under the word.
            node.least_worth[word, head] = node.most_worth[word, head] = -math.inf
            continue
        least_pairs, most_pairs = _sibling_range(scores, node, word, head)
        arc = scores.arcs[head, word]
        doubt = scores.rounding * (abs(arc) + scores.magnitude)
        node.least_worth[word, head] = arc + least_chain + least_pairs - doubt
        node.most_worth[word, head] = arc + most_chain + most_pairs + doubt


@inner
def _grandparent_range(scores: Scores, node: Node, word: int, head: int) -> tuple[float, float]:
    """Return the lowest and the highest grandparent score that the arc from `head` to `word` can still get.

    This helps to prune the search for local optima. `node` holds each word's remaining candidate heads, and
    so the possible grandparents. If there is none, the result is (inf, -inf).
    """
    # Neither `word` nor any of its descendants can be the grandparent.
    if head == 0:
        return 0.0, 0.0
    least, most = math.inf, -math.inf
    grandparents = node.heads[head] & ~only(word) & ~node.below[word]
    while grandparents:
        grandparent, grandparents = pop(grandparents)
        part = scores.grandparents[grandparent, head, word]
        least, most = min(least, part), max(most, part)
    return least, most


@inner
def _sibling_range(scores: Scores, node: Node, word: int, head: int) -> tuple[float, float]:
    """Return the lowest and the highest change in a tree's sibling scores if `word` is attached to `head`.

    This helps to prune the search for local optima. The change depends on the head's other children, and
    `node` says which words those may still be.
    """
    least, most = math.inf, -math.inf
    lefts, all_rights = _left_neighbours(node, word, head), _right_neighbours(node, word, head)
    while lefts:
        left, lefts = pop(lefts)
        with_left, rights = scores.siblings[head, left, word], all_rights
        while rights:
            right, rights = pop(rights)
            change = with_left + scores.siblings[head, word, right] - scores.siblings[head, left, right]
            least, most = min(least, change), max(most, change)
    return least, most


@inner
def _left_neighbours(node: Node, word: int, head: int) -> int:
    """Return the bit set of the words that may be the head's nearest child to the left of `word`.

    The set includes 0 if the head may have no child there.
    """
    to_the_left = only(word) - 1
    nearest_sure = highest(node.sure_children[head] & to_the_left | only(0))
    return int((node.possible_children[head] | only(0)) & to_the_left & -only(nearest_sure))


@inner
def _right_neighbours(node: Node, word: int, head: int) -> int:
    """Return the bit set of the words that may be the head's nearest child to the right of `word`.

    The set includes 0 if the head may have no child there.
    """
    to_the_right = -only(word + 1)
    possible, sure = node.possible_children[head] & to_the_right, node.sure_children[head] & to_the_right
    return int(possible & (only(lowest(sure) + 1) - 1) if sure else possible | only(0))


@inner
def _surely_beats(scores: Scores, node: Node, word: int, rival: int, head: int, ancestors: int) -> bool:
    """Return whether `rival` is certain to be a higher-scoring head for `word` than `head` is.

    The other words' heads may still be undecided: `node` holds their candidates. `ancestors` is the bit set
    of the known ancestors of `word` when it is attached to `head`.
    """
    # Trees in which the move would make a cycle are disregarded.
    lead = node.least_worth[word, rival] - node.most_worth[word, head]
    # The word has the same children under both heads, so their grandparent scores are compared child by
    # child, which is tighter than bounding them for each head separately.
    children = node.sure_children[word]
    while children:
        child, children = pop(children)
        lead += scores.grandparents[rival, word, child] - scores.grandparents[head, word, child]
    children = node.possible_children[word] & ~node.sure_children[word] & ~ancestors & ~only(rival)
    while children and lead > 0:
        child, children = pop(children)
        lead += min(scores.grandparents[rival, word, child] - scores.grandparents[head, word, child], 0.0)
    return bool(lead > 0)


# Conclusions about the shape of the tree.


@inner
def _narrow_word(scores: Scores, node: Node, word: int) -> bool:
    """Prune the search for local optima, by dropping the heads that `word` cannot have in any optimum.

    `node` holds each word's candidate heads, and is updated in place. It also records any ancestors and
    descendants that `word` is found to need. Return False if no local optimum is left.
    """
    may_be_below = _reachable(node, word, node.above[word])
    kept, always_below, always_above = 0, -1, -1
    heads = node.heads[word] & ~node.below[word]
    while heads:
        head, heads = pop(heads)
        if _may_take(scores, node, word, head, may_be_below):
            kept |= only(head)
            always_below &= node.beaten_by[word, head]
            always_above &= node.above[head] | only(head)
    if not (_keep_heads(node, word, kept) and _put_under(node, only(word), always_below & ~node.below[word])):
        return False
    if not _put_under(node, always_above & ~node.above[word], only(word)):
        return False
    if size_of(kept) == 1:  # The word's other ancestors are then those of its head.
        head = lowest(kept)
        if not _put_under(node, node.above[word] & ~node.above[head] & ~kept, kept):
            return False
    descendants = node.below[word]
    while descendants:
        descendant, descendants = pop(descendants)
        if not _keep_heads(node, descendant, may_be_below):
            return False
    return True


@inner
def _may_take(scores: Scores, node: Node, word: int, head: int, may_be_below: int) -> bool:
    """Return False if `word` cannot have `head` in any local optimum, and True if it still might.

    `node` holds each word's remaining candidate heads. `may_be_below` is the bit set of the word's possible
    descendants.
    """
    # Any head that the word surely prefers to `head` must be a descendant of the word, or the word would move
    # there. The preferred heads are recorded in `node.beaten_by`.
    if node.above[word] & node.below[head] or node.most_worth[word, head] == -math.inf:
        return False
    ancestors = node.above[word] | node.above[head] | only(head)
    never_below = ancestors | ~may_be_below
    beaten_by = node.beaten_by[word, head]
    rivals = node.rivals[word] & ~node.below[word] & ~beaten_by & ~only(head)
    while rivals and not beaten_by & never_below:
        rival, rivals = pop(rivals)
        if _surely_beats(scores, node, word, rival, head, ancestors):
            beaten_by |= only(rival)
    node.beaten_by[word, head] = beaten_by
    if beaten_by & never_below:
        return False
    descendants = beaten_by | node.below[word]
    return descendants == 0 or descendants & ~_reachable(node, word, ancestors) == 0


@inner
def _reachable(node: Node, start: int, avoided: int) -> int:
    """Return the bit set of `start` and of all the words that could still become its descendants.

    `node` holds each word's remaining candidate heads. The words in the bit set `avoided` are treated as if
    they were absent.
    """
    seen = waiting = only(start)
    while waiting:
        vertex, waiting = pop(waiting)
        new = node.possible_children[vertex] & ~seen & ~avoided
        seen, waiting = seen | new, waiting | new
    return seen


@inner
def _keep_heads(node: Node, word: int, heads: int) -> bool:
    """Restrict the candidate heads of `word` to the bit set `heads`, and return whether any is left."""
    dropped = node.heads[word] & ~heads
    if dropped:
        node.heads[word] &= heads
        node.stale_heads[0] |= dropped | only(word)
        node.has_changed[0] = 1
        while dropped:
            head, dropped = pop(dropped)
            node.possible_children[head] &= ~only(word)
        if size_of(node.heads[word]) == 1:
            node.stale_heads[0] |= node.heads[word]
            node.sure_children[lowest(node.heads[word])] |= only(word)
    return bool(node.heads[word] != 0)


@inner
def _put_under(node: Node, uppers: int, lowers: int) -> bool:
    """Record that every word in the bit set `lowers` is a descendant of every one in the bit set `uppers`.

    Return False if that would make a cycle.
    """
    if uppers == 0 or lowers == 0:
        return True
    uppers, lowers = _closure(node.above, uppers), _closure(node.below, lowers)
    if uppers & lowers:
        return False
    _relate(node, node.below, uppers, lowers)
    _relate(node, node.above, lowers, uppers)
    return True


@inner
def _closure(relatives: np.ndarray, vertices: int) -> int:
    """Return the union of the bit set `vertices` and of `relatives[v]` for each of its members v.

    `relatives[v]` is a bit set too, such as the known ancestors of word v.
    """
    closure = vertices
    while vertices:
        vertex, vertices = pop(vertices)
        closure |= relatives[vertex]
    return closure


@inner
def _relate(node: Node, relatives: np.ndarray, vertices: int, others: int) -> None:
    """Add the bit set `others` to `relatives[v]`, for each word v in the bit set `vertices`.

    `relatives` holds the known ancestors, or the known descendants, of each word. If it grows, set the flag
    `node.has_changed`.
    """
    while vertices:
        vertex, vertices = pop(vertices)
        node.has_changed[0] |= others & ~relatives[vertex]
        relatives[vertex] |= others
