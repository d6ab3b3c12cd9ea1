"""Counting local optima in short steps, so that Ctrl-C works and the memory used stays within limits."""

import contextvars
import math
import resource
from typing import NamedTuple

import numpy as np
import psutil

from localopt.errors import NotEnoughMemory
from localopt.trees.first_order.counting.layered import (
    FINISHED,
    LAYER,
    MAY_BE_TOO_WIDE,
    PAUSED,
    STATES,
    TABLE_FULL,
    UNLIMITED,
    advance,
    begin,
)
from localopt.trees.first_order.counting.state_table import StateTable, grown, row_bytes
from localopt.trees.first_order.counting.thinning import Thinning, thin
from localopt.trees.first_order.ranking import Ranking

memory_share: contextvars.ContextVar[int | None] = contextvars.ContextVar("memory_share", default=None)
"""The bytes of memory that counting one sentence's optima may take, if several tasks share a machine.

With the default of None, the counting may take half of the free memory.
"""

_CELLS_PER_STEP = 4_000_000
"""The most array cells that one call of the compiled code for counting optima may process.

Compiled code cannot be interrupted, so short calls keep Ctrl-C responsive.
"""
_SMALL_TABLE = 2**25
"""The size in bytes up to which the hash table for counting optima grows with no check of free memory."""
_LARGEST_COPIED = 2**28
"""The threshold, in bytes, for deciding how much to enlarge the hash table for counting local optima.

Up to this size, a full table is made four times as large. Beyond it, the table gets its maximum size at once,
because every enlargement copies the table, which is slow for a large one.
"""
_MOST_ROWS = 2**30
"""The most rows that the hash table for counting optima may have, since row indices are 32-bit integers."""
_NO_THINNING = Thinning(UNLIMITED, False, np.zeros(1, np.uint64), np.zeros(1))


class Pass(NamedTuple):
    """A number of local optima (`totals`), and how many graphs were examined to count them (`states`)."""

    totals: np.ndarray | None
    """The number of local optima, indexed by the word that is the root's only child.

    If the root may have several children, the whole number is at index 0. The value is None if the counting
    gave up at its limit on work or memory.
    """
    states: int


def count_in_steps(
    ranking: Ranking,
    groups: np.ndarray,
    max_states: int = UNLIMITED,
    modulus: float = math.inf,
    thinning: Thinning = _NO_THINNING,
    most_rows: int = UNLIMITED,
) -> Pass:
    """Count a sentence's first-order local optima, in steps short enough for Ctrl-C to get through.

    Each subproblem of the count is the sentence's graph with some cycles contracted, as in Chu-Liu-Edmonds.

    Args:
        ranking: Each word's heads, from best to worst.
        groups: The graph to start from, as a vertex id for each word. It must have a spanning tree.
        max_states: Give up after visiting more than this many subproblems.
        modulus: Count modulo this number.
        thinning: Settings for dropping subproblems at random, which makes the result an unbiased estimate.
        most_rows: Give up if the table of subproblems needs more than this many rows at a time.
    """
    table, work = begin(ranking, groups, modulus)
    while True:
        outcome = advance(table, work, max_states, _CELLS_PER_STEP // len(groups), thinning.width)
        if outcome == MAY_BE_TOO_WIDE:
            thin(table, work.counters[LAYER], thinning)
        elif outcome == TABLE_FULL and len(table.hashes) < most_rows:
            table = _larger(table, min(max_states, most_rows))
        elif outcome != PAUSED:
            return Pass(work.totals if outcome == FINISHED else None, int(work.counters[STATES]))


def _larger(table: StateTable, max_states: int) -> StateTable:
    """Return a larger copy of the hash table for counting optima, or raise NotEnoughMemory if none fits."""
    capacity, size = table.paths.shape
    row = row_bytes(size)
    if 4 * capacity * row <= _SMALL_TABLE:
        return grown(table, 4 * capacity)
    # Every row holds a state, so a table never needs more rows than the budget has states.
    wanted = min(4 * capacity if 4 * capacity * row <= _LARGEST_COPIED else _MOST_ROWS, max_states + 2 * size)
    room = _room(capacity * row, is_large=wanted * row > _LARGEST_COPIED)
    fitting = min(wanted, room // row - capacity)
    if fitting <= capacity:
        budget = capacity - 2 * size
        budget -= budget % 10 ** (len(str(budget)) - 1)
        raise NotEnoughMemory(
            f"the exact count of these {size - 1} words needs more than the {room / 1e9:.2g} GB of memory "
            f"that it may use here. max_states = {budget:_} would fit, and gives an estimate"
        )
    return grown(table, fitting)


def _room(held: int, is_large: bool) -> int:
    """Return the memory limit for counting a sentence's local optima, in bytes.

    The limit includes the `held` bytes that the counting already uses. Set `is_large` before a large
    allocation, to also check the limit of a cluster's batch job. That check is slow.
    """
    process, free = psutil.Process().memory_info(), psutil.virtual_memory().available
    if is_large:
        # This knows a batch job's limit, but takes a second to load.
        from distributed.system import memory_limit

        free = min(free, memory_limit() - process.rss)
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        free = min(free, address_space - process.vms)
    share = memory_share.get()
    return max((free + held) // 2 if share is None else min(share, free + held), 0)
