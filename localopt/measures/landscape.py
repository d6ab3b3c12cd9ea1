"""This module finds, for each word of a sentence, how far the local optima agree on its head.

It looks at all of the optima, or at a random sample if there are too many.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from localopt.config.rules import TREE_KEYS
from localopt.config.settings import Settings, Whole
from localopt.datasets.sentence import Sentence
from localopt.measures.base import (
    REAL,
    TEXT,
    WHOLE,
    Average,
    Columns,
    ExtraTable,
    Measure,
    Setup,
    Types,
    problems_of,
    share,
)
from localopt.trees.problem import Problem

WORDS = ExtraTable(
    "words",
    {"word": WHOLE, "form": TEXT, "upos": TEXT, "best_head": WHOLE, "gold_head": WHOLE}
    | {"optimum_share": REAL, "climb_share": REAL},
)


class LandscapeSettings(Settings):
    samples: Whole = Field(0, le=1_000_000)


class LandscapeMeasure(Measure):
    """The per-sentence computation of how much the local optima differ from the highest-scoring tree.

    It records which words have a different head in some optimum. It also records the score gap between the
    two best optima, and the optima's mean UAS.
    """

    name = "landscape"
    settings = LandscapeSettings
    depends_on = (*TREE_KEYS, "landscape.samples", "search.restarts", "search.root_moves", "seed")
    uses_gold = uses_optima = True
    columns: ClassVar[Types] = {"second_best_gap": REAL, "disputed_words": WHOLE, "sampling": TEXT}
    gold_columns: ClassVar[Types] = {"optima_mean_uas": REAL}
    table = WORDS
    summary_columns: ClassVar[Types] = {"disputed_words": REAL, "optima_mean_uas": REAL}
    shares = ("optima_mean_uas",)

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup.get("landscape.samples"))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        samples = setup["landscape.samples"]
        restarts = setup["search.restarts"] or samples
        pairs = zip(sentences, problems_of(sentences, setup), strict=True)
        rows = [_landscape_row(sentence, problem, samples, restarts) for sentence, problem in pairs]
        return {name: [row.get(name) for row in rows] for name in self.stored}

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        return {
            "disputed_words": Average(sentences["disputed_words"], least=0),
            "optima_mean_uas": share(sentences["optima_mean_uas"], sentences["n_words"]),
        }


def word_rows(sentence: Sentence) -> list[dict[str, Any]]:
    """Return a row for each word of a sentence, with its number and any known form, tag and gold head."""
    rows: list[dict[str, Any]] = [{"word": word} for word in range(1, len(sentence.arcs))]
    if sentence.annotated:
        for row, word, head in zip(rows, sentence.annotated.words, sentence.annotated.heads, strict=True):
            row |= {"form": word.form, "upos": None if word.upos == "_" else word.upos, "gold_head": head}
    elif sentence.gold is not None:
        for row, head in zip(rows, sentence.gold[1:].tolist(), strict=True):
            row["gold_head"] = head
    return rows


def _landscape_row(sentence: Sentence, problem: Problem, samples: int, restarts: int) -> dict[str, Any]:
    """Return a dict that says how one sentence's local optima differ from its highest-scoring tree.

    For each word, the dict gives the share of optima that agree with the best tree on that word's head. It
    also gives the share of climbs whose final tree agrees. At most `samples` optima are examined, and
    `restarts` climbs are made.
    """
    words, best = word_rows(sentence), problem.best_tree
    if best is None:
        uas = None if sentence.gold is None else 0.0
        return {"sampling": "all", "disputed_words": 0, "optima_mean_uas": uas, "words": words}
    trees, sampling = problem.optima_seen(samples)
    shares = {"best_head": best[1:], "optimum_share": (trees == best)[:, 1:].mean(axis=0)}
    climbs = problem.climbs(restarts)
    if climbs:
        shares["climb_share"] = climbs.times @ (climbs.ends == best)[:, 1:] / climbs.times.sum()
    for name, values in shares.items():
        for word, value in zip(words, values.tolist(), strict=True):
            word[name] = value
    row = {"sampling": sampling, "disputed_words": int((shares["optimum_share"] < 1).sum()), "words": words}
    has_several_optima = len(trees) > 1 or sampling != "all"
    if has_several_optima and problem.knows_every_optimum:
        row["second_best_gap"] = problem.gap(*itertools.islice(problem.ranked_optima(), 2))
    if sentence.gold is not None:
        row["optima_mean_uas"] = float((trees == sentence.gold)[:, 1:].mean())
    return row
