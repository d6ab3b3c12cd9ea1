"""This module computes the keys under which results are stored, so that later runs can reuse them.

A key is a digest of everything that one measure's results depend on.
"""

import functools
from typing import Any

from localopt.config.loading import dotted
from localopt.config.rules import rules_of
from localopt.datasets.dataset import Dataset
from localopt.files.inputs import digest
from localopt.measures.base import Measure, Setup
from localopt.measures.registry import COUNTING, MEASURES, READING, measures_for
from localopt.trees.problem import Problem

_ANY_BEST_TREE = ("count.max_states", "search.root_moves", "seed")
"""The settings that the best tree is assumed to depend on, for a model with no entry in `_BEST_TREE`."""
_CLIMBS = ("search.restarts", "search.root_moves", "landscape.samples")
_BEST_TREE = {
    "first_order": (),
    "projective": (),
    "second_order": ("search.max_rounds", "search.root_moves", "seed"),
    "projective_second_order": ("search.root_moves", "seed"),
    "tree_scorer": (*_ANY_BEST_TREE, "count.enabled", *_CLIMBS),
}
"""The settings that can change which tree is found to be the best, for each kind of model.

The settings that decide which trees are allowed, such as `single_root`, are not repeated here.
"""

_ANY_OPTIMA = ("count.max_states",)
"""The settings that ranked and sampled optima are assumed to depend on, for a model not in `_OPTIMA`."""
_OPTIMA: dict[str, tuple[str, ...]] = {"first_order": ()}
"""The settings that can change which local optima are ranked and sampled, for each kind of model."""

_COUNT = {"tree_scorer": _CLIMBS}
"""The settings other than the counting budget that can change a count of optima, for each kind of model.

With a user's scoring function, a lower bound on the count includes the optima that any climb has reached.
"""


def measure_keys(
    dataset: Dataset, problem: type[Problem], setup: Setup, function_version: int
) -> dict[str, str]:
    """Return, by measure name, the digest under which each of a trial's measures stores its results.

    A setting that has its default value is left out of the digest, so that results which were stored before
    that setting existed can still be reused.
    """
    scores = digest(dataset.scores_identity(setup["seed"]))
    if function_version:
        scores += f", version {function_version}"
    # Earlier releases stored their keys with root moves off by default, so keys keep that default.
    # Root moves change nothing without a single root, and so count as off there.
    defaults = _defaults(tuple(MEASURES)) | {"search.root_moves": False}
    setup = {**setup, "search.root_moves": rules_of(setup).moves_the_root}

    def identity(measure: Measure) -> object:
        if measure is READING:
            return dataset.reading_identity()
        names = list(measure.depends_on)
        if measure.uses_best_tree:
            names += _BEST_TREE.get(problem.name, _ANY_BEST_TREE)
        if measure.uses_optima:
            names += _OPTIMA.get(problem.name, _ANY_OPTIMA)
        if measure is COUNTING:
            names += _COUNT.get(problem.name, ())
        settings = {name: setup[name] for name in names if setup[name] != defaults[name]}
        gold = dataset.gold_identity if measure.uses_gold else None
        return scores, problem.name, problem.version, settings, gold

    return {
        measure.name: digest([measure.name, measure.version, identity(measure)])
        for measure in measures_for(setup, dataset.arcs.has_gold, dataset.arcs.has_text)
    }


@functools.cache
def _defaults(measures: tuple[Measure, ...]) -> dict[str, Any]:
    """Return the default value of the seed and of each of the measures' settings, by dotted name."""
    tables = {measure.name: measure.settings().model_dump() for measure in measures if measure.settings}
    return dict(dotted({"seed": 0} | tables))
