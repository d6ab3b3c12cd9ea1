"""This module builds the table rows in which each sentence's number of local optima is cached.

It also converts cached rows into the columns that users see, such as `log2_optima`.
"""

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
"""The tag that marks a cached number of local optima as exact, and so reusable with any seed or precision.

The tag is kept in the column `variant`. An estimate is instead tagged with a hash of its settings.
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

Besides the number itself, `states` says how much work it took, and `variant` is a hash of an estimate's
settings. A later run uses these two to decide whether it can reuse the number. `has_ties` says whether two
arcs into one word have equal scores. `branches` lists subtotals for disjoint subsets of the optima.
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
    """Return the tag by which a later run decides whether it can reuse `count`, a number of local optima.

    `states` is how many subproblems the counting solved. `budget` holds the limit on subproblems, the
    precision and the seed. The tag is 0 for an exact number that kept within the limit. Otherwise the tag is
    a hash of `budget`.
    """
    # A count can be exact with more than `max_states` states, if a poor estimate led to a second try with a
    # higher limit. Like that estimate, it then depends on the seed and the precision.
    return EXACT_VARIANT if count.status == EXACT and states <= budget.max_states else variant_of(budget)


def of_quick_counts(positions: np.ndarray, quick: QuickCounts) -> pa.Table:
    """Return an Arrow table of the numbers of local optima in `quick`, with one row per counted sentence.

    `quick` is the result of a fast counting method on a batch of sentences. That method gives up on hard
    sentences, which get no row. `positions` holds each sentence's index in the dataset.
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
    """Return the four Arrow columns in which exact numbers of local optima, `optima`, are stored.

    The first column holds the numbers, which must be small enough for a float to hold exactly. The other
    three columns are all null, since only huge or estimated numbers use them.
    """
    unused = [pa.nulls(len(optima), kind) for name, kind in _NUMBERS.items() if name != "optima"]
    return [pa.array(optima), *unused]


def row_of(
    position: int, has_ties: bool, join: Join, budget: Budget, branches: Mapping[int, BranchCount]
) -> dict[str, Any]:
    """Combine partial counts of a sentence's local optima, and return the row to store for the sentence.

    The counting was split into independent pieces, called branches.

    Args:
        position: The sentence's index in the input.
        has_ties: Whether two arcs into one word have equal scores.
        join: A function that combines the pieces' results into the total.
        budget: The work limit, precision and seed with which the pieces were counted.
        branches: The result of each piece, keyed by the piece's number.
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
    """Serialise `count`, a partial count of a sentence's local optima, as JSON for storing.

    The JSON is returned together with what a later run needs to decide whether it can reuse the count. That
    is the work that the counting took and, if the count is not exact, a hash of the settings in `budget`.
    """
    variant = _variant(count.total, count.states, budget)
    return BranchResult(json.dumps(count, default=dataclasses.astuple), count.states, variant)


def unpacked_branch(text: str) -> BranchCount:
    """Parse a partial count of a sentence's local optima from the JSON in which it was stored.

    It is the result of one of the independent pieces, called branches, into which the counting is split.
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
    """Return masks of the rows whose number of local optima is exact, is estimated, or is a lower bound.

    The masks are keyed by the names of these three statuses.
    """
    # The status itself is not stored, but follows from the column `optima_high`. That is null for an exact
    # number, finite for an estimate, and infinite for a lower bound.
    optima, high = rows["optima"].to_numpy(), rows["optima_high"].to_numpy()
    return {EXACT: ~np.isnan(optima) & np.isnan(high), ESTIMATED: np.isfinite(high), AT_LEAST: np.isinf(high)}
