"""This module defines `Measure`, the base class of everything that a run computes for each sentence.

A measure provides its settings, its columns, its computation, and its summary of a trial.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.config.rules import rules_of
from localopt.config.settings import Settings
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence
from localopt.measures.shares import TAIL
from localopt.trees.problem import Problem

TEXT, WHOLE, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

Setup = Mapping[str, Any]
"""A trial's settings by dotted name, such as "seed" and "search.restarts".

The entry "problem" holds the subclass of `Problem` that implements the trial's kind of model.
"""

PROBLEM = "problem"
"""The entry of a trial's settings that holds the subclass of `Problem` for its kind of model."""
Columns = Mapping[str, Any]
"""A table's columns by name, each a list or an array with a value for each row. None and NaN mean null."""
Types = Mapping[str, pa.DataType]
"""The Arrow type of each of a table's columns, by the column's name."""


class ExtraTable(NamedTuple):
    """The name and columns of a table with several rows for each sentence, such as one for each word.

    `Measure.compute` returns each sentence's rows as a list of dicts, in a column that has the table's name.
    """

    name: str
    columns: Types


class Average(NamedTuple):
    """The values whose mean over a trial's sentences is to be reported with a 95% interval.

    The interval is kept between `least` and `most`, the lowest and the highest value that the mean can have.
    """

    values: np.ndarray
    """The values to average, one for each sentence. NaN values are left out of the mean."""
    weights: np.ndarray | None = None
    least: float = -np.inf
    most: float = np.inf
    tail: float = TAIL
    """The chance that the interval may lie wholly above the true mean, and likewise wholly below it."""


def share(values: np.ndarray, weights: np.ndarray | None = None, tail: float = TAIL) -> Average:
    """Return an `Average` that asks for the mean of values between 0 and 1, such as accuracies."""
    return Average(values, weights, 0.0, 1.0, tail)


class BranchResult(NamedTuple):
    """The count of one top-level branch of a sentence's counting recursion, in the form that is stored.

    `result` is the count as JSON. `states` and `variant` tell `Measure.serves` under which other counting
    budgets the count can be reused.
    """

    result: str
    states: int
    variant: int


class Divided(NamedTuple):
    """A sentence whose count was not finished in time, split into branches that other tasks can count."""

    position: int
    branches: dict[int, Callable[[], BranchResult]]
    """A function for each top-level branch of the sentence, by branch number, that counts that branch."""
    join: Callable[[dict[int, str]], Columns]
    """A function that makes the sentence's stored row from its branches' JSON counts, by branch number."""
    finished: dict[int, BranchResult]
    """The results of the branches that were counted before the deadline, by branch number."""


ALWAYS_DIVIDE = -math.inf
"""A deadline that makes a task return every sentence as uncounted branches, even a quick one."""


class Measured(NamedTuple):
    """The outcome of measuring some sentences: the finished rows, the unfinished counts and the failures."""

    rows: pa.Table
    divided: Sequence[Divided] = ()
    failed: Sequence[tuple[int, str]] = ()
    """The position in the input of each sentence that could not be measured, with the reason."""


class Measure:
    """The base class for anything that is computed for each sentence, stored, and summarised by trial."""

    name: str
    """The measure's name, which also names its table in the config, its stored rows and its tasks."""
    version = 1
    """The version of the measure's results. Raise it when a change alters any stored result."""
    settings: type[Settings] | None = None
    """The class that validates the measure's own table in the config, or None if it has no such table."""
    depends_on: tuple[str, ...] = ()
    """The dotted names of the settings that the measure's results depend on, such as "search.restarts".

    Stored results are looked up by the scores and these settings, so a change in a setting that is missing
    here may go unnoticed.
    """
    uses_best_tree = True
    """Whether the results use the best tree, and so also depend on the settings that affect finding it."""
    uses_optima = False
    """Whether the results use ranked or sampled optima, and so depend on the settings that limit those."""
    uses_gold = False
    """Whether the results depend on the gold trees or the words, as well as on the scores."""
    needs_text = False
    """Whether the measure needs the sentences' words.

    For a dataset that has no words, such a measure is not computed, and its columns are null.
    """

    columns: ClassVar[Types] = {}
    """The columns that the measure adds to the sentence table, with their types."""
    gold_columns: ClassVar[Types] = {}
    """The columns that the measure adds to the sentence table only if the run has gold trees."""
    table: ExtraTable | None = None
    summary_columns: ClassVar[Types] = {}
    """The columns that the measure adds to the summary table, which has one row for each trial."""
    shares: tuple[str, ...] = ()
    """The names of the measure's summary columns that lie between 0 and 1, and are printed as percentages."""

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        """Return whether a trial with these settings, with or without gold trees, computes this measure."""
        return True

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        """Compute the columns to store for some sentences, all of which have usable scores.

        A sentence's values may depend only on that sentence and the settings, never on the other sentences.
        """
        raise NotImplementedError(f"the measure {self.name!r} needs `compute`, or a `run` of its own")

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        """Return the per-sentence values of each summary column that is a mean, so that it gets an interval.

        `sentences` holds `n_words` and the columns named in `summarised`. A sentence's values must not depend
        on the other sentences, since a trial's sentences may be passed in several batches.
        """
        return {}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Return one trial's cells of the summary table, given its sentences that did not fail."""
        return {name: mean(each.values, each.weights) for name, each in self.averages(sentences).items()}

    # The members below have defaults that suit most measures.

    index_columns: tuple[str, ...] = ()
    """The stored columns that are read to decide whether a row can be reused, as in `Measure.serves`."""
    blank: ClassVar[Columns] = {}
    """The cells of the placeholder row for a sentence that failed. Any cell that is not given is null."""

    @property
    def summarised(self) -> Sequence[str]:
        """The names of the per-sentence columns from which the measure summarises a trial.

        `summarise` and `averages` get these columns as floats, with NaN for null.
        """
        return [name for name, kind in self.stored.items() if kind in (WHOLE, REAL, FLAG)]

    @property
    def stored(self) -> Types:
        """The names and types of the columns that `compute` returns and that are stored for each sentence."""
        extra = {self.table.name: pa.list_(pa.struct(self.table.columns))} if self.table else {}
        return {**self.columns, **self.gold_columns, **extra}

    def run(self, sentences: Sequence[Sentence], setup: Setup, deadline: float) -> Measured:
        """Measure some sentences, and return the rows to store for them.

        Only a measure that can split a sentence's work into branches for other tasks needs to override this.
        Such a measure begins no branch after `deadline`, which is a time on `working_clock`.
        """
        return Measured(
            self.rows([sentence.position for sentence in sentences], self.compute(sentences, setup))
        )

    def run_on_each(self, sentences: Sequence[Sentence], setup: Setup, deadline: float) -> Measured:
        """Measure some sentences as `run` does, but let a bad sentence fail without failing the others.

        After a `BadSentence`, each sentence is measured again alone. That repeats little work, since each
        sentence's `Problem` keeps what it has already computed.
        """
        try:
            return self.run(sentences, setup, deadline)
        except BadSentence as error:
            if len(sentences) == 1:
                if sentences[0].function:
                    sentences[0].function_error = str(error)
                return Measured(self.no_rows(), (), [(sentences[0].position, str(error))])
        each = [self.run_on_each([sentence], setup, deadline) for sentence in sentences]
        divided = [sentence for measured in each for sentence in measured.divided]
        failed = [failure for measured in each for failure in measured.failed]
        return Measured(pa.concat_tables(measured.rows for measured in each), divided, failed)

    def rows(self, positions: Sequence[int] | np.ndarray, columns: Columns) -> pa.Table:
        """Return the table to store for some sentences, from their positions and their computed columns."""
        arrays = {name: as_array(columns[name], kind) for name, kind in self.stored.items()}
        return pa.table({"position": as_array(positions, WHOLE), **arrays})

    def no_rows(self) -> pa.Table:
        return self.rows([], {name: [] for name in self.stored})

    def aligned(self, rows: pa.Table, is_present: np.ndarray) -> pa.Table:
        """Return a row for every sentence, with a blank row wherever `is_present` is false.

        `rows` holds the rows of only the sentences for which `is_present` is true, in order.
        """
        if is_present.all():
            return rows
        padded = pa.concat_tables([rows, pa.Table.from_pylist([dict(self.blank)], rows.schema)])
        return padded.take(np.where(is_present, np.cumsum(is_present) - 1, len(rows)))

    def variant(self, setup: Setup) -> int:
        """Return a number that identifies the settings on which only some of the measure's results depend.

        For example, an estimated count depends on the seed, but an exact count does not.
        """
        return 0

    def serves(self, index: Mapping[str, np.ndarray], setup: Setup) -> np.ndarray | slice:
        """Return a mask or a slice that selects the stored rows which a trial with these settings can reuse.

        `index` holds the `index_columns` of the rows that already match the trial's scores and its settings
        in `depends_on`. By default all of these rows can be reused.
        """
        return slice(None)

    def finish(self, rows: pa.Table, n_words: np.ndarray, problem: type[Problem]) -> Columns:
        """Turn the measure's stored rows into its columns of the sentence table."""
        return dict(zip(rows.column_names, rows.columns, strict=True))

    def finish_table(self, rows: pa.Table) -> Columns:
        """Turn the stored rows of the measure's own table, such as the branches, into its final columns."""
        return dict(zip(rows.column_names, rows.columns, strict=True))


def problems_of(sentences: Sequence[Sentence], setup: Setup) -> list[Problem]:
    """Return each sentence's `Problem`, which counts and searches its trees under the trial's settings."""
    kind, rules = setup[PROBLEM], rules_of(setup)
    return [sentence.problem(kind, rules) for sentence in sentences]


def as_array(values: Any, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Return the values as an Arrow array of the given type. In a list or a NumPy array, NaN becomes null."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if values.type == kind else values.cast(kind)
    return pa.array(values, kind, from_pandas=True)


def mean(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the mean, weighted if weights are given, ignoring NaN. Return NaN if no value is left."""
    known = ~np.isnan(values)
    if not known.any():
        return np.nan
    return float(np.average(values[known], weights=None if weights is None else weights[known]))
