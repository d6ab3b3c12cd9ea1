"""Shares in bins of another quantity, such as the UAS of the sentences that have similar counts."""

import numpy as np
import pandas as pd

from localopt.analysis.group_figures import over_replicates
from localopt.analysis.means import Means
from localopt.measures.base import share

_CURVE = ["group", "part"]
_POINT = [*_CURVE, "bin"]


def even_bins(rows: pd.DataFrame, n_bins: int) -> pd.Series:
    """Number the bins of `x` for each `group` and `part`. Their sizes are alike, and equal x share one."""
    curves = rows.groupby(_CURVE, observed=True).x
    return (curves.rank(method="min") - 1) * n_bins // curves.transform("size")


def binned_shares(rows: pd.DataFrame, group_of: np.ndarray) -> pd.DataFrame:
    """Give each group's share in each bin, with its 95% interval over the rows and the replicates.

    A bin that is empty for one of a group's replicates has no share, and is left out.

    Args:
        rows: A row for each sentence or word, with its `trial_index` and `group`, the `part` that names its
            curve, its `x` and `bin`, and its `share` with that share's `weight`.
        group_of: Each trial's group.

    Returns:
        A row for each `group`, `part` and `bin`, with the mean `x` and the columns of `over_replicates`.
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
