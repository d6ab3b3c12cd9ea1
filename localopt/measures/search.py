"""How often a hill climb from a random tree finds the best one, and what more restarts are worth."""

import bisect
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from localopt.config.rules import TREE_KEYS, SearchSettings
from localopt.datasets.sentence import Sentence
from localopt.measures.accuracy import answer_of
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
from localopt.measures.shares import CURVE_TAIL, Sums, share_interval
from localopt.trees.climbs import chance_to_miss, chances_to_be_decoded, restart_steps
from localopt.trees.problem import Problem

SHORT_SENTENCE = 15
"""The paper reports search apart for sentences of up to this many words."""

ENOUGH = 0.99
"""The share of sentences in which the best tree has to be found, for `restarts_for_99`."""

RESTARTS_NEEDED = ("restarts_for_99", "restarts_for_99_low", "restarts_for_99_high")

CURVES = {
    "found_global": "found_by_restarts",
    "score_gap": "gap_by_restarts",
    "uas": "uas_by_restarts",
    "las": "las_by_restarts",
}
"""By its column in the restarts table, each stored list that has a value for each of `restart_steps`."""


class Search(Measure):
    name = "search"
    settings = SearchSettings
    depends_on = (*TREE_KEYS, "search.restarts", "search.root_moves", "seed")
    uses_gold = True
    columns: ClassVar[Types] = {
        "climb_success_rate": REAL,
        "found_global": FLAG,
        "optima_found": WHOLE,
        "climbs": WHOLE,
    }
    shares = ("climb_success_rate", "found_global_up_to_15", "found_global_over_15")
    summary_columns: ClassVar[Types] = dict.fromkeys((*shares, "optima_found"), REAL) | dict.fromkeys(
        RESTARTS_NEEDED, WHOLE
    )

    @property
    def stored(self) -> Types:
        return {**self.columns, **dict.fromkeys(CURVES.values(), pa.list_(REAL))}

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup["search.restarts"])

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        pairs = zip(problems_of(sentences, setup), sentences, strict=True)
        rows = [_search(problem, sentence, setup["search.restarts"]) for problem, sentence in pairs]
        return {name: [row.get(name) for row in rows] for name in self.stored}

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        is_short, found = sentences["n_words"] <= SHORT_SENTENCE, sentences["found_global"]
        return {
            "climb_success_rate": share(sentences["climb_success_rate"]),
            # These two are the last points of the restarts curve, and so have its intervals.
            "found_global_up_to_15": share(np.where(is_short, found, np.nan), tail=CURVE_TAIL),
            "found_global_over_15": share(np.where(is_short, np.nan, found), tail=CURVE_TAIL),
            "optima_found": Average(sentences["optima_found"], least=1),
        }

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        row, rates, found = (
            super().summarise(sentences),
            sentences["climb_success_rate"],
            sentences["found_global"],
        )
        is_short, is_searched = sentences["n_words"] <= SHORT_SENTENCE, ~np.isnan(rates)
        # The sentences whose best tree is known are the easy ones, so a share of them alone would flatter.
        for name, in_band in (("found_global_up_to_15", is_short), ("found_global_over_15", ~is_short)):
            if np.isnan(found[is_searched & in_band]).any():
                row[name] = np.nan
        return row | restarts_needed(rates[is_searched], found[is_searched], sentences["climbs"])


def restarts_needed(rates: np.ndarray, found: np.ndarray, climbs: np.ndarray) -> dict[str, int | None]:
    """The fewest restarts at which the curve reaches 99%, and at which each end of its interval does."""
    if not len(found) or np.isnan(found).any():
        return {}
    n_climbs = int(np.nanmax(climbs))
    successes, times = np.unique(np.round(rates * n_climbs), return_counts=True)

    @functools.cache
    def curve(restarts: int) -> dict[str, Any]:
        chances = 1 - chance_to_miss(n_climbs, successes, restarts)
        total = (times * chances).sum()
        low, high = share_interval(Sums.unweighted(len(rates), total, (times * chances**2).sum()), CURVE_TAIL)
        return {"mean": total / len(rates), "low": low, "high": high}

    def fewest(line: str) -> int:
        """One more than the climbs that were made, if those are not enough."""
        return bisect.bisect_left(
            range(n_climbs + 1), True, lo=1, key=lambda restarts: curve(restarts)[line] >= ENOUGH - 1e-12
        )

    estimate, low, high = fewest("mean"), fewest("high"), fewest("low")
    values = estimate if estimate <= n_climbs else None, low, high if high <= n_climbs else None
    return dict(zip(RESTARTS_NEEDED, values, strict=True))


def _search(problem: Problem, sentence: Sentence, restarts: int) -> dict[str, Any]:
    """One sentence's stored row."""
    best, climbs = problem.best_tree, problem.climbs(restarts)
    if best is None:
        return {
            CURVES[name]: [0.0] * len(restart_steps(restarts))
            for name in sentence.accuracies(answer_of(problem, None))
        }
    if climbs is None:
        return {}
    order = problem.by_falling_score(climbs.ends)
    ends, times = climbs.ends[order], climbs.times[order]
    gaps, chances = problem.gaps(best, ends), chances_to_be_decoded(times)
    row = {
        "climb_success_rate": int(times[gaps <= 0].sum()) / restarts,
        "optima_found": len(ends),
        "climbs": restarts,
        CURVES["score_gap"]: (chances * (gaps - min(gaps.min(), 0))).sum(axis=1).tolist(),
    }
    # Climbs cannot be said to have found the best tree where that is only the best that climbs found.
    if problem.best_is_certain:
        row["found_global"] = bool((gaps <= 0).any())
        missed = chance_to_miss(restarts, times[gaps <= 0].sum(), np.array(restart_steps(restarts)))
        row[CURVES["found_global"]] = (1 - missed).tolist()
    for name, accuracies in sentence.accuracies(ends).items():
        row[CURVES[name]] = (chances * accuracies).sum(axis=1).tolist()
    return row
