"""Running a long count in short steps, so that Ctrl-C can interrupt it and its table stays within memory."""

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
"""The bytes of memory that one count of optima may take, where several counts share a machine.

With the default of None, a count may take half of the free memory.
"""

_CELLS_PER_STEP = 4_000_000
"""The limit on table rows times vertices in one call of compiled code, so that Ctrl-C stays responsive."""
_SMALL_TABLE = 2**25
"""The size in bytes up to which a count's hash table grows without checking how much memory is free."""
_LARGEST_COPIED = 2**28
"""The size in bytes up to which a count's hash table grows in steps, by being copied.

Copying a larger table would take seconds, so a table that outgrows this gets all its room at once.
"""
_MOST_ROWS = 2**30
"""The most rows that a count's hash table may have, since row numbers are 32-bit integers."""
_NO_THINNING = Thinning(UNLIMITED, False, np.zeros(1, np.uint64), np.zeros(1))


class Pass(NamedTuple):
    """The result of one run of the counting algorithm: the optima, and the contracted graphs visited."""

    totals: np.ndarray | None
    """The number of optima for each word as the root's only child, or None if the budget was too small.

    If the root may have several children, the whole number is at index 0.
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
    """Count the local optima of the partly contracted graph `groups`, which must have a tree.

    The count gives up once it has seen more than `max_states` contracted graphs, or once its table has to
    hold more than `most_rows` rows at a time. It is taken modulo `modulus`. With `thinning`, some graphs are
    dropped at random, and the result is an unbiased estimate.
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
    """Return a larger copy of a count's full hash table, or raise NotEnoughMemory if none would fit."""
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
    """Return the bytes of memory that a count may take in all, including the `held` bytes that it has.

    With `is_large`, the memory limit of a batch job is also taken into account.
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
