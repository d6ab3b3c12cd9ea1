"""What each quantity is called in every table and figure, and how a value with its interval is written."""

import math
from collections.abc import Callable
from typing import Any

from localopt.analysis.restarts import GAP_LEFT, GAP_OF_ONE_CLIMB
from localopt.measures.count_summary import PERCENTILES
from localopt.measures.registry import MEASURES
from localopt.measures.search import RESTARTS_NEEDED, SHORT_SENTENCE
from localopt.report.descriptions import THE_THEOREM
from localopt.report.text_tables import with_interval
from localopt.wording import LEAST_PERCENTAGE, NOTHING, count_text, mark_of, number_text, share_text

_TITLES = {
    "mean_words": "Mean length",
    "uas": "UAS",
    "las": "LAS",
    "uas_without_punctuation": "UAS without punctuation",
    "optima_mean_uas": "UAS of the optima",
    "climb_success_rate": "One climb finds the best",
    "restarts_for_99": "Restarts for 99%",
    "found_global": "Best tree found",
    "found_global_up_to_15": f"Best tree found, up to {SHORT_SENTENCE} words",
    "found_global_over_15": f"Best tree found, over {SHORT_SENTENCE} words",
    "optima_found": "Optima reached",
    "score_gap": "Score gap",
    GAP_OF_ONE_CLIMB: "Score gap of one climb",
    GAP_LEFT: "Score gap after all restarts",
    "best_is_certain": "Best tree proved",
    "multiple_optima": "More than one optimum",
    **{
        name: f"Optima at the {percent}th percentile"
        for name, percent in PERCENTILES.items()
        if 50 < percent < 100
    },
    "optima": "Local optima",
    "optima_p50": "Median optima",
    "optima_max": "Most optima",
    "median_fraction_of_bound": "Median share of the bound",
    "estimated": "Estimates",
    "at_least": "Lower bounds",
    "above_bound": f"Above {THE_THEOREM}",
    "is_tree": "Is a tree",
    "agreement": "Agreement on the head",
    "wrong_heads": "Words whose head is wrong",
    "uas_gap": "UAS gap to the best tree, points",
}


def title_of(metric: str, is_proved: bool = True) -> str:
    """Return the heading of a metric for a table or a figure, such as "Median optima" for "optima_p50".

    `is_proved` says whether the best trees found are proved to be the highest-scoring. If not, the climbs'
    success rate is headed "Climbs that agree", since the tree that they reach may not be the best.
    """
    if metric == "climb_success_rate" and not is_proved:
        return "Climbs that agree"
    name = metric.removeprefix("log2_")
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def figure_text(metric: str, figure: Any) -> str:
    """Format a metric's mean and 95% interval, such as "81.3% [80.2, 82.3]".

    `figure` has the fields `mean`, `low` and `high`, and the flags `estimated` and `at_least` (a lower
    bound). An uninformative interval is left out, such as 0% to 100%, or "5 or more" after "≥5".
    """
    if math.isnan(figure.mean):
        return NOTHING
    as_text, least, most = _format_of(metric, figure.mean, round)
    as_bound = _format_of(metric, figure.mean, math.floor)[0]
    value = mark_of(figure.estimated, figure.at_least) + (as_bound if figure.at_least else as_text)(
        figure.mean
    )
    if math.isnan(figure.low):
        return value
    low = as_bound(figure.low)
    known_without_it = as_bound(figure.mean if figure.at_least else least)
    if figure.high >= most and (figure.low <= least or low in (as_bound(least), known_without_it)):
        return value
    high = _format_of(metric, figure.mean, math.ceil)[0](figure.high) if figure.high < math.inf else None
    return with_interval(value, low, high)


def _format_of(
    metric: str, value: float, rounding: Callable[[float], int]
) -> tuple[Callable[[float], str], float, float]:
    """Return a function that formats a metric's values, and the lowest and highest value it can take.

    Args:
        metric: The metric's name in the groups table.
        value: The mean to be printed. It decides the notation, so that its interval is written the same way.
        rounding: Rounds counts and tiny shares. With floor or ceil, an interval's end is rounded outward.
    """

    def as_count(count: float) -> str:
        return count_text(rounding(round(count, 6)))

    def as_percentage(share: float) -> str:
        is_tiny = share < LEAST_PERCENTAGE
        return share_text(rounding(share / LEAST_PERCENTAGE) * LEAST_PERCENTAGE if is_tiny else share)

    if metric.startswith("log2_"):
        return lambda power: as_count(2 ** min(power, 1023)), 0, math.inf
    if any(metric in measure.shares for measure in MEASURES):
        if 0 < value < LEAST_PERCENTAGE:
            return lambda share: f"1/{count_text(1 / share)}" if 0 < share < 1 else f"{share:g}", 0, 1
        return as_percentage, 0, 1
    if metric == "uas_gap":
        return lambda gap: f"{100 * gap:+.2f}", -1, 1
    if metric in (GAP_OF_ONE_CLIMB, GAP_LEFT):
        return lambda gap: f"{float(f'{round(gap, 9):.3g}'):g}", 0, math.inf
    if metric in RESTARTS_NEEDED:
        return as_count, 1, math.inf
    return _plain_text, 1 if metric in ("mean_words", "optima_found") else 0, math.inf


def _plain_text(value: float) -> str:
    """Format a number as a whole number if it is one, and otherwise with one or two decimals.

    Decimals are kept so that a small mean, such as one failed sentence over five seeds, is not printed as 0.
    """
    return count_text(value) if float(value).is_integer() else number_text(value, 2 if value < 10 else 1)
