"""Holding sentence length fixed, since it drives both the count and the accuracy."""

import numpy as np
import pandas as pd

BANDS = {"1-10": 10, "11-20": 20, "21-30": 30, "31-40": 40, "41+": np.inf}


def length_bands(n_words: pd.Series) -> pd.Series:
    return pd.cut(n_words.astype(float), [0, *BANDS.values()], labels=list(BANDS))


def correlations(sentences: pd.DataFrame) -> pd.DataFrame:
    """By trial, Spearman's correlation of `uas` with `optima`: `overall`, and with `length_fixed`.

    For the second, sentences are ranked only among those of their own length.
    """
    judged = sentences[["trial", "n_words", "optima", "uas"]].dropna()
    columns = {"sentences": judged.groupby("trial", observed=True).size()}
    for name, strata in (("overall", ["trial"]), ("length_fixed", ["trial", "n_words"])):
        groups = judged.groupby(strata, observed=True)
        # Ranks run from -1/2 to 1/2 in every stratum, so their mean is 0.
        x, y = (
            (groups[column].rank() - 0.5) / groups.uas.transform("size") - 0.5 for column in ("optima", "uas")
        )
        sums = (
            pd.DataFrame({"xy": x * y, "xx": x * x, "yy": y * y}).groupby(judged.trial, observed=True).sum()
        )
        columns[name] = sums.xy / np.sqrt(sums.xx * sums.yy).where(lambda spread: spread > 0)
    return pd.DataFrame(columns)
