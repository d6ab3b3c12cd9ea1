"""Counts, exact or estimated, and how those of a sentence's branches add up."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

DEFAULT_MAX_STATES = 200_000
DEFAULT_PRECISION = 0.02
DOUBT = 2.0
"""An estimate whose ceiling is more than this many times its interval's top may be too low."""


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
    ceiling: float
    """`high`, plus an allowance for optima that every repeat of an estimate may have missed."""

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


def exact_count(number: int) -> Count:
    value = float(number)
    return Count(number, value, value, value, value)


def total(counts: Collection[Count]) -> Count:
    """The sum of counts that were estimated independently, if at all. Their margins add in quadrature."""
    if all(count.exact is not None for count in counts):
        return exact_count(sum(count.exact or 0 for count in counts))
    value = math.fsum(count.value for count in counts)
    below = math.hypot(*(count.value - count.low for count in counts))
    above = math.hypot(*(count.high - count.value for count in counts))
    # The sums of the ends hold the result within each branch's bound, despite rounding.
    low = max(value - below, math.fsum(count.low for count in counts))
    high = min(value + above, math.fsum(count.high for count in counts))
    ceiling = high + math.fsum(count.ceiling - count.high for count in counts)
    return Count(None, value, low, high, max(high, min(ceiling, math.fsum(c.ceiling for c in counts))))


def joined(branches: Mapping[int, BranchCount], n_words: int, single_root: bool) -> SentenceCount:
    """A sentence's count, from those of its top-level branches by entry word."""
    whole = total([branch.total for branch in branches.values()])
    rows = {word: branches[word].total for word in sorted(branches)}
    if single_root:
        # The root children of one branch share their repeats, so `whole` must not be taken from these.
        most = min(2.0 ** max(n_words - 2, 0), whole.ceiling)
        shares = [branch.by_root_child for branch in branches.values()]
        rows = {word: total([own[word] for own in shares]).held_between(1.0, most) for word in shares[0]}
    return SentenceCount(**vars(whole), branches=rows or {0: whole})
