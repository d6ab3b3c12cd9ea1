"""This module defines `Measure`, the base class of everything that a run computes for each sentence.

Examples are the accuracy and the number of local optima. A subclass declares its settings and output columns,
computes those columns for each sentence, and summarises them over the sentences.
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
"""A mapping from the dotted names of settings, such as "search.restarts", to their values in one trial.

It also has the key "problem". Its value is the class that implements decoding and the counting of local
optima for the trial's kind of model, such as first-order.
"""

PROBLEM = "problem"
"""The dict key under which a trial's settings hold the class that decodes and counts local optima.

There is one such class for each kind of model, such as first-order or second-order.
"""
Columns = Mapping[str, Any]
"""A table's columns by name, each a list or an array with a value for each row. None and NaN mean null."""
Types = Mapping[str, pa.DataType]
"""The Arrow type of each of a table's columns, by the column's name."""


class ExtraTable(NamedTuple):
    """The name and column types of an output table with several rows per sentence, such as one per word.

    To fill a table named "words", a per-sentence computation returns a column that is also named "words".
    Each cell of that column holds one sentence's rows, as a list of dicts.
    """

    name: str
    columns: Types


class Average(NamedTuple):
    """Per-sentence values, with optional weights, whose mean is to be reported with a confidence interval.

    `least` and `most` are the lowest and highest possible values. The interval never extends beyond them.
    """

    values: np.ndarray
    """The values to average, one for each sentence. NaN values are left out of the mean."""
    weights: np.ndarray | None = None
    least: float = -np.inf
    most: float = np.inf
    tail: float = TAIL
    """The allowed chance that the confidence interval misses the true mean on each side (0.025 for 95%)."""


def share(values: np.ndarray, weights: np.ndarray | None = None, tail: float = TAIL) -> Average:
    """Return an `Average` that holds per-sentence values between 0 and 1, such as UAS, and their weights.

    Their mean is computed later, with a confidence interval. `tail` is the allowed chance that the interval
    misses the true mean on each side.
    """
    return Average(values, weights, 0.0, 1.0, tail)


class BranchResult(NamedTuple):
    """The result of one piece of the work of counting a sentence's local optima, serialised for the cache.

    The pieces are independent of each other, and are called branches.

    Attributes:
        result: The piece's number of optima, as JSON.
        states: How many subproblems an exact count had to solve. A later run reuses the result only if its
            own limit on subproblems is at least this high.
        variant: 0 for an ordinary exact count. For an estimate, a hash of the work limit, precision and seed.
            A later run reuses the estimate only if its own settings give the same hash.
    """

    result: str
    states: int
    variant: int


class Divided(NamedTuple):
    """A sentence whose local optima were not all counted before a Dask task's deadline.

    The counting is split into independent pieces (branches), so that other tasks can finish it.
    """

    position: int
    branches: dict[int, Callable[[], BranchResult]]
    """The functions that each do one independent piece of counting a sentence's local optima.

    The pieces are called branches, and the dict is keyed by their numbers.
    """
    join: Callable[[dict[int, str]], Columns]
    """A function that combines partial counts of a sentence's local optima, and returns the row to store.

    The counting is done in numbered pieces. The argument maps each piece's number to its result as JSON.
    """
    finished: dict[int, BranchResult]
    """The partial counts of a sentence's local optima that a Dask task finished before it ran out of time.

    The counting is split into independent pieces, called branches. The dict is keyed by their numbers.
    """


ALWAYS_DIVIDE = -math.inf
"""A deadline in the infinite past, which makes a Dask task hand all counting of local optima to other tasks.

A task that misses its deadline splits the remaining counting into independent pieces for other tasks. With
this deadline, it does so at once.
"""


class Measured(NamedTuple):
    """The outcome of computing one quantity, such as the number of local optima, for a batch of sentences.

    `rows` holds the finished results. `divided` holds the sentences that ran out of time, and are left for
    other tasks to finish. `failed` holds the sentences that got an error in place of results.
    """

    rows: pa.Table
    divided: Sequence[Divided] = ()
    failed: Sequence[tuple[int, str]] = ()
    """A pair (position in the input, error message) for each sentence whose results could not be computed."""


class Measure:
    """The base class for anything that a run computes for each sentence, such as its accuracy.

    The results are stored, and then summarised over the sentences of each trial (one input under one choice
    of settings).
    """

    name: str
    """The name of this per-sentence computation, such as "count" or "search".

    It also names the computation's section of the config file, its stored results and its Dask tasks.
    """
    version = 1
    """The version of this computation. Increase it when a code change alters any stored result.

    Results that were stored under another version are not reused.
    """
    settings: type[Settings] | None = None
    """The class that validates this computation's section of the config file, or None if it has none."""
    depends_on: tuple[str, ...] = ()
    """The names of the settings that can change this computation's results, such as "search.restarts".

    A stored result is reused when the parser's scores and these settings are unchanged. So if a setting is
    wrongly left out, changing it may return stale results.
    """
    uses_best_tree = True
    """Whether this computation uses the sentence's highest-scoring tree.

    If so, its stored results are not reused after a change in a setting that affects the search for that
    tree.
    """
    uses_optima = False
    """Whether this computation lists or samples a sentence's local optima.

    If so, its cached results are recomputed whenever a setting changes that can affect which optima are
    found.
    """
    uses_gold = False
    """Whether this computation's results depend on the gold trees or word forms, and not only on scores."""
    needs_text = False
    """Whether this computation needs the sentences' word forms.

    It is then skipped for a dataset that has scores but no text, and its output columns are null.
    """

    columns: ClassVar[Types] = {}
    """The names and types of the columns that this computation adds to the per-sentence output table."""
    gold_columns: ClassVar[Types] = {}
    """The names and types of per-sentence output columns that are added only if there are gold trees."""
    table: ExtraTable | None = None
    summary_columns: ClassVar[Types] = {}
    """The names and types of the columns that this computation adds to the run's summary table.

    That table has one row per trial (one input under one choice of settings).
    """
    shares: tuple[str, ...] = ()
    """The names of this computation's summary statistics that are proportions, such as "uas".

    They lie between 0 and 1, and are printed as percentages.
    """

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        """Return whether to run this computation under the settings `setup`.

        `has_gold` says whether the input has gold trees.
        """
        return True

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        """Compute the results to store for some sentences, as columns with one value per sentence.

        Sentences with invalid scores are not passed in. A sentence's values may depend only on that sentence
        and the settings in `setup`, never on the other sentences.
        """
        raise NotImplementedError(f"the measure {self.name!r} needs `compute`, or a `run` of its own")

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        """Return the per-sentence values whose means are to be reported, keyed by a name such as "uas".

        `sentences` maps column names to arrays with one value per sentence. It has `n_words`, and the columns
        that the subclass lists in its property `summarised`. The method may be called once per batch of
        sentences, so one sentence's values must not depend on the others.
        """
        return {}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Return statistics over all of a trial's sentences, such as the mean UAS, by column name.

        `sentences` maps column names to one value per sentence. It leaves out the sentences that have an
        error in place of results.
        """
        return {name: mean(each.values, each.weights) for name, each in self.averages(sentences).items()}

    # The members below have defaults that suit most measures.

    index_columns: tuple[str, ...] = ()
    """The names of the stored columns that a later run reads to decide whether it can reuse a cached result.

    An example is the column that says how much work it took to count a sentence's local optima. A run with a
    lower limit on work does not reuse that count.
    """
    blank: ClassVar[Columns] = {}
    """The values, by column name, that stand in for the results of a sentence that got an error.

    A column that is not listed is null.
    """

    @property
    def summarised(self) -> Sequence[str]:
        """The names of the per-sentence columns that this computation needs for statistics such as means.

        The methods `summarise` and `averages` receive these columns as floats, with NaN for null.
        """
        return [name for name, kind in self.stored.items() if kind in (WHOLE, REAL, FLAG)]

    @property
    def stored(self) -> Types:
        """The names and types of the columns that this computation saves to the cache for each sentence."""
        extra = {self.table.name: pa.list_(pa.struct(self.table.columns))} if self.table else {}
        return {**self.columns, **self.gold_columns, **extra}

    def run(self, sentences: Sequence[Sentence], setup: Setup, deadline: float) -> Measured:
        """Compute the results for some sentences, and return the rows to store.

        By default this calls `compute`, and ignores `deadline`. A subclass that can split a sentence's work
        into pieces should override it. The override must begin no piece after `deadline`, and must return the
        remaining pieces for other Dask tasks to do.

        `deadline` is a time in seconds on `working_clock`, a clock that pauses during JIT compilation.
        """
        return Measured(
            self.rows([sentence.position for sentence in sentences], self.compute(sentences, setup))
        )

    def run_on_each(self, sentences: Sequence[Sentence], setup: Setup, deadline: float) -> Measured:
        """Compute the results for a batch of sentences, so that one sentence's error does not spoil the rest.

        If the batch raises `BadSentence`, each sentence is tried again alone. A sentence that still raises it
        is returned with its error message. `deadline` is passed on to the method `run`, which does the
        computing.
        """
        # Trying again repeats little work, since each sentence caches what was already computed for it.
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
        """Return an Arrow table of some sentences' results, with one row per sentence, ready to be saved.

        `columns` maps each column's name to its values. `positions` holds each sentence's index in the
        dataset, and becomes the table's first column.
        """
        arrays = {name: as_array(columns[name], kind) for name, kind in self.stored.items()}
        return pa.table({"position": as_array(positions, WHOLE), **arrays})

    def no_rows(self) -> pa.Table:
        return self.rows([], {name: [] for name in self.stored})

    def aligned(self, rows: pa.Table, is_present: np.ndarray) -> pa.Table:
        """Return a table with one row per sentence, by adding placeholders for sentences with no results.

        `is_present` says for each sentence whether it has results. `rows` holds just those results, in order.
        """
        if is_present.all():
            return rows
        padded = pa.concat_tables([rows, pa.Table.from_pylist([dict(self.blank)], rows.schema)])
        return padded.take(np.where(is_present, np.cumsum(is_present) - 1, len(rows)))

    def variant(self, setup: Setup) -> int:
        """Return a hash of the settings that matter only for approximate results, or 0 if there are none.

        For example, the seed affects an estimated number of local optima, but not an exact one. So a cached
        estimate is reused only if this hash is unchanged, while an exact number does not depend on it.
        """
        return 0

    def serves(self, index: Mapping[str, np.ndarray], setup: Setup) -> np.ndarray | slice:
        """Select the cached results that can be reused under the settings `setup`, as a mask or a slice.

        Only results with the right cache key are offered, so by default all are selected. A subclass may be
        stricter: for example, it may reject a result that took more work than `setup` allows. `index` maps
        column names to arrays of such facts, with one value per cached result.
        """
        return slice(None)

    def finish(self, rows: pa.Table, n_words: np.ndarray, problem: type[Problem]) -> Columns:
        """Convert stored results, with one row per sentence, into the per-sentence columns that users see.

        By default the columns are unchanged. An override may derive more columns from `n_words`, the
        sentences' lengths, and `problem`, the class for the kind of model.
        """
        return dict(zip(rows.column_names, rows.columns, strict=True))

    def finish_table(self, rows: pa.Table) -> Columns:
        """Convert cached `rows` into the columns that users see in an extra output table.

        An extra table has several rows per sentence, such as one per word. By default the columns are
        unchanged.
        """
        return dict(zip(rows.column_names, rows.columns, strict=True))


def problems_of(sentences: Sequence[Sentence], setup: Setup) -> list[Problem]:
    """Return, for each sentence, the object that finds its best tree and counts its local optima.

    The settings in `setup` give the kind of model, and say which trees are allowed.
    """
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
