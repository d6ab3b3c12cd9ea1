"""This module finds how often a climb from a random tree reaches the best tree, and how restarts help."""

import bisect
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from localopt.config.rules import TREE_KEYS, SearchSettings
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
from localopt.measures.shares import CURVE_TAIL, Sums, share_interval
from localopt.trees.answers import answers_of_climbs, gaps_below, judge
from localopt.trees.climbs import chance_to_miss, restart_steps

SHORT_SENTENCE = 15
"""The most words that a sentence may have to count as short.

Hill climbing's results are reported separately for short and long sentences. The cut-off is that of Zhang,
Lei, Barzilay and Jaakkola (2014).
"""

ENOUGH = 0.99
"""The share of sentences whose best tree must be found, for a number of restarts to count as enough."""

RESTARTS_NEEDED = ("restarts_for_99", "restarts_for_99_low", "restarts_for_99_high")
"""The names of the columns for the number of restarts that finds the best tree in 99% of sentences.

The first holds that number, and the other two hold the ends of its confidence interval.
"""

CURVES = {
    "found_global": "found_by_restarts",
    "score_gap": "gap_by_restarts",
    "uas": "uas_by_restarts",
    "las": "las_by_restarts",
}
"""A map from each metric of hill climbing, such as "uas", to the column that stores it for each sentence.

Each cell of such a column is a list, with the metric's value after 1, 2, 5, 10, 20, ... restarts.
"""


class Search(Measure):
    """The per-sentence computation of how well climbs from random trees do, at each number of restarts."""

    name = "search"
    version = 2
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
        problems, restarts = problems_of(sentences, setup), setup["search.restarts"]
        answers, steps = (
            [answers_of_climbs(problem, restarts) for problem in problems],
            restart_steps(restarts),
        )
        gaps = gaps_below([problem.best_tree for problem in problems], answers, problems)
        curves = judge(answers, [sentence.annotation for sentence in sentences], gaps, steps=steps)
        is_searched = np.array([some.are_trees for some in answers])
        rates = np.where(is_searched, curves["found_global"][0], np.nan)
        # If the best tree is not proved, it is only the best that climbs found, so success is unknown.
        is_known = is_searched & [problem.best_is_certain for problem in problems]
        successes, places = np.unique(np.round(np.nan_to_num(rates) * restarts), return_inverse=True)
        missed = chance_to_miss(restarts, successes, np.array(steps)[:, None])[:, places]
        curves["found_global"] = np.where(is_known, 1 - missed, np.nan)
        return {stored: _as_lists(curves[name]) for name, stored in CURVES.items()} | {
            "climb_success_rate": rates,
            "found_global": pa.array(rates > 0, mask=~is_known),
            "optima_found": pa.array(np.array([len(some.heads) for some in answers]), mask=~is_searched),
            "climbs": pa.array(np.full(len(answers), restarts), mask=~is_searched),
        }

    def averages(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Average]:
        is_short, found = sentences["n_words"] <= SHORT_SENTENCE, sentences["found_global"]
        return {
            "climb_success_rate": share(sentences["climb_success_rate"]),
            # The next two are the last points of the restarts curves, and so get the same intervals.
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
    """Return the fewest restarts that find the best tree in 99% of sentences, with a confidence interval.

    The number is under the key "restarts_for_99". The interval's ends are under "restarts_for_99_low" and
    "restarts_for_99_high". The number or the upper end is None if it exceeds the number of climbs that were
    made.

    Args:
        rates: For each sentence, the share of its climbs that reached the best tree.
        found: For each sentence, whether any climb reached it. NaN means that the true best tree is unknown.
            If there is any NaN, the result is an empty dict.
        climbs: For each sentence, the number of climbs that were made.
    """
    if not len(found) or np.isnan(found).any():
        return {}
    n_climbs = int(np.nanmax(climbs))
    successes, times = np.unique(np.round(rates * n_climbs), return_counts=True)

    @functools.cache
    def curve(restarts: int) -> dict[str, Any]:
        """Return the expected share of sentences whose best tree is found within this many restarts.

        The share is under the key "mean", and its confidence interval under "low" and "high".
        """
        chances = 1 - chance_to_miss(n_climbs, successes, restarts)
        total = (times * chances).sum()
        low, high = share_interval(Sums.unweighted(len(rates), total, (times * chances**2).sum()), CURVE_TAIL)
        return {"mean": total / len(rates), "low": low, "high": high}

    def fewest(line: str) -> int:
        """Return the fewest restarts with which hill climbing finds the best tree in 99% of sentences.

        `line` says which success rate must reach 99%. It is "mean" for the estimated rate, or "low" or "high"
        for an end of that rate's confidence interval. If 99% is never reached, return one more than the
        number of climbs that were made.
        """
        return bisect.bisect_left(
            range(n_climbs + 1), True, lo=1, key=lambda restarts: curve(restarts)[line] >= ENOUGH - 1e-12
        )

    # The top of the success rate's interval reaches 99% first, and so gives the low end for the restarts.
    estimate, low, high = fewest("mean"), fewest("high"), fewest("low")
    values = estimate if estimate <= n_climbs else None, low, high if high <= n_climbs else None
    return dict(zip(RESTARTS_NEEDED, values, strict=True))


def _as_lists(by_step: np.ndarray) -> pa.Array:
    """Convert a 2-D array with one column per sentence into an Arrow array with one list per sentence.

    A column that is all NaN becomes null.
    """
    is_null = np.isnan(by_step).all(axis=0)
    starts = np.append(0, np.cumsum(np.where(is_null, 0, len(by_step))))
    return pa.ListArray.from_arrays(starts, by_step.T[~is_null].ravel(), mask=pa.array(is_null))
