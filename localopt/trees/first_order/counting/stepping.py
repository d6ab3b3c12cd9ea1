"""Running a long count in short steps, so that Ctrl-C gets through and the table stays within memory."""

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
"""The bytes that one count may take, where several share a machine. By default, half of what is free."""

_CELLS_PER_STEP = 4_000_000
_SMALL_TABLE = 2**25
"""Up to this many bytes, a table grows without a look at the memory."""
_LARGEST_COPIED = 2**28
"""Copying a larger table would take seconds, so one that outgrows this gets all its room at once."""
_MOST_ROWS = 2**30
"""Rows are numbered in 32 bits."""
_NO_THINNING = Thinning(UNLIMITED, False, np.zeros(1, np.uint64), np.zeros(1))


class Pass(NamedTuple):
    totals: np.ndarray | None
    """The optima by the root's child, as in `layered.CountState`. None if the budget was too small."""
    states: int


def count_in_steps(
    ranking: Ranking,
    groups: np.ndarray,
    max_states: int = UNLIMITED,
    modulus: float = math.inf,
    thinning: Thinning = _NO_THINNING,
    most_rows: int = UNLIMITED,
) -> Pass:
    """One pass of the layered count, from a state that has a tree.

    It gives up once it has seen more than `max_states`, or has to hold more than `most_rows` at once.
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
    """The bytes that a count may take, the `held` that it has already included."""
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
