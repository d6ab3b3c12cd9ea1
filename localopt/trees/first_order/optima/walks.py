"""Building random local optima, as proposals for rejection sampling and importance sampling.

Each word takes its best head. Whenever a cycle forms, a random word of the cycle moves to its best head
outside the cycle. One such construction is called a *walk*. Walks reach some optima more often than others,
so a uniform sample requires rejecting or weighting them.
"""

# A walk reaches a given optimum with the chance 1 / P, where P is the product of the lengths of the cycles
# that it broke. P is at most 2^(k-1), where k is the number of words not connected to the root at the start.
# So accepting a walk with the probability P / 2^(k-1), its `share`, gives exactly uniform optima.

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
    """Draw local optima by rejection sampling into the rows of `trees`, and return how many were drawn.

    Every optimum has the same chance. At most `most_walks` proposals are made, each a random completion of
    the unfinished tree `start`. `descent` is scratch space, and `stream` is the random generator's state.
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
    """Propose one random local optimum for rejection sampling, and return whether it is accepted.

    The proposal is built in place from the partial tree `descent`. If it is accepted, `descent.heads` holds
    the finished tree. `stream` is the random generator's state.
    """
    # Each cycle of heads is broken at a random word. The proposal is abandoned as soon as its rejection is
    # certain.
    # The chance of acceptance can only fall with each step, so `lot` is drawn first and tested at every step.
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
    """Fill the rows of `trees` with random local optima, and return an importance weight for each.

    A tree's weight is 1 divided by its probability of being drawn. Every tree extends the partial tree
    `start`. Pass `dead_ends=True` if forbidden arcs could make a partial tree impossible to finish. `descent`
    is scratch space, and `stream` is the random generator's state.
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
