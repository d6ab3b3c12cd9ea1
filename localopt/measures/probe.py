"""This module records what a later run needs to tell whether a user's scoring function has changed.

A hash of the function's source file is not enough, since the function may load other modules and weights. So
two more things are stored for each sentence. One is the hashes of the files that the function was seen to
read. The other, in case a read went unnoticed, is the function's scores for a few trees, which a later run
recomputes and compares.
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
"""How many random trees per sentence are stored with the scores that a user's own function gave them.

A later run scores the same trees again, to tell whether the function has changed.
"""


class FunctionProbe(Measure):
    """The per-sentence record by which a later run tells whether a user's scoring function has changed.

    It holds the files that the function read, and the function's scores for a few trees. It appears in no
    output table.
    """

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
    """Return a few trees that a later run can rescore, to tell if a user's scoring function has changed.

    They are the sentence's best tree and some random trees.
    """
    # The best tree is included because, on a random tree, a large penalty may hide the rest of the score.
    if problem.best_tree is None:
        return np.empty((0, problem.n_words + 1), np.int64)
    trees = np.tile(problem.best_tree, (1 + _RANDOM_TREES, 1))
    return trees if problem.space.draw(new_stream("probe"), trees[1:]) else trees[:1]


def has_changed(sentence: Sentence, stored_row: dict[str, Any]) -> bool:
    """Return whether a user's scoring function has changed since an earlier run scored this sentence.

    `stored_row` holds a few trees with their earlier scores. The function counts as changed if it gives them
    other scores, or cannot score them.
    """
    if sentence.function is None or sentence.error:
        return True
    trees = np.array(stored_row["probed_trees"], np.int64)
    try:
        scores, tolerance = sentence.function(trees), tolerance_of(sentence.function, trees)
    except BadSentence:
        return True
    return bool((np.abs(scores - stored_row["probed_scores"]) > tolerance.of(scores)).any())
