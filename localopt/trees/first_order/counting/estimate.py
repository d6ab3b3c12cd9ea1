"""Estimating a number of local optima without bias, when counting them exactly is too much work.

The exact count solves a large number of subproblems. The estimate solves only a random sample of them, and
scales up the result. Many such estimates are averaged, and their spread gives a 95% confidence interval.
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

# The exact algorithm contracts cycles step by step, and keeps each resulting graph in a row of a table.
#
# Terms used in this module:
# - A *repeat* is one run of that algorithm that keeps only a random subset of the rows at each step (see
#   `thinning.py`). The estimate is the mean of many repeats.
# - The *width* is how many rows a repeat keeps at each step.
# - The *pilot* is a short first run, which chooses the number of repeats and their width.
# - The *allowance* is added to the top of the 95% interval, for optima that every repeat may have missed.

_REPEATS = 20
"""The minimum number of independent random estimates to average when estimating a number of local optima."""
_T_QUANTILE = 2.093
"""The 97.5% quantile of Student's t for a mean of 20 values. With more values, it errs on the wide side."""
_PILOT_REPEATS = 10
_PILOT_WIDTH = 32
_LEAST_WIDTH = 64
# Below this spread, the variance can be assumed to fall in inverse proportion to the sample size.
_STEADY_SPREAD = 0.25
"""The threshold for deciding that trial estimates of a number of local optima agree well enough.

It is compared with their standard deviation divided by their mean. If they vary more, they are made again
with larger samples, as far as the limits on work allow.
"""
_SAFETY = 2.5
"""The safety factor on the sample size for estimating a number of local optima.

The size needed for the requested precision is predicted from a small sample, and may come out too low. So it
is multiplied by this factor.
"""
# Work is the number of subproblems (graphs with contracted cycles) visited. The ratio multiplies
# `max_states`, or its default if that is larger.
_EFFORT_PER_BUDGET = 50
"""The work limit for estimating a number of local optima, as a multiple of the limit for an exact count."""
# The second entry costs little, and for a sparse graph that much work often covers every subproblem.
_EFFORT_FOR_RARE_ROWS = {1.0: 1_500_000, 0.1: 100_000}
"""How much work an estimate of the number of local optima may spend on looking for rare optima.

Each key is a goal for the share of optima missed, as a multiple of the requested margin of error. Its value
is the most subproblems to solve for that goal. With a 5% margin, `0.1: 100_000` means "solve up to 100,000
subproblems to miss at most 0.5% of the optima".
"""
_LARGE_ALLOWANCE = 0.25
"""The threshold for deciding which of two sampling methods to use in estimating a number of local optima.

The default method can miss optima that it has little chance of drawing. If it is predicted to miss more than
this fraction of all optima, a method that spreads the chances more evenly is used.
"""
# The width is at most `_LAYER_CELLS // n`.
_LAYER_CELLS = 400_000
"""The memory limit for estimating a number of local optima, in array elements.

It caps how many subproblems are kept at each step. Each takes about n elements for a sentence of n words.
"""
_ROUNDING = 1e-12
"""The relative error to report for floating-point rounding in an estimated number of local optima.

It applies when the random sample turns out to include everything, so that there is no sampling error.
"""
_UNSEEN = 3
"""The rule of three: an event seen in none of R samples has a chance below 3/R, with 95% confidence."""


class _EstimateSample(NamedTuple):
    """Several independent random estimates, called *repeats*, of the same number of local optima."""

    by_root_child: np.ndarray
    """Independent estimates of the number of local optima, broken down by the root's only child.

    The array is indexed by `[estimate, word]`. If the root may have several children, each whole estimate is
    in column 0.
    """
    width: int
    states: int
    # This widens the confidence interval, in case every repeat skipped the same graph.
    stake: float
    """An upper bound on how much any one skipped subproblem could have added to an estimated count.

    The number of local optima is estimated by solving only a random sample of subproblems. This bound is used
    to widen the confidence interval, in case an important one was skipped.
    """

    @property
    def values(self) -> np.ndarray:
        """A 1-D array of estimates of the number of local optima, one from each independent random run."""
        return self.by_root_child.sum(axis=1)

    @property
    def spread(self) -> float:
        """The relative spread (std / mean) of several estimates of one number, or inf if the mean is 0."""
        mean = self.values.mean()
        return float((self.values / mean).std(ddof=1)) if mean else math.inf

    @property
    def allowance(self) -> float:
        """The amount to add to the top of the 95% interval for an estimated number of local optima.

        The estimate comes from random sampling. This amount covers rare optima that were never sampled.
        """
        return _UNSEEN * self.stake / len(self.by_root_child)

    def product_for(self, share: float) -> float:
        """Predict the sample size at which random sampling overlooks at most `share` of the local optima.

        `share` is a fraction, such as 0.25. The prediction is inf if sampling has found no optimum yet.
        """
        # The sample size is width * repeats. `allowance` is taken to fall in inverse proportion to it, and
        # the result is the size at which `allowance` equals `share` times the mean.
        mean = float(self.values.mean())
        return _UNSEEN * self.stake / mean / share * self.width if mean else math.inf


def estimate_branch(
    ranking: Ranking, branch: Branch, max_states: int, precision: float, seed: int
) -> tuple[Count, dict[int, Count]]:
    """Estimate the number of local optima in `branch`, a non-empty subset of a sentence's optima.

    The estimate aims at a 95% interval of relative half-width `precision`. A large `max_states`, the limit on
    work for exact counting, allows the estimate more work too.

    Returns:
        The estimate, and a dict that breaks it down by which word is the root's only child. The dict is empty
        if the root may have several children.
    """
    stream = ranking.stream("estimate", seed, branch.entry_word)

    def draw(width: int, repeats: int, tempered: bool = False) -> _EstimateSample:
        """Estimate the number of local optima `repeats` times, by independent random sampling.

        `width` is the sample size of each estimate. With `tempered`, rare optima get a higher chance of being
        sampled.
        """
        # Each estimate is like a beam search that keeps about `width` subproblems, chosen at random.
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
    """Choose how many random estimates of a number of local optima to average, and the sample size of each.

    Return `(sample size, number of estimates)`. The goal is a relative margin of error of `precision`,
    judging by the small test run `pilot`. `effort` caps the total work, and `widest` caps the sample size.
    """
    # Only the product of width and repeats matters at first. As it grows, the variance and the allowance for
    # missed optima fall, and the cost rises.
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
    """Average the estimates in `sample`, and return a number of local optima with its 95% interval.

    The number and the interval are clipped to the range from 1 to `bound`.
    """
    # There is at least one optimum, since the best tree is one. The clipping is the estimate's only bias, and
    # it affects only counts very near either end.
    values = sample.values
    mean, alive = float(values.mean()), values[values > 0]
    if 2 * len(alive) < len(values):  # Most repeats met only dead ends, so their spread says little.
        low, high = 1.0, bound
    else:
        margin = max(_T_QUANTILE * sample.spread / math.sqrt(len(values)), _least_margin(sample))
        low, high = mean * (1 - margin), max(mean * (1 + margin), _skewed_high(alive, len(values)))
    return Count(None, mean, low, high + sample.allowance).held_between(1.0, bound)


def _share(sample: _EstimateSample, word: int, whole: Count) -> Count:
    """Estimate how many local optima have `word` as the root's only child, with a 95% interval.

    `sample` holds several independent estimates of that number. `whole` is the estimated number of all the
    optima, whichever word is the root's child.
    """
    # A word that is rarely the root's child is easily missed altogether. So the top of each word's interval
    # gets all of `sample.allowance`, and not just a part of it.
    shares = sample.by_root_child[:, word] / whole.value
    margin = _T_QUANTILE * float(shares.std(ddof=1)) / math.sqrt(len(shares)) + _least_margin(sample)
    mean = float(shares.mean())
    value, low, high = (whole.value * share for share in (mean, mean - margin, mean + margin))
    if 2 * np.count_nonzero(sample.values) < len(shares):
        low, high = 0.0, whole.high
    return Count(None, value, low, high + sample.allowance).held_between(0.0, whole.high)


def _least_margin(sample: _EstimateSample) -> float:
    """Return the smallest relative margin of error to report for an estimated number of local optima.

    A random sample can look perfectly consistent and still have missed rare optima. So the margin is never 0.
    """
    return _UNSEEN / (sample.width * len(sample.by_root_child)) if sample.stake else _ROUNDING


def _skewed_high(alive: np.ndarray, repeats: int) -> float:
    """Return an upper confidence limit for the mean of skewed estimates, by Cox's method for log-normal data.

    `repeats` is the number of estimates. `alive` holds the positive estimates, and the rest were 0.
    """
    # Student's upper limit is often too low for skewed data. For estimates that lie close together, the two
    # limits agree.
    logs = portable_math.log(alive)
    variance = float(logs.var(ddof=1))
    error = math.sqrt(variance / len(alive) + variance**2 / (2 * len(alive) - 2))
    return float(portable_math.exp(logs.mean() + variance / 2 + _T_QUANTILE * error)) * (len(alive) / repeats)
