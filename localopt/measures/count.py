"""The number of local optima, by sentence and by branch."""

import dataclasses
import functools
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from localopt.config.settings import Positive, Settings
from localopt.datasets.sentence import Sentence
from localopt.errors import NotEnoughMemory
from localopt.files import digest
from localopt.measures.base import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Columns,
    Divided,
    ExtraTable,
    Measure,
    Measured,
    Piece,
    Setup,
    Types,
)
from localopt.trees.counting.branches import Branch, top_level_branches
from localopt.trees.counting.count import Budget, count_branch, count_branches
from localopt.trees.counting.quick import QuickCounts, count_quickly
from localopt.trees.counting.tally import (
    DEFAULT_MAX_STATES,
    DEFAULT_PRECISION,
    DOUBT,
    BranchCount,
    Count,
    joined,
)
from localopt.trees.matrix import EXACT_FLOAT_LIMIT, MAX_WORDS
from localopt.trees.optima.descent import top
from localopt.trees.ranking import Ranking
from localopt.trees.theorem import bound

EXACT = 0
"""The variant of an exact count, which depends on neither the seed nor the precision."""

_INTERVAL = ("optima_low", "optima_high", "optima_ceiling")
_NUMBERS = {"optima": REAL, "optima_exact": TEXT, **dict.fromkeys(_INTERVAL, REAL)}
"""As stored: the digits are null where the float has them all, and the interval where the count is exact."""
_COUNT = {"status": TEXT, "optima": REAL, "log2_optima": REAL} | _NUMBERS
_BRANCH = pa.struct({"entry_word": WHOLE, **_NUMBERS})
_STATUSES = pa.array(["exact", "estimated", "failed"])

PERCENTILES = {"optima_p50": 50, "optima_p70": 70, "optima_p90": 90, "optima_p99": 99, "optima_max": 100}

_SUMMARY = (
    dict.fromkeys(("sentences", "exact", "estimated", "failed"), WHOLE)
    | dict.fromkeys(("mean_words", *PERCENTILES), REAL)
    | {"bound_violations": WHOLE, "no_tree": WHOLE, "median_fraction_of_bound": REAL, "growth_per_word": REAL}
    | {f"{name}_estimated": FLAG for name in PERCENTILES}
    | {"doubtful": WHOLE}
)

_COSTLY_WORDS = 40
"""With so many unsettled words, a branch that is not quick takes a tenth of a second or more."""
_PATIENCE = 1.5
"""After these seconds, a worker hands back whatever is not quick. No result depends on that."""


class CountSettings(Settings):
    max_states: Positive = DEFAULT_MAX_STATES
    precision: float = Field(default=DEFAULT_PRECISION, gt=0, lt=1)
    single_root: bool = False


class Counting(Measure):
    name = "count"
    version = 2
    settings = CountSettings
    depends_on = ("count.single_root",)
    columns = _COUNT | {
        "n_branches": WHOLE,
        "bound": REAL,
        "log2_bound": REAL,
        "fraction_of_bound": REAL,
        "has_ties": FLAG,
    }
    table = ExtraTable("branches", {"entry_word": WHOLE} | _COUNT)
    summary_columns = _SUMMARY
    shares = ("median_fraction_of_bound",)
    index_columns = ("states", "variant")
    blank: ClassVar[Columns] = {"branches": [{"entry_word": 0}]}

    @property
    def summarised(self) -> Sequence[str]:
        return "optima", *_INTERVAL, "is_estimate", "breaks_bound"

    @property
    def stored(self) -> Types:
        return _NUMBERS | {"states": WHOLE, "variant": WHOLE, "has_ties": FLAG, "branches": pa.list_(_BRANCH)}

    def variant(self, setup: Setup) -> int:
        return _variant(_budget(setup))

    def serves(self, index: Mapping[str, np.ndarray], setup: Setup) -> np.ndarray:
        """An exact count serves any budget under which it would have been exact."""
        is_exact = (index["variant"] == EXACT) & (index["states"] <= setup["count.max_states"])
        return is_exact | (index["variant"] == self.variant(setup))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        rows = self.run(sentences, setup, always_divide=None).rows
        return dict(zip(rows.column_names, rows.columns, strict=True))

    def run(self, sentences: Sequence[Sentence], setup: Setup, always_divide: bool | None) -> Measured:
        single_root, budget, started = setup["count.single_root"], _budget(setup), time.monotonic()
        quick = count_quickly([sentence.scores for sentence in sentences], single_root, budget.max_states)
        positions = np.array([sentence.position for sentence in sentences], np.int64)
        finished, divided, failed = {}, [], []
        is_done = np.zeros(len(sentences), bool) if always_divide else ~np.isnan(quick.totals)
        for place in np.flatnonzero(~is_done).tolist():
            position, ranking = sentences[place].position, sentences[place].ranking(single_root)
            is_costly = np.count_nonzero(top(ranking).groups) >= _COSTLY_WORDS
            if always_divide is not None and (
                always_divide or is_costly or time.monotonic() - started > _PATIENCE
            ):
                pieces: dict[int, Any] = {
                    b.entry_word: functools.partial(_count_piece, ranking, b, budget)
                    for b in top_level_branches(ranking)
                }
                join = functools.partial(self._join, position, _only(quick, place), ranking.n_words, setup)
                divided.append(Divided(position, pieces, join))
                continue
            try:
                finished[place], is_done[place] = (count_branches(ranking, budget), ranking.n_words), True
            except NotEnoughMemory as error:
                failed.append((position, str(error)))
        rows = self.rows_of(positions, quick, finished, setup)
        return Measured(rows if is_done.all() else rows.filter(is_done), divided, failed)

    def _join(
        self, position: int, quick: QuickCounts, n_words: int, setup: Setup, results: dict[int, str]
    ) -> pa.Table:
        branches = {word: _from_json(results[word]) for word in sorted(results)}
        return self.rows_of(np.array([position]), quick, {0: (branches, n_words)}, setup)

    def rows_of(
        self,
        positions: np.ndarray,
        quick: QuickCounts,
        finished: Mapping[int, tuple[dict[int, BranchCount], int]],
        setup: Setup,
    ) -> pa.Table:
        """Every stored row is made here. `finished` has, by place, the sentences that were not quick."""
        states, variants = quick.states.copy(), np.full(len(positions), EXACT)
        totals: dict[int, Count] = {}
        parts: dict[int, Count] = {}
        for place, (branches, n_words) in finished.items():
            totals[place] = whole = joined(branches, n_words, setup["count.single_root"])
            parts.update(enumerate(whole.branches.values(), quick.starts[place]))
            states[place] = max(branch.states for branch in branches.values())
            variants[place] = self.variant(setup) if whole.exact is None else EXACT
        fields = [pa.array(quick.entry_words), *_numbers(quick.counts, parts).values()]
        lists = pa.ListArray.from_arrays(
            quick.starts, pa.StructArray.from_arrays(fields, fields=list(_BRANCH))
        )
        facts = {"states": states, "variant": variants, "has_ties": quick.has_ties, "branches": lists}
        return self.rows(positions, _numbers(quick.totals, totals) | facts)

    def finish(self, rows: pa.Table, n_words: np.ndarray) -> Columns:
        columns = self.finish_table(rows)
        optima = columns["optima"]
        powers = np.where((n_words >= 1) & (n_words <= MAX_WORDS), n_words - 1, np.nan)
        bounds = np.exp2(powers)
        breaks_bound = optima > bounds
        # A large count that rounds to its bound is compared digit by digit.
        for place in np.flatnonzero(
            (optima == bounds) & (bounds >= EXACT_FLOAT_LIMIT) & ~columns["is_estimate"]
        ):
            breaks_bound[place] = int(columns["optima_exact"][place].as_py()) > bound(int(n_words[place]))
        return {
            **columns,
            "n_branches": np.where(
                np.isnan(optima), np.nan, pc.list_value_length(rows["branches"]).to_numpy()
            ),
            "bound": bounds,
            "log2_bound": powers,
            "fraction_of_bound": optima / bounds,
            "has_ties": rows["has_ties"],
            "breaks_bound": breaks_bound,
        }

    def finish_table(self, rows: pa.Table) -> Columns:
        optima, *interval = (rows[name].to_numpy() for name in ("optima", *_INTERVAL))
        is_estimate = ~np.isnan(interval[0])
        is_plain = ~is_estimate & (optima < EXACT_FLOAT_LIMIT)
        digits = pa.array(np.where(is_plain, optima, 0).astype(np.int64), mask=~is_plain).cast(TEXT)
        with np.errstate(divide="ignore"):
            return {
                **({"entry_word": rows["entry_word"]} if "entry_word" in rows.column_names else {}),
                "status": _STATUSES.take(is_estimate + 2 * np.isnan(optima)),
                "optima": optima,
                "log2_optima": np.log2(optima),
                "optima_exact": digits if is_plain.all() else pc.coalesce(rows["optima_exact"], digits),
                **{
                    name: np.where(is_estimate, end, optima)
                    for name, end in zip(_INTERVAL, interval, strict=True)
                },
                "is_estimate": is_estimate,
            }

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return _summarise(sentences)


def _budget(setup: Setup) -> Budget:
    return Budget(setup["count.max_states"], setup["count.precision"], setup["seed"])


@functools.lru_cache(maxsize=16_384)
def _variant(budget: Budget) -> int:
    return int(digest([int(budget.max_states), float(budget.precision), int(budget.seed)])[:15], 16) + 1


def _numbers(quick: np.ndarray, others: Mapping[int, Count]) -> dict[str, pa.Array]:
    """The columns of `_NUMBERS`, for quick counts of which some, by place, are replaced."""
    if not others:
        return {name: pa.nulls(len(quick), kind) for name, kind in _NUMBERS.items()} | {
            "optima": pa.array(quick)
        }
    optima, interval = quick.copy(), np.full((len(_INTERVAL), len(quick)), np.nan)
    digits: list[str | None] = [None] * len(quick)
    for place, count in others.items():
        optima[place] = count.value
        if count.exact is None:
            interval[:, place] = count.low, count.high, count.ceiling
        elif count.exact >= EXACT_FLOAT_LIMIT:
            digits[place] = str(count.exact)
    columns = zip(_NUMBERS.items(), [optima, digits, *interval], strict=True)
    return {name: pa.array(values, kind, from_pandas=True) for (name, kind), values in columns}


def _only(quick: QuickCounts, place: int) -> QuickCounts:
    own, (first, end) = slice(place, place + 1), quick.starts[place : place + 2]
    by_sentence = quick.has_ties[own], quick.totals[own], quick.states[own]
    return QuickCounts(
        *by_sentence, np.array([0, end - first]), quick.entry_words[first:end], quick.counts[first:end]
    )


def _count_piece(ranking: Ranking, branch: Branch, budget: Budget) -> Piece:
    return as_piece(count_branch(ranking, branch, budget), _variant(budget))


def as_piece(count: BranchCount, variant: int = EXACT) -> Piece:
    return Piece(
        json.dumps(count, default=dataclasses.astuple),
        count.states,
        variant if count.total.exact is None else EXACT,
    )


def _from_json(text: str) -> BranchCount:
    total, by_root_child, states = json.loads(text)
    return BranchCount(
        Count(*total), {int(word): Count(*count) for word, count in by_root_child.items()}, states
    )


def _summarise(sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """All columns but `sentences` and `failed`, which count what is left out here."""
    optima, n_words, is_estimate = sentences["optima"], sentences["n_words"], sentences["is_estimate"] > 0
    row: dict[str, Any] = {
        "exact": int((~is_estimate).sum()),
        "estimated": int(is_estimate.sum()),
        "bound_violations": int(sentences["breaks_bound"].sum()),
        "no_tree": int((optima == 0).sum()),
        "doubtful": int((sentences["optima_ceiling"] > DOUBT * sentences["optima_high"]).sum()),
    }
    if not len(optima):
        return row
    ends = (
        _percentiles(sentences[name], *PERCENTILES.values())
        for name in ("optima", "optima_low", "optima_high")
    )
    for name, value, low, high in zip(PERCENTILES, *ends, strict=True):
        # An exact value still rests on an estimate whose interval could move it to another rank.
        row |= {name: value, f"{name}_estimated": bool(low != high or is_estimate[optima == value].all())}
    return row | {
        "mean_words": n_words.mean(),
        "median_fraction_of_bound": _percentiles(optima / np.exp2(n_words - 1), 50)[0],
        "growth_per_word": _growth(n_words[optima > 0], np.log2(optima[optima > 0])),
    }


def _percentiles(values: np.ndarray, *percents: int) -> list[float]:
    return np.percentile(values, percents, method="inverted_cdf").tolist()


def _growth(n_words: np.ndarray, logarithms: np.ndarray) -> float:
    """The factor per added word, from a least-squares line through the logarithms."""
    if not len(n_words) or n_words.min() == n_words.max():
        return np.nan
    # Plain sums, since BLAS may round differently from one machine or thread count to the next.
    lengths = n_words - n_words.mean()
    return float(2 ** ((lengths * logarithms).sum() / (lengths * lengths).sum()))
