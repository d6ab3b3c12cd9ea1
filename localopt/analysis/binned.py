"""This module averages a share within bins of another quantity, such as UAS within bins of the count."""

import numpy as np
import pandas as pd

from localopt.analysis.group_figures import over_replicates
from localopt.analysis.means import Means
from localopt.measures.base import share

_CURVE = ["group", "part"]
_POINT = [*_CURVE, "bin"]


def even_bins(rows: pd.DataFrame, n_bins: int) -> pd.Series:
    """Return a bin number for each row, by its `x`, so that the bins hold about equally many rows.

    Each curve, which the columns `group` and `part` identify, is binned separately. Rows with equal `x` share
    a bin.
    """
    curves = rows.groupby(_CURVE, observed=True).x
    return (curves.rank(method="min") - 1) * n_bins // curves.transform("size")


def binned_shares(rows: pd.DataFrame, group_of: np.ndarray) -> pd.DataFrame:
    """Return the mean of a share, such as UAS, in each bin for each group of replicate trials.

    Each mean has a 95% interval that allows for variation among both the rows and the replicates. A bin that
    is empty for one of a group's replicates is left out.

    Args:
        rows: A row for each sentence or word, with its `trial_index` and `group`, the `part` that names its
            curve, its `x` and `bin`, and its `share` with that share's `weight`.
        group_of: The number of each trial's group of replicates.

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
