"""An unbiased estimate of a branch's count, from repeats of the layered count with thinned layers."""

import math
from typing import NamedTuple

import numpy as np

from localopt.trees.branches import Branch
from localopt.trees.layered import UNLIMITED, layered_count
from localopt.trees.ranking import Ranking
from localopt.trees.tally import DEFAULT_MAX_STATES, Count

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
_LAYER_CELLS = 400_000
"""Caps width times words, and so the memory."""
_ROUNDING = 1e-12


class _Sample(NamedTuple):
    values: np.ndarray
    width: int
    states: int
    thinned: bool

    @property
    def spread(self) -> float:
        """The relative standard deviation of one repeat."""
        mean = self.values.mean()
        return float((self.values / mean).std(ddof=1)) if mean else math.inf


def estimate_branch(ranking: Ranking, branch: Branch, max_states: int, precision: float, seed: int) -> Count:
    """Estimate a branch that has a tree, aiming at a 95% interval of relative half-width `precision`."""
    stream = ranking.stream("estimate", seed, branch.entry_word)

    def draw(width: int, repeats: int) -> _Sample:
        arguments = ranking.order, branch.groups, UNLIMITED, math.inf, width, stream
        values, states, thinned = zip(*(layered_count(*arguments) for _ in range(repeats)), strict=True)
        return _Sample(np.array(values), width, sum(states), any(thinned))

    effort = _EFFORT_PER_BUDGET * max(max_states, DEFAULT_MAX_STATES)
    widest = _LAYER_CELLS // ranking.n_words
    pilot = draw(_PILOT_WIDTH, _PILOT_REPEATS)
    while pilot.spread > _STEADY_SPREAD and 16 * pilot.states < effort and 4 * pilot.width <= widest:
        pilot = draw(4 * pilot.width, _PILOT_REPEATS)
    # The answer comes from fresh repeats, whose number is fixed beforehand, so stopping adds no bias.
    return _summarise(draw(*_choose_effort(pilot, precision, effort, widest)), float(branch.bound))


def _choose_effort(pilot: _Sample, precision: float, effort: int, widest: int) -> tuple[int, int]:
    """The width and the number of repeats. Variance falls, and cost rises, with their product."""
    ratio = _T_QUANTILE * pilot.spread / precision
    wanted = _SAFETY * pilot.width * ratio * ratio
    affordable = effort / pilot.states * pilot.width * _PILOT_REPEATS
    product = min(max(wanted, _LEAST_WIDTH * _REPEATS), affordable)
    width = max(1, min(int(product / _REPEATS), widest))
    return width, max(_REPEATS, int(product / width))


def _summarise(sample: _Sample, bound: float) -> Count:
    """The mean with its interval, held between 1 (the best tree is an optimum) and the bound."""
    repeats = len(sample.values)
    alive = sample.values[sample.values > 0]
    mean = float(sample.values.mean())
    if 2 * len(alive) < repeats:  # Most repeats met only dead ends, so their spread says little.
        low, high = 1.0, bound
    else:
        # Repeats that agree may all have missed a rare row: allow for three in as many as were drawn.
        unseen = 3 / (sample.width * repeats) if sample.thinned else _ROUNDING
        margin = max(_T_QUANTILE * sample.spread / math.sqrt(repeats), unseen)
        low, high = mean * (1 - margin), max(mean * (1 + margin), _skewed_high(alive, repeats))
    return Count(None, *(min(max(number, 1.0), bound) for number in (mean, low, high)))


def _skewed_high(alive: np.ndarray, repeats: int) -> float:
    """Cox's upper limit for a log-normal mean.

    Widely spread repeats are skewed, and then usually fall short of their mean by more than Student's
    interval allows. For close repeats the two limits agree.
    """
    logs = np.log(alive)
    variance = float(logs.var(ddof=1))
    error = math.sqrt(variance / len(alive) + variance**2 / (2 * len(alive) - 2))
    with np.errstate(over="ignore"):
        return float(np.exp(logs.mean() + variance / 2 + _T_QUANTILE * error)) * (len(alive) / repeats)
