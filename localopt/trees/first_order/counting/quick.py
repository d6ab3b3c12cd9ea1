"""The first attempt to count each sentence's optima, with a small budget and many sentences in one call.

Most sentences are finished here. Counted one at a time, they would cost more in calls than in counting.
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

_MOST_STATES = 30_000
"""The most contracted graphs that the quick first count may visit in one branch of a sentence."""
_MOST_CELLS = 1_500_000
"""The limit on contracted graphs times vertices in one branch of the quick first count.

Together with `_MOST_STATES`, it keeps a branch to a few milliseconds and a few megabytes.
"""


def count_quickly(matrices: Sequence[np.ndarray], single_root: bool, max_states: int) -> QuickCounts:
    """Count the local optima of many score matrices at once. One that is too costly gets a total of NaN.

    The matrices must have been checked by `as_matrix`.
    """
    cells = [comparable(matrix).ravel() for matrix in matrices]
    sizes = np.array([len(matrix) for matrix in matrices], np.int64)
    joined = cells[0] if len(cells) == 1 else np.concatenate([np.empty(0), *cells])
    return count_joined(joined, sizes, bool(single_root), min(max_states, _MOST_STATES), UNLIMITED)


@kernel
def count_joined(
    cells: np.ndarray, sizes: np.ndarray, single_root: bool, budget: int, unlimited: int
) -> QuickCounts:
    """Count the optima of square matrices that have been flattened and concatenated into `cells`.

    `sizes` has each matrix's number of rows. A matrix with a branch that needs more than `budget` contracted
    graphs gets a total of NaN. `unlimited` is always UNLIMITED. It is an argument because Numba would compile
    the counting code again for a constant.
    """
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
