"""What a worker does with a batch of units. The results depend on nothing but the arguments."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.base import Sentence
from localopt.rows import RESULT_SCHEMA
from localopt.trees.best import best_optimum, summable
from localopt.trees.branches import NO_CYCLE, top_level_branches
from localopt.trees.climb import is_optimum
from localopt.trees.count import count_branch, count_optima
from localopt.trees.ranking import Ranking, rank
from localopt.trees.search import success_rate
from localopt.trees.theorem import tight_scores


class Counting(NamedTuple):
    """The settings that affect a sentence's results."""

    max_states: int
    precision: float
    single_root: bool
    seed: int
    restarts: int


class Unit(NamedTuple):
    sentence: Sentence
    entry_word: int | None = None
    """None stands for all of the sentence's branches."""


Row = tuple[Any, ...]
"""In the order of `RESULT_SCHEMA`."""
_NOT_JUDGED = (None, None, None)


@functools.cache
def load_kernels() -> None:
    count_optima(tight_scores(3))


def count_units(units: Sequence[Unit], counting: Counting) -> pa.Table:
    """A row per branch."""
    rows: list[Row] = []
    for unit in units:
        if unit.sentence.error:
            rows.append(_failed_row(unit, unit.sentence.error))
            continue
        try:
            rows += _count_unit(unit, counting)
        except MemoryError:
            rows.append(_failed_row(unit, "out of memory. Lower count.max_states"))
    return _as_table(rows)


def failed_units(units: Sequence[Unit], error: str) -> pa.Table:
    return _as_table([_failed_row(unit, error) for unit in units])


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
    best = best_optimum(values, ranking)
    rate = accuracy = None
    if best is not None and counting.restarts:
        rate = success_rate(values, ranking, best, counting.restarts, counting.seed)
    if best is not None and gold is not None:
        accuracy = (np.count_nonzero(best == gold) - 1) / ranking.n_words
    return rate, accuracy, None if gold is None else is_optimum(ranking, gold)


def _failed_row(unit: Unit, error: str) -> Row:
    known = unit.sentence._asdict() | {
        "entry_word": unit.entry_word or NO_CYCLE,
        "status": "failed",
        "error": error,
    }
    return tuple(known.get(name) for name in RESULT_SCHEMA.names)


def _as_table(rows: list[Row]) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=RESULT_SCHEMA)
