"""Cutting a layer of the count down to a width, which turns the count into an unbiased estimate."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.counting.state_table import NO_ROW, StateTable, free_row, free_rows
from localopt.trees.random_numbers import uniform

_TEMPER = 0.3


class Thinning(NamedTuple):
    width: int
    tempered: bool
    """Whether half of the width goes to light rows, whose future may be large."""
    stream: np.ndarray
    stake: np.ndarray
    """One number: the most optima that a row could stand for, had it survived a draw. 0 with no draw."""


@kernel
def thin(table: StateTable, layer: int, thinning: Thinning) -> None:
    """Cut a layer to about `thinning.width` rows, keeping every expected number of paths.

    A row whose priority is below the threshold survives with probability priority / threshold, and its paths
    are divided by that. One random offset decides for all rows (systematic resampling).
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
    """A row's weight, or its share of the weights plus its share of their tempered values."""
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
    """The threshold at which `width` rows are expected to survive."""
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
