"""This module counts the local optima of each sentence.

The counting is split into independent pieces, called branches. Each piece's result is recorded too.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.config.rules import TREE_KEYS, CountSettings, rules_of
from localopt.datasets.sentence import Sentence
from localopt.errors import NotEnoughMemory
from localopt.jit.activity import working_clock
from localopt.measures import count_rows, count_summary
from localopt.measures.base import (
    ALWAYS_DIVIDE,
    FLAG,
    REAL,
    WHOLE,
    Average,
    BranchResult,
    Columns,
    Divided,
    ExtraTable,
    Measure,
    Measured,
    Setup,
    Types,
    problems_of,
    share,
)
from localopt.trees.counts import AT_LEAST, ESTIMATED, EXACT, BranchCount, Budget
from localopt.trees.matrix import EXACT_FLOAT_LIMIT
from localopt.trees.problem import Problem


class Counting(Measure):
    """The computation of each sentence's number of local optima: exact, estimated or only a lower bound."""

    name = "count"
    version = 3
    settings = CountSettings
    depends_on = TREE_KEYS
    uses_best_tree = False
    columns = count_rows.SHOWN | {
        "n_branches": WHOLE,
        "bound": REAL,
        "log2_bound": REAL,
        "fraction_of_bound": REAL,
        "has_ties": FLAG,
    }
    table = ExtraTable("branches", {"entry_word": WHOLE} | count_rows.SHOWN)
    summary_columns = count_summary.COLUMNS
    shares = ("median_fraction_of_bound", "multiple_optima")
    index_columns = ("states", "variant")
    blank: ClassVar[Columns] = {"branches": [{"entry_word": 0}]}

    @property
    def summarised(self) -> Sequence[str]:
        return count_summary.NEEDED

    @property
    def stored(self) -> Types:
        return count_rows.STORED

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup["count.enabled"])

    def variant(self, setup: Setup) -> int:
        return count_rows.variant_of(rules_of(setup).budget)

    def serves(self, index: Mapping[str, np.ndarray], setup: Setup) -> np.ndarray:
        """Return a mask of the cached numbers of local optima that can be reused under the settings `setup`.

        The setting `count.max_states` limits the work of counting. An exact number can be reused if its work
        was within the current limit. An estimate or a lower bound can be reused only if it was made with the
        same limit, precision and seed. `index` holds these facts about each cached number, as columns.
        """
        is_exact = index["variant"] == count_rows.EXACT_VARIANT
        is_within_budget = index["states"] <= setup["count.max_states"]
        return (is_exact & is_within_budget) | (index["variant"] == self.variant(setup))

    def run(self, sentences: Sequence[Sentence], setup: Setup, deadline: float) -> Measured:
        problems, budget = problems_of(sentences, setup), rules_of(setup).budget
        positions = np.array([sentence.position for sentence in sentences], np.int64)
        tables, slow = [], np.arange(len(problems))
        quick = None if deadline == ALWAYS_DIVIDE else problems[0].count_quickly(problems)
        if quick is not None:
            tables.append(count_rows.of_quick_counts(positions, quick))
            slow = np.flatnonzero(np.isnan(quick.totals))
        counted, divided, failed = [], [], []
        for index in slow.tolist():
            position, problem = int(positions[index]), problems[index]
            branches = problem.branches()
            in_time = itertools.takewhile(lambda _: working_clock() < deadline, branches)
            try:
                counts = {number: branches[number]() for number in in_time}
            except NotEnoughMemory as error:
                failed.append((position, str(error)))
                continue
            row_of = functools.partial(
                count_rows.row_of, position, problem.has_ties(), problem.join(), budget
            )
            if len(counts) == len(branches):
                counted.append(row_of(counts))
            else:
                divided.append(_divided(position, branches, counts, row_of, budget))
        if counted or not tables:
            tables.append(count_rows.as_table(counted))
        return Measured(pa.concat_tables(tables), divided, failed)

    def finish(self, rows: pa.Table, n_words: np.ndarray, problem: type[Problem]) -> Columns:
        columns = count_rows.shown(rows)
        optima, log2_bounds = columns["optima"], problem.log2_bounds(n_words)
        bounds = np.exp2(log2_bounds)
        has_status = count_rows.status_flags(rows)
        is_above_bound = optima > bounds
        # A large count may equal its bound only as a float, so its exact digits are compared.
        for index in np.flatnonzero((optima == bounds) & (bounds >= EXACT_FLOAT_LIMIT) & has_status[EXACT]):
            is_above_bound[index] = int(columns["optima_exact"][index].as_py()) > int(bounds[index])
        is_proved = problem.bound_is_proved
        n_branches = pc.list_value_length(rows["branches"]).to_numpy()
        return {
            **columns,
            "n_branches": np.where(np.isnan(optima), np.nan, n_branches),
            "bound": bounds,
            "log2_bound": log2_bounds,
            "fraction_of_bound": optima / bounds,
            "has_ties": rows["has_ties"],
            "is_estimate": has_status[ESTIMATED],
            "is_lower_bound": has_status[AT_LEAST],
            "breaks_bound": is_above_bound & is_proved,
            "is_above_line": is_above_bound & (not is_proved),
        }

    def finish_table(self, rows: pa.Table) -> Columns:
        return {"entry_word": rows["entry_word"], **count_rows.shown(rows)}

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        optima = sentences["optima"]
        return {"multiple_optima": share(np.where(np.isnan(optima), np.nan, optima > 1))}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return count_summary.summarise(sentences)


def _divided(
    position: int,
    branches: dict[int, Callable[[], BranchCount]],
    counts: dict[int, BranchCount],
    row_of: Callable[[dict[int, BranchCount]], Columns],
    budget: Budget,
) -> Divided:
    """Package a sentence whose local optima are only partly counted, so that other Dask tasks can finish it.

    The counting is split into independent, numbered pieces, called branches.

    Args:
        position: The sentence's index in the input.
        branches: For each piece, a function that counts its optima.
        counts: The results of the pieces that are already counted.
        row_of: A function that combines the results of all the pieces into the row to store.
        budget: The work limit, precision and seed of the counting.
    """
    return Divided(
        position,
        {number: functools.partial(count_one_branch, count, budget) for number, count in branches.items()},
        functools.partial(_join, row_of),
        {number: count_rows.packed_branch(count, budget) for number, count in counts.items()},
    )


def count_one_branch(count: Callable[[], BranchCount], budget: Budget) -> BranchResult:
    """Do one independent piece of counting a sentence's local optima, and return the result ready to store.

    The function `count` does the work. `budget` holds the work limit, precision and seed that it uses. These
    decide whether a later run can reuse the result.
    """
    return count_rows.packed_branch(count(), budget)


def _join(row_of: Callable[[dict[int, BranchCount]], Columns], results: dict[int, str]) -> Columns:
    """Combine partial counts of a sentence's local optima, and return the row to store for the sentence.

    The counting was done in numbered pieces. `results` maps each piece's number to its result as JSON. The
    results are parsed and passed to `row_of`, which builds the row.
    """
    return row_of({number: count_rows.unpacked_branch(results[number]) for number in sorted(results)})
