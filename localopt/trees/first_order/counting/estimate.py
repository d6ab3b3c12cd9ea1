"""An unbiased estimate of a branch's count, from repeats of the layered count with thinned layers."""

import math
from typing import NamedTuple

import numpy as np

from localopt import portable_math
from localopt.trees.counts import DEFAULT_MAX_STATES, Count
from localopt.trees.first_order.counting.branches import Branch
from localopt.trees.first_order.counting.stepping import count_in_steps
from localopt.trees.first_order.counting.thinning import Thinning
from localopt.trees.first_order.ranking import Ranking

_REPEATS = 20
_T_QUANTILE = 2.093
"""Student's t at 97.5% for `_REPEATS`. With more repeats it errs on the wide side."""
_PILOT_REPEATS = 10
_PILOT_WIDTH = 32
_LEAST_WIDTH = 64
_STEADY_SPREAD = 0.25
"""Below this relative deviation, a pilot's variance can be trusted to fall as 1 / width."""
_SAFETY = 2.5
"""Aim at a variance this many times smaller than needed, since the pilot's is itself uncertain."""
_EFFORT_PER_BUDGET = 50
_EFFORT_FOR_RARE_ROWS = {1.0: 1_500_000, 0.1: 100_000}
"""The states that may go to bringing the allowance down to so many times `precision`.

The second costs little, and a sparse graph then often needs no thinning at all.
"""
_LARGE_ALLOWANCE = 0.25
"""Relative to the estimate. Past it, light rows get half of the width."""
_LAYER_CELLS = 400_000
"""Caps width times words, and so the memory."""
_ROUNDING = 1e-12
_UNSEEN = 3
"""What all of R repeats miss with a chance of 5% comes, on average, up to 3 times in R repeats."""


class _EstimateSample(NamedTuple):
    by_root_child: np.ndarray
    """A row per repeat."""
    width: int
    states: int
    stake: float
    """See `Thinning`."""

    @property
    def values(self) -> np.ndarray:
        return self.by_root_child.sum(axis=1)

    @property
    def spread(self) -> float:
        """The relative standard deviation of one repeat."""
        mean = self.values.mean()
        return float((self.values / mean).std(ddof=1)) if mean else math.inf

    @property
    def allowance(self) -> float:
        """The most that rows which no repeat kept can add, with 95% confidence."""
        return _UNSEEN * self.stake / len(self.by_root_child)

    def product_for(self, share: float) -> float:
        """The width times the repeats at which the allowance would be this share of the estimate."""
        mean = float(self.values.mean())
        return _UNSEEN * self.stake / mean / share * self.width if mean else math.inf


def estimate_branch(
    ranking: Ranking, branch: Branch, max_states: int, precision: float, seed: int
) -> tuple[Count, dict[int, Count]]:
    """Estimate a branch that has a tree, aiming at a 95% interval of relative half-width `precision`.

    Returns the estimate and, with a single root, that of each word as the root's child.
    """
    stream = ranking.stream("estimate", seed, branch.entry_word)

    def draw(width: int, repeats: int, tempered: bool = False) -> _EstimateSample:
        thinning = Thinning(width, tempered, stream, np.zeros(1))
        passes = [count_in_steps(ranking, branch.groups, thinning=thinning) for _ in range(repeats)]
        totals, states = zip(*passes, strict=True)
        return _EstimateSample(np.array(totals), width, sum(states), float(thinning.stake[0]))

    effort = _EFFORT_PER_BUDGET * max(max_states, DEFAULT_MAX_STATES)
    widest = _LAYER_CELLS // ranking.n_words
    pilot = draw(_PILOT_WIDTH, _PILOT_REPEATS)
    while pilot.spread > _STEADY_SPREAD and 16 * pilot.states < effort and 4 * pilot.width <= widest:
        pilot = draw(4 * pilot.width, _PILOT_REPEATS)
    width, repeats = _choose_effort(pilot, precision, effort, widest)
    # The answer comes from fresh repeats, whose number is fixed beforehand, so stopping adds no bias.
    sample = draw(width, repeats, tempered=pilot.product_for(_LARGE_ALLOWANCE) > width * repeats)
    whole = _whole(sample, float(branch.bound))
    words = np.flatnonzero(ranking.root_allowed).tolist() if ranking.single_root else []
    return whole, {word: _share(sample, word, whole) for word in words}


def _choose_effort(pilot: _EstimateSample, precision: float, effort: int, widest: int) -> tuple[int, int]:
    """The width and the repeats. Variance and allowance fall, and cost rises, with their product."""
    ratio = _T_QUANTILE * pilot.spread / precision
    per_state = pilot.width * _PILOT_REPEATS / pilot.states
    for_interval = _SAFETY * pilot.width * ratio * ratio
    for_allowance = max(
        min(pilot.product_for(times * precision), states * per_state)
        for times, states in _EFFORT_FOR_RARE_ROWS.items()
    )
    product = min(
        max(for_interval, for_allowance, max(pilot.width, _LEAST_WIDTH) * _REPEATS), effort * per_state
    )
    width = max(1, min(int(product / _REPEATS), widest))
    return width, max(_REPEATS, int(product / width))


def _whole(sample: _EstimateSample, bound: float) -> Count:
    """The mean with its interval, held between 1 (the best tree is an optimum) and the bound."""
    values = sample.values
    mean, alive = float(values.mean()), values[values > 0]
    if 2 * len(alive) < len(values):  # Most repeats met only dead ends, so their spread says little.
        low, high = 1.0, bound
    else:
        margin = max(_T_QUANTILE * sample.spread / math.sqrt(len(values)), _least_margin(sample))
        low, high = mean * (1 - margin), max(mean * (1 + margin), _skewed_high(alive, len(values)))
    return Count(None, mean, low, high + sample.allowance).held_between(1.0, bound)


def _share(sample: _EstimateSample, word: int, whole: Count) -> Count:
    """One root child's part. A rare one is seen in few repeats, so its margin allows for any row."""
    shares = sample.by_root_child[:, word] / whole.value
    margin = _T_QUANTILE * float(shares.std(ddof=1)) / math.sqrt(len(shares)) + _least_margin(sample)
    mean = float(shares.mean())
    value, low, high = (whole.value * share for share in (mean, mean - margin, mean + margin))
    if 2 * np.count_nonzero(sample.values) < len(shares):
        low, high = 0.0, whole.high
    return Count(None, value, low, high + sample.allowance).held_between(0.0, whole.high)


def _least_margin(sample: _EstimateSample) -> float:
    """Repeats that agree may all have missed a row like those that they kept."""
    return _UNSEEN / (sample.width * len(sample.by_root_child)) if sample.stake else _ROUNDING


def _skewed_high(alive: np.ndarray, repeats: int) -> float:
    """Cox's upper limit for a log-normal mean.

    Widely spread repeats are skewed, and then usually fall short of their mean by more than Student's
    interval allows. For close repeats the two limits agree.
    """
    logs = portable_math.log(alive)
    variance = float(logs.var(ddof=1))
    error = math.sqrt(variance / len(alive) + variance**2 / (2 * len(alive) - 2))
    return float(portable_math.exp(logs.mean() + variance / 2 + _T_QUANTILE * error)) * (len(alive) / repeats)
