"""This module converts numbers of local optima into rows to store, and those into columns for users."""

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
"""The value in the stored column `variant` that marks a number of local optima as exact.

Such a number can be reused under any seed and precision. For an estimate, the column holds a hash of the
settings that produced it.
"""

_INTERVAL = ("optima_low", "optima_high")
_NUMBERS = {"optima": REAL, "optima_exact": TEXT, **dict.fromkeys(_INTERVAL, REAL)}
"""The names and types of the columns that store one number of local optima.

`optima` is the number as a float. `optima_exact` holds its decimal digits, only if it is exact and too large
for a float to hold exactly. `optima_low` and `optima_high` hold an interval, only if it is not exact.
"""
_BRANCH = pa.struct({"entry_word": WHOLE, **_NUMBERS})

STORED = _NUMBERS | {"states": WHOLE, "variant": WHOLE, "has_ties": FLAG, "branches": pa.list_(_BRANCH)}
"""The names and types of the columns that are stored when a sentence's local optima are counted.

`states` and `variant` record the work that was needed and the settings that were used, to decide on reuse.
`has_ties` says whether two arcs into one word have equal scores. `branches` breaks the number down into
disjoint sets of optima.
"""
SHOWN = {"status": TEXT, "optima": REAL, "log2_optima": REAL} | _NUMBERS
"""The names and types of the columns that show a number of local optima in a run's output tables.

`status` says whether the number is exact, estimated or only a lower bound.
"""
_STATUSES = pa.array([FAILED, EXACT, ESTIMATED, AT_LEAST])
_SCHEMA = pa.schema({"position": WHOLE, **STORED})


@functools.lru_cache(maxsize=16_384)
def variant_of(budget: Budget) -> int:
    """Return a positive hash of `budget`: the work limit, precision and seed for counting local optima.

    The hash is stored with each result that is not exact, since such a result can be reused only if all three
    are the same.
    """
    return int(digest([int(budget.max_states), float(budget.precision), int(budget.seed)])[:15], 16) + 1


def _variant(count: Count, states: int, budget: Budget) -> int:
    """Return the tag that says under which settings a stored number of local optima, `count`, can be reused.

    `states` is how many subproblems the counting needed. The tag is 0 if the number is exact and `states` is
    within the limit in `budget`. Otherwise it is a hash of that limit, the precision and the seed.
    """
    # A count can be exact with more than `max_states` states, if a poor estimate led to a second try with a
    # higher limit. Like that estimate, it then depends on the seed and the precision.
    return EXACT_VARIANT if count.status == EXACT and states <= budget.max_states else variant_of(budget)


def of_quick_counts(positions: np.ndarray, quick: QuickCounts) -> pa.Table:
    """Return the rows to store for a batch of sentences whose local optima were counted in one fast pass.

    `quick` holds the results of that pass, and `positions` each sentence's index in the input. Sentences that
    the pass could not finish are left out.
    """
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
    """Return the four columns that store exact numbers of local optima which a float holds exactly.

    The first column is `optima`. The other three are null, since they are for the digits of huge numbers and
    for the ends of an estimate's interval.
    """
    unused = [pa.nulls(len(optima), kind) for name, kind in _NUMBERS.items() if name != "optima"]
    return [pa.array(optima), *unused]


def row_of(
    position: int, has_ties: bool, join: Join, budget: Budget, branches: Mapping[int, BranchCount]
) -> dict[str, Any]:
    """Return the row that stores a sentence's number of local optima, from separately counted pieces.

    Args:
        position: The sentence's index in the input.
        has_ties: Whether two arcs into one word have equal scores.
        join: A function that adds up the pieces.
        budget: The work limit, precision and seed with which the pieces were counted.
        branches: The result of each piece, by its number.
    """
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
    """Return the values to store for one number of local optima, by column name.

    The number is always stored as a float. An inexact number also gets its interval. An exact number that is
    too large for a float to hold exactly also gets its decimal digits.
    """
    cells: dict[str, Any] = {"optima": count.value}
    if count.exact is None:
        cells.update(zip(_INTERVAL, (count.low, count.high), strict=True))
    elif count.exact >= EXACT_FLOAT_LIMIT:
        cells["optima_exact"] = str(count.exact)
    return cells


def as_table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, _SCHEMA)


def packed_branch(count: BranchCount, budget: Budget) -> BranchResult:
    """Serialise the number of local optima in one branch as JSON, for storing.

    A branch is one of the independent pieces into which the work of counting a sentence's local optima is
    split. The result also records the work that was needed and, for an estimate, a hash of the settings in
    `budget`. These decide whether a later run can reuse it.
    """
    variant = _variant(count.total, count.states, budget)
    return BranchResult(json.dumps(count, default=dataclasses.astuple), count.states, variant)


def unpacked_branch(text: str) -> BranchCount:
    """Parse the stored JSON for the number of local optima in one branch.

    A branch is one of the independent pieces into which the work of counting a sentence's local optima is
    split.
    """
    total, rows, states = json.loads(text)
    return BranchCount(Count(*total), {int(word): Count(*count) for word, count in rows.items()}, states)


def shown(rows: pa.Table) -> Columns:
    """Convert stored numbers of local optima into the columns that users see, such as `log2_optima`.

    The column `status` says whether each number is exact, estimated or only a lower bound. It is "failed" for
    a row that holds no number.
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
    """Return three masks over stored numbers of local optima: the exact, the estimated and the lower bounds.

    The masks are keyed by the name of the status. The status itself is not stored, but follows from the
    column `optima_high`. That is null for an exact number, finite for an estimate, and infinite for a lower
    bound.
    """
    optima, high = rows["optima"].to_numpy(), rows["optima_high"].to_numpy()
    return {EXACT: ~np.isnan(optima) & np.isnan(high), ESTIMATED: np.isfinite(high), AT_LEAST: np.isinf(high)}
