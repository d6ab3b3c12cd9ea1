"""This module computes each reported number for a group of replicate trials, with its 95% interval.

Such a number, like the UAS, is called a figure. Reports only format the figures that are computed here.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.analysis.decoders import decoder_figures
from localopt.analysis.groups import group_numbers
from localopt.analysis.intervals import student_quantile
from localopt.analysis.restarts import score_gap_figures
from localopt.analysis.schemas import GROUP, as_table, trial_columns
from localopt.analysis.summary import stored_intervals
from localopt.analysis.trial_figures import INTERVAL, summary_figures, summary_values
from localopt.measures.registry import MEASURES
from localopt.measures.search import RESTARTS_NEEDED
from localopt.store.manifest import GROUP_INTERVALS_SINCE, Manifest, TrialRecord
from localopt.store.tables import Tables, as_frame


def over_replicates(figures: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Average a statistic over replicate trials, and return each mean with its 95% interval.

    Rows that agree in the columns `by` are replicates. Their mean is null unless each of them has a value.
    The interval has two margins, which add in quadrature. One is Student's margin over the replicates. The
    other is the mean of their own margins over the sentences. That one does not shrink with more replicates,
    since replicates may share all their sentences.

    Args:
        figures: A row for each trial and statistic, with its `value`, its interval from `low` to `high`, its
            possible range from `least` to `most`, and perhaps the flags `estimated` and `at_least`.
        by: The columns that together name one statistic of one group of replicates.

    Returns:
        The columns `by`, and `replicates`, `mean`, `sd`, `low`, `high`, `estimated` and `at_least`.
    """
    rows = figures.reindex(columns=[*by, "value", *INTERVAL]).assign(
        estimated=figures.get("estimated", False), at_least=figures.get("at_least", False)
    )
    keys = rows.groupby(list(by), sort=False).ngroup().to_numpy()
    sizes = np.bincount(keys)

    def mean_of(values: np.ndarray | pd.Series) -> np.ndarray:
        return np.bincount(keys, np.asarray(values, float), len(sizes)) / sizes

    first = rows.iloc[np.unique(keys, return_index=True)[1]]
    mean, at_least = mean_of(rows.value), mean_of(rows.at_least == 1) > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        sd = np.sqrt(mean_of((rows.value - mean[keys]) ** 2) * sizes / (sizes - 1))
        # The last digits of SciPy's result differ among machines, and tables must not.
        margin = np.where(sizes > 1, student_quantile(sizes).round(9) * sd / np.sqrt(sizes), 0)
        low, high = mean_of(rows.low), mean_of(rows.high)
        below, above = (np.sqrt((end - mean) ** 2 + margin**2) for end in (low, high))
        low, high = np.where(margin == 0, low, mean - below), np.where(margin == 0, high, mean + above)
    least, most = rows.least.groupby(keys).min().to_numpy(), rows.most.groupby(keys).max().to_numpy()
    has_interval = ~np.isnan(below)
    return first[list(by)].assign(
        replicates=np.bincount(keys, rows.value.notna(), len(sizes)).astype(int),
        mean=mean,
        sd=np.where(at_least, np.nan, sd),
        low=np.where(has_interval, np.maximum(low, least), np.nan),
        high=np.where(has_interval, np.where(at_least, most, np.minimum(high, most)), np.nan),
        estimated=mean_of(rows.estimated == 1) > 0,
        at_least=at_least & ~np.isnan(mean),
    )


def groups_table(
    manifest: Manifest, summary: pd.DataFrame, intervals: pd.DataFrame, others: Sequence[pd.DataFrame]
) -> pa.Table:
    """Return the groups table, with a mean and an interval for each metric and group of replicate trials.

    Args:
        manifest: The run's manifest.
        summary: The run's summary table.
        intervals: The intervals of the summary's figures, as `summary_figures` takes them.
        others: The statistics that the summary lacks, such as the decoders', with a row for each trial's
            `number` and each `metric`.
    """
    numbers, n_names = group_numbers(manifest), trial_columns(manifest.trials).num_columns
    of_summary = summary_figures(manifest.trials, summary.iloc[:, n_names:], intervals)
    figures = pd.concat([of_summary, *(_with_every_replicate(other, numbers) for other in others)])
    figures = over_replicates(figures.assign(group=numbers[figures.number]), ["group", "metric"])
    figures = figures.sort_values("group", kind="stable", ignore_index=True)
    _repeat_the_ends_of_restarts_needed(figures)
    members: dict[int, list[TrialRecord]] = {}
    for number, trial in zip(numbers.tolist(), manifest.trials, strict=True):
        members.setdefault(number, []).append(trial)
    names = trial_columns([_shared_by(trials, manifest.replicates) for trials in members.values()])
    return as_table(names.drop_columns(["trial"]), figures.group.to_numpy(), dict(figures.items()), GROUP)


def _repeat_the_ends_of_restarts_needed(figures: pd.DataFrame) -> None:
    """Set each group's rows `restarts_for_99_low` and `_high` to the ends of its `restarts_for_99` interval.

    The two rows exist because the summary table has such columns. Left alone, they would hold the means of
    the trials' own ends, and disagree with the group's interval. `figures` is changed in place.
    """
    needed, *names = RESTARTS_NEEDED
    by_group = figures[figures.metric == needed].set_index("group")
    for name, end in zip(names, ("low", "high"), strict=True):
        is_end = figures.metric == name
        figures.loc[is_end, "mean"] = figures.group[is_end].map(by_group[end]).replace(np.inf, np.nan)
        figures.loc[is_end, "sd"] = np.nan


def _with_every_replicate(
    figures: pd.DataFrame, groups: np.ndarray, by: Sequence[str] = ("metric",)
) -> pd.DataFrame:
    """Return the trials' statistics, with an empty row wherever a trial lacks one that a replicate of it has.

    `groups` holds the number of each trial's group of replicates, and the columns `by` name a statistic.
    """
    trials = pd.DataFrame({"number": np.arange(len(groups)), "group": groups})
    wanted = (
        figures[list(by)].assign(group=groups[figures.number]).drop_duplicates().merge(trials, on="group")
    )
    return wanted.merge(figures, "left", ["number", *by])


def _shared_by(trials: list[TrialRecord], replicates: list[str]) -> TrialRecord:
    """Return one record that stands for a group of replicate trials, with the swept values that they share.

    The settings named in `replicates` are dropped. A value that differs among the trials, such as a path, is
    None.
    """
    swept = {
        name: value if all(other.swept[name] == value for other in trials) else None
        for name, value in trials[0].swept.items()
        if name not in replicates
    }
    return trials[0].model_copy(update={"swept": swept})


def groups_of_run(tables: Tables) -> pd.DataFrame:
    """Return a run's groups table, which has the means and intervals of each group of replicate trials.

    If an earlier release stored the run, the table is computed again from the run's other tables.
    """
    if tables.record.columns_version >= GROUP_INTERVALS_SINCE:
        return tables.frame("groups")
    others = []
    if "restarts" in tables:
        others.append(score_gap_figures(_numbered(tables, "restarts").rename(columns={"score_gap": "value"})))
    if "decoders" in tables:
        others.append(decoder_figures(_numbered(tables, "decoders")))
    return as_frame(groups_table(tables.record, tables.summary, stored_intervals(tables), others))


def groups_of_rows(metrics: np.ndarray) -> np.ndarray:
    """Return the number of the group that each row of a groups table describes, given its column `metric`.

    This relies on the rows of every group of replicate trials beginning with the same metric.
    """
    return np.asarray(np.cumsum(metrics == metrics[:1]) - 1)


def groups_as_earlier_releases_made_them(tables: Tables) -> pd.DataFrame:
    """Return a run's groups table as releases up to 0.4.0 defined it, to check one that they have stored.

    Their means left out the replicates that had no value, and their intervals were over replicates alone.
    """
    manifest, groups = tables.record, tables.frame("groups")
    values = summary_values(tables.summary.iloc[:, trial_columns(manifest.trials).num_columns :])
    values["value"] = values.value.replace(-np.inf, np.nan)
    figures = values.groupby([group_numbers(manifest)[values.number], "metric"]).agg(
        replicates=("value", "count"),
        mean=("value", "mean"),
        sd=("value", "std"),
        estimated=("estimated", "any"),
        at_least=("at_least", "any"),
    )
    margin = student_quantile(figures.replicates) * figures.sd / np.sqrt(figures.replicates)
    figures["low"] = figures["mean"] - margin
    figures["high"] = (figures["mean"] + margin).mask(figures.at_least & margin.notna(), np.inf)
    is_share = figures.index.isin([name for measure in MEASURES for name in measure.shares], "metric")
    figures.loc[is_share, ["low", "high"]] = figures.loc[is_share, ["low", "high"]].clip(0, 1)
    rows = pd.MultiIndex.from_arrays([groups_of_rows(groups.metric.to_numpy()), groups.metric])
    return groups.assign(**figures.reindex(rows).reset_index(drop=True))[rows.isin(figures.index)]


def group_curves(tables: Tables) -> pd.DataFrame:
    """Return the curves of search success and score gap against restarts, for each group of replicate trials.

    There is a row for each `group`, `length`, `restarts` and `metric`, which is "found_global" or
    "score_gap". The other columns hold the mean and its interval, as `over_replicates` returns them.
    """
    points = ["length", "restarts", "metric"]
    columns = ["number", *points, "found_global", "found_global_ci_low", "found_global_ci_high", "score_gap"]
    table = _numbered(tables, "restarts").reindex(columns=columns)
    ends = {"low": table.found_global_ci_low, "high": table.found_global_ci_high, "least": 0.0, "most": 1.0}
    found = table.assign(metric="found_global", value=table.found_global, **ends)
    curves = pd.concat([found, table.assign(metric="score_gap", value=table.score_gap)])
    curves = _with_every_replicate(curves, group_numbers(tables.record), points)
    return over_replicates(curves, ["group", *points])


def _numbered(tables: Tables, name: str) -> pd.DataFrame:
    """Read the named table, with its columns that name the trial replaced by the trial's index, `number`."""
    table, n_names = tables.frame(name), trial_columns(tables.record.trials).num_columns
    return table.iloc[:, n_names:].assign(number=pd.Index(tables.summary.trial).get_indexer(table.trial))
