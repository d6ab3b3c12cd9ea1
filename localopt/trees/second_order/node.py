"""A node of the exact search: what is known of the optima that are still possible, and what follows from it.

In an optimum, every head that beats a word's own lies under that word, or the word would move there. A node
holds the heads that each word may still take. From these, `narrow` bounds what each head can be worth, and so
finds the rivals that surely beat a head. It drops the head if they cannot all lie under the word.

Sets of vertices are the bits of integers.
"""

import math
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner
from localopt.jit.sets import has, highest, lowest, only, pop, size_of
from localopt.trees.second_order.scores import Scores

MAX_SEARCHED_WORDS = 60
"""A set of vertices has to fit into one integer."""


class Node(NamedTuple):
    """Each field but the last is a view of `memory`, so that one copy saves or restores a node."""

    heads: np.ndarray
    """For each word, the heads that it may still take."""
    possible_children: np.ndarray
    sure_children: np.ndarray
    above: np.ndarray
    below: np.ndarray
    """For each vertex, those that are surely its ancestors, and those that are surely its descendants."""
    rivals: np.ndarray
    """For each word, the heads that it could move to in some tree."""
    stale_heads: np.ndarray
    """One set: the heads whose bounds could be tighter by now."""
    has_changed: np.ndarray
    """One flag: whether anything was learned since it was cleared."""
    beaten_by: np.ndarray
    """`beaten_by[word, head]`: the rivals that must lie under the word if it takes this head."""
    least_worth: np.ndarray
    most_worth: np.ndarray
    """By `[word, head]`, bounds on the head's worth to the word, apart from the word's own children."""
    memory: np.ndarray


def first_node(scores: Scores) -> Node:
    """A node that knows only which arcs are allowed. It has not been narrowed."""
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
    """Leave a word only these heads, and draw all conclusions. Returns False if no optimum is left."""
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
    """The word to fix next, or 0 if all have their head. It has few heads left, and many words under it."""
    chosen, least = 0, math.inf
    for word in range(1, len(node.heads)):
        n_heads = size_of(node.heads[word])
        breadth = n_heads / (1 + size_of(node.below[word]))
        if n_heads > 1 and breadth < least:
            chosen, least = word, breadth
    return chosen


# Bounds on what a head is worth.


@inner
def _bound_worth(scores: Scores, node: Node, head: int) -> None:
    """Bound a head's worth to every word that could take it. The bounds allow for their own rounding."""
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
    """The least and the most that the part above the head can be, if the head is not under the word."""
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
    """The least and the most that the word can change among the head's children by joining them."""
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
    """The words that can be the head's nearest child to the left of the word. 0 stands for none."""
    to_the_left = only(word) - 1
    nearest_sure = highest(node.sure_children[head] & to_the_left | only(0))
    return int((node.possible_children[head] | only(0)) & to_the_left & -only(nearest_sure))


@inner
def _right_neighbours(node: Node, word: int, head: int) -> int:
    to_the_right = -only(word + 1)
    possible, sure = node.possible_children[head] & to_the_right, node.sure_children[head] & to_the_right
    return int(possible & (only(lowest(sure) + 1) - 1) if sure else possible | only(0))


@inner
def _surely_beats(scores: Scores, node: Node, word: int, rival: int, head: int, ancestors: int) -> bool:
    """Whether the rival is worth more than the head in every tree where it is not under the word.

    The parts of the word's children are bounded for both heads at once, since both have the same children.
    """
    lead = node.least_worth[word, rival] - node.most_worth[word, head]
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
    """Drop the heads that the word has in no optimum, and note what all the others have in common."""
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
    """Whether all the rivals that surely beat this head can lie under the word."""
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
    """The vertices that can lie under `start`, or are it, on a path that has none of those avoided."""
    seen = waiting = only(start)
    while waiting:
        vertex, waiting = pop(waiting)
        new = node.possible_children[vertex] & ~seen & ~avoided
        seen, waiting = seen | new, waiting | new
    return seen


@inner
def _keep_heads(node: Node, word: int, heads: int) -> bool:
    """Drop all the word's other heads. Returns False if it has none left."""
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
    """Note that each of the lower vertices lies under each of the upper ones. Returns False on a cycle."""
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
    """The vertices together with their relatives."""
    closure = vertices
    while vertices:
        vertex, vertices = pop(vertices)
        closure |= relatives[vertex]
    return closure


@inner
def _relate(node: Node, relatives: np.ndarray, vertices: int, others: int) -> None:
    while vertices:
        vertex, vertices = pop(vertices)
        node.has_changed[0] |= others & ~relatives[vertex]
        relatives[vertex] |= others
