"""Counting a sentence's local optima exactly or, if that takes too much work, estimating their number.

The optima are split into disjoint sets, called *branches*. Each is counted or estimated separately.
"""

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
"""The threshold at which an estimated number of local optima is too uncertain to accept at once.

If the top of its 95% interval is more than this many times the estimate, exact counting is tried again with a
higher limit on work.
"""

_LARGER_TRY, _LARGER_TRY_WORDS = 20, 120
"""The limits for a second try at counting local optima exactly, made if an estimate is too uncertain.

The second try may do `_LARGER_TRY` times as much work as the first. That factor is reduced for a sentence of
more than `_LARGER_TRY_WORDS` words, where each step takes longer.
"""

_LARGER_TRY_BYTES = 2**28
"""The memory limit, in bytes, for retrying an exact count of local optima with a higher limit on work."""


def count_branch(ranking: Ranking, branch: Branch, budget: Budget) -> BranchCount:
    """Count the local optima in `branch`, one of the disjoint sets into which a sentence's optima are split.

    If an exact count needs more work than `budget` allows, the number is estimated. The result depends only
    on the arguments, and not on the machine.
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
    """Retry an exact count of local optima that gave up at the work limit `max_states`, allowing more work.

    `branch` is the subset of the sentence's optima to count. The retry may give up too.
    """
    # The limits on work and memory do not depend on the machine, so neither does the result.
    times = min(_LARGER_TRY, _LARGER_TRY * _LARGER_TRY_WORDS / ranking.n_words)
    most_rows = _LARGER_TRY_BYTES // row_bytes(ranking.n_words + 1)
    return count_in_steps(
        ranking, branch.groups, min(int(times * max_states), UNLIMITED), most_rows=most_rows
    )


def _all_digits(ranking: Ranking, branch: Branch, rounded: np.ndarray) -> list[int]:
    """Convert the counts of local optima in `rounded` from floats to exact integers.

    A float of 2^53 or more may have lost digits. If any count is that large, all are computed again in exact
    arithmetic, from each word's `ranking` of its heads. `branch` is the subset of the sentence's optima that
    was counted.
    """
    # The recount is done modulo several coprime numbers, and combined by the Chinese remainder theorem.
    largest = float(rounded.max())
    # Every number that went into a sum is at most the sum, so below the limit none was rounded.
    if largest < EXACT_FLOAT_LIMIT:
        return [int(count) for count in rounded.tolist()]

    def remainders(modulus: int) -> list[int]:
        totals = count_in_steps(ranking, branch.groups, modulus=float(modulus)).totals
        assert totals is not None
        return list(map(int, totals.tolist()))

    # Sums of two remainders stay below 2^53, so floats hold them exactly, and memory does not grow with the
    # size of the count.
    return from_remainders(remainders, largest, EXACT_FLOAT_LIMIT // 2)


def joined(branches: Mapping[int, BranchCount], n_words: int, single_root: bool) -> SentenceCount:
    """Add up the counts for disjoint subsets of a sentence's local optima, and return the sentence's total.

    `branches` maps each subset's id to its count. The result also lists subtotals. With `single_root`, there
    is one for each word that can be the root's only child. Otherwise there is one for each subset.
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
