"""Counts, exact or estimated, and how those of a sentence's branches add up."""

import math
import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from localopt.errors import InputError
from localopt.trees.matrix import whole_number

DEFAULT_MAX_STATES = 200_000
DEFAULT_PRECISION = 0.02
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


@dataclass(frozen=True)
class Count:
    """A number of local optima.

    Attributes:
        exact: Every digit, or None if the number is an estimate or a lower bound.
        value: The count, the estimate or the lower bound.
        low, high: The 95% interval. Its top allows for optima that an estimate may have missed. Both equal
            `value` when the count is exact, and a lower bound's top is infinite.
    """

    exact: int | None
    value: float
    low: float
    high: float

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
        return Count(None, *(min(max(end, least), most) for end in (self.value, self.low, self.high)))


@dataclass(frozen=True)
class SentenceCount(Count):
    """A sentence's `Count`, and how it divides.

    Attributes:
        branches: The `Count` of each top-level branch, by the word that names it, as in the branch table.
    """

    branches: dict[int, Count]


class BranchCount(NamedTuple):
    """What one piece of a count gave, which is mostly a top-level branch."""

    total: Count
    rows: dict[int, Count]
    """How it divides, where the branch table has other rows than the pieces that were counted."""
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
    value = value if value <= number else math.nextafter(value, 0)
    return Count(None, value, value, math.inf)


def exact_count(number: int) -> Count:
    value = float(number)
    return Count(number, value, value, value)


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
    return Count(None, value, low, high)


def from_remainders(remainders: Callable[[int], list[int]], largest: float, modulus: int) -> list[int]:
    """Every digit of some counts, by the Chinese remainder theorem.

    Args:
        remainders: Works out the counts under a modulus.
        largest: The largest count, but for rounding.
        modulus: The largest modulus that `remainders` can take.
    """
    counts: list[int] = []
    product = 1
    while product < 2 * largest:
        while math.gcd(modulus, product) > 1:
            modulus -= 1
        inverse, found = pow(product, -1, modulus), remainders(modulus)
        counts = [
            count + product * ((remainder - count) * inverse % modulus)
            for count, remainder in zip(counts or [0] * len(found), found, strict=True)
        ]
        product *= modulus
    return counts
