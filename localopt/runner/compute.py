"""What a worker does with a batch of units. The results depend on nothing but the arguments."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.base import Sentence
from localopt.rows import RESULT_SCHEMA, WITH_FIRST_BRANCH
from localopt.runner.units import Unit, Units
from localopt.trees.best import accuracy, best_optimum, summable
from localopt.trees.branches import NO_CYCLE, top_level_branches
from localopt.trees.climb import is_optimum
from localopt.trees.count import count_branch, count_optima
from localopt.trees.ranking import Ranking, rank
from localopt.trees.search import success_rate
from localopt.trees.stacks import MOST_STACKED_WORDS, count_stack
from localopt.trees.theorem import tight_scores


class Counting(NamedTuple):
    """The settings that affect a sentence's results."""

    max_states: int
    precision: float
    single_root: bool
    seed: int
    restarts: int


Row = tuple[Any, ...]
"""In the order of `RESULT_SCHEMA`."""
_NOT_JUDGED = (None, None, None)
_NO_GOLDS = np.empty((0, 0), np.int64)
_LEAST_STACKED = 200
"""Fewer sentences gain too little to pay for compiling or loading more kernels."""


@functools.cache
def load_kernels() -> None:
    count_optima(tight_scores(3))


def count_units(units: Iterable[Unit], counting: Counting) -> pa.Table:
    """A row per branch, in no particular order."""
    stacks: dict[object, Units] = defaultdict(Units)
    singles, rows, tables = [], [], []
    for unit in units:
        if unit.sentence.error:
            rows.append(_failed_row(unit, unit.sentence.error))
        elif unit.entry_word is None and not counting.restarts:
            stacks[unit.stack_key].add(*unit)
        else:
            singles.append(unit)
    for stack in stacks.values():
        if (table := _count_stack(stack, counting)) is None:
            singles += stack
        else:
            tables.append(table)
    for unit in singles:
        rows += _count_unit(unit, counting)
    return pa.concat_tables([*tables, _as_table(rows)] if rows else tables)


def failed_units(units: Iterable[Unit], error: str) -> pa.Table:
    return _as_table([_failed_row(unit, error) for unit in units])


def _count_stack(units: Units, counting: Counting) -> pa.Table | None:
    """The rows that `_count_unit` would give, or None if some sentence is not the plain case."""
    if len(units) < _LEAST_STACKED or units.column("n_words")[0] > MOST_STACKED_WORDS:
        return None
    matrices, golds = units.stacked()
    if summable(matrices) is not matrices:
        return None
    found = count_stack(
        matrices, _NO_GOLDS if golds is None else golds, counting.single_root, counting.max_states
    )
    if np.isnan(found.counts).any():
        return None
    of_sentence: dict[str, Any] = {name: units.column(name) for name in Sentence._fields if name != "source"}
    of_sentence |= {"n_branches": np.bincount(found.sentences), "has_ties": found.has_ties}
    if golds is not None:
        of_sentence |= {"uas": found.accuracies, "gold_is_optimum": found.gold_is_optimum}
    first_only = pa.array(found.sentences, mask=np.diff(found.sentences, prepend=-1) == 0)
    columns = {
        name: pa.array(values, RESULT_SCHEMA.field(name).type, from_pandas=True).take(
            first_only if name in WITH_FIRST_BRANCH else found.sentences
        )
        for name, values in of_sentence.items()
    }
    columns |= dict.fromkeys(("optima", "optima_low", "optima_high"), found.counts)
    columns |= {
        "entry_word": found.entry_words,
        "status": pa.repeat("exact", len(found.counts)),
        "optima_exact": pa.array(found.counts.astype(np.int64)).cast(pa.string()),
    }
    nulls = {field.name: pa.nulls(len(found.counts), field.type) for field in RESULT_SCHEMA}
    return pa.table(nulls | columns, schema=RESULT_SCHEMA)


def _count_unit(unit: Unit, counting: Counting) -> list[Row]:
    sentence = unit.sentence
    matrix, gold = sentence.scored()
    ranking = rank(matrix, counting.single_root)
    branches = top_level_branches(ranking)
    whole = sentence.position, sentence.sentence_id, sentence.n_words, len(branches), ranking.has_ties
    rows = []
    for branch in branches:
        if unit.entry_word in (None, branch.entry_word):
            count = count_branch(ranking, branch, counting.max_states, counting.precision, counting.seed)
            status, digits = ("estimated", None) if count.exact is None else ("exact", str(count.exact))
            # What concerns the whole sentence is worked out once, with its first branch.
            first = branch is branches[0]
            judged = _judge(matrix, ranking, gold, counting) if first else _NOT_JUDGED
            numbers = count.value, digits, count.low, count.high
            rows.append(
                (*whole, branch.entry_word, status, *numbers, None, sentence.text if first else None, *judged)
            )
    return rows


def _judge(
    matrix: np.ndarray, ranking: Ranking, gold: np.ndarray | None, counting: Counting
) -> tuple[float | None, float | None, bool | None]:
    """The share of climbs that succeed, the best tree's accuracy, and whether the gold tree is an optimum."""
    if gold is None and not counting.restarts:
        return _NOT_JUDGED
    values = summable(matrix)
    best = best_optimum(values, ranking.order, ranking.single_root)
    searched = len(best) and counting.restarts
    rate = success_rate(values, ranking, best, counting.restarts, counting.seed) if searched else None
    if gold is None:
        return rate, None, None
    gold_is_optimum = is_optimum(ranking.order, ranking.root_allowed, gold, ranking.single_root)
    return rate, accuracy(best, gold) if len(best) else None, gold_is_optimum


def _failed_row(unit: Unit, error: str) -> Row:
    known = unit.sentence._asdict() | {
        "entry_word": unit.entry_word or NO_CYCLE,
        "status": "failed",
        "error": error,
    }
    return tuple(known.get(name) for name in RESULT_SCHEMA.names)


def _as_table(rows: list[Row]) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=RESULT_SCHEMA)
