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

    Rows with equal `x` share a bin. Each pair of values in the columns `group` and `part` is one curve of a
    plot, and is binned separately.
    """
    curves = rows.groupby(_CURVE, observed=True).x
    return (curves.rank(method="min") - 1) * n_bins // curves.transform("size")


def binned_shares(rows: pd.DataFrame, group_of: np.ndarray) -> pd.DataFrame:
    """Average a value between 0 and 1, such as UAS, within bins, and return the points of curves to plot.

    Trials that repeat one experiment (replicates) form a group, and are averaged together. A bin is left out
    if it is empty for any trial of the group. The 95% intervals allow for variation among both the rows and
    the replicates.

    Args:
        rows: One row per sentence or word. `share` is the value to average, with its `weight`. `x` is the
            quantity that was binned, and `bin` the row's bin. `trial_index` and `group` say where the row
            comes from, and `part` names its curve within the group.
        group_of: The group number of each trial.

    Returns:
        One row per combination of `group`, `part` and `bin`. Its columns include the mean `x`, the `mean` of
        the values, and the interval from `low` to `high`.
    """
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
