"""Random walks down the recursion, with each entry word chosen uniformly.

A walk reaches an optimum with the chance 1 / (the product of its cycles' lengths). That product is at most
2^(k-1) for k unsettled words, and its *share* of that bound is the walk's weight. Accepting a walk with the
probability of its share therefore gives exactly uniform optima.
"""

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.counting.branches import has_tree
from localopt.trees.first_order.optima.descent import (
    DEAD_END,
    TREE,
    Descent,
    copy_into,
    merge,
    next_cycle,
    restart,
)
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.random_numbers import below, uniform


@kernel
def accept_walks(
    ranking: Ranking, start: Descent, descent: Descent, stream: np.ndarray, trees: np.ndarray, most_walks: int
) -> int:
    """Fill `trees` with accepted walks. Returns how many there are after `most_walks`."""
    accepted = 0
    for _ in range(most_walks):
        if accepted == len(trees):
            break
        restart(descent, start)
        if _is_accepted(ranking, descent, stream):
            copy_into(trees[accepted], descent.heads)
            accepted += 1
    return accepted


@inner
def _is_accepted(ranking: Ranking, descent: Descent, stream: np.ndarray) -> bool:
    """The share only falls, so a walk ends as soon as it has fallen below its lot."""
    lot, share = uniform(stream), 1.0
    while True:
        length = next_cycle(ranking, descent)
        # Each group but one halves the bound as it leaves, whether it merges or settles.
        if length == DEAD_END or share * 0.5 ** max(descent.n_settled[0] - 1, 0) <= lot:
            return False
        if length == TREE:
            return True
        share *= length * 0.5 ** (length - 1)
        merge(descent, length, descent.cycle[below(stream, length)])


@kernel
def weighted_walks(
    ranking: Ranking, start: Descent, descent: Descent, stream: np.ndarray, trees: np.ndarray, dead_ends: bool
) -> np.ndarray:
    """Fill `trees` with walks that avoid dead ends. Returns each one's product of its numbers of choices."""
    weights = np.ones(len(trees))
    choices, before = descent.cycle.copy(), descent.groups.copy()
    for index in range(len(trees)):
        restart(descent, start)
        length = next_cycle(ranking, descent)
        while length > 0:
            n_choices = 0
            for place in range(length):
                choices[n_choices], is_open = descent.cycle[place], True
                if dead_ends:
                    copy_into(before, descent.groups)
                    merge(descent, length, descent.cycle[place])
                    is_open = has_tree(ranking, descent.groups)
                    copy_into(descent.groups, before)
                n_choices += is_open
            weights[index] *= n_choices
            merge(descent, length, choices[below(stream, n_choices)])
            length = next_cycle(ranking, descent)
        copy_into(trees[index], descent.heads)
    return weights


@kernel
def uniforms(stream: np.ndarray, size: int) -> np.ndarray:
    numbers = np.empty(size)
    for place in range(size):
        numbers[place] = uniform(stream)
    return numbers
