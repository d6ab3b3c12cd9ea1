"""This module averages a value between 0 and 1 within bins of another quantity, for plotting.

An example is the mean UAS of sentences that are binned by their number of local optima.
"""

import numpy as np
import pandas as pd

from localopt.analysis.group_figures import over_replicates
from localopt.analysis.means import Means
from localopt.measures.base import share

_CURVE = ["group", "part"]
_POINT = [*_CURVE, "bin"]


def even_bins(rows: pd.DataFrame, n_bins: int) -> pd.Series:
    """Split the rows into `n_bins` bins of about equal size by their column `x`, and return each row's bin.

    Rows with equal `x` share a bin. `rows` may hold the data for several curves of a plot, and each curve is
    binned separately. The columns `group` and `part` together say which curve a row belongs to.
    """
    curves = rows.groupby(_CURVE, observed=True).x
    return (curves.rank(method="min") - 1) * n_bins // curves.transform("size")


def binned_shares(rows: pd.DataFrame, group_of: np.ndarray) -> pd.DataFrame:
    """Return the mean of a proportion in each bin, with a 95% interval, for plotting.

    An example is the mean UAS of sentences that are binned by their number of local optima. Trials that
    repeat one experiment, such as with different seeds, form a group and are averaged together.

    Args:
        rows: One row per sentence or word. The column `share` holds the proportion, and `weight` its weight.
            `x` is the row's x coordinate in the plot, and `bin` is its bin number. `trial_index` and `group`
            number its trial and its group. `part` names the curve to plot it in, such as "11-20" words.
        group_of: The group number of each trial.

    Returns:
        One row per plotted point, identified by `group`, `part` and `bin`. The point's coordinates are in `x`
        and `mean`, and its interval is in `low` and `high`.
    """
    # The intervals allow for variation both among the rows and among the trials of a group. A bin is left out
    # if it is empty for any trial of the group.
    by_trial = rows.groupby([*_POINT, "trial_index"], observed=True)
    numbers = by_trial.ngroup().to_numpy()
    order = np.argsort(numbers, kind="stable")
    values, weights = (rows[name].to_numpy(float)[order] for name in ("share", "weight"))
    means = Means()
    means.add(numbers[order], {"share": share(values, weights)})
    of_trials = by_trial.x.mean().reset_index().join(means.frame())
    points = over_replicates(of_trials, _POINT).join(
        of_trials.groupby(_POINT, observed=True).x.mean(), on=_POINT
    )
    return points[points.replicates == np.bincount(group_of)[points.group]]
