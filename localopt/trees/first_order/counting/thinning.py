"""Dropping subproblems at random while counting local optima, which gives a cheaper, unbiased estimate.

At each step of the count, only a random sample of the subproblems is kept. Each one that is kept has its
count divided by its chance of being kept, so the expected total is unchanged.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.counting.state_table import NO_ROW, StateTable, free_row, free_rows
from localopt.trees.random_numbers import uniform

# Terms used in this module:
# - A *row* of the `StateTable` holds a subproblem: the sentence's graph with some cycles contracted.
# - A *layer* is all the rows whose graphs have equally many vertices left.
# - The *width* is about how many rows of each layer are kept.
# - A row's *weight* is the number of sequences of contractions that lead to it.

_TEMPER = 0.3
"""An exponent that brings sampling weights closer together, so that items of low weight are drawn more.

It is used in estimating a number of local optima, to lower the risk of overlooking rare ones.
"""


class Thinning(NamedTuple):
    """The settings for estimating a number of local optima from a random subset of its subproblems.

    A subproblem is the sentence's graph with some cycles contracted.
    """

    width: int
    """The sample size for estimating a number of local optima: about how many subproblems each step keeps.

    It is like the width of a beam search, except that the subproblems to keep are chosen at random.
    """
    # This flattens the sampling weights. That helps because a subproblem of low weight may still lead to many
    # optima.
    tempered: bool
    """Whether to sample subproblems with more even probabilities, in estimating a number of local optima.

    If False, a subproblem is kept with a probability in proportion to the number of ways to reach it.
    """
    stream: np.ndarray
    # This is a one-element array, so that `thin` can update it. It stays 0 if nothing had to be skipped.
    stake: np.ndarray
    """An upper bound on how much any one skipped subproblem could have added to an estimated count.

    The number of local optima is estimated by solving only a random sample of subproblems. This bound is used
    to widen the confidence interval, in case an important one was skipped.
    """


@kernel
def thin(table: StateTable, layer: int, thinning: Thinning) -> None:
    """Drop graphs from `table` at random, so that local optima are estimated quickly instead of counted.

    `table` holds the graphs that are still to be explored. Of those with `layer` vertices left to attach,
    about `thinning.width` are kept. They are reweighted, so that the estimate is unbiased.
    """
    # Each survivor's count is divided by its chance of surviving.
    # A subproblem is a graph, and its size is the number of vertices not yet connected to the root.
    # This is systematic resampling, in which heavier rows are more likely to survive.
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
    # The stake is the most optima that a row could stand for if it survived, so it uses the scaled weight.
    # By Theorem 1, a state with k groups has at most 2^(k-1) optima.
    thinning.stake[0] = max(thinning.stake[0], heaviest * 2.0 ** (layer - 1))


@inner
def _prioritise(weights: np.ndarray, priorities: np.ndarray, tempered: bool) -> None:
    """Turn the `weights` of some items into relative chances of being sampled, written to `priorities`.

    Normally the chances equal the weights. If `tempered`, they are flattened, so that items of low weight are
    sampled more often.
    """
    # The flattened chances are `w / sum(w) + v / sum(v)`, where `w` is `weights` and `v` is `w ** _TEMPER`.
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
    """Return the threshold t at which a random draw is expected to keep `width` of the items.

    Item i is kept with the probability `min(1, priorities[i] / t)`.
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
