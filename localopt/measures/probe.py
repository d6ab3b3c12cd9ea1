"""What a later run needs to see whether a user's function is still the same function.

Stored work is keyed by the function's file, which shows nothing of the modules and weights that it loads. So
each sentence keeps the digests of the files that the function has read. It also keeps the scores of a few
trees, which can show a change in whatever Python does not see being read.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from localopt.config.rules import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.datasets.user_function import files_read_by
from localopt.errors import BadSentence
from localopt.measures.base import REAL, TEXT, Columns, Measure, Setup, Types, problems_of
from localopt.trees.problem import Problem
from localopt.trees.random_numbers import new_stream
from localopt.trees.tolerance import tolerance_of

_RANDOM_TREES = 7


class FunctionProbe(Measure):
    """It is stored, and has no column in any table."""

    name = "probe"
    version = 3
    depends_on = TREE_KEYS
    uses_best_tree = False

    @property
    def stored(self) -> Types:
        return {
            "probed_trees": pa.list_(pa.list_(pa.int16())),
            "probed_scores": pa.list_(REAL),
            "files_read": TEXT,
        }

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
            # Finding the best tree has made the function score every tree that a count or a climb visits.
            "files_read": [json.dumps(files_read_by(problem.function)) for problem in problems],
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
    trees = np.array(stored_row["probed_trees"], np.int64)
    try:
        scores, tolerance = sentence.function(trees), tolerance_of(sentence.function, trees)
    except BadSentence:
        return True
    return bool((np.abs(scores - stored_row["probed_scores"]) > tolerance.of(scores)).any())
