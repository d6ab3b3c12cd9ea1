"""Random walks to a local optimum, which break each cycle of best heads at a uniformly random word.

A walk reaches a given optimum with the chance 1 / (the product of its cycles' lengths). That product is at
most 2^(k-1), if k words are not yet connected to the root at the start. The walk's *share* is the product
divided by that bound. Accepting a walk with a probability equal to its share therefore gives exactly uniform
optima.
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
    """Fill `trees` with uniform optima by rejection sampling, and return how many rows were filled.

    At most `most_walks` proposals are made. Each begins at `start`, and breaks every cycle at a random word.
    """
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
    """Propose an optimum by breaking each cycle at a random word, and return whether it is accepted.

    An accepted optimum is left in `descent.heads`. The chance of acceptance can only fall with each step, so
    the proposal is abandoned as soon as that chance is below a random number drawn at the start.
    """
    lot, share = uniform(stream), 1.0
    while True:
        length = next_cycle(ranking, descent)
        # The bound 2^(k-1) has a factor of 2 for every group but one. That factor is divided out when the
        # group is merged into another or is connected to the root.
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
    """Fill `trees` with optima reached by breaking each cycle at a random word, and return their weights.

    Only words that still leave some tree possible are chosen. An optimum's weight is the product of the
    numbers of choices on the way, which is 1 over the chance of reaching it.
    """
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
    """Return `size` random floats in [0, 1), and advance the generator whose state is `stream`."""
    numbers = np.empty(size)
    for place in range(size):
        numbers[place] = uniform(stream)
    return numbers
