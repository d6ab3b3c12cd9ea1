"""Counting a sentence's local optima, branch by branch."""

from collections.abc import Mapping

import numpy as np

from localopt.trees.counts import (
    BranchCount,
    Budget,
    SentenceCount,
    exact_count,
    from_remainders,
    total,
)
from localopt.trees.first_order.counting.branches import (
    Branch,
    has_tree,
    possible_root_children,
)
from localopt.trees.first_order.counting.estimate import estimate_branch
from localopt.trees.first_order.counting.layered import UNLIMITED
from localopt.trees.first_order.counting.state_table import row_bytes
from localopt.trees.first_order.counting.stepping import Pass, count_in_steps
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.matrix import EXACT_FLOAT_LIMIT

_DOUBTFUL = 2.0
"""An estimate is doubtful if the top of its interval is more than this many times as high."""

_LARGER_TRY, _LARGER_TRY_WORDS = 20, 120
"""It then gets so many times the budget. A sentence of more words gets less, since its states cost more."""

_LARGER_TRY_BYTES = 2**28


def count_branch(ranking: Ranking, branch: Branch, budget: Budget) -> BranchCount:
    """Count one top-level branch. The result depends on nothing but the arguments."""
    children = np.flatnonzero(ranking.root_allowed).tolist() if ranking.single_root else []
    if not has_tree(ranking, branch.groups):
        return BranchCount(exact_count(0), dict.fromkeys(children, exact_count(0)), 0)

    max_states = min(budget.max_states, UNLIMITED)
    rounded, states = count_in_steps(ranking, branch.groups, max_states)
    if rounded is None:
        whole, shares = estimate_branch(ranking, branch, max_states, budget.precision, budget.seed)
        if whole.high > _DOUBTFUL * whole.value:
            rounded, states = _larger_try(ranking, branch, max_states)
    if rounded is not None:
        exact = _all_digits(ranking, branch, rounded)
        return BranchCount(
            exact_count(sum(exact)), {word: exact_count(exact[word]) for word in children}, states
        )

    if shares:
        possible = possible_root_children(ranking, np.arange(ranking.n_words + 1, dtype=np.int16))
        shares = {word: share if possible[word] else exact_count(0) for word, share in shares.items()}
    return BranchCount(whole, shares, states)


def _larger_try(ranking: Ranking, branch: Branch, max_states: int) -> Pass:
    """The exact count that a doubtful estimate earns.

    Its limits are fixed, and so the same on any machine.
    """
    times = min(_LARGER_TRY, _LARGER_TRY * _LARGER_TRY_WORDS / ranking.n_words)
    most_rows = _LARGER_TRY_BYTES // row_bytes(ranking.n_words + 1)
    return count_in_steps(
        ranking, branch.groups, min(int(times * max_states), UNLIMITED), most_rows=most_rows
    )


def _all_digits(ranking: Ranking, branch: Branch, rounded: np.ndarray) -> list[int]:
    """Count again under coprime moduli, and join the remainders by the Chinese remainder theorem.

    Sums of two remainders stay below 2^53, so floats hold them exactly, and memory does not grow with
    the size of the count.
    """
    largest = float(rounded.max())
    # Every number that went into a sum is at most the sum, so below the limit none was rounded.
    if largest < EXACT_FLOAT_LIMIT:
        return [int(count) for count in rounded.tolist()]

    def remainders(modulus: int) -> list[int]:
        totals = count_in_steps(ranking, branch.groups, modulus=float(modulus)).totals
        assert totals is not None
        return list(map(int, totals.tolist()))

    return from_remainders(remainders, largest, EXACT_FLOAT_LIMIT // 2)


def joined(branches: Mapping[int, BranchCount], n_words: int, single_root: bool) -> SentenceCount:
    """A sentence's count, from those of its top-level branches by entry word."""
    whole = total([branch.total for branch in branches.values()])
    rows = {word: branches[word].total for word in sorted(branches)}
    if single_root:
        # The root children of one branch share their repeats, so `whole` must not be taken from these.
        most = min(2.0 ** max(n_words - 2, 0), whole.high)
        shares = [branch.rows for branch in branches.values()]
        rows = {word: total([own[word] for own in shares]).held_between(1.0, most) for word in shares[0]}
    return SentenceCount(**vars(whole), branches=rows or {0: whole})
