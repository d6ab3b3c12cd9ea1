"""Counting a sentence's local optima, branch by branch."""

import math
import numbers
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from localopt.errors import InputError
from localopt.signals import interruptible
from localopt.trees.counting.branches import Branch, has_tree, possible_root_children, top_level_branches
from localopt.trees.counting.estimate import estimate_branch
from localopt.trees.counting.layered import UNLIMITED
from localopt.trees.counting.quick import count_quickly
from localopt.trees.counting.stepping import count_in_steps
from localopt.trees.counting.tally import (
    DEFAULT_MAX_STATES,
    DEFAULT_PRECISION,
    BranchCount,
    SentenceCount,
    exact_count,
    joined,
)
from localopt.trees.matrix import EXACT_FLOAT_LIMIT, as_matrix, whole_number
from localopt.trees.ranking import Ranking, rank


class Budget(NamedTuple):
    """When a count becomes an estimate, and how that is drawn."""

    max_states: int = DEFAULT_MAX_STATES
    precision: float = DEFAULT_PRECISION
    seed: int = 0


def checked_budget(max_states: int, precision: float, seed: int) -> Budget:
    max_states, seed = whole_number("max_states", max_states, least=1), whole_number("seed", seed, least=0)
    if not (isinstance(precision, float | numbers.Real) and 0 < precision < 1):
        raise InputError(f"precision must lie between 0 and 1, not {precision!r}")
    return Budget(max_states, precision, seed)


@interruptible
def count_optima(
    scores: ArrayLike,
    max_states: int = DEFAULT_MAX_STATES,
    single_root: bool = False,
    seed: int = 0,
    *,
    precision: float = DEFAULT_PRECISION,
) -> SentenceCount:
    """Count the trees that no change of one head improves, by Figure 1 with equal states merged.

    Args:
        scores: Of shape (n + 1, n + 1). `scores[h, m]` scores the arc from head h to word m, and 0 is the
            root. -inf or NaN forbids an arc, and a tie goes to the lower head.
        max_states: A top-level branch that needs more states is estimated.
        single_root: Whether the root may have only one child.
        seed: Only estimates depend on it.
        precision: The relative half-width that an estimate's 95% interval aims at.

    Returns:
        `exact` (an int, or None for an estimate), `value`, the interval `low` to `high`, and `ceiling`, which
        also allows for optima that an estimate may have missed. `branches` has the same by entry word, or
        with a single root by the root's child.

    Raises:
        InputError: For bad scores or settings.
        RunError: If the exact count outgrows the memory. The message gives a budget that fits.
    """
    budget, matrix = checked_budget(max_states, precision, seed), as_matrix(scores)
    quick = count_quickly([matrix], single_root, budget.max_states)
    if math.isnan(quick.totals[0]):
        ranking = rank(matrix, single_root)
        return joined(count_branches(ranking, budget), ranking.n_words, single_root)
    rows = zip(quick.entry_words.tolist(), quick.counts.tolist(), strict=True)
    branches = {word: exact_count(int(count)) for word, count in rows}
    return SentenceCount(**vars(exact_count(int(quick.totals[0]))), branches=branches)


def count_branches(ranking: Ranking, budget: Budget) -> dict[int, BranchCount]:
    return {
        branch.entry_word: count_branch(ranking, branch, budget) for branch in top_level_branches(ranking)
    }


def count_branch(ranking: Ranking, branch: Branch, budget: Budget) -> BranchCount:
    """Count one top-level branch. The result depends on nothing but the arguments."""
    children = np.flatnonzero(ranking.root_allowed).tolist() if ranking.single_root else []
    if not has_tree(ranking, branch.groups):
        return BranchCount(exact_count(0), dict.fromkeys(children, exact_count(0)), 0)
    max_states = min(budget.max_states, UNLIMITED)
    rounded, states = count_in_steps(ranking, branch.groups, max_states)
    if rounded is not None:
        exact = _all_digits(ranking, branch, rounded)
        return BranchCount(
            exact_count(sum(exact)), {word: exact_count(exact[word]) for word in children}, states
        )
    whole, shares = estimate_branch(ranking, branch, max_states, budget.precision, budget.seed)
    if shares:
        possible = possible_root_children(ranking, np.arange(ranking.n_words + 1, dtype=np.int16))
        shares = {word: share if possible[word] else exact_count(0) for word, share in shares.items()}
    return BranchCount(whole, shares, states)


def _all_digits(ranking: Ranking, branch: Branch, rounded: np.ndarray) -> list[int]:
    """Count again under coprime moduli, and join the remainders by the Chinese remainder theorem.

    Sums of two remainders stay below 2^53, so floats hold them exactly, and memory does not grow with
    the size of the count.
    """
    largest = float(rounded.max())
    # Every number that went into a sum is at most the sum, so below the limit none was rounded.
    if largest < EXACT_FLOAT_LIMIT:
        return [int(count) for count in rounded.tolist()]
    counts, product, modulus = [0] * len(rounded), 1, EXACT_FLOAT_LIMIT // 2
    while product < 2 * largest:
        while math.gcd(modulus, product) > 1:
            modulus -= 1
        remainders = count_in_steps(ranking, branch.groups, modulus=float(modulus)).totals
        assert remainders is not None
        inverse = pow(product, -1, modulus)
        counts = [
            count + product * ((int(remainder) - count) * inverse % modulus)
            for count, remainder in zip(counts, remainders.tolist(), strict=True)
        ]
        product *= modulus
    return counts
