"""Numbers of local optima, exact or estimated, and how the counts of a sentence's branches are added."""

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
"""The statuses of a count: exact in every digit, an estimate with an interval, or only a lower bound."""


class Budget(NamedTuple):
    """The limit on the work of an exact count, and the settings of the estimate that replaces it."""

    max_states: int = DEFAULT_MAX_STATES
    """The most states, such as contracted graphs, that the exact count of one branch may visit."""
    precision: float = DEFAULT_PRECISION
    """The half-width of the 95% interval that an estimate aims at, relative to the estimate."""
    seed: int = 0


def checked_budget(max_states: int, precision: float, seed: int) -> Budget:
    max_states, seed = whole_number("max_states", max_states, least=1), whole_number("seed", seed, least=0)
    if not (isinstance(precision, float | numbers.Real) and 0 < precision < 1):
        raise InputError(f"precision must lie between 0 and 1, not {precision!r}")
    return Budget(max_states, precision, seed)


@dataclass(frozen=True)
class Count:
    """A number of local optima, which is exact, an estimate with an interval, or a lower bound.

    Its property `status` says which of these it is: `"exact"`, `"estimated"` or `"at_least"`.

    Attributes:
        exact: The count as an integer in which every digit is right, or None for an estimate or a lower
            bound.
        value: The exact count, the estimate or the lower bound, as a float.
        low, high: The ends of an estimate's 95% interval. `high` includes an allowance for optima that the
            estimate may have missed. For an exact count, both equal `value`. For a lower bound, `low` equals
            `value` and `high` is infinite.
    """

    exact: int | None
    value: float
    low: float
    high: float

    @property
    def status(self) -> str:
        """The kind of count, as a run's tables name it: `exact`, `estimated` or `at_least`."""
        if self.exact is not None:
            return EXACT
        return AT_LEAST if self.high == math.inf else ESTIMATED

    def held_between(self, least: float, most: float) -> "Count":
        """Return an estimate with its value and interval clipped to the range from `least` to `most`.

        An exact count is returned unchanged.
        """
        if self.exact is not None:
            return self
        return Count(None, *(min(max(end, least), most) for end in (self.value, self.low, self.high)))


@dataclass(frozen=True)
class SentenceCount(Count):
    """The number of local optima of one sentence, as `count_optima` returns it.

    The number is exact, an estimate or a lower bound, and the property `status` is accordingly `"exact"`,
    `"estimated"` or `"at_least"`. The class extends `Count`, which has all of this except `branches`.

    Attributes:
        exact: The count as an integer in which every digit is right, or None for an estimate or a lower
            bound.
        value: The exact count, the estimate or the lower bound, as a float.
        low, high: The ends of an estimate's 95% interval. `high` includes an allowance for optima that the
            estimate may have missed. For an exact count, both equal `value`. For a lower bound, `low` equals
            `value` and `high` is infinite.
        branches: A dict with the `Count` of each top-level branch. The branches divide the optima into
            disjoint sets, and their keys are the `entry_word` column of a run's branch table. For first-order
            scores, take the first cycle that the words' best heads form: the key is the word of that cycle
            whose head lies outside it. With a single root, the key is the root's child instead, and among
            projective trees it is the root's last child. Beyond first order, it is the first word's head. A
            sentence that does not divide has the one key 0.
    """

    branches: dict[int, Count]


class BranchCount(NamedTuple):
    """The result of counting one piece of a sentence's optima. A piece is usually one top-level branch."""

    total: Count
    rows: dict[int, Count]
    """The piece's count broken down into rows of the table of branches, keyed by each row's word.

    It is empty if the piece is itself one row. With a single root, for example, the table has a row for each
    child of the root, and every piece contributes to all of those rows.
    """
    states: int
    """The smallest budget `max_states` with which this count is exact. It applies only to exact counts."""


class QuickCounts(NamedTuple):
    """The exact numbers of local optima of many sentences that were counted in one call.

    `has_ties`, `totals` and `states` have a value for each sentence. `entry_words` and `counts` have a value
    for each top-level branch, which is one of the disjoint sets into which a sentence's optima are divided.
    """

    has_ties: np.ndarray
    totals: np.ndarray
    """Each sentence's number of optima, or NaN if it exceeded the budget or the digits of a float."""
    states: np.ndarray
    """For each sentence, the smallest budget `max_states` with which its count is exact."""
    starts: np.ndarray
    """The index in `entry_words` and `counts` at which each sentence begins, and last their length."""
    entry_words: np.ndarray
    counts: np.ndarray


def at_least(number: int) -> Count:
    """Return `number` as a count that is only a lower bound, rounded down if a float cannot hold it."""
    value = float(number)
    value = value if value <= number else math.nextafter(value, 0)
    return Count(None, value, value, math.inf)


def exact_count(number: int) -> Count:
    value = float(number)
    return Count(number, value, value, value)


def total(counts: Collection[Count]) -> Count:
    """Return the sum of some counts, each of which is exact, a lower bound or an independent estimate.

    The margins of estimates add in quadrature. If any count is a lower bound, so is the sum.
    """
    if all(count.exact is not None for count in counts):
        return exact_count(sum(count.exact or 0 for count in counts))
    value = math.fsum(count.value for count in counts)
    if any(count.status == AT_LEAST for count in counts):
        return at_least(int(value))
    below = math.hypot(*(count.value - count.low for count in counts))
    above = math.hypot(*(count.high - count.value for count in counts))
    # Clipping to the sums of the intervals' ends keeps rounding from taking the result past the bounds.
    low = max(value - below, math.fsum(count.low for count in counts))
    high = min(value + above, math.fsum(count.high for count in counts))
    return Count(None, value, low, high)


def from_remainders(remainders: Callable[[int], list[int]], largest: float, modulus: int) -> list[int]:
    """Return some large counts exactly, from their remainders, by the Chinese remainder theorem.

    Args:
        remainders: Takes a modulus, and returns the counts modulo that number.
        largest: The largest of the counts, which may be rounded.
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
