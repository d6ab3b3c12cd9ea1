"""Dropping some of a count's contracted graphs at random, which turns it into an unbiased estimate.

The graphs are held in the rows of a `StateTable`. A *layer* is all the rows with equally many vertices left,
and the *width* is how many rows of each layer are kept. A row's *weight* is its number of paths, the series
of contractions that lead to it.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.counting.state_table import NO_ROW, StateTable, free_row, free_rows
from localopt.trees.random_numbers import uniform

_TEMPER = 0.3
"""The power to which weights are raised to flatten them, so that more low-weight graphs are kept."""


class Thinning(NamedTuple):
    """The settings for estimating a count by keeping only a random subset of its contracted graphs."""

    width: int
    """How many rows of the count's table to keep, among those whose graphs have equally many vertices."""
    tempered: bool
    """Whether half of the contracted graphs that are kept are chosen to favour those of low weight.

    A graph's weight is the number of series of contractions that lead to it. A graph of low weight may still
    have many optima.
    """
    stream: np.ndarray
    stake: np.ndarray
    """An array of one number: the most that any graph at risk of being dropped could add to an estimate.

    It is the graph's weight if it were kept, times the bound on its optima. It stays 0 if none was at risk.
    """


@kernel
def thin(table: StateTable, layer: int, thinning: Thinning) -> None:
    """Drop rows of one layer of the table at random until about `thinning.width` are left, without bias.

    A layer is all the contracted graphs with equally many vertices left. A row whose priority is below a
    threshold survives with probability priority / threshold. Its numbers of paths are then divided by that
    probability, so their expected values do not change. One random offset decides for all rows (systematic
    resampling).
    """
    rows = np.empty(len(table.hashes) - free_rows(table), np.int32)
    n_rows = 0
    row = table.first_in_layer[layer]
    while row != NO_ROW:
        rows[n_rows] = row
        n_rows += 1
        row = table.next_in_layer[row]
    if n_rows <= thinning.width:
        return

    weights, priorities = np.zeros(n_rows), np.empty(n_rows)
    for place in range(n_rows):
        for word in range(table.paths.shape[1]):
            weights[place] += table.paths[rows[place], word]
    _prioritise(weights, priorities, thinning.tempered)
    threshold = _threshold(priorities, thinning.width)
    offset, heaviest = uniform(thinning.stream), 0.0
    table.first_in_layer[layer] = NO_ROW
    for place in range(n_rows):
        row = rows[place]
        if priorities[place] < threshold:
            scale = threshold / priorities[place]
            heaviest = max(heaviest, weights[place] * scale)
            offset += priorities[place] / threshold
            if offset < 1.0:
                free_row(table, row)
                continue
            offset -= 1.0
            for word in range(table.paths.shape[1]):
                table.paths[row, word] *= scale
        table.next_in_layer[row] = table.first_in_layer[layer]
        table.first_in_layer[layer] = row
    # By Theorem 1, a state with k groups has at most 2^(k-1) optima.
    thinning.stake[0] = max(thinning.stake[0], heaviest * 2.0 ** (layer - 1))


@inner
def _prioritise(weights: np.ndarray, priorities: np.ndarray, tempered: bool) -> None:
    """Fill `priorities` with numbers in proportion to which the rows with these weights are to be kept.

    A row's priority is normally its weight. If `tempered`, it is the row's share of all the weights plus its
    share of the weights raised to the power `_TEMPER`, which favours rows of low weight.
    """
    total = tempered_total = 0.0
    for place in range(len(weights)):
        priorities[place] = weights[place] ** _TEMPER if tempered else weights[place]
        total += weights[place]
        tempered_total += priorities[place]
    if tempered:
        for place in range(len(weights)):
            priorities[place] = weights[place] / total + priorities[place] / tempered_total


@inner
def _threshold(priorities: np.ndarray, width: int) -> float:
    """Return the threshold t for which `width` rows are expected to survive a random draw.

    Each row survives with the probability min(1, priority / t).
    """
    threshold, counted = np.inf, -1
    while True:
        n_heavy, light = 0, 0.0
        for priority in priorities:
            if priority >= threshold:
                n_heavy += 1
            else:
                light += priority
        if n_heavy <= counted or n_heavy >= width:
            return threshold
        threshold, counted = light / (width - n_heavy), n_heavy
