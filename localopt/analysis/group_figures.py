"""This module averages statistics, such as UAS, over replicate trials, and gives them 95% intervals.

Replicates are trials that repeat one experiment, for example with different seeds. In the code, a statistic
is called a figure. Reports only format the numbers that are computed here.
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
    """Average statistics over replicate trials, and return each mean with its 95% interval.

    Replicates are trials that repeat one experiment, for example with different seeds. The interval allows
    for variation both among the replicates and among the sentences. The mean is NaN if any replicate lacks a
    value.

    Args:
        figures: One row per pair of trial and statistic. It has a `value`, an interval from `low` to `high`,
            and a possible range from `least` to `most`. The optional flags `estimated` and `at_least` mark a
            value as an estimate or a lower bound.
        by: The columns to group by. Rows that agree in them are averaged together.

    Returns:
        One row per mean. Its columns are those in `by`, `mean`, `sd`, `low`, `high`, `estimated` and
        `at_least`. One more column, `replicates`, says how many trials had a value.
    """
    # The interval combines two margins, as the root of the sum of their squares. The first is Student's t
    # margin over the replicates. The second is the mean margin of the replicates' own intervals. It does not
    # shrink with more replicates, since they may all use the same sentences.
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
    """Return each statistic's mean over the repetitions of each experiment, with a 95% interval.

    Repetitions are trials that differ only in, say, their seed.

    Args:
        manifest: The description of the run and its trials.
        summary: One row per trial, with a column for each statistic, such as `uas`.
        intervals: Each trial's intervals for those statistics. The columns are `number` (the trial's index),
            `metric` (the statistic's name), `low` and `high`.
        others: Tables of further statistics, such as each decoder's UAS. Their columns include `number`,
            `metric`, `value`, `low` and `high`.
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
    """Make the rows "restarts_for_99_low" and "restarts_for_99_high" match the interval of "restarts_for_99".

    "restarts_for_99" is the number of restarts that finds the best tree in 99% of sentences. `figures` has
    one row per statistic for each experiment, and is changed in place.
    """
    # The two rows arrive as means of the single trials' interval ends. Those would disagree with the interval
    # that was computed for the whole group of trials.
    needed, *names = RESTARTS_NEEDED
    by_group = figures[figures.metric == needed].set_index("group")
    for name, end in zip(names, ("low", "high"), strict=True):
        is_end = figures.metric == name
        figures.loc[is_end, "mean"] = figures.group[is_end].map(by_group[end]).replace(np.inf, np.nan)
        figures.loc[is_end, "sd"] = np.nan


def _with_every_replicate(
    figures: pd.DataFrame, groups: np.ndarray, by: Sequence[str] = ("metric",)
) -> pd.DataFrame:
    """Pad a table of statistics with NaN rows, so that all the trials of a group have the same statistics.

    `figures` has one row per pair of trial and statistic, and its columns `by` name the statistic. `groups`
    holds each trial's group number. A group holds trials that repeat one experiment.
    """
    trials = pd.DataFrame({"number": np.arange(len(groups)), "group": groups})
    wanted = (
        figures[list(by)].assign(group=groups[figures.number]).drop_duplicates().merge(trials, on="group")
    )
    return wanted.merge(figures, "left", ["number", *by])


def _shared_by(trials: list[TrialRecord], replicates: list[str]) -> TrialRecord:
    """Return one trial record that holds what `trials`, the repetitions of one experiment, have in common.

    `replicates` names the settings that mark a repetition, such as "seed". They are dropped from the record's
    list of varied settings. Any other varied setting that differs among the trials is set to None.
    """
    swept = {
        name: value if all(other.swept[name] == value for other in trials) else None
        for name, value in trials[0].swept.items()
        if name not in replicates
    }
    return trials[0].model_copy(update={"swept": swept})


def groups_of_run(tables: Tables) -> pd.DataFrame:
    """Return a run's table of statistics, such as UAS, averaged over the repetitions of each experiment.

    Each mean has a 95% interval. The table is normally read from the run's folder. If an older release of
    localopt wrote the run, it is recomputed from the run's other tables.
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
    """Split a column of statistic names into consecutive blocks, and return each row's block number.

    A new block begins wherever the first name in `metrics` occurs again. For example, ["uas", "las", "uas",
    "las"] gives [0, 0, 1, 1].
    """
    return np.asarray(np.cumsum(metrics == metrics[:1]) - 1)


def groups_as_earlier_releases_made_them(tables: Tables) -> pd.DataFrame:
    """Recompute a run's table of means over repeats of each experiment, as releases up to 0.4.0 did.

    Those releases skipped a repeat that had no value, and their intervals ignored the variation among
    sentences. The result is for checking a table that such a release stored.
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
    """Return curves of how hill climbing improves with restarts, averaged over repeats of each experiment.

    A row is identified by its `group` of repeated trials, its range of sentence lengths (`length`), its
    number of `restarts`, and its `metric`. The metric is "found_global" (how often the best tree is found) or
    "score_gap" (how far the search scores below that tree). The value is in `mean`, and its 95% interval in
    `low` and `high`.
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
    """Read a run's table `name`, and identify each row's trial by its index, in a new column `number`.

    The leading columns, which hold the trial's dataset, name and settings, are dropped.
    """
    table, n_names = tables.frame(name), trial_columns(tables.record.trials).num_columns
    return table.iloc[:, n_names:].assign(number=pd.Index(tables.summary.trial).get_indexer(table.trial))
