"""Finding the best projective tree under second-order scores, by dynamic programming over subtrees.

Eisner's algorithm builds a head's left and right sides separately. That does not work here, because the
nearest left child and the nearest right child are also scored as siblings. So each cell of this chart holds
the best score of a word's whole subtree over a span.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.exact_sums import reduced_arcs
from localopt.trees.second_order.scores import Scores

# Grandparent scores depend on the head of a subtree's top word (`own_head` in the code), so there is one cell
# for each choice of that head.
#
# A subtree is built from a sequence of children on each side, each child with a smaller subtree.
#
# For n words this takes about n^6 / 90 steps, or n^5 / 30 if all grandparent scores are 0.

MAX_WORDS_WITH_GRANDPARENTS = 100
"""The longest sentence, in words, for exact projective parsing with grandparent scores.

At this length, the chart of the dynamic program takes about 300 MB.
"""


class _SubtreeChart(NamedTuple):
    """The scores and the tables of the dynamic program that finds the best second-order projective tree."""

    # The score of a subtree headed by h depends on h's head, which is the grandparent of h's children. The
    # last axis of `grandparents`, `subtrees` and `left_sides` indexes that grandparent. The axis has length 1
    # if all grandparent scores are 0.

    arcs: np.ndarray
    siblings: np.ndarray
    grandparents: np.ndarray
    """The grandparent scores, with their axes in the order `[head, child, grandparent]`."""
    # `subtrees[first_subtree[i, j] + h, g]` is for the subtree of h that covers the words i to j, when g is
    # the head of h. `first_subtree` is a table of row offsets.
    subtrees: np.ndarray
    """The chart cells that hold the best score of each subtree, in second-order projective parsing.

    There is one cell for each span of words, each choice of the subtree's top word, and each head of that
    word.
    """
    first_subtree: np.ndarray
    # `left_sides[first_left_side[h, i] + b, g]` is for the children of h that cover the words i to h - 1,
    # when g is the head of h. b is h's nearest right child, or h if there is none.
    left_sides: np.ndarray
    """The chart cells that hold the best score of the left half of a word's subtree.

    There is one cell for each word, each start of the half, each parent of the word, and each nearest right
    child. That child matters because it is scored as a sibling of the nearest left child.
    """
    first_left_side: np.ndarray


def can_be_solved(scores: Scores) -> bool:
    """Return whether the sentence's best projective tree can be computed exactly.

    It can if the sentence is short enough for the chart to fit in memory, or if all grandparent scores are 0.
    """
    return len(scores.arcs) - 1 <= MAX_WORDS_WITH_GRANDPARENTS or not scores.grandparents.any()


def best_tree(scores: Scores) -> np.ndarray:
    """Return the projective tree with the highest second-order score, adding scores in float64.

    The allowed arcs must contain a projective tree.
    """
    chart, n_words = _new_chart(scores), len(scores.arcs) - 1
    size, n_own_heads = n_words + 1, chart.subtrees.shape[1]
    rows, right_sides = np.empty((2, size, size, n_own_heads))
    for last in range(1, size):
        for first in range(last, 0, -1):  # Each call is short, so Ctrl-C gets through.
            _fill_span(chart, first, last, rows, right_sides)

    tree = np.full(size, -1)
    if scores.single_root:
        child = max(range(1, size), key=lambda word: _child_score(chart, 0, word, 1, n_words))
        waiting = [(0, child, 1, n_words)]
    else:
        waiting = _children(chart, 0, 0, 0, n_words)
    while waiting:
        own_head, head, first, last = waiting.pop()
        tree[head] = own_head
        waiting += _children(chart, min(own_head, n_own_heads - 1), head, first, last)
    return tree


def _new_chart(scores: Scores) -> _SubtreeChart:
    """Allocate the chart of best subtrees for a sentence, with every cell at -inf."""
    size = len(scores.arcs)
    n_own_heads = size if scores.grandparents.any() else 1
    first, second = np.ogrid[:size, :size]

    def starts_of(n_rows: np.ndarray) -> np.ndarray:
        return np.asarray(np.cumsum(n_rows).reshape(size, size) - n_rows)

    n_heads, n_right_children = np.maximum(second - first + 1, 0), np.where(second <= first, size - first, 0)
    return _SubtreeChart(
        reduced_arcs(scores.arcs, scores.single_root)[0],
        scores.siblings,
        np.ascontiguousarray(scores.grandparents[:n_own_heads].transpose(1, 2, 0)),
        np.full((n_heads.sum(), n_own_heads), -np.inf),
        starts_of(n_heads) - first,
        np.full((n_right_children.sum(), n_own_heads), -np.inf),
        starts_of(n_right_children) - first,
    )


@kernel
def _fill_span(
    chart: _SubtreeChart, first: int, last: int, rows: np.ndarray, right_sides: np.ndarray
) -> None:
    """Fill one span of the chart for second-order projective parsing: the words `first` to `last`.

    Each word of the span gets the best score of a subtree that it heads and that covers the span. Calls must
    come in order of increasing `last`, and for each `last` in order of decreasing `first`.
    """
    # The order matters because `right_sides` keeps partial results between calls. `rows` is scratch space.
    # `right_sides[h, b]` is the best score of h's right children over the words up to `last`, where b is the
    # child nearest to h.
    size = len(chart.arcs)
    _fill_rows(chart, first, last, rows)
    for child in range(first, last + 1):
        _reset(right_sides[first, child], 0.0 if first == last else -np.inf)
        if child > first:
            _raise(right_sides[first, child], rows[first + 1, child], 0.0)

    _fill_rows(chart, last, first, rows)
    for right_child in range(last, size):
        left_side = chart.left_sides[chart.first_left_side[last, first] + right_child]
        if first == last:
            _reset(left_side, 0.0)
        for child in range(first, last):
            _raise(left_side, rows[last - 1, child], _pair(chart, last, child, right_child))

    for head in range(first, last + 1):
        subtree = chart.subtrees[chart.first_subtree[first, last] + head]
        for child in range(head, last + 1):
            left_side = chart.left_sides[chart.first_left_side[head, first] + child]
            for own_head in range(len(subtree)):
                subtree[own_head] = max(
                    subtree[own_head], left_side[own_head] + right_sides[head, child, own_head]
                )


@kernel
def _fill_rows(chart: _SubtreeChart, head: int, edge: int, rows: np.ndarray) -> None:
    """Score the best ways to attach the words on one side of `head`, for second-order projective parsing.

    `edge` is the farthest word on that side. `rows[k, c, g]` receives the best score for making the words
    from `edge` to k descendants of `head`. Here c is the child nearest to `head`, and g is the parent of
    `head`.
    """
    step, entry = 1 if edge < head else -1, np.empty(rows.shape[2])
    for end in range(edge, head, step):
        for child in range(edge, end + step, step):
            _reset(rows[end, child], -np.inf)
    for start in range(edge, head, step):
        for child in range(start, head, step):
            if chart.arcs[head, child] == -np.inf:
                continue
            _reset(entry, 0.0 if start == edge else -np.inf)
            for previous in range(edge, start, step):
                if chart.arcs[head, previous] > -np.inf:
                    _raise(entry, rows[start - step, previous], _pair(chart, head, previous, child))
            for own_head in range(len(entry)):
                entry[own_head] += chart.grandparents[head, child, own_head]
            for end in range(child, head, step):
                score = _child_score(chart, head, child, start, end)
                if score > -np.inf:
                    _raise(rows[end, child], entry, score)


@inner
def _child_score(chart: _SubtreeChart, head: int, child: int, one_end: int, other_end: int) -> float:
    """Return the score of the arc from `head` to `child`, plus the score of the child's best subtree.

    The subtree covers the words from `one_end` to `other_end`, which may be given in either order.
    """
    row = chart.first_subtree[min(one_end, other_end), max(one_end, other_end)] + child
    return float(chart.arcs[head, child] + chart.subtrees[row, min(head, chart.subtrees.shape[1] - 1)])


@inner
def _pair(chart: _SubtreeChart, head: int, one: int, other: int) -> float:
    """Return the sibling score of `one` and `other`, two consecutive children of `head`, in either order.

    If either of them is `head` itself, it stands for "no sibling", and the score is 0.
    """
    return float(chart.siblings[head, min(one, other), max(one, other)])


@inner
def _reset(scores: np.ndarray, score: float) -> None:
    """Set every entry of `scores` to `score`."""
    for own_head in range(len(scores)):
        scores[own_head] = score


@inner
def _raise(best: np.ndarray, scores: np.ndarray, added: float) -> None:
    """Set `best` to the elementwise maximum of `best` and `scores + added`, in place."""
    for own_head in range(len(best)):
        score = scores[own_head] + added
        best[own_head] = score if score > best[own_head] else best[own_head]


Child = tuple[int, int, int, int]
"""A child with its subtree: (the head, the child, the subtree's first word, the subtree's last word)."""


def _children(chart: _SubtreeChart, own_head: int, head: int, first: int, last: int) -> list[Child]:
    """Return the children of `head` in the best subtree that covers the words `first` to `last`.

    Each child comes with the span of its own subtree. `own_head` is the parent of `head`. Pass 0 for it if
    there are no grandparent scores.
    """
    size = len(chart.arcs)
    left, right = np.empty((2, size, size, chart.subtrees.shape[1]))
    _fill_rows(chart, head, first, left)
    _fill_rows(chart, head, last, right)
    lefts = {child: left[head - 1, child, own_head] for child in range(first, head)} or {head: 0.0}
    rights = {child: right[head + 1, child, own_head] for child in range(head + 1, last + 1)} or {head: 0.0}
    nearest_left, nearest_right = max(
        ((one, other) for one in lefts for other in rights),
        key=lambda pair: lefts[pair[0]] + rights[pair[1]] + _pair(chart, head, *pair),
    )
    return [
        *_children_on_one_side(chart, left[:, :, own_head], head, first, nearest_left),
        *_children_on_one_side(chart, right[:, :, own_head], head, last, nearest_right),
    ]


def _children_on_one_side(
    chart: _SubtreeChart, rows: np.ndarray, head: int, edge: int, child: int
) -> list[Child]:
    """Return the children on one side of `head` in the best tree, by backtracking through the chart.

    Each is a tuple (head, child, first word of its subtree, last word of its subtree). The list starts with
    `child`, the child nearest to `head`. It goes outward until the subtrees reach the word `edge`.
    """
    # `rows[k, c]` is the best score of children that cover the words from `edge` to k, where c is the
    # innermost of those children.
    step = 1 if edge < head else -1
    children, end = [], head - step
    while child != head:
        ways = [(_child_score(chart, head, child, edge, end), edge, head)]
        for start in range(edge + step, child + step, step):
            own = _child_score(chart, head, child, start, end)
            ways += [
                (rows[start - step, previous] + _pair(chart, head, previous, child) + own, start, previous)
                for previous in range(edge, start, step)
            ]
        _, start, previous = max(ways)
        children.append((head, child, min(start, end), max(start, end)))
        child, end = previous, start - step
    return children
