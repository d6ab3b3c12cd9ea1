"""Eisner's algorithm, which finds the best projective tree, and also counts, draws and lists all of them.

The algorithm fills a chart with a cell for each span of words, from short spans to long ones. A cell holds
either the span's best score or the number of ways to build it. Trees are then read off the filled chart.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.exact_sums import reduced_arcs
from localopt.trees.random_numbers import uniform

# Each span is built from two halves, and the place where they meet is its *split*.
#
# There are two kinds of span:
#
# - `complete[h, e]` stands for a head h with all its descendants on one side, which reach as far as the word
#   e.
# - `incomplete[h, m]` stands for the arc from h to m, with all the words between the two attached under it.
#
# Taking maxima of sums gives each span's best score. Taking sums of products gives the number of ways to
# build it. A tree is read off the filled chart by choosing a split for each span, starting with the whole
# sentence.

MAX_WORDS = 250
"""The most words that a sentence may have if its trees must be projective.

The limit ensures that the number of possible trees fits in a float.
"""

_BEST, _AT_RANDOM, _BY_NUMBER = range(3)
"""The three ways to read a tree off Eisner's chart.

They yield the best tree, a uniformly random tree, and the k-th tree in the list of all projective trees.
"""


class Chart(NamedTuple):
    """Eisner's chart, in which each cell holds the best score of a span or the number of ways to build it."""

    complete: np.ndarray
    """`complete[h, e]` is Eisner's complete span: head h with all its descendants on one side, up to word e.

    The cell holds the span's best score, or the number of ways to build the span.
    """
    incomplete: np.ndarray
    """`incomplete[h, m]` is Eisner's incomplete span: the arc from h to m, with all the words between them.

    The cell holds the span's best score, or the number of ways to build the span.
    """
    counts: bool
    """True if the cells hold numbers of ways to build a span, and False if they hold best scores."""
    single_root: bool

    @property
    def total(self) -> float:
        """The cell of the whole sentence: the number of projective trees, or the best tree's score."""
        return float(self.complete[0, -1])


def counting_chart(allowed: np.ndarray, single_root: bool) -> Chart:
    """Return Eisner's chart that counts the projective trees made of the arcs in `allowed[head, word]`."""
    return _filled(allowed.astype(np.float64), True, single_root)


def best_tree(arcs: np.ndarray, single_root: bool) -> np.ndarray:
    """Return the projective tree with the highest sum of arc scores, by Eisner's algorithm.

    At least one projective tree must be possible without using an arc that scores -inf.
    """
    reduced, _ = reduced_arcs(arcs, single_root)
    trees = np.empty((1, len(arcs)), np.int64)
    _read_trees(_filled(reduced, False, single_root), _BEST, _NO_STREAM, 0, trees)
    return np.asarray(trees[0])


def draw_trees(chart: Chart, stream: np.ndarray, trees: np.ndarray) -> None:
    """Fill each row of `trees` with a uniformly random projective tree.

    The chart must hold numbers of trees, not scores. `stream` is the state of the random number generator.
    """
    _read_trees(chart, _AT_RANDOM, stream, 0, trees)


def listed_trees(chart: Chart, block: int) -> Iterator[np.ndarray]:
    """Yield every projective tree once, in arrays of at most `block` trees, one tree to a row.

    The chart must hold numbers of trees, not scores.
    """
    for first in range(0, int(chart.total), block):
        trees = np.empty((min(block, int(chart.total) - first), len(chart.complete)), np.int64)
        _read_trees(chart, _BY_NUMBER, _NO_STREAM, first, trees)
        yield trees


_NO_STREAM = np.zeros(1, np.uint64)
"""A placeholder for the state of the random number generator, in calls that draw no random numbers."""


@kernel
def _filled(arcs: np.ndarray, counts: bool, single_root: bool) -> Chart:
    """Build Eisner's chart, from the shortest spans to the longest.

    If `counts` is true, `arcs` holds 1 for an allowed arc and 0 for a forbidden one, and each cell gets the
    number of ways to build its span. Otherwise `arcs` holds scores, and each cell gets its span's best score.
    """
    size, nothing = len(arcs), 0.0 if counts else -np.inf
    chart = Chart(np.full((size, size), nothing), np.full((size, size), nothing), counts, single_root)
    for vertex in range(size):
        chart.complete[vertex, vertex] = 1.0 if counts else 0.0
    for width in range(1, size):
        for left in range(size - width):
            for head, end in ((left, left + width), (left + width, left)):
                chart.incomplete[head, end] = _times(chart, arcs[head, end], _total(chart, head, end, False))
                chart.complete[head, end] = _total(chart, head, end, True)
    return chart


@inner
def _times(chart: Chart, first: float, second: float) -> float:
    """Combine the values of two pieces of a tree: multiply counts, or add scores."""
    return first * second if chart.counts else first + second


@inner
def _n_splits(chart: Chart, head: int, end: int, is_complete: bool) -> int:
    """Return the number of split points of the span from `head` to `end` in Eisner's chart."""
    # If the root may have only one child, an incomplete span headed by the root has just one split point. Any
    # other split would give the root a second child.
    return 1 if chart.single_root and head == 0 and not is_complete else abs(end - head)


@inner
def _halves(chart: Chart, head: int, end: int, is_complete: bool, split: int) -> tuple[int, float, float]:
    """Split the span from `head` to `end` in two, as Eisner's algorithm does.

    `split` is the index of the split point, where 0 is nearest to `head`. Return the word at that point, and
    the chart's values for the two halves.
    """
    # For a complete span, the returned word is the head's outermost child. For an incomplete span, it is the
    # last word of the head's half.
    step = 1 if end > head else -1
    if is_complete:
        child = head + step * (split + 1)
        return child, chart.incomplete[head, child], chart.complete[child, end]
    last = head + step * split
    return last, chart.complete[head, last], chart.complete[end, last + step]


@inner
def _total(chart: Chart, head: int, end: int, is_complete: bool) -> float:
    """Compute the value of the span from `head` to `end` in Eisner's chart, from its smaller spans.

    The value is a best score or a number of derivations, depending on the chart. For an incomplete span, it
    leaves out the arc from `head` to `end` itself.
    """
    total = 0.0 if chart.counts else -np.inf
    for split in range(_n_splits(chart, head, end, is_complete)):
        _, first, second = _halves(chart, head, end, is_complete, split)
        total = total + first * second if chart.counts else max(total, first + second)
    return total


@kernel
def _read_trees(chart: Chart, how: int, stream: np.ndarray, first_number: int, trees: np.ndarray) -> None:
    """Fill each row of `trees` with a projective tree, by backtracking through Eisner's chart.

    `how` selects the best tree, random trees, or consecutive trees from the list of all trees. Random trees
    use the generator state `stream`. Consecutive trees start at the index `first_number`.
    """
    size = trees.shape[1]
    waiting = [(0, size - 1, True, 0.0)]
    for row in range(len(trees)):
        trees[row, 0] = -1
        waiting.clear()
        waiting.append((0, size - 1, True, float(first_number + row)))
        while waiting:
            head, end, is_complete, number = waiting.pop()
            if head == end:
                continue
            if how == _AT_RANDOM:
                number = uniform(stream) * (chart.complete if is_complete else chart.incomplete)[head, end]
            split, number = _chosen_split(chart, head, end, is_complete, number)
            word, _, second = _halves(chart, head, end, is_complete, split)
            first_share, second_share = divmod(number, second) if how == _BY_NUMBER else (0.0, 0.0)
            waiting.append((head, word, not is_complete, first_share))
            if is_complete:
                waiting.append((word, end, True, second_share))
            else:
                trees[row, end] = head
                waiting.append((end, word + (1 if end > head else -1), True, second_share))


@inner
def _chosen_split(chart: Chart, head: int, end: int, is_complete: bool, number: float) -> tuple[int, float]:
    """Choose where to split the span from `head` to `end`, while backtracking through Eisner's chart.

    Return (index of the split, new `number`). In a chart of scores, the best split is chosen. In a chart of
    counts, `number` says which derivation is wanted, counting from 0. Say that splits 0 and 1 have 3 and 5
    derivations. Then `number` = 3 returns (1, 0): the first derivation of split 1.
    """
    chosen, top = 0, -np.inf
    for split in range(_n_splits(chart, head, end, is_complete)):
        _, first, second = _halves(chart, head, end, is_complete, split)
        cell = _times(chart, first, second)
        if not chart.counts:
            if cell > top:
                chosen, top = split, cell
        elif cell > 0:
            chosen = split  # If rounding makes `number` too large, the last usable split is taken.
            if number < cell:
                break
            number -= cell
    return chosen, number
