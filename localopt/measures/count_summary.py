"""A trial's counts in a few numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from localopt.measures.base import FLAG, REAL, WHOLE
from localopt.trees.counting.tally import DOUBT

PERCENTILES = {"optima_p50": 50, "optima_p70": 70, "optima_p90": 90, "optima_p99": 99, "optima_max": 100}

COLUMNS = (
    dict.fromkeys(("sentences", "exact", "estimated", "failed"), WHOLE)
    | dict.fromkeys(("mean_words", *PERCENTILES), REAL)
    | {"bound_violations": WHOLE, "no_tree": WHOLE, "median_fraction_of_bound": REAL, "growth_per_word": REAL}
    | {f"{name}_estimated": FLAG for name in PERCENTILES}
    | {"doubtful": WHOLE}
)


def summarise(sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """All columns but `sentences` and `failed`, which count what is left out here."""
    optima, n_words, is_estimate = sentences["optima"], sentences["n_words"], sentences["is_estimate"] > 0
    row: dict[str, Any] = {
        "exact": int((~is_estimate).sum()),
        "estimated": int(is_estimate.sum()),
        "bound_violations": int(sentences["breaks_bound"].sum()),
        "no_tree": int((optima == 0).sum()),
        "doubtful": int((sentences["optima_ceiling"] > DOUBT * sentences["optima_high"]).sum()),
    }
    if not len(optima):
        return row
    ends = (
        _percentiles(sentences[name], *PERCENTILES.values())
        for name in ("optima", "optima_low", "optima_high")
    )
    for name, value, low, high in zip(PERCENTILES, *ends, strict=True):
        # An exact value still rests on an estimate whose interval could move it to another rank.
        row |= {name: value, f"{name}_estimated": bool(low != high or is_estimate[optima == value].all())}
    return row | {
        "mean_words": n_words.mean(),
        "median_fraction_of_bound": _percentiles(optima / np.exp2(n_words - 1), 50)[0],
        "growth_per_word": _growth(n_words[optima > 0], np.log2(optima[optima > 0])),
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
