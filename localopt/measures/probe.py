"""A user's function's scores of a few trees, by which a later run sees whether it is still the same function.

Stored work is keyed by the function's file, which shows nothing of the modules and weights that it loads.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from localopt.config.rules import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence
from localopt.measures.base import REAL, Columns, Measure, Setup, Types, problems_of
from localopt.trees.problem import Problem
from localopt.trees.random_numbers import new_stream

_RANDOM_TREES = 7


class FunctionProbe(Measure):
    """It is stored, and has no column in any table."""

    name = "probe"
    version = 2
    depends_on = TREE_KEYS
    uses_best_tree = False

    @property
    def stored(self) -> Types:
        return {"probed_trees": pa.list_(pa.list_(pa.int16())), "probed_scores": pa.list_(REAL)}

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup.get("tree_scorer"))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        problems = problems_of(sentences, setup)
        trees = list(map(_telling_trees, problems))
        return {
            "probed_trees": [some.tolist() for some in trees],
            "probed_scores": [
                problem.extra_scores(some).tolist() for problem, some in zip(problems, trees, strict=True)
            ],
        }


def _telling_trees(problem: Problem) -> np.ndarray:
    """Some random trees, and the best tree, on which no large penalty hides the rest of the score."""
    if problem.best_tree is None:
        return np.empty((0, problem.n_words + 1), np.int64)
    trees = np.tile(problem.best_tree, (1 + _RANDOM_TREES, 1))
    return trees if problem.space.draw(new_stream("probe"), trees[1:]) else trees[:1]


def has_changed(sentence: Sentence, stored_row: dict[str, Any]) -> bool:
    """Whether the function now gives the stored trees other scores, or fails on them."""
    if sentence.function is None or sentence.error:
        return True
    try:
        scores = sentence.function(np.array(stored_row["probed_trees"], np.int64))
    except BadSentence:
        return True
    return bool((np.abs(scores - stored_row["probed_scores"]) > sentence.function.tolerance).any())
