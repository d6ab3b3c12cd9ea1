"""This module records basic facts about each sentence, including its highest-scoring tree and score."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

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
    mean,
    problems_of,
    share,
)


class Basics(Measure):
    """The computation of three facts that are always recorded for each sentence.

    The first is the model's order, such as 1 for arc-factored scores. The second is whether the best tree
    that was found is proved to be the global optimum. The third is whether some word's highest-scoring arc
    comes from the root.
    """

    name = "basics"
    depends_on = TREE_KEYS
    columns: ClassVar[Types] = {"order": WHOLE, "best_is_certain": FLAG, "root_is_best_head": FLAG}
    summary_columns: ClassVar[Types] = {
        "mean_words": REAL,
        "order": WHOLE,
        "best_is_certain": REAL,
        "root_is_best_head": REAL,
    }
    shares = ("best_is_certain", "root_is_best_head")

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        problems = problems_of(sentences, setup)
        return {
            "order": [problem.order for problem in problems],
            "best_is_certain": [problem.best_is_certain for problem in problems],
            "root_is_best_head": [problem.prefers_root() for problem in problems],
        }

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        shares = {name: share(sentences[name]) for name in self.shares}
        return {"mean_words": Average(sentences["n_words"], least=1), **shares}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        order = mean(sentences["order"])
        return super().summarise(sentences) | {"order": None if math.isnan(order) else int(order)}


class BestScore(Measure):
    """The per-sentence computation of the best tree found, its score, and an upper bound on any tree's score.

    The tree is stored in the column `best_heads`, as a list of each word's head.
    """

    # Do not confuse `best_heads` with the decoder named "best_heads", which picks each word's head
    # independently and need not produce a tree.

    name = "best"
    version = 2
    depends_on = TREE_KEYS
    columns: ClassVar[Types] = {"best_score": REAL, "best_score_high": REAL, "best_heads": pa.list_(WHOLE)}
    summary_columns: ClassVar[Types] = {"no_tree": WHOLE}

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold or bool(setup["search.restarts"])

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        scores, highs, heads = [], [], []
        for problem in problems_of(sentences, setup):
            tree, upper_bound = problem.best
            scores.append(-math.inf if tree is None else problem.score(tree))
            heads.append(None if tree is None else tree[1:].tolist())
            highs.append(scores[-1] if upper_bound is None else max(upper_bound, scores[-1]))
        return {"best_score": scores, "best_score_high": highs, "best_heads": heads}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {"no_tree": int((sentences["best_score"] == -math.inf).sum())}
