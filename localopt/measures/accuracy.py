"""This module computes the accuracy of each sentence's highest-scoring tree against its gold tree.

If a sentence's scores allow no tree at all, every one of its heads counts as wrong.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from localopt.config.rules import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.measures.base import (
    FLAG,
    REAL,
    WHOLE,
    Average,
    Columns,
    Measure,
    Setup,
    Types,
    problems_of,
    share,
)
from localopt.trees.answers import judge, one_answer


class Accuracy(Measure):
    """The per-sentence computation of the highest-scoring tree's UAS.

    It also records the gold tree's score, and whether the gold tree is a local optimum.
    """

    name = "accuracy"
    version = 2
    depends_on = TREE_KEYS
    uses_gold = True
    columns: ClassVar[Types] = {"uas": REAL, "gold_is_optimum": FLAG, "gold_score": REAL}
    summary_columns: ClassVar[Types] = {"uas": REAL, "gold_is_optimum": REAL}
    shares = ("uas", "gold_is_optimum")

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        pairs = list(zip(problems_of(sentences, setup), (each.gold for each in sentences), strict=True))
        return _verdicts_on_best_trees(sentences, setup) | {
            "gold_is_optimum": [
                None if gold is None else problem.is_optimum(gold) for problem, gold in pairs
            ],
            "gold_score": [
                None if gold is None else problem.score_if_allowed(gold) for problem, gold in pairs
            ],
        }

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        return {
            "uas": share(sentences["uas"], sentences["n_words"]),
            "gold_is_optimum": share(sentences["gold_is_optimum"]),
        }


class LabelledAccuracy(Measure):
    """The per-sentence computation of the highest-scoring tree's labelled attachment score (LAS)."""

    name = "labelled"
    depends_on = TREE_KEYS
    uses_gold = True
    columns: ClassVar[Types] = {"las": REAL}
    summary_columns = columns
    shares = ("las",)

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold and bool(setup.get("relations"))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        return _verdicts_on_best_trees(sentences, setup)

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        return {"las": share(sentences["las"], sentences["n_words"])}


class AccuracyWithoutPunctuation(Measure):
    """The per-sentence computation of the highest-scoring tree's UAS, leaving out punctuation.

    Many papers report UAS in this way.
    """

    name = "punctuation"
    depends_on = TREE_KEYS
    uses_gold = needs_text = True
    columns: ClassVar[Types] = {"uas_without_punctuation": REAL}
    summary_columns = columns
    shares = ("uas_without_punctuation",)

    @property
    def stored(self) -> Types:
        return {**self.columns, "judged_words": WHOLE}

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        judged_words = [np.count_nonzero(sentence.annotation.is_judged) for sentence in sentences]
        return _verdicts_on_best_trees(sentences, setup) | {"judged_words": judged_words}

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        return {
            "uas_without_punctuation": share(sentences["uas_without_punctuation"], sentences["judged_words"])
        }


def _verdicts_on_best_trees(sentences: Sequence[Sentence], setup: Setup) -> dict[str, Any]:
    """Compare each sentence's highest-scoring tree with its gold tree, and return the accuracies.

    The result maps names such as "uas" and "las" to arrays with one value per sentence.
    """
    answers = [one_answer(problem, problem.best_tree) for problem in problems_of(sentences, setup)]
    verdicts = judge(answers, [sentence.annotation for sentence in sentences])
    return {name: by_step[0] for name, by_step in verdicts.items()}
