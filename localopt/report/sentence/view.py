"""One sentence's landscape, as words, tables, a drawing, CoNLL-U and JSON."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd

from localopt.datasets.sentence import Sentence
from localopt.measures.survey import Survey
from localopt.report.descriptions import describe
from localopt.report.sentence.conllu import as_conllu
from localopt.report.sentence.explanation import count_in_words, explanation
from localopt.report.sentence.layout import Disputes
from localopt.report.sentence.saving import View
from localopt.report.sentence.tables import sentence_tables
from localopt.report.text_tables import TextTable
from localopt.trees.counts import Count
from localopt.trees.problem import Problem
from localopt.trees.rules import Rules

_OPTIMA = ["rank", "score", "gap", "changed_heads", "uas", "climb_share", "heads"]
_WORDS = ["word", "form", "upos", "best_head", "gold_head"]
_WORDS += ["optimum_share", "climb_share", "optimum_heads", "climb_heads"]
_WORD_TYPES = {"form": "str", "upos": "str", "best_head": "Int64", "gold_head": "Int64"}
_FACTS = ["order", "best_is_certain", "sampling", "samples", "restarts", "success_rate"]
_FACTS += ["cycles", "prefer_root"]


class Landscape(Survey, View):
    """What `landscape` gives. A notebook shows it as a drawing.

    Attributes:
        count: As from `count_optima`.
        optima: The best optima, a row each: `rank`, `score`, `gap` to the best, `changed_heads` (by word,
            where they differ from the best tree's), `uas`, the `climb_share` that ends there, and `heads`.
        words: A row per word, as in a run's words table, with `optimum_heads` and `climb_heads`: dicts from
            each head that it gets to that head's share.
        sampling: Whether the shares are of "all" optima, of a "uniform" or "approximate" sample, or of those
            that were "found" in a sentence that is too long to count.
        best_is_certain: False if the best tree is only the best that climbs found.
        cycles: The cycles that form when each word takes its highest-scoring head. Only where the theorem
            holds.
        prefer_root: The words whose highest-scoring arc comes from the root.
    """

    trial: str | None = None
    """Its trial's name, if it comes from a run that has several."""

    def __init__(self, sentence: Sentence, survey: Survey, problem: type[Problem], rules: Rules) -> None:
        super().__init__(**vars(survey))
        self.sentence, self.rules = sentence, rules
        self.order, self.description = problem.order, describe(problem, rules)
        optima = [row | {"heads": np.array(row["heads"])} for row in survey.optimum_rows]
        self.optima = pd.DataFrame(optima, columns=_OPTIMA)
        self.words = pd.DataFrame(survey.word_rows, columns=_WORDS).astype(_WORD_TYPES)

    @property
    def forms(self) -> list[str | None]:
        return [form if isinstance(form, str) else None for form in self.words.form]

    @property
    def disputed(self) -> pd.DataFrame:
        """The rows of `words` whose head in the best tree some optimum lacks.

        The most disputed come first: those whose head is the rarest among optima and climbs together.
        """
        words = self.words[self.words.optimum_share < 1]
        agreement = words.optimum_share + words.climb_share.fillna(0)
        return words.loc[agreement.sort_values(kind="stable").index]

    @property
    def wrong_words(self) -> list[int]:
        """The words whose head in the best tree is not the gold one."""
        is_wrong = (self.words.best_head != self.words.gold_head).fillna(False)
        return [int(word) for word in self.words.word[is_wrong]]

    @property
    def title(self) -> str:
        title = f"Sentence {self.sentence.sentence_id}".strip()
        return f"{title}, in {self.trial}" if self.trial else title

    @property
    def text(self) -> str:
        return self.sentence.annotated.text if self.sentence.annotated else ""

    def lines(self) -> list[str]:
        return explanation(self)

    def tables(self) -> dict[str, TextTable]:
        return sentence_tables(self)

    def drawings(self) -> list[Disputes]:
        if self.optima.empty:
            return []
        words = self.words
        return [
            Disputes(self.forms, words.best_head.tolist(), words.optimum_heads.tolist(), self.wrong_words)
        ]

    def to_conllu(self) -> str:
        return as_conllu({"": self})

    def to_json(self) -> str:
        forms = [None, *self.forms]
        branches = [
            {"entry_word": word, "form": forms[word], **_numbers(count)}
            for word, count in self.count.branches.items()
        ]
        whole = {
            "sentence_id": self.sentence.sentence_id,
            "count": _numbers(self.count),
            "branches": branches,
            **self.rules.allowed_trees,
            **{name: getattr(self, name) for name in _FACTS},
            "optima": _records(self.optima),
            "words": _records(self.words),
        }
        return json.dumps(whole) + "\n"

    def __repr__(self) -> str:
        return f"<localopt landscape of {count_in_words(self)}>"


def _records(frame: pd.DataFrame) -> Any:
    return json.loads(frame.to_json(orient="records", double_precision=15))


def _numbers(count: Count) -> dict[str, Any]:
    """JSON has no infinity, so the top of a lower bound is null."""
    return {
        "status": count.status,
        "optima": count.value,
        "optima_exact": None if count.exact is None else str(count.exact),
        "optima_low": count.low,
        "optima_high": None if math.isinf(count.high) else count.high,
    }
