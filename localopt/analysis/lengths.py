"""This module controls for sentence length, which drives both the number of optima and the accuracy."""

import numpy as np
import pandas as pd
import scipy

BANDS = {"1-10": 10, "11-20": 20, "21-30": 30, "31-40": 40, "41+": np.inf}
"""The ranges of sentence length by which results are broken down. Each name maps to its greatest length."""

_FALSE_LINKS = 0.03
"""The significance level for testing whether the number of local optima correlates with, say, UAS.

It is the family-wise error rate over all the trials of a run.
"""


def length_bands(n_words: pd.Series) -> pd.Series:
    return pd.cut(n_words.astype(float), [0, *BANDS.values()], labels=list(BANDS))


def correlations(sentences: pd.DataFrame, column: str = "uas") -> pd.DataFrame:
    """Return, for each trial, Spearman's correlation of `column` with the sentences' numbers of local optima.

    The result's column `overall` is the plain correlation. `length_fixed` controls for length, by ranking
    each sentence only among sentences of the same length. `is_clear` says whether `length_fixed` is
    significant at the 3% level, with a Bonferroni correction for the number of trials.
    """
    judged = sentences[["trial", "n_words", "optima", column]].dropna().astype({column: float})
    overall, fixed = (_rank_sums(judged, column, strata) for strata in (["trial"], ["trial", "n_words"]))
    # If a few products dominate the sum, it is far from normally distributed. The sum of the squared
    # products is then the larger, and safer, estimate of its variance.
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
    """Return, for each trial, the sums that are needed to rank-correlate `column` with the number of optima.

    `judged` has one row per sentence. A sentence is ranked only among those that agree with it in the columns
    `strata`, such as its length. With x and y as the two centred ranks, the result's columns `xy`, `xx` and
    `yy` hold the sums of x * y, x * x and y * y.
    """
    # The result's column `variance` is the variance that `xy` would have if the ranks were shuffled within
    # each stratum.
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
    """Return each row's correlation from its sums `xy`, `xx` and `yy`, or NaN if x or y does not vary."""
    return sums.xy / np.sqrt(sums.xx * sums.yy).where(lambda spread: spread > 0)
