"""Holding sentence length fixed, since it drives both the count and the accuracy."""

import numpy as np
import pandas as pd
import scipy

BANDS = {"1-10": 10, "11-20": 20, "21-30": 30, "31-40": 40, "41+": np.inf}

_FALSE_LINKS = 0.03


def length_bands(n_words: pd.Series) -> pd.Series:
    return pd.cut(n_words.astype(float), [0, *BANDS.values()], labels=list(BANDS))


def correlations(sentences: pd.DataFrame, column: str = "uas") -> pd.DataFrame:
    """By trial, Spearman's correlation of a column with `optima`: `overall`, and with `length_fixed`.

    For the second, sentences are ranked only among those of their own length. It `is_clear` if chance would
    give so strong a one to any of the trials in fewer than 3% of runs.
    """
    judged = sentences[["trial", "n_words", "optima", column]].dropna().astype({column: float})
    overall, fixed = (_rank_sums(judged, column, strata) for strata in (["trial"], ["trial", "n_words"]))
    # Where a few products make up the sum, it is far from normal, and their own squares then rule.
    error = np.sqrt(np.maximum(fixed.variance, fixed.squared_products))
    threshold = -scipy.special.ndtri(_FALSE_LINKS / 2 / max(len(fixed), 1))
    return pd.DataFrame(
        {
            "sentences": judged.groupby("trial", observed=True).size(),
            "overall": _correlation(overall),
            "length_fixed": _correlation(fixed),
            "is_clear": fixed.xy.abs() > threshold * error,
        }
    )


def _rank_sums(judged: pd.DataFrame, column: str, strata: list[str]) -> pd.DataFrame:
    """By trial, sums over the sentences' ranks. `variance` is that of `xy` if each stratum is shuffled."""
    groups = judged.groupby(strata, observed=True)
    # Ranks run from -1/2 to 1/2 in every stratum, so their mean is 0.
    x, y = (
        (groups[name].rank() - 0.5) / groups.optima.transform("size") - 0.5 for name in ("optima", column)
    )
    products = pd.DataFrame({"xy": x * y, "xx": x * x, "yy": y * y, "squared_products": (x * y) ** 2, "n": 1})
    sums = products.groupby([judged[name] for name in strata], observed=True).sum()
    sums["variance"] = sums.xx * sums.yy / (sums.n - 1).clip(lower=1)
    return sums.groupby(level="trial", observed=True).sum()


def _correlation(sums: pd.DataFrame) -> pd.Series:
    return sums.xy / np.sqrt(sums.xx * sums.yy).where(lambda spread: spread > 0)
