"""Eisner's chart of spans, which finds the best projective tree, and also counts, draws and lists them all.

`complete[h, e]` stands for a head h with all its descendants on one side, which reach as far as the word e.
`incomplete[h, m]` stands for the arc from h to m with all that lies under it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.exact_sums import reduced_arcs
from localopt.trees.random_numbers import uniform

MAX_WORDS = 250
"""A float holds the number of projective trees of so many words."""

# How a span's split is chosen when a tree is read off the chart.
_BEST, _AT_RANDOM, _BY_NUMBER = range(3)


class Chart(NamedTuple):
    """Each cell has the best score of its span or, in a chart that counts, its number of ways."""

    complete: np.ndarray
    incomplete: np.ndarray
    counts: bool
    single_root: bool

    @property
    def total(self) -> float:
        return float(self.complete[0, -1])


def counting_chart(allowed: np.ndarray, single_root: bool) -> Chart:
    return _filled(allowed.astype(np.float64), True, single_root)


def best_tree(arcs: np.ndarray, single_root: bool) -> np.ndarray:
    """Of arcs that hold a projective tree."""
    reduced, _ = reduced_arcs(arcs, single_root)
    trees = np.empty((1, len(arcs)), np.int64)
    _read_trees(_filled(reduced, False, single_root), _BEST, _NO_STREAM, 0, trees)
    return np.asarray(trees[0])


def draw_trees(chart: Chart, stream: np.ndarray, trees: np.ndarray) -> None:
    """Fill the rows with uniformly random trees, from a chart that counts."""
    _read_trees(chart, _AT_RANDOM, stream, 0, trees)


def listed_trees(chart: Chart, block: int) -> Iterator[np.ndarray]:
    """Every tree once, so many rows at a time."""
    for first in range(0, int(chart.total), block):
        trees = np.empty((min(block, int(chart.total) - first), len(chart.complete)), np.int64)
        _read_trees(chart, _BY_NUMBER, _NO_STREAM, first, trees)
        yield trees


_NO_STREAM = np.zeros(1, np.uint64)


@kernel
def _filled(arcs: np.ndarray, counts: bool, single_root: bool) -> Chart:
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
    return first * second if chart.counts else first + second


@inner
def _n_splits(chart: Chart, head: int, end: int, is_complete: bool) -> int:
    """With a single root, nothing under the root's arc hangs from the root."""
    return 1 if chart.single_root and head == 0 and not is_complete else abs(end - head)


@inner
def _halves(chart: Chart, head: int, end: int, is_complete: bool, split: int) -> tuple[int, float, float]:
    """The word at which a span divides, and the cells of its two halves."""
    step = 1 if end > head else -1
    if is_complete:
        child = head + step * (split + 1)
        return child, chart.incomplete[head, child], chart.complete[child, end]
    last = head + step * split
    return last, chart.complete[head, last], chart.complete[end, last + step]


@inner
def _total(chart: Chart, head: int, end: int, is_complete: bool) -> float:
    total = 0.0 if chart.counts else -np.inf
    for split in range(_n_splits(chart, head, end, is_complete)):
        _, first, second = _halves(chart, head, end, is_complete, split)
        total = total + first * second if chart.counts else max(total, first + second)
    return total


@kernel
def _read_trees(chart: Chart, how: int, stream: np.ndarray, first_number: int, trees: np.ndarray) -> None:
    """Read a tree into each row. If they are chosen by number, the rows get the numbers in turn."""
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
    """The best split, or the one that holds the way with this number, and the way's number within it."""
    chosen, top = 0, -np.inf
    for split in range(_n_splits(chart, head, end, is_complete)):
        _, first, second = _halves(chart, head, end, is_complete, split)
        cell = _times(chart, first, second)
        if not chart.counts:
            if cell > top:
                chosen, top = split, cell
        elif cell > 0:
            chosen = split  # Rounding must not lead past the last way.
            if number < cell:
                break
            number -= cell
    return chosen, number
