"""This module lists each trial's statistics, such as its UAS, with 95% intervals over its sentences.

A trial is one input under one choice of settings. In the code, a statistic is called a figure.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from localopt import portable_math
from localopt.analysis.intervals import ranks_around
from localopt.analysis.schemas import is_flag_of_another
from localopt.measures.count_summary import PERCENTILES
from localopt.measures.search import RESTARTS_NEEDED
from localopt.store.manifest import TrialRecord
from localopt.trees.problems import problem_named

SHARE_OF_BOUND = "median_fraction_of_bound"
"""The name of the statistic that is the median, over sentences, of (number of local optima) / 2^(n-1).

Here n is the sentence's number of words. For arc-factored scores and non-projective trees, 2^(n-1) is the
most optima it can have.
"""
INTERVAL = ["low", "high", "least", "most"]
"""The columns that hold the two ends of a statistic's 95% interval, and of its possible range."""


def percentile_intervals(
    number: int, trial: TrialRecord, sentences: Mapping[str, np.ndarray]
) -> list[dict[str, Any]]:
    """Return 95% intervals for percentiles, such as the median, of log2(a sentence's number of local optima).

    The result has one dict per percentile, with the interval under "low" and "high". One more dict is for the
    median of (number of local optima) / 2^(n-1), where n is the sentence's length.

    Args:
        number: The trial's index, which is copied into each dict.
        trial: The trial whose sentences are summarised.
        sentences: Its per-sentence results as columns, without the sentences that had an error.
    """
    # Where a sentence's number of optima is only estimated, the intervals include that uncertainty.
    lows, highs, bounds = sentences["optima_low"], sentences["optima_high"], sentences["bound"]
    if not len(lows):
        return []
    least = min(lows.min(), 1.0)
    sorted_lows, sorted_highs = _between(least, lows, math.inf), _between(least, highs, math.inf)
    rows = []
    for name, percent in PERCENTILES.items():
        if percent < 100:
            low, high = ranks_around(len(lows), percent)
            ends = (sorted_lows[low], sorted_highs[high], least, math.inf)
            logarithms = (math.log2(end) if end else -math.inf for end in ends)
            rows.append({"metric": f"log2_{name}", **dict(zip(INTERVAL, logarithms, strict=True))})
    most = 1.0 if problem_named(trial.problem).bound_is_proved else math.inf
    low, high = ranks_around(len(lows), 50)
    ends = (_between(0, lows / bounds, most)[low], _between(0, highs / bounds, most)[high], 0, most)
    median = np.sort(sentences["optima"] / bounds)[(len(lows) - 1) // 2]
    rows.append({"metric": SHARE_OF_BOUND, "value": median, **dict(zip(INTERVAL, ends, strict=True))})
    return [{"number": number, **row} for row in rows]


def _between(least: float, values: np.ndarray, most: float) -> np.ndarray:
    """Return the values in ascending order, with `least` added before them and `most` after them."""
    return np.concatenate([[least], np.sort(values), [most]])


def _numbers_in(summary: pd.DataFrame, name: str) -> np.ndarray:
    """Return a column of the summary table as floats, or all NaN if the table has no such column."""
    if name not in summary:
        return np.full(len(summary), np.nan)
    return np.asarray(summary[name].to_numpy(float, na_value=np.nan))


def summary_values(summary: pd.DataFrame) -> pd.DataFrame:
    """Unpivot a table with one row per trial into a table with one row per pair of trial and statistic.

    `summary` must hold only statistics, and no columns that name the trials. The result has the columns
    `number` (the trial's index), `metric` (the statistic's name) and `value`. Its flags `estimated` and
    `at_least` mark an estimate and a lower bound. Percentiles of the number of local optima are converted to
    log2.
    """
    column = functools.partial(_numbers_in, summary)
    names = [name for name in summary if not is_flag_of_another(name)]
    values = (portable_math.log2(column(name)) if name in PERCENTILES else column(name) for name in names)
    return pd.DataFrame(
        {
            "number": np.tile(np.arange(len(summary)), len(names)),
            "metric": np.repeat(
                [f"log2_{name}" if name in PERCENTILES else name for name in names], len(summary)
            ),
            "value": np.concatenate(list(values)),
            "estimated": np.concatenate([column(f"{name}_estimated") == 1 for name in names]),
            "at_least": np.concatenate([column(f"{name}_at_least") == 1 for name in names]),
        }
    )


def summary_figures(
    trials: Sequence[TrialRecord], summary: pd.DataFrame, intervals: pd.DataFrame
) -> pd.DataFrame:
    """Return each trial's statistics with their 95% intervals, in one row per pair of trial and statistic.

    A row has the trial's index (`number`), the statistic's name (`metric`), its `value`, and the interval
    from `low` to `high`.

    Args:
        trials: The run's trials.
        summary: One row per trial and one column per statistic, with no columns that name the trials.
        intervals: The ends `low` and `high`, in rows that are identified by `number` and `metric`.
    """
    column, figures = functools.partial(_numbers_in, summary), summary_values(summary)
    of_sentences = intervals.reindex(columns=["number", "metric", "value", *INTERVAL])
    figures = figures.merge(of_sentences, "left", ["number", "metric"], suffixes=("", "_so_far"))

    # The summary has a null where all that is known of a figure is a lower bound.
    value_so_far = figures.pop("value_so_far").where(figures.metric == SHARE_OF_BOUND)
    needed, low, high = RESTARTS_NEEDED
    if needed in summary:
        is_needed = figures.metric == needed
        was_searched = ~np.isnan(column("climb_success_rate")) & (column("best_is_certain") == 1)
        one_more = np.array([trial.settings["search.restarts"] + 1 for trial in trials])
        value_so_far[is_needed] = np.where(was_searched, one_more, np.nan)
        top = np.where(np.isnan(column(high)) & ~np.isnan(column(low)), np.inf, column(high))
        ends = np.broadcast_arrays(column(low), top, 1.0, np.inf)
        figures.loc[is_needed, INTERVAL] = np.column_stack(ends)
    is_lower_bound = figures.value.isna() & value_so_far.notna()
    return figures.assign(
        value=figures.value.fillna(value_so_far), at_least=figures.at_least | is_lower_bound
    )
