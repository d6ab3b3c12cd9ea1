"""A user's function's scores of a few trees, by which a later run sees whether it is still the same function.

Stored work is keyed by the function's file, which shows nothing of the modules and weights that it loads.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from localopt.config.rules import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.measures.base import REAL, Columns, Measure, Setup, Types, problems_of
from localopt.trees.problem import Problem
from localopt.trees.random_numbers import new_stream

_RANDOM_TREES = 7


class Probe(Measure):
    """It is stored, and has no column in any table."""

    name = "probe"
    depends_on = TREE_KEYS
    uses_best_tree = False

    @property
    def stored(self) -> Types:
        return {"probed_scores": pa.list_(REAL)}

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup.get("tree_scorer"))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        return {"probed_scores": [probed_scores(problem) for problem in problems_of(sentences, setup)]}


def probed_scores(problem: Problem) -> list[float]:
    """The function's scores of the arcs' best tree, and of random trees that are the same in every run."""
    if not problem.space.has_tree:
        return []
    trees = np.tile(problem.space.best_by_arcs(), (1 + _RANDOM_TREES, 1))
    if not problem.space.draw(new_stream("probe"), trees[1:]):
        trees = trees[:1]
    return list(problem.extra_scores(trees).tolist())
