"""What a measure provides: its settings, its columns, its computation and its summary."""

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
"""A trial's settings by dotted key, such as "seed" and "search.restarts", and under PROBLEM its problem."""

PROBLEM = "problem"
Columns = Mapping[str, Any]
"""By name, a list or an array with a value for each row. None and NaN are null."""
Types = Mapping[str, pa.DataType]


class ExtraTable(NamedTuple):
    """A table with several rows per sentence, which the measure gives as lists of dicts under its name."""

    name: str
    columns: Types


class Average(NamedTuple):
    """A figure that is a mean over a trial's sentences. Its interval keeps between `least` and `most`."""

    values: np.ndarray
    """One for each sentence. Those that are NaN are left out."""
    weights: np.ndarray | None = None
    least: float = -np.inf
    most: float = np.inf
    tail: float = TAIL


def share(values: np.ndarray, weights: np.ndarray | None = None, tail: float = TAIL) -> Average:
    """Declare the mean of some values that lie between 0 and 1."""
    return Average(values, weights, 0.0, 1.0, tail)


class BranchResult(NamedTuple):
    """What the task of one top-level branch gave. The last two fields are for `Measure.serves`."""

    result: str
    states: int
    variant: int


class Divided(NamedTuple):
    """A sentence that was not counted whole before the time was up."""

    position: int
    branches: dict[int, Callable[[], BranchResult]]
    """The work of each branch, by the branch's number."""
    join: Callable[[dict[int, str]], Columns]
    """Makes the sentence's row from the branches' results."""
    finished: dict[int, BranchResult]
    """The branches that were counted in time."""


ALWAYS_DIVIDE = -math.inf
"""In the place of a deadline: hand back every sentence's branches, even if it would be quick to count."""


class Measured(NamedTuple):
    rows: pa.Table
    divided: Sequence[Divided] = ()
    failed: Sequence[tuple[int, str]] = ()
    """Positions, each with the reason."""


class Measure:
    """Something that is worked out for each sentence, stored, and summarised for each trial."""

    name: str
    """Names its table in the config, its stored work and its tasks."""
    version = 1
    """Raise it when a change alters any stored result."""
    settings: type[Settings] | None = None
    depends_on: tuple[str, ...] = ()
    """The dotted keys that its results depend on. Stored work is keyed by these and the scores alone."""
    uses_best_tree = True
    """If so, it also depends on whatever the problem's best tree does."""
    uses_optima = False
    """If so, it also depends on whatever decides which optima the problem knows."""
    uses_gold = False
    """Whether it also looks at gold trees or words."""
    needs_text = False
    """If so, it is not computed for a dataset that has no words, and its columns are null there."""

    columns: ClassVar[Types] = {}
    """What it adds to the sentence table."""
    gold_columns: ClassVar[Types] = {}
    """What it adds where there are gold trees."""
    table: ExtraTable | None = None
    summary_columns: ClassVar[Types] = {}
    shares: tuple[str, ...] = ()
    """The summary columns that are shares, and so are printed as percentages."""

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return True

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        """The stored columns for some sentences that have scores. They must depend on nothing else."""
        raise NotImplementedError(f"the measure {self.name!r} needs `compute`, or a `run` of its own")

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        """Declare the summary columns that are means over sentences, which gives them intervals.

        It gets `n_words` and the columns in `summarised`, and each sentence's values may depend on no other.
        """
        return {}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Give one trial's summary columns, from the same columns of its sentences that did not fail."""
        return {name: mean(each.values, each.weights) for name, each in self.averages(sentences).items()}

    # The rest has defaults that suit most measures.

    index_columns: tuple[str, ...] = ()
    """The stored columns that `serves` needs."""
    blank: ClassVar[Columns] = {}
    """What stands for the stored row of a sentence that failed."""

    @property
    def summarised(self) -> Sequence[str]:
        """The columns that `summarise` needs. They come as floats, with NaN for null."""
        return [name for name, kind in self.stored.items() if kind in (WHOLE, REAL, FLAG)]

    @property
    def stored(self) -> Types:
        """What `compute` gives."""
        extra = {self.table.name: pa.list_(pa.struct(self.table.columns))} if self.table else {}
        return {**self.columns, **self.gold_columns, **extra}

    def run(self, sentences: Sequence[Sentence], setup: Setup, deadline: float) -> Measured:
        """Give the sentences' stored rows. Only a measure that divides its sentences needs its own version.

        Such a measure begins no branch after the `deadline`, which is a time on the `working_clock`.
        """
        return Measured(
            self.rows([sentence.position for sentence in sentences], self.compute(sentences, setup))
        )

    def run_on_each(self, sentences: Sequence[Sentence], setup: Setup, deadline: float) -> Measured:
        """`run`, but a sentence that cannot be measured fails alone.

        The problems keep what they have done.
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
        arrays = {name: as_array(columns[name], kind) for name, kind in self.stored.items()}
        return pa.table({"position": as_array(positions, WHOLE), **arrays})

    def no_rows(self) -> pa.Table:
        return self.rows([], {name: [] for name in self.stored})

    def aligned(self, rows: pa.Table, is_present: np.ndarray) -> pa.Table:
        """A stored row for each sentence, given those of the sentences that have one."""
        if is_present.all():
            return rows
        padded = pa.concat_tables([rows, pa.Table.from_pylist([dict(self.blank)], rows.schema)])
        return padded.take(np.where(is_present, np.cumsum(is_present) - 1, len(rows)))

    def variant(self, setup: Setup) -> int:
        """Stands for extra settings, on which only some of the results depend."""
        return 0

    def serves(self, index: Mapping[str, np.ndarray], setup: Setup) -> np.ndarray | slice:
        """Which of the stored rows under the right key are what these settings would give."""
        return slice(None)

    def finish(self, rows: pa.Table, n_words: np.ndarray, problem: type[Problem]) -> Columns:
        """From stored rows to the sentence table's columns."""
        return dict(zip(rows.column_names, rows.columns, strict=True))

    def finish_table(self, rows: pa.Table) -> Columns:
        """The same for the extra table."""
        return dict(zip(rows.column_names, rows.columns, strict=True))


def problems_of(sentences: Sequence[Sentence], setup: Setup) -> list[Problem]:
    """Each sentence under the trial's rules."""
    kind, rules = setup[PROBLEM], rules_of(setup)
    return [sentence.problem(kind, rules) for sentence in sentences]


def as_array(values: Any, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if values.type == kind else values.cast(kind)
    return pa.array(values, kind, from_pandas=True)


def mean(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Of the values that are not NaN."""
    known = ~np.isnan(values)
    if not known.any():
        return np.nan
    return float(np.average(values[known], weights=None if weights is None else weights[known]))
