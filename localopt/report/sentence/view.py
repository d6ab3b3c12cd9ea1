"""`Landscape`, which shows one sentence's optima as prose, tables, a drawing, CoNLL-U and JSON."""

import json
import math
from typing import Any

import pandas as pd

from localopt.report.sentence.conllu import as_conllu
from localopt.report.sentence.explanation import count_in_words, explanation
from localopt.report.sentence.layout import Disputes
from localopt.report.sentence.saving import View
from localopt.report.sentence.surveyed import SurveyedSentence
from localopt.report.sentence.tables import sentence_tables
from localopt.report.text_tables import TextTable
from localopt.trees.counts import Count

_FACTS = ["order", "best_is_certain", "sampling", "samples", "restarts", "success_rate"]
_FACTS += ["cycles", "prefer_root"]


class Landscape(SurveyedSentence, View):
    """One sentence's local optima, as `landscape` returns them. A notebook shows this as a drawing.

    Attributes:
        count: The number of local optima, as `count_optima` returns it.
        optima: A DataFrame with a row for each of the best optima. Its columns are `rank`, `score`, `gap`
            (the best tree's score minus this one's), `changed_heads` (a dict of the heads that differ from
            the best tree's, by word), `uas`, `climb_share` (the share of the climbs that end in it) and
            `heads`.
        words: A DataFrame with a row for each word, as in a run's words table. It also has `optimum_heads`
            and `climb_heads`, which map each head of the word to the share of the optima, or of the climbs,
            that give the word that head.
        sampling: Which optima the shares are taken from: "all" of them, a "uniform" sample, an "approximate"
            sample that is not exactly uniform, or those "found" in a sentence that is too long to count.
        best_is_certain: Whether the best tree is proved to be the best. If not, it is the best one found.
        cycles: The cycles that form when each word takes its highest-scoring head. The list is empty unless
            the scores are first-order and trees need not be projective.
        prefer_root: The words whose highest-scoring head is the root.
    """

    trial: str | None = None
    """The name of the sentence's trial, if the sentence comes from a run that has several trials."""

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
    """Return a number of local optima as a dict for JSON, with its interval and status, such as "estimated".

    JSON has no infinity, so the interval's top, `optima_high`, is None if the number is only a lower bound.
    """
    return {
        "status": count.status,
        "optima": count.value,
        "optima_exact": None if count.exact is None else str(count.exact),
        "optima_low": count.low,
        "optima_high": None if math.isinf(count.high) else count.high,
    }
