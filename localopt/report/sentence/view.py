"""One sentence's landscape, as words, tables, a drawing, CoNLL-U and JSON."""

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
