"""The best tree against the gold tree."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from localopt.config.counting import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, REAL, Columns, Measure, Setup, Types, mean, problems_of
from localopt.trees.problem import Problem


class Accuracy(Measure):
    name = "accuracy"
    depends_on = TREE_KEYS
    uses_gold = True
    columns: ClassVar[Types] = {"uas": REAL, "gold_is_optimum": FLAG}
    summary_columns: ClassVar[Types] = {"uas": REAL, "gold_is_optimum": REAL}
    shares = ("uas", "gold_is_optimum")

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        golds = [sentence.gold for sentence in sentences]
        rows = list(map(_judge, problems_of(sentences, setup), golds))
        return {"uas": [row[0] for row in rows], "gold_is_optimum": [row[1] for row in rows]}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {
            "uas": mean(sentences["uas"], sentences["n_words"]),
            "gold_is_optimum": mean(sentences["gold_is_optimum"]),
        }


def _judge(problem: Problem, gold: np.ndarray | None) -> tuple[float | None, bool | None]:
    """The best tree's accuracy, and whether the gold tree is a local optimum."""
    if gold is None:
        return None, None
    best = problem.best_tree
    uas = None if best is None else (problem.n_words - np.count_nonzero(best != gold)) / problem.n_words
    return uas, problem.is_optimum(gold)
