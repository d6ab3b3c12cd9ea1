"""Counts, exact or estimated, and how those of a sentence's branches add up."""

import math
import numbers
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from localopt.errors import InputError
from localopt.trees.matrix import whole_number

DEFAULT_MAX_STATES = 200_000
DEFAULT_PRECISION = 0.02
_DOUBT = 2.0
"""An estimate whose ceiling is more than this many times its interval's top may be too low."""

EXACT, ESTIMATED, AT_LEAST = "exact", "estimated", "at_least"
"""What a count can be: certain in every digit, an estimate with an interval, or only a lower bound."""


class Budget(NamedTuple):
    """When a count becomes an estimate, and how that is drawn."""

    max_states: int = DEFAULT_MAX_STATES
    precision: float = DEFAULT_PRECISION
    seed: int = 0


def checked_budget(max_states: int, precision: float, seed: int) -> Budget:
    max_states, seed = whole_number("max_states", max_states, least=1), whole_number("seed", seed, least=0)
    if not (isinstance(precision, float | numbers.Real) and 0 < precision < 1):
        raise InputError(f"precision must lie between 0 and 1, not {precision!r}")
    return Budget(max_states, precision, seed)


def is_doubtful(high: Any, ceiling: Any) -> Any:
    """Whether an estimate may be too low, even beyond its interval. It takes numbers or arrays of them."""
    return ceiling > _DOUBT * high


@dataclass(frozen=True)
class Count:
    """A number of local optima."""

    exact: int | None
    """Every digit, or None if the number is an estimate or a lower bound."""
    value: float
    """The count, the estimate or the lower bound."""
    low: float
    high: float
    """With `low`, the 95% interval. Both equal `value` when the count is exact. A lower bound has no top."""
    ceiling: float
    """`high`, plus an allowance for optima that every repeat of an estimate may have missed."""

    @property
    def status(self) -> str:
        """As in a run's tables: `exact`, `estimated` or `at_least`."""
        if self.exact is not None:
            return EXACT
        return AT_LEAST if self.high == math.inf else ESTIMATED

    def held_between(self, least: float, most: float) -> "Count":
        """An estimate, moved into the range where the count is known to lie."""
        if self.exact is not None:
            return self
        return Count(
            None, *(min(max(x, least), most) for x in (self.value, self.low, self.high, self.ceiling))
        )


@dataclass(frozen=True)
class SentenceCount(Count):
    """A sentence's number of local optima, and how they divide."""

    branches: dict[int, Count]
    """By entry word, or with a single root by the root's child. A sentence that does not divide has 0."""


class BranchCount(NamedTuple):
    """What one top-level branch gave."""

    total: Count
    by_root_child: dict[int, Count]
    """With a single root, for each word that may hang from the root. Otherwise empty."""
    states: int
    """If the count is exact, the least `max_states` under which it is."""


class QuickCounts(NamedTuple):
    """The exact counts of many sentences. The first three arrays have a value for each sentence."""

    has_ties: np.ndarray
    totals: np.ndarray
    """NaN for a sentence that needs more states, or more digits than a float has."""
    states: np.ndarray
    """The least `max_states` under which the count is exact."""
    starts: np.ndarray
    """Where each sentence's branches begin in the two arrays below, and last where they all end."""
    entry_words: np.ndarray
    counts: np.ndarray


def at_least(number: int) -> Count:
    value = float(number)
    return Count(None, value, value, math.inf, math.inf)


def exact_count(number: int) -> Count:
    value = float(number)
    return Count(number, value, value, value, value)


def total(counts: Collection[Count]) -> Count:
    """The sum of counts that were estimated independently, if at all. Their margins add in quadrature."""
    if all(count.exact is not None for count in counts):
        return exact_count(sum(count.exact or 0 for count in counts))
    value = math.fsum(count.value for count in counts)
    if any(count.status == AT_LEAST for count in counts):
        return at_least(int(value))
    below = math.hypot(*(count.value - count.low for count in counts))
    above = math.hypot(*(count.high - count.value for count in counts))
    # The sums of the ends hold the result within each branch's bound, despite rounding.
    low = max(value - below, math.fsum(count.low for count in counts))
    high = min(value + above, math.fsum(count.high for count in counts))
    ceiling = high + math.fsum(count.ceiling - count.high for count in counts)
    return Count(None, value, low, high, max(high, min(ceiling, math.fsum(c.ceiling for c in counts))))
