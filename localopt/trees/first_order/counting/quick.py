"""A quick first try at counting local optima, with many sentences in one call and little work for each.

Most sentences need no more than this. Counted one at a time, they would spend longer in the overhead of calls
than in counting.
"""

import math
from collections.abc import Sequence

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.counts import QuickCounts
from localopt.trees.first_order.counting.branches import NO_CYCLE, has_tree, start_states
from localopt.trees.first_order.counting.layered import (
    STATES,
    TABLE_FULL,
    UNLIMITED,
    advance,
    begin,
)
from localopt.trees.first_order.counting.state_table import grown
from localopt.trees.first_order.ranking import comparable, sort_heads
from localopt.trees.matrix import EXACT_FLOAT_LIMIT

# The limit applies separately to each branch, which is one of the disjoint subsets of a sentence's optima.
_MOST_STATES = 30_000
"""The work limit for a quick attempt to count local optima, as a number of graphs examined.

A sentence that exceeds it is left for a slower, full count.
"""
# This keeps even long sentences to a few milliseconds and megabytes per branch.
# Each subproblem takes n + 1 cells for n words, so longer sentences get fewer subproblems.
_MOST_CELLS = 1_500_000
"""The memory limit for a quick attempt to count a sentence's local optima, in array elements."""


def count_quickly(matrices: Sequence[np.ndarray], single_root: bool, max_states: int) -> QuickCounts:
    """Count the local optima of many score matrices in one call, spending only a little work on each.

    A matrix gets a total of NaN if it needs more work than `max_states` or a small built-in limit allows, or
    has 2^53 optima or more. The matrices must have been validated by `as_matrix`.
    """
    cells = [comparable(matrix).ravel() for matrix in matrices]
    sizes = np.array([len(matrix) for matrix in matrices], np.int64)
    joined = cells[0] if len(cells) == 1 else np.concatenate([np.empty(0), *cells])
    return count_joined(joined, sizes, bool(single_root), min(max_states, _MOST_STATES), UNLIMITED)


@kernel
def count_joined(
    cells: np.ndarray, sizes: np.ndarray, single_root: bool, budget: int, unlimited: int
) -> QuickCounts:
    """Count the local optima of square score matrices that are flattened and concatenated in `cells`.

    `sizes` has each matrix's number of rows. A matrix that needs more work than `budget` gets a count of NaN.
    `unlimited` must be the huge integer UNLIMITED, which is passed in only to save Numba compile time.
    """
    # `budget` is a number of subproblems for each branch. `unlimited` is an argument because a constant in
    # the body would make Numba compile the counting code a second time.
    n_sentences, most_rows = len(sizes), 0
    for size in sizes:
        most_rows += size
    has_ties, totals = np.zeros(n_sentences, np.bool_), np.zeros(n_sentences)
    states, starts = np.zeros(n_sentences, np.int64), np.zeros(n_sentences + 1, np.int64)
    entry_words, counts = np.zeros(most_rows, np.int64), np.zeros(most_rows)
    first_cell = used = 0
    for sentence, size in enumerate(sizes):
        matrix = cells[first_cell : first_cell + size * size].reshape((size, size))
        first_cell += size * size
        ranking = sort_heads(matrix, single_root)
        words, starting = start_states(ranking)
        by_word = np.zeros(size)
        own_budget = min(budget, _MOST_CELLS // size)
        # This loop is not a separate kernel, since each level of kernels compiles the counting code again.
        for branch, entry_word in enumerate(words):
            if states[sentence] > own_budget or not has_tree(ranking, starting[branch]):
                continue
            if entry_word == NO_CYCLE and not single_root:
                by_word[NO_CYCLE] = 1  # Each word's best head makes a tree, which is the only optimum.
                continue
            table, work = begin(ranking, starting[branch], math.inf)
            while advance(table, work, own_budget, unlimited, unlimited) == TABLE_FULL:
                table = grown(table, 4 * len(table.hashes))
            states[sentence] = max(states[sentence], work.counters[STATES])
            for word in range(size):
                by_word[word if single_root else entry_word] += work.totals[word]
        for word in range(size):
            is_on_top_cycle = words[0] != NO_CYCLE and starting[0, word] == words[0]
            has_a_row = ranking.root_allowed[word] if single_root else is_on_top_cycle
            if has_a_row:
                entry_words[used], counts[used] = word, by_word[word]
                used += 1
            totals[sentence] += by_word[word]
        if used == starts[sentence]:
            entry_words[used], counts[used] = NO_CYCLE, totals[sentence]
            used += 1
        if states[sentence] > own_budget or totals[sentence] >= EXACT_FLOAT_LIMIT:
            totals[sentence] = math.nan
        has_ties[sentence], starts[sentence + 1] = ranking.has_ties, used
    return QuickCounts(has_ties, totals, states, starts, entry_words[:used], counts[:used])
