"""The summary of one trial's counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from localopt.measures.base import FLAG, REAL, WHOLE
from localopt.trees.counts import is_doubtful

PERCENTILES = {"optima_p50": 50, "optima_p70": 70, "optima_p90": 90, "optima_p99": 99, "optima_max": 100}

COLUMNS = (
    dict.fromkeys(("sentences", "exact", "estimated", "failed"), WHOLE)
    | dict.fromkeys(("mean_words", *PERCENTILES), REAL)
    | {"bound_violations": WHOLE, "no_tree": WHOLE, "median_fraction_of_bound": REAL, "growth_per_word": REAL}
    | {f"{name}_estimated": FLAG for name in PERCENTILES}
    | {"doubtful": WHOLE}
)
NEEDED = (
    *("optima", "optima_low", "optima_high", "optima_ceiling", "fraction_of_bound"),
    *("is_estimate", "is_lower_bound", "breaks_bound", "is_above_line"),
)
"""The columns of the sentences that the summary is made from."""


def summarise(sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """All of `COLUMNS` but `sentences` and `failed`, given the sentences that did not fail."""
    optima, n_words, is_estimate = sentences["optima"], sentences["n_words"], sentences["is_estimate"] > 0
    row: dict[str, Any] = {
        "exact": int((~is_estimate).sum()),
        "estimated": int(is_estimate.sum()),
        "bound_violations": int(sentences["breaks_bound"].sum()),
        "no_tree": int((optima == 0).sum()),
        "doubtful": int(is_doubtful(sentences["optima_high"], sentences["optima_ceiling"]).sum()),
    }
    if not len(optima):
        return row
    values, lows, highs = (
        _percentiles(sentences[name], *PERCENTILES.values())
        for name in ("optima", "optima_low", "optima_high")
    )
    for name, value, low, high in zip(PERCENTILES, values, lows, highs, strict=True):
        # An exact value still rests on an estimate whose interval could move it to another rank.
        row[name] = value
        row[f"{name}_estimated"] = bool(low != high or is_estimate[optima == value].all())
    has_tree = optima > 0
    return row | {
        "mean_words": n_words.mean(),
        "median_fraction_of_bound": _percentiles(sentences["fraction_of_bound"], 50)[0],
        "growth_per_word": _growth(n_words[has_tree], np.log2(optima[has_tree])),
    }


def _percentiles(values: np.ndarray, *percents: int) -> list[float]:
    return np.percentile(values, percents, method="inverted_cdf").tolist()


def _growth(n_words: np.ndarray, logarithms: np.ndarray) -> float:
    """The factor per added word, from a least-squares line through the logarithms."""
    if not len(n_words) or n_words.min() == n_words.max():
        return np.nan
    # Plain sums, since BLAS may round differently from one machine or thread count to the next.
    lengths = n_words - n_words.mean()
    return float(2 ** ((lengths * logarithms).sum() / (lengths * lengths).sum()))
