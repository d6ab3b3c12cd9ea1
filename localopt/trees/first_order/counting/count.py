"""Counting a sentence's local optima one top-level branch at a time, exactly or else by an estimate."""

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
"""The ratio of an interval's upper end to its estimate above which the estimate is doubtful.

The exact count is then tried again with a larger budget.
"""

_LARGER_TRY, _LARGER_TRY_WORDS = 20, 120
"""The factor by which the budget grows when an exact count is retried after a doubtful estimate.

A sentence of more than `_LARGER_TRY_WORDS` words gets a smaller factor, since each of its steps costs more.
"""

_LARGER_TRY_BYTES = 2**28
"""The limit on the table's memory when an exact count is retried with a larger budget."""


def count_branch(ranking: Ranking, branch: Branch, budget: Budget) -> BranchCount:
    """Count the optima in one branch of a sentence, exactly if the budget allows and else by an estimate.

    The result depends only on the arguments, and not on the machine or on other branches.
    """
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
    """Try the exact count again with a larger budget, after an estimate's interval came out too wide.

    The limits on work and memory are fixed, so the outcome is the same on any machine.
    """
    times = min(_LARGER_TRY, _LARGER_TRY * _LARGER_TRY_WORDS / ranking.n_words)
    most_rows = _LARGER_TRY_BYTES // row_bytes(ranking.n_words + 1)
    return count_in_steps(
        ranking, branch.groups, min(int(times * max_states), UNLIMITED), most_rows=most_rows
    )


def _all_digits(ranking: Ranking, branch: Branch, rounded: np.ndarray) -> list[int]:
    """Return a branch's counts as exact integers, given the counts `rounded` that were added up in floats.

    If a count has reached 2^53, the branch is counted again under coprime moduli, and the remainders are
    joined by the Chinese remainder theorem. Sums of two remainders stay below 2^53, so floats hold them
    exactly, and memory does not grow with the size of the count.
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
    """Add up the counts of a sentence's branches, one for each way to break its first cycle of best heads.

    With a single root, the result is broken down by the root's child instead of by those branches.
    """
    whole = total([branch.total for branch in branches.values()])
    rows = {word: branches[word].total for word in sorted(branches)}
    if single_root:
        # Within a branch, the estimates for the root's children come from the same repeats. They are not
        # independent, so `whole` must not be computed from them.
        most = min(2.0 ** max(n_words - 2, 0), whole.high)
        shares = [branch.rows for branch in branches.values()]
        rows = {word: total([own[word] for own in shares]).held_between(1.0, most) for word in shares[0]}
    return SentenceCount(**vars(whole), branches=rows or {0: whole})
