"""How often a hill climb from a random tree finds the best one."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from localopt.config.counting import TREE_KEYS
from localopt.config.settings import Settings, Whole
from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, REAL, WHOLE, Columns, Measure, Setup, Types, mean, problems_of
from localopt.trees.climbs import MAX_RESTARTS
from localopt.trees.problem import Problem

SHORT_SENTENCE = 15
"""The paper reports search apart for sentences of up to this many words."""


class SearchSettings(Settings):
    restarts: Whole = Field(0, le=MAX_RESTARTS)


class Search(Measure):
    name = "search"
    settings = SearchSettings
    depends_on = (*TREE_KEYS, "search.restarts", "seed")
    columns: ClassVar[Types] = {"climb_success_rate": REAL, "found_global": FLAG, "optima_found": WHOLE}
    summary_columns = dict.fromkeys(
        ("climb_success_rate", "found_global_up_to_15", "found_global_over_15", "optima_found"), REAL
    )
    shares = ("climb_success_rate", "found_global_up_to_15", "found_global_over_15")

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup["search.restarts"])

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        rows = [_search(problem, setup["search.restarts"]) for problem in problems_of(sentences, setup)]
        return {name: [row[place] for row in rows] for place, name in enumerate(self.columns)}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        is_short = sentences["n_words"] <= SHORT_SENTENCE
        return {
            "climb_success_rate": mean(sentences["climb_success_rate"]),
            "found_global_up_to_15": _share_found(sentences, is_short),
            "found_global_over_15": _share_found(sentences, ~is_short),
            "optima_found": mean(sentences["optima_found"]),
        }


def _share_found(sentences: Mapping[str, np.ndarray], is_chosen: np.ndarray) -> float:
    """NaN if some sentence's best tree is not known, since those where it is known are the easy ones."""
    found, rates = sentences["found_global"][is_chosen], sentences["climb_success_rate"][is_chosen]
    return np.nan if (np.isnan(found) & ~np.isnan(rates)).any() else mean(found)


def _search(problem: Problem, restarts: int) -> tuple[Any, ...]:
    """A value for each of the measure's columns."""
    best, climbs = problem.best_tree, problem.climbs(restarts)
    if best is None or climbs is None:
        return None, None, None
    rate = problem.success_rate(best, climbs)
    # Climbs cannot be said to have found the best tree where that is only the best that climbs found.
    found_global = rate > 0 if problem.best_is_certain else None
    return rate, found_global, len(climbs.ends)
