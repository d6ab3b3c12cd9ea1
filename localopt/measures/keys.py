"""The keys of stored rows. A key is a digest of everything that a measure's results depend on."""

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
_CLIMBS = ("search.restarts", "search.root_moves", "landscape.samples")
_BEST_TREE = {
    "first_order": (),
    "projective": (),
    "second_order": ("search.max_rounds", "search.root_moves", "seed"),
    "projective_second_order": ("search.root_moves", "seed"),
    "tree_scorer": (*_ANY_BEST_TREE, "count.enabled", *_CLIMBS),
}
"""By the name of a problem, the settings that its best tree depends on, beyond which trees are allowed."""

_ANY_OPTIMA = ("count.max_states",)
_OPTIMA: dict[str, tuple[str, ...]] = {"first_order": ()}
"""The same for the optima that it ranks and samples."""

_COUNT = {"tree_scorer": _CLIMBS}
"""The same for its count, beyond the budget. A function's lower bound includes the ends of every climb."""


def measure_keys(
    dataset: Dataset, problem: type[Problem], setup: Setup, function_version: int
) -> dict[str, str]:
    """The key of each measure's rows. Defaults are left out, so that a new setting orphans no stored work."""
    scores = digest(dataset.scores_identity(setup["seed"]))
    if function_version:
        scores += f", version {function_version}"
    # Root moves were once off by default, and they change nothing without a single root.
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
    tables = {measure.name: measure.settings().model_dump() for measure in measures if measure.settings}
    return dict(dotted({"seed": 0} | tables))
