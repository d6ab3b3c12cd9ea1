"""Many short sentences of one length at once. Taken singly, they cost more in calls than in counting."""

import math
from typing import NamedTuple

import numpy as np

from localopt.trees.best import accuracy, best_optimum
from localopt.trees.branches import has_tree, start_states
from localopt.trees.climb import is_optimum
from localopt.trees.compiled import kernel
from localopt.trees.layered import UNLIMITED, layered_count
from localopt.trees.ranking import sort_heads

MOST_STACKED_WORDS = 20
"""Such a sentence's counts are far below 2^53, and seldom need more states than the budget."""


class StackCounts(NamedTuple):
    has_ties: np.ndarray
    accuracies: np.ndarray
    """Of the best tree. NaN if there is none."""
    gold_is_optimum: np.ndarray
    sentences: np.ndarray
    """The arrays above are by sentence. This one and those below are by branch."""
    entry_words: np.ndarray
    counts: np.ndarray
    """NaN where the budget was too small."""


@kernel
def count_stack(matrices: np.ndarray, golds: np.ndarray, single_root: bool, budget: int) -> StackCounts:
    """Count each branch that fits the budget. The matrices are `summable`, and `golds` may be empty."""
    n_sentences, size, _ = matrices.shape
    has_ties, gold_is_optimum = np.zeros(n_sentences, np.bool_), np.zeros(n_sentences, np.bool_)
    sentences, entry_words = np.zeros(n_sentences * size, np.int64), np.zeros(n_sentences * size, np.int64)
    accuracies, counts = np.zeros(n_sentences), np.zeros(n_sentences * size)
    no_stream, used = np.zeros(1, np.uint64), 0
    width = max(budget, UNLIMITED)  # Given a constant, Numba would compile the counter again for it.
    for sentence, matrix in enumerate(matrices):
        order, has_ties[sentence] = sort_heads(matrix, int(single_root))
        root_allowed = matrix[0] > -np.inf
        words, states = start_states(order, root_allowed, single_root)
        for branch, groups in enumerate(states):
            sentences[used], entry_words[used] = sentence, words[branch]
            if has_tree(order, groups):
                count, met, _ = layered_count(order, groups, budget, math.inf, width, no_stream)
                counts[used] = count if met <= budget else math.nan
            used += 1
        if len(golds):
            gold_is_optimum[sentence] = is_optimum(order, root_allowed, golds[sentence], single_root)
            accuracies[sentence] = accuracy(best_optimum(matrix, order, single_root), golds[sentence])
    return StackCounts(
        has_ties, accuracies, gold_is_optimum, sentences[:used], entry_words[:used], counts[:used]
    )
