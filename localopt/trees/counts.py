"""Types for a number of local optima (exact, estimated or a lower bound), and sums of such numbers."""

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
"""How well a number of local optima is known: exactly, as an estimate, or only as a lower bound."""


class Budget(NamedTuple):
    """The settings for counting local optima: when to give up on an exact count, and how to estimate."""

    max_states: int = DEFAULT_MAX_STATES
    """The most subproblems that an exact count of local optima may visit before it gives up.

    A subproblem is, for example, the sentence's graph with some cycles contracted. If the count is split into
    separate tasks, each task may visit this many.
    """
    precision: float = DEFAULT_PRECISION
    """The target precision when the number of optima is estimated: 0.02 asks for a 95% interval of ±2%."""
    seed: int = 0


def checked_budget(max_states: int, precision: float, seed: int) -> Budget:
    max_states, seed = whole_number("max_states", max_states, least=1), whole_number("seed", seed, least=0)
    if not (isinstance(precision, float | numbers.Real) and 0 < precision < 1):
        raise InputError(f"precision must lie between 0 and 1, not {precision!r}")
    return Budget(max_states, precision, seed)


@dataclass(frozen=True)
class Count:
    """A number of local optima, which is exact, an estimate with an interval, or a lower bound.

    The property `status` says which: `"exact"`, `"estimated"` or `"at_least"`.

    Attributes:
        exact: The number as an integer in which every digit is right, or None for an estimate or a lower
            bound.
        value: The exact number, the estimate or the lower bound, as a float.
        low, high: The ends of an estimate's 95% interval. `high` is raised to cover rare optima that the
            estimate may have missed. For an exact number, both equal `value`. For a lower bound, `low` equals
            `value` and `high` is infinite.
    """

    exact: int | None
    value: float
    low: float
    high: float

    @property
    def status(self) -> str:
        """How well this number of optima is known: "exact", "estimated" or "at_least" (a lower bound)."""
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
    """The number of local optima of one sentence, with subtotals.

    The property `status` says how well the number is known: `"exact"`, `"estimated"` or `"at_least"`.

    Attributes:
        exact: The number as an integer, or None for an estimate or a lower bound.
        value: The exact number, the estimate or the lower bound, as a float.
        low, high: The ends of an estimate's 95% interval. `high` is raised to cover rare optima that the
            estimate may have missed. For an exact number, both equal `value`. For a lower bound, `low` equals
            `value` and `high` is infinite.
        branches: A dict of subtotals. Each optimum is counted in exactly one. If there is no breakdown, the
            only key is 0. Otherwise `branches[3]`, for example, counts the optima in which:

            - word 3 is the root's only child (first-order, single root);
            - word 3 is the root's last child (first-order, projective);
            - word 3 breaks the first cycle that greedily chosen heads form, by taking a head outside that
              cycle (other first-order models);
            - word 3 is the head of word 1 (higher-order models).
    """

    # A run's table of branches has the key in the column `entry_word`.
    branches: dict[int, Count]


class BranchCount(NamedTuple):
    """The number of local optima in one of the disjoint sets into which a sentence's optima are split.

    The sets are counted separately, perhaps on different workers, and their numbers are then added up.
    """

    total: Count
    # Each key gets its own row in the table of results. With an empty dict, these optima share one row.
    rows: dict[int, Count]
    """Subtotals of this number of local optima, keyed by a word's index, or an empty dict if there are none.

    With a single root, for example, `rows[3]` counts the optima in which word 3 is the root's child.
    """
    # It is the lowest value of the setting `max_states` that suffices.
    states: int
    """How many subproblems, such as contracted graphs, were visited to count these local optima exactly.

    The value is meaningless if the count is not exact.
    """


class QuickCounts(NamedTuple):
    """The exact numbers of local optima of a batch of sentences, held in flat arrays.

    Each sentence has a total and some subtotals, such as one for each word that can be the root's child.
    """

    # `has_ties`, `totals` and `states` have one value per sentence. For each subtotal, `entry_words` has the
    # word that identifies it, and `counts` has its number of optima.

    has_ties: np.ndarray
    totals: np.ndarray
    """Each sentence's number of local optima, or NaN if it was too costly to count or is at least 2^53."""
    # It is the lowest value of the setting `max_states` that suffices.
    states: np.ndarray
    """For each sentence, how many subproblems an exact count of its local optima needs to visit.

    A subproblem is, for example, the sentence's graph with some cycles contracted.
    """
    # The offsets apply to both `entry_words` and `counts`.
    starts: np.ndarray
    """Where each sentence's entries begin in `counts`, a flat array of subtotals of local optima.

    A subtotal counts, say, the optima in which one given word is the root's child. With `starts = [0, 2, 5]`,
    the first sentence has `counts[0:2]` and the second has `counts[2:5]`.
    """
    entry_words: np.ndarray
    counts: np.ndarray


def at_least(number: int) -> Count:
    """Return a `Count` which says that there are at least `number` local optima.

    The number is stored as a float, and is rounded down if necessary, so that it stays a lower bound.
    """
    value = float(number)
    value = value if value <= number else math.nextafter(value, 0)
    return Count(None, value, value, math.inf)


def exact_count(number: int) -> Count:
    value = float(number)
    return Count(number, value, value, value)


def total(counts: Collection[Count]) -> Count:
    """Add up numbers of local optima, each of which is exact, a lower bound or an independent estimate.

    The estimates' margins of error combine as the root of the sum of their squares. If any of the numbers is
    a lower bound, the sum is a lower bound too.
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
    """Return the exact values of large integers that can only be computed modulo smaller numbers.

    The results for several moduli are combined by the Chinese remainder theorem.

    Args:
        remainders: A function that takes a modulus m, and returns each wanted integer modulo m.
        largest: The approximate value of the largest wanted integer.
        modulus: The largest m that `remainders` accepts.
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
