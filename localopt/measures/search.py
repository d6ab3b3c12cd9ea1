"""How often a hill climb from a random tree finds the best one."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from localopt.config.settings import Settings, Whole
from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, REAL, WHOLE, Columns, Measure, Setup, Types, mean
from localopt.trees.search.restarts import MAX_RESTARTS, success_rate

SHORT_SENTENCE = 15
"""The paper reports search apart for sentences of up to this many words."""


class SearchSettings(Settings):
    restarts: Whole = Field(0, le=MAX_RESTARTS)


class Search(Measure):
    name = "search"
    settings = SearchSettings
    depends_on = ("count.single_root", "search.restarts", "seed")
    columns: ClassVar[Types] = {"climb_success_rate": REAL, "found_global": FLAG, "optima_found": WHOLE}
    summary_columns = dict.fromkeys(
        ("climb_success_rate", "found_global_up_to_15", "found_global_over_15", "optima_found"), REAL
    )
    shares = ("climb_success_rate", "found_global_up_to_15", "found_global_over_15")

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup["search.restarts"])

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        rows = [_search(sentence, *(setup[key] for key in self.depends_on)) for sentence in sentences]
        return {name: [row[place] for row in rows] for place, name in enumerate(self.columns)}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        found, short = sentences["found_global"], sentences["n_words"] <= SHORT_SENTENCE
        return {
            "climb_success_rate": mean(sentences["climb_success_rate"]),
            "found_global_up_to_15": mean(found[short]),
            "found_global_over_15": mean(found[~short]),
            "optima_found": mean(sentences["optima_found"]),
        }


def _search(sentence: Sentence, single_root: bool, restarts: int, seed: int) -> tuple[Any, ...]:
    best, climbs = sentence.best_tree(single_root), sentence.climbs(single_root, restarts, seed)
    if best is None or climbs is None:
        return None, None, None
    rate = success_rate(sentence.scores, best, climbs)
    return rate, rate > 0, len(climbs.ends)
