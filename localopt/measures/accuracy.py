"""The best tree against the gold tree."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, REAL, Columns, Measure, Setup, Types, mean
from localopt.trees.search.climb import is_optimum


class Accuracy(Measure):
    name = "accuracy"
    depends_on = ("count.single_root",)
    uses_gold = True
    columns: ClassVar[Types] = {"uas": REAL, "gold_is_optimum": FLAG}
    summary_columns: ClassVar[Types] = {"uas": REAL, "gold_is_optimum": REAL}
    shares = ("uas", "gold_is_optimum")

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        rows = [_judge(sentence, setup["count.single_root"]) for sentence in sentences]
        return {"uas": [row[0] for row in rows], "gold_is_optimum": [row[1] for row in rows]}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {
            "uas": mean(sentences["uas"], sentences["n_words"]),
            "gold_is_optimum": mean(sentences["gold_is_optimum"]),
        }


def _judge(sentence: Sentence, single_root: bool) -> tuple[float | None, bool | None]:
    if sentence.gold is None:
        return None, None
    best, n_words = sentence.best_tree(single_root), len(sentence.gold) - 1
    uas = None if best is None else (n_words - np.count_nonzero(best != sentence.gold)) / n_words
    return uas, bool(is_optimum(sentence.ranking(single_root), sentence.gold))
