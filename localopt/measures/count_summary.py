"""This module summarises the numbers of local optima of many sentences, for example by percentiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from localopt import portable_math
from localopt.measures.base import FLAG, REAL, WHOLE

PERCENTILES = {"optima_p50": 50, "optima_p70": 70, "optima_p90": 90, "optima_p99": 99, "optima_max": 100}

LEAST_LENGTHS = 3
"""The fewest distinct sentence lengths needed to estimate how fast the number of local optima grows.

The estimate fits a line to log(number of local optima) against length. Fewer than three points cannot show
whether a line fits.
"""

COLUMNS = (
    dict.fromkeys(("exact", "estimated"), WHOLE)
    | dict.fromkeys(PERCENTILES, REAL)
    | {"bound_violations": WHOLE, "no_tree": WHOLE, "median_fraction_of_bound": REAL, "growth_per_word": REAL}
    | {f"{name}_estimated": FLAG for name in PERCENTILES}
    | {"multiple_optima": REAL, "at_least": WHOLE, "above_bound": WHOLE}
    | {f"{name}_at_least": FLAG for name in (*PERCENTILES, "multiple_optima")}
)
NEEDED = (
    *("optima", "optima_low", "optima_high", "bound"),
    *("is_estimate", "is_lower_bound", "breaks_bound", "is_above_line"),
)
"""The names of the per-sentence columns that are needed for statistics on the number of local optima.

`bound` is 2^(n-1) for a sentence of n words. Two columns flag a sentence with more optima than that.
`breaks_bound` is used for kinds of model where a theorem says that this is impossible. `is_above_line` is
used for all other models.
"""


def summarise(sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return statistics on the sentences' numbers of local optima, such as the median, by column name.

    `sentences` maps column names to one value per sentence. It must leave out the sentences that have an
    error in place of results.
    """
    optima, n_words = sentences["optima"], sentences["n_words"]
    is_estimate, is_lower_bound = sentences["is_estimate"] > 0, sentences["is_lower_bound"] > 0
    row: dict[str, Any] = {
        "exact": int((~is_estimate & ~is_lower_bound).sum()),
        "estimated": int(is_estimate.sum()),
        "at_least": int(is_lower_bound.sum()),
        "bound_violations": int(sentences["breaks_bound"].sum()),
        "above_bound": int(sentences["is_above_line"].sum()),
        "no_tree": int(((optima == 0) & ~is_lower_bound).sum()),
    }
    if not len(optima):
        return row
    is_on_line = (optima > 0) & (n_words < shortest_lower_bound(n_words, is_lower_bound))
    return (
        row
        | _percentile_columns(sentences, is_estimate, is_lower_bound)
        | {
            "multiple_optima": (optima > 1).mean(),
            "multiple_optima_at_least": bool((is_lower_bound & (optima <= 1)).any()),
            "median_fraction_of_bound": _certain_median(optima / sentences["bound"], is_lower_bound),
            "growth_per_word": growth(n_words[is_on_line], portable_math.log2(optima[is_on_line])),
        }
    )


def _percentile_columns(
    sentences: Mapping[str, np.ndarray], is_estimate: np.ndarray, is_lower_bound: np.ndarray
) -> dict[str, Any]:
    """Return percentiles of the sentences' numbers of local optima, keyed by names such as "optima_p50".

    The two masks mark the sentences whose number is only an estimate or a lower bound. A percentile can then
    be an estimate or a lower bound too. The result flags this under keys such as "optima_p50_estimated" and
    "optima_p50_at_least".
    """
    optima, percents, columns = sentences["optima"], list(PERCENTILES.values()), dict[str, Any]()
    values = lows = highs = _percentiles(optima, *percents)
    if is_estimate.any() or is_lower_bound.any():
        lows, highs = (_percentiles(sentences[name], *percents) for name in ("optima_low", "optima_high"))
    for name, value, low, high in zip(PERCENTILES, values, lows, highs, strict=True):
        # A percentile that falls on an exact count is still uncertain if another sentence's count is
        # uncertain enough to change which sentence has that rank.
        is_uncertain = bool(low != high or is_estimate[optima == value].all())
        columns[name] = value
        columns[f"{name}_estimated"] = is_uncertain and not is_lower_bound.any()
        columns[f"{name}_at_least"] = is_uncertain and bool(is_lower_bound.any())
    return columns


def _certain_median(values: np.ndarray, is_lower_bound: np.ndarray) -> float:
    """Return the median, or NaN if it could change because some of the values are only lower bounds."""
    (median,) = _percentiles(values, 50)
    if is_lower_bound.any() and _percentiles(np.where(is_lower_bound, np.inf, values), 50) != [median]:
        return np.nan
    return median


def _percentiles(values: np.ndarray, *percents: int) -> list[float]:
    """Return percentiles that are always among the values themselves, with no interpolation."""
    return np.percentile(values, percents, method="inverted_cdf").tolist()


def shortest_lower_bound(n_words: np.ndarray, is_lower_bound: np.ndarray) -> float:
    """Return the length of the shortest sentence whose number of local optima is only a lower bound.

    Return infinity if there is no such sentence. Callers use only shorter sentences to estimate how the
    number of optima grows with length. From this length on, only the easy sentences were fully counted, which
    would bias the estimate.
    """
    return float(n_words[is_lower_bound].astype(float).min(initial=np.inf))


def growth(n_words: np.ndarray, log2_optima: np.ndarray) -> float:
    """Return the factor by which the number of local optima grows with each added word.

    The factor is 2 ** slope, for the least-squares line of `log2_optima` against `n_words`. It is NaN if
    there are fewer than three distinct lengths.
    """
    if len(np.unique(n_words)) < LEAST_LENGTHS:
        return np.nan
    lengths = n_words - n_words.mean()
    # These are plain sums and not dot products, since BLAS may round differently from one machine or thread
    # count to the next.
    return float(2 ** ((lengths * log2_optima).sum() / np.square(lengths).sum()))
