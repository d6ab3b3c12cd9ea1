"""The first try at every sentence: a small budget, and many sentences in one call.

Most sentences end here, and taken singly they would cost more in calls than in counting.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.trees.compiled import kernel
from localopt.trees.counting.branches import NO_CYCLE, has_tree, start_states
from localopt.trees.counting.layered import FINISHED, STATES, TABLE_FULL, UNLIMITED, advance, begin
from localopt.trees.counting.state_table import grown
from localopt.trees.counting.thinning import Thinning
from localopt.trees.matrix import EXACT_FLOAT_LIMIT
from localopt.trees.ranking import Ranking, comparable, sort_heads

_MOST_STATES = 30_000
_MOST_CELLS = 1_500_000
"""With `_MOST_STATES`, keeps a branch to a few milliseconds and megabytes."""


class QuickCounts(NamedTuple):
    has_ties: np.ndarray
    totals: np.ndarray
    """Exact, or NaN for a sentence that needs more states, or more digits than a float has."""
    states: np.ndarray
    """The least `max_states` under which the count is exact."""
    starts: np.ndarray
    """Where each sentence's rows of the branch table begin in the two arrays below."""
    entry_words: np.ndarray
    counts: np.ndarray


def count_quickly(matrices: Sequence[np.ndarray], single_root: bool, max_states: int) -> QuickCounts:
    """Count what is quick to count, of matrices that `as_matrix` has checked."""
    cells = [comparable(matrix).ravel() for matrix in matrices]
    sizes = np.array([len(matrix) for matrix in matrices], np.int64)
    joined = cells[0] if len(cells) == 1 else np.concatenate([np.empty(0), *cells])
    return count_joined(joined, sizes, bool(single_root), min(max_states, _MOST_STATES), UNLIMITED)


@kernel
def count_joined(
    cells: np.ndarray, sizes: np.ndarray, single_root: bool, budget: int, unlimited: int
) -> QuickCounts:
    """`unlimited` is an argument because, given a constant, Numba would compile the counter again for it."""
    n_sentences, most_rows = len(sizes), 0
    for size in sizes:
        most_rows += size
    has_ties, totals = np.zeros(n_sentences, np.bool_), np.zeros(n_sentences)
    states, starts = np.zeros(n_sentences, np.int64), np.zeros(n_sentences + 1, np.int64)
    entry_words, counts = np.zeros(most_rows, np.int64), np.zeros(most_rows)
    thinning = Thinning(unlimited, unlimited < 0, np.zeros(1, np.uint64), np.zeros(1))
    first_cell = used = 0
    for sentence, size in enumerate(sizes):
        matrix = cells[first_cell : first_cell + size * size].reshape((size, size))
        first_cell += size * size
        ranking = sort_heads(matrix, single_root)
        words, starting = start_states(ranking)
        by_word = np.zeros(size)
        own_budget = min(budget, _MOST_CELLS // size)
        states[sentence] = _count_branches(ranking, words, starting, own_budget, thinning, by_word)
        for word in range(size):
            if ranking.root_allowed[word] if single_root else starting[0, word] == words[0] != NO_CYCLE:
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


@kernel
def _count_branches(
    ranking: Ranking,
    entry_words: np.ndarray,
    starting: np.ndarray,
    budget: int,
    thinning: Thinning,
    by_word: np.ndarray,
) -> int:
    """Add the optima to `by_word`, by entry word or root child. Returns the most states of a branch."""
    most_states = 0
    for branch, entry_word in enumerate(entry_words):
        if not has_tree(ranking, starting[branch]):
            continue
        table, work = begin(ranking, starting[branch], math.inf)
        outcome = advance(table, work, budget, thinning.width, thinning)
        while outcome == TABLE_FULL:
            table = grown(table, 4 * len(table.hashes))
            outcome = advance(table, work, budget, thinning.width, thinning)
        most_states = max(most_states, work.counters[STATES])
        if outcome != FINISHED:
            break
        for word in range(len(by_word)):
            by_word[word if ranking.single_root else entry_word] += work.totals[word]
    return most_states
