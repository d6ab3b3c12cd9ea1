"""Counts as stored rows, and stored rows as the columns that the tables show."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.files.inputs import digest
from localopt.measures.base import FLAG, REAL, TEXT, WHOLE, BranchResult, Columns
from localopt.trees.counts import ESTIMATED, EXACT, BranchCount, Budget, Count, QuickCounts
from localopt.trees.matrix import EXACT_FLOAT_LIMIT
from localopt.trees.problem import Join

FAILED = "failed"
EXACT_VARIANT = 0
"""The variant of an exact count, which depends on neither the seed nor the precision."""

_INTERVAL = ("optima_low", "optima_high", "optima_ceiling")
_NUMBERS = {"optima": REAL, "optima_exact": TEXT, **dict.fromkeys(_INTERVAL, REAL)}
"""As stored, the digits are null where the float has them all, and the interval where the count is exact."""
_COUNT = _NUMBERS | {"status": TEXT}
_BRANCH = pa.struct({"entry_word": WHOLE, **_COUNT})

STORED = _COUNT | {"states": WHOLE, "variant": WHOLE, "has_ties": FLAG, "branches": pa.list_(_BRANCH)}
SHOWN = {"status": TEXT, "optima": REAL, "log2_optima": REAL} | _NUMBERS
_SCHEMA = pa.schema({"position": WHOLE, **STORED})


@functools.lru_cache(maxsize=16_384)
def variant_of(budget: Budget) -> int:
    """A number that stands for the budget, on which a count depends unless it is exact."""
    return int(digest([int(budget.max_states), float(budget.precision), int(budget.seed)])[:15], 16) + 1


def of_quick_counts(positions: np.ndarray, quick: QuickCounts) -> pa.Table:
    """The stored rows of those sentences that the quick count finished."""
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
    """The columns of `_COUNT`, for exact counts that a float holds."""
    unused = [pa.nulls(len(optima), kind) for name, kind in _NUMBERS.items() if name != "optima"]
    return [pa.array(optima), *unused, pa.repeat(EXACT, len(optima))]


def row_of(
    position: int, has_ties: bool, join: Join, branches: Mapping[int, BranchCount], budget: Budget
) -> dict[str, Any]:
    """The stored row of a sentence whose branches were counted one by one."""
    whole = join(branches)
    return _cells(whole) | {
        "position": position,
        "states": max(branch.states for branch in branches.values()),
        "variant": EXACT_VARIANT if whole.status == EXACT else variant_of(budget),
        "has_ties": has_ties,
        "branches": [{"entry_word": word} | _cells(count) for word, count in whole.branches.items()],
    }


def _cells(count: Count) -> dict[str, Any]:
    cells: dict[str, Any] = {"optima": count.value, "status": count.status}
    if count.exact is None:
        cells.update(zip(_INTERVAL, (count.low, count.high, count.ceiling), strict=True))
    elif count.exact >= EXACT_FLOAT_LIMIT:
        cells["optima_exact"] = str(count.exact)
    return cells


def as_table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, _SCHEMA)


def packed_branch(count: BranchCount, budget: Budget) -> BranchResult:
    variant = EXACT_VARIANT if count.total.status == EXACT else variant_of(budget)
    return BranchResult(json.dumps(count, default=dataclasses.astuple), count.states, variant)


def unpacked_branch(text: str) -> BranchCount:
    total, by_root_child, states = json.loads(text)
    return BranchCount(
        Count(*total), {int(word): Count(*count) for word, count in by_root_child.items()}, states
    )


def shown(rows: pa.Table) -> Columns:
    """The columns of `SHOWN`, for the stored rows of sentences or of branches. A blank row is a failure."""
    optima = rows["optima"].to_numpy()
    status = _statuses(rows)
    is_exact = pc.equal(status, EXACT).to_numpy(zero_copy_only=False)
    is_small = is_exact & (optima < EXACT_FLOAT_LIMIT)
    digits = pa.array(np.where(is_small, optima, 0).astype(np.int64), mask=~is_small).cast(TEXT)
    with np.errstate(divide="ignore"):
        logarithms = np.log2(optima)
    return {
        "status": status,
        "optima": optima,
        "log2_optima": logarithms,
        "optima_exact": digits if is_small.all() else pc.coalesce(rows["optima_exact"], digits),
        **{name: np.where(is_exact, optima, rows[name].to_numpy()) for name in _INTERVAL},
    }


def _statuses(rows: pa.Table) -> pa.ChunkedArray:
    if not rows["status"].null_count:
        return rows["status"]
    # localopt 0.2 stored no status. There, only an estimate had an interval.
    as_released = pc.if_else(rows["optima_low"].is_valid(), ESTIMATED, EXACT)
    return pc.coalesce(rows["status"], pc.if_else(rows["optima"].is_valid(), as_released, FAILED))
