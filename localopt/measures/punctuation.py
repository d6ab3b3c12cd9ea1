"""The best tree's accuracy on the words that are not punctuation, as many papers report it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from localopt.config.counting import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.measures.base import REAL, WHOLE, Columns, Measure, Setup, Types, mean, problems_of
from localopt.trees.problem import Problem


class AccuracyWithoutPunctuation(Measure):
    name = "punctuation"
    depends_on = TREE_KEYS
    uses_gold = needs_text = True
    columns: ClassVar[Types] = {"uas_without_punctuation": REAL}
    summary_columns = columns
    shares = ("uas_without_punctuation",)

    @property
    def stored(self) -> Types:
        return {**self.columns, "judged_words": WHOLE}

    @property
    def summarised(self) -> Sequence[str]:
        return list(self.stored)

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        are_right = list(map(_are_heads_right, sentences, problems_of(sentences, setup)))
        return {
            "uas_without_punctuation": [own.mean() if len(own) else None for own in are_right],
            "judged_words": list(map(len, are_right)),
        }

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {
            "uas_without_punctuation": mean(sentences["uas_without_punctuation"], sentences["judged_words"])
        }


def _are_heads_right(sentence: Sentence, problem: Problem) -> np.ndarray:
    """A truth value for each word that is not tagged PUNCT. Empty without tags, gold heads or a tree."""
    tags = np.array([word.upos for word in sentence.annotated.words] if sentence.annotated else [], str)
    if sentence.gold is None or (tags == "_").all() or problem.best_tree is None:
        return np.empty(0, bool)
    return (problem.best_tree == sentence.gold)[1:][tags != "PUNCT"]
