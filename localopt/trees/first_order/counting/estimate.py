"""Estimating a branch's number of local optima without bias, when an exact count is too large.

Each *repeat* runs the layered count, but keeps only a random subset of each layer's rows (see `thinning.py`).
The *width* is how many it keeps. A short *pilot* chooses the width and the number of repeats. The *allowance*
is added to the top of the interval, for optima that every repeat may have missed.
"""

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
"""The least number of independent randomised counts that are averaged into an estimate."""
_T_QUANTILE = 2.093
"""The 97.5% quantile of Student's t for a mean of 20 values. With more values, it errs on the wide side."""
_PILOT_REPEATS = 10
_PILOT_WIDTH = 32
_LEAST_WIDTH = 64
_STEADY_SPREAD = 0.25
"""The relative standard deviation below which a pilot estimate is steady enough to plan from.

Its variance can then be trusted to fall in inverse proportion to the number of contracted graphs kept.
"""
_SAFETY = 2.5
"""The factor by which an estimate aims at a smaller variance than its precision requires.

The variance is predicted from a short pilot run, and so is itself uncertain.
"""
_EFFORT_PER_BUDGET = 50
"""About how many contracted graphs an estimate may visit in all, as a multiple of `max_states`."""
_EFFORT_FOR_RARE_ROWS = {1.0: 1_500_000, 0.1: 100_000}
"""How many contracted graphs an estimate may visit to shrink its allowance for optima that it missed.

Each key is a target for the allowance, relative to the estimate and as a multiple of `precision`. Its value
is the most graphs to spend on that target. The second target costs little, and with that much effort a sparse
graph often needs no sampling at all.
"""
_LARGE_ALLOWANCE = 0.25
"""The allowance for missed optima, as a share of the estimate, above which the sampling changes.

Half of the contracted graphs that are kept are then chosen to favour those that few paths reach.
"""
_LAYER_CELLS = 400_000
"""The limit on words times the table rows that an estimate keeps at each step, which caps its memory."""
_ROUNDING = 1e-12
"""The least relative margin of an estimate that dropped nothing, and so can err only by rounding."""
_UNSEEN = 3
"""The rule of three: an event that none of R repeats saw has a chance below 3/R, with 95% confidence."""


class _EstimateSample(NamedTuple):
    """The results of several randomised counts, or *repeats*, which all estimate the same number."""

    by_root_child: np.ndarray
    """Each repeat's estimate of the optima, indexed by `[repeat, word that is the root's only child]`.

    If the root may have several children, the whole estimate is in column 0.
    """
    width: int
    states: int
    stake: float
    """The most that any one contracted graph at risk of being dropped could have added to one repeat."""

    @property
    def values(self) -> np.ndarray:
        """Each repeat's estimate of the total number of optima."""
        return self.by_root_child.sum(axis=1)

    @property
    def spread(self) -> float:
        """The standard deviation of the repeated estimates divided by their mean, or inf if the mean is 0."""
        mean = self.values.mean()
        return float((self.values / mean).std(ddof=1)) if mean else math.inf

    @property
    def allowance(self) -> float:
        """The most optima that graphs dropped by every repeat can add to the count, with 95% confidence."""
        return _UNSEEN * self.stake / len(self.by_root_child)

    def product_for(self, share: float) -> float:
        """Return the effort at which the allowance for missed optima would be this share of the estimate.

        Effort is the width, or number of table rows kept at each step, times the number of repeats.
        """
        mean = float(self.values.mean())
        return _UNSEEN * self.stake / mean / share * self.width if mean else math.inf


def estimate_branch(
    ranking: Ranking, branch: Branch, max_states: int, precision: float, seed: int
) -> tuple[Count, dict[int, Count]]:
    """Estimate the optima in one branch, aiming at a 95% interval of relative half-width `precision`.

    The branch must have a tree. Return the estimate, and a dict with an estimate for each word as the root's
    only child. The dict is empty if the root may have several children.
    """
    stream = ranking.stream("estimate", seed, branch.entry_word)

    def draw(width: int, repeats: int, tempered: bool = False) -> _EstimateSample:
        """Run `repeats` randomised counts, each of which keeps about `width` table rows at each step."""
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
    """Return an estimate's width (the table rows kept at each step) and its repeats, from a pilot run.

    As the product of the two grows, the variance and the allowance for missed optima fall, and the cost
    rises. `effort` limits the contracted graphs visited in all, and `widest` limits the width.
    """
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
    """Return the mean of the repeated estimates with its 95% interval, clipped to between 1 and `bound`.

    The count is at least 1, since the best tree is a local optimum.
    """
    values = sample.values
    mean, alive = float(values.mean()), values[values > 0]
    if 2 * len(alive) < len(values):  # Most repeats met only dead ends, so their spread says little.
        low, high = 1.0, bound
    else:
        margin = max(_T_QUANTILE * sample.spread / math.sqrt(len(values)), _least_margin(sample))
        low, high = mean * (1 - margin), max(mean * (1 + margin), _skewed_high(alive, len(values)))
    return Count(None, mean, low, high + sample.allowance).held_between(1.0, bound)


def _share(sample: _EstimateSample, word: int, whole: Count) -> Count:
    """Return the estimated number of optima in which `word` is the root's only child, with its interval.

    `whole` is the estimate for all words together. A word that is rarely the root's child is seen in few
    repeats, so its interval includes the full allowance for optima that the repeats may have missed.
    """
    shares = sample.by_root_child[:, word] / whole.value
    margin = _T_QUANTILE * float(shares.std(ddof=1)) / math.sqrt(len(shares)) + _least_margin(sample)
    mean = float(shares.mean())
    value, low, high = (whole.value * share for share in (mean, mean - margin, mean + margin))
    if 2 * np.count_nonzero(sample.values) < len(shares):
        low, high = 0.0, whole.high
    return Count(None, value, low, high + sample.allowance).held_between(0.0, whole.high)


def _least_margin(sample: _EstimateSample) -> float:
    """Return the smallest relative margin that an estimate may claim, even if all its repeats agree.

    Repeats that agree may still all have missed a contracted graph as important as those that they kept.
    """
    return _UNSEEN / (sample.width * len(sample.by_root_child)) if sample.stake else _ROUNDING


def _skewed_high(alive: np.ndarray, repeats: int) -> float:
    """Return Cox's upper confidence limit for the mean of repeated estimates, taken to be log-normal.

    `alive` has the estimates that are above 0, out of `repeats` in all. Widely spread estimates are skewed,
    and their average then usually falls short of the true mean by more than Student's interval allows. For
    estimates that lie close together, the two limits agree.
    """
    logs = portable_math.log(alive)
    variance = float(logs.var(ddof=1))
    error = math.sqrt(variance / len(alive) + variance**2 / (2 * len(alive) - 2))
    return float(portable_math.exp(logs.mean() + variance / 2 + _T_QUANTILE * error)) * (len(alive) / repeats)
