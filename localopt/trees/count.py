"""Counting a sentence's local optima, branch by branch."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from localopt.errors import InputError
from localopt.trees.branches import Branch, has_tree, top_level_branches
from localopt.trees.estimate import estimate_branch
from localopt.trees.layered import UNLIMITED, layered_count
from localopt.trees.matrix import EXACT_FLOAT_LIMIT, as_matrix, whole_number
from localopt.trees.ranking import Ranking, rank
from localopt.trees.tally import (
    DEFAULT_MAX_STATES,
    DEFAULT_PRECISION,
    Count,
    SentenceCount,
    exact_count,
    total,
)

_NO_STREAM = np.zeros(1, np.uint64)


def count_optima(
    scores: ArrayLike,
    max_states: int = DEFAULT_MAX_STATES,
    single_root: bool = False,
    seed: int = 0,
    *,
    precision: float = DEFAULT_PRECISION,
) -> SentenceCount:
    """Count the trees that no change of one head improves.

    `scores[h, m]` scores the arc from head h to word m, and 0 is the root. -inf or NaN forbids an arc,
    and a tie goes to the lower head. A branch that needs more than `max_states` states is estimated,
    aiming at a 95% interval of relative half-width `precision`; only estimates depend on `seed`.
    """
    max_states = whole_number("max_states", max_states, least=1)
    seed = whole_number("seed", seed, least=0)
    if not (isinstance(precision, float | numbers.Real) and 0 < precision < 1):
        raise InputError(f"precision must lie between 0 and 1, not {precision!r}")
    ranking = rank(as_matrix(scores), single_root)
    branches = {
        branch.entry_word: count_branch(ranking, branch, max_states, precision, seed)
        for branch in top_level_branches(ranking)
    }
    whole = total(branches.values())
    return SentenceCount(whole.exact, whole.value, whole.low, whole.high, branches)


def count_branch(ranking: Ranking, branch: Branch, max_states: int, precision: float, seed: int) -> Count:
    """Count one branch. The result depends on nothing but the arguments."""
    if not has_tree(ranking.order, branch.groups):
        return exact_count(0)
    budget = min(max_states, UNLIMITED)
    rounded, states, _ = layered_count(ranking.order, branch.groups, budget, math.inf, UNLIMITED, _NO_STREAM)
    if states > budget:
        return estimate_branch(ranking, branch, budget, precision, seed)
    # Every number that went into the sum is at most the sum, so below the limit nothing was rounded.
    return exact_count(int(rounded) if rounded < EXACT_FLOAT_LIMIT else _all_digits(ranking, branch, rounded))


def _all_digits(ranking: Ranking, branch: Branch, rounded: float) -> int:
    """Count again under coprime moduli, and join the remainders by the Chinese remainder theorem.

    Sums of two remainders stay below 2^53, so floats hold them exactly, and memory does not grow with
    the size of the count.
    """
    number, product, modulus = 0, 1, EXACT_FLOAT_LIMIT // 2
    while product < 2 * rounded:
        while math.gcd(modulus, product) > 1:
            modulus -= 1
        remainder, _, _ = layered_count(
            ranking.order, branch.groups, UNLIMITED, float(modulus), UNLIMITED, _NO_STREAM
        )
        number += product * ((int(remainder) - number) * pow(product, -1, modulus) % modulus)
        product *= modulus
    return number
