"""The best tree against the gold tree. A sentence that has no tree has every head wrong."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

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
from localopt.trees.heads import NO_HEAD
from localopt.trees.problem import Problem


class Accuracy(Measure):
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
        pairs = [
            (problem, sentence.gold)
            for problem, sentence in zip(problems_of(sentences, setup), sentences, strict=True)
        ]
        return {
            "uas": [None if gold is None else _are_right(problem, gold).mean() for problem, gold in pairs],
            "gold_is_optimum": [
                None if gold is None else problem.is_optimum(gold) for problem, gold in pairs
            ],
            "gold_score": [
                None if gold is None else _score_if_allowed(problem, gold) for problem, gold in pairs
            ],
        }

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        return {
            "uas": share(sentences["uas"], sentences["n_words"]),
            "gold_is_optimum": share(sentences["gold_is_optimum"]),
        }


class LabelledAccuracy(Measure):
    """The share of words that have the right head and the right relation."""

    name = "labelled"
    depends_on = TREE_KEYS
    uses_gold = True
    columns: ClassVar[Types] = {"las": REAL}
    summary_columns = columns
    shares = ("las",)

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold and bool(setup.get("relations"))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        pairs = zip(sentences, problems_of(sentences, setup), strict=True)
        accuracies = [
            sentence.accuracies(answer_of(problem, problem.best_tree)) for sentence, problem in pairs
        ]
        return {"las": [of_best["las"][0] if "las" in of_best else None for of_best in accuracies]}

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        return {"las": share(sentences["las"], sentences["n_words"])}


class AccuracyWithoutPunctuation(Measure):
    """The same on the words that are not punctuation, as many papers report it."""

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
        are_right = list(map(_are_words_right, sentences, problems_of(sentences, setup)))
        return {
            "uas_without_punctuation": [flags.mean() if len(flags) else None for flags in are_right],
            "judged_words": list(map(len, are_right)),
        }

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        return {
            "uas_without_punctuation": share(sentences["uas_without_punctuation"], sentences["judged_words"])
        }


def answer_of(problem: Problem, tree: np.ndarray | None) -> np.ndarray:
    """A tree as an array of one row. With no tree, no word has a head."""
    return np.full((1, problem.n_words + 1), NO_HEAD) if tree is None else tree[None]


def _score_if_allowed(problem: Problem, tree: np.ndarray) -> float:
    return problem.score(tree) if problem.space.holds(tree) else -np.inf


def _are_right(problem: Problem, gold: np.ndarray) -> np.ndarray:
    best = problem.best_tree
    return np.zeros(problem.n_words, bool) if best is None else (best == gold)[1:]


def _are_words_right(sentence: Sentence, problem: Problem) -> np.ndarray:
    """A truth value for each word that is not punctuation. Empty without tags or gold heads."""
    if sentence.gold is None or sentence.is_judged is None:
        return np.empty(0, bool)
    return np.asarray(_are_right(problem, sentence.gold)[sentence.is_judged[1:]])
