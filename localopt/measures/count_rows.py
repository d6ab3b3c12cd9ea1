"""This module turns counts of optima into stored rows, and stored rows into the columns of the tables."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt import portable_math
from localopt.files.inputs import digest
from localopt.measures.base import FLAG, REAL, TEXT, WHOLE, BranchResult, Columns
from localopt.trees.counts import AT_LEAST, ESTIMATED, EXACT, BranchCount, Budget, Count, QuickCounts
from localopt.trees.matrix import EXACT_FLOAT_LIMIT
from localopt.trees.problem import Join

FAILED = "failed"
EXACT_VARIANT = 0
"""The value in the column `variant` that marks a count as exact, and so independent of seed and precision."""

_INTERVAL = ("optima_low", "optima_high")
_NUMBERS = {"optima": REAL, "optima_exact": TEXT, **dict.fromkeys(_INTERVAL, REAL)}
"""The stored columns that hold one count of optima: a float, its exact digits, and its interval.

The digits are stored only if an exact count is too large for the float to hold them all. The interval is
stored only if the count is not exact.
"""
_BRANCH = pa.struct({"entry_word": WHOLE, **_NUMBERS})

STORED = _NUMBERS | {"states": WHOLE, "variant": WHOLE, "has_ties": FLAG, "branches": pa.list_(_BRANCH)}
"""The columns that are stored for each sentence's count of optima, with their types."""
SHOWN = {"status": TEXT, "optima": REAL, "log2_optima": REAL} | _NUMBERS
"""The columns that describe a count of optima in the sentence table and in the branch table."""
_STATUSES = pa.array([FAILED, EXACT, ESTIMATED, AT_LEAST])
_SCHEMA = pa.schema({"position": WHOLE, **STORED})


@functools.lru_cache(maxsize=16_384)
def variant_of(budget: Budget) -> int:
    """Return a positive number that identifies a counting budget: its `max_states`, precision and seed.

    It is stored with each count that is not exact, since such a count depends on all three.
    """
    return int(digest([int(budget.max_states), float(budget.precision), int(budget.seed)])[:15], 16) + 1


def _variant(count: Count, states: int, budget: Budget) -> int:
    """Return `EXACT_VARIANT` if a count was exact within `max_states`, or else the number of its budget.

    A count may be exact only because a poor estimate earned it a second try with more states. Like that
    estimate, it then depends on the whole budget, including the seed and the precision.
    """
    return EXACT_VARIANT if count.status == EXACT and states <= budget.max_states else variant_of(budget)


def of_quick_counts(positions: np.ndarray, quick: QuickCounts) -> pa.Table:
    """Return the rows to store for sentences that were counted in one batch, without the unfinished ones."""
    branches = pa.StructArray.from_arrays(
        [pa.array(quick.entry_words), *_exact_columns(quick.counts)], fields=list(_BRANCH)
    )
    columns = [
        pa.array(positions),
        *_exact_columns(quick.totals),
        pa.array(quick.states),
        pa.array(np.full(len(positions), EXACT_VARIANT)),
        pa.array(quick.has_ties),
        pa.ListArray.from_arrays(quick.starts, branches),
    ]
    rows, is_done = pa.Table.from_arrays(columns, schema=_SCHEMA), ~np.isnan(quick.totals)
    return rows if is_done.all() else rows.filter(is_done)


def _exact_columns(optima: np.ndarray) -> list[pa.Array]:
    """Return the columns to store for exact counts that fit in a float, with null digits and intervals."""
    unused = [pa.nulls(len(optima), kind) for name, kind in _NUMBERS.items() if name != "optima"]
    return [pa.array(optima), *unused]


def row_of(
    position: int, has_ties: bool, join: Join, budget: Budget, branches: Mapping[int, BranchCount]
) -> dict[str, Any]:
    """Return the row to store for a sentence, given the count of each of its top-level branches."""
    whole = join(branches)
    states = max(branch.states for branch in branches.values())
    return _cells(whole) | {
        "position": position,
        "states": states,
        "variant": _variant(whole, states, budget),
        "has_ties": has_ties,
        "branches": [{"entry_word": word} | _cells(count) for word, count in whole.branches.items()],
    }


def _cells(count: Count) -> dict[str, Any]:
    """Return the cells to store for a count: its value, and its interval or its digits if needed."""
    cells: dict[str, Any] = {"optima": count.value}
    if count.exact is None:
        cells.update(zip(_INTERVAL, (count.low, count.high), strict=True))
    elif count.exact >= EXACT_FLOAT_LIMIT:
        cells["optima_exact"] = str(count.exact)
    return cells


def as_table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, _SCHEMA)


def packed_branch(count: BranchCount, budget: Budget) -> BranchResult:
    """Return a branch's count as JSON, with the two numbers that decide which budgets can reuse it."""
    variant = _variant(count.total, count.states, budget)
    return BranchResult(json.dumps(count, default=dataclasses.astuple), count.states, variant)


def unpacked_branch(text: str) -> BranchCount:
    """Read a branch's count back from the JSON that `packed_branch` wrote."""
    total, rows, states = json.loads(text)
    return BranchCount(Count(*total), {int(word): Count(*count) for word, count in rows.items()}, states)


def shown(rows: pa.Table) -> Columns:
    """Return the count columns that users see, such as `status`, from stored rows of sentences or branches.

    A row that holds no count gets the status "failed".
    """
    optima = rows["optima"].to_numpy()
    has_status = status_flags(rows)
    is_exact = has_status[EXACT]
    is_small = is_exact & (optima < EXACT_FLOAT_LIMIT)
    digits = pa.array(np.where(is_small, optima, 0).astype(np.int64), mask=~is_small).cast(TEXT)
    return {
        "status": _STATUSES.take(is_exact + 2 * has_status[ESTIMATED] + 3 * has_status[AT_LEAST]),
        "optima": optima,
        "log2_optima": portable_math.log2(optima),
        "optima_exact": digits if is_small.all() else pc.coalesce(rows["optima_exact"], digits),
        **{name: np.where(is_exact, optima, rows[name].to_numpy()) for name in _INTERVAL},
    }


def status_flags(rows: pa.Table) -> dict[str, np.ndarray]:
    """Return a mask of the stored counts for each status: exact, estimated, and only a lower bound.

    The status is not stored. It follows from the top of the interval, which is null for an exact count,
    finite for an estimate, and infinite for a lower bound.
    """
    optima, high = rows["optima"].to_numpy(), rows["optima_high"].to_numpy()
    return {EXACT: ~np.isnan(optima) & np.isnan(high), ESTIMATED: np.isfinite(high), AT_LEAST: np.isinf(high)}
