"""This module computes the cache keys under which results are stored, so that later runs can reuse them.

Each kind of result, such as accuracy, has its own key. The key is a hash of everything that the result
depends on, such as the parser's scores and the relevant settings.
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
"""The settings that are assumed to affect which tree is found to be a sentence's best.

Cached results that use the best tree are recomputed when one of these settings changes. This is the fallback
list, for any kind of model that has no list of its own.
"""
_CLIMBS = ("search.restarts", "search.root_moves", "landscape.samples")
_BEST_TREE = {
    "first_order": (),
    "projective": (),
    "second_order": ("search.max_rounds", "search.root_moves", "seed"),
    "projective_second_order": ("search.root_moves", "seed"),
    "tree_scorer": (*_ANY_BEST_TREE, "count.enabled", *_CLIMBS),
}
"""The settings that can change which tree is found to be the best, for each kind of model.

The settings that decide which trees are allowed are not repeated here.
"""

_ANY_OPTIMA = ("count.max_states",)
"""The settings that are assumed to affect which of a sentence's local optima are listed or sampled.

Cached results that use those optima are recomputed when one of these settings changes. This is the fallback
list, for any kind of model that has no list of its own.
"""
_OPTIMA: dict[str, tuple[str, ...]] = {"first_order": ()}
"""For each kind of model, the settings that can change which local optima are listed or sampled.

These settings go into the cache keys of results. A first-order, non-projective model has none.
"""

_COUNT = {"tree_scorer": _CLIMBS}
"""For each kind of model, the extra settings that go into the cache key of a number of local optima.

The only entry is for models in which a user's own function scores the trees. Their optima cannot always be
counted, so the result may be a lower bound that includes the optima found by hill climbing. It then depends
on the settings for hill climbing.
"""


def measure_keys(
    dataset: Dataset, problem: type[Problem], setup: Setup, function_version: int
) -> dict[str, str]:
    """Return a dict from each kind of result that a trial computes, such as "accuracy", to its cache key.

    A key is a hash of what the result depends on: the dataset, the kind of model (`problem`) and the relevant
    settings in `setup`. If a user's own function scores the trees, `function_version` counts the changes to
    that function, and is hashed too.
    """
    # A setting at its default value is left out of the hash. Results that were stored before the setting
    # existed can thus still be reused.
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
    """Return the default values of the seed and of the settings that `measures` declare.

    A measure is something that a run computes for each sentence, such as its accuracy. The keys are dotted
    names, such as "search.restarts".
    """
    tables = {measure.name: measure.settings().model_dump() for measure in measures if measure.settings}
    return dict(dotted({"seed": 0} | tables))
