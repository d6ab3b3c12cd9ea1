"""Counts, exact or estimated, and how those of a sentence's branches add up."""

import math
from collections.abc import Collection
from dataclasses import dataclass

DEFAULT_MAX_STATES = 200_000
DEFAULT_PRECISION = 0.02


@dataclass(frozen=True)
class Count:
    """A number of local optima."""

    exact: int | None
    """Every digit, or None if the number is estimated."""
    value: float
    """The count or the estimate."""
    low: float
    high: float
    """With `low`, the 95% interval. Both equal `value` when the count is exact."""


@dataclass(frozen=True)
class SentenceCount(Count):
    """A sentence's number of local optima, and how its top-level branches divide it."""

    branches: dict[int, Count]
    """By entry word. A sentence with no cycle has one branch, 0."""


def exact_count(number: int) -> Count:
    value = float(number)
    return Count(number, value, value, value)


def total(counts: Collection[Count]) -> Count:
    """The sum. Estimates are independent, so their margins add in quadrature."""
    if all(count.exact is not None for count in counts):
        return exact_count(sum(count.exact or 0 for count in counts))
    value = math.fsum(count.value for count in counts)
    below = math.hypot(*(count.value - count.low for count in counts))
    above = math.hypot(*(count.high - count.value for count in counts))
    # The sums of the ends hold the result within each branch's bound, despite rounding.
    low = max(value - below, math.fsum(count.low for count in counts))
    high = min(value + above, math.fsum(count.high for count in counts))
    return Count(None, value, low, high)
