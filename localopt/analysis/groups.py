"""Groups of replicates: the trials that repeat one experiment, with their mean, spread and interval."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt import portable_math
from localopt.analysis.intervals import student_quantile
from localopt.analysis.schemas import GROUP, as_table, is_flag_of_another, trial_columns
from localopt.config.settings import PATH_KEYS
from localopt.measures.count_summary import PERCENTILES
from localopt.measures.registry import MEASURES
from localopt.store.manifest import Manifest, TrialRecord
from localopt.store.tables import as_frame
from localopt.wording import setting_text


def axes_of(manifest: Manifest) -> list[dict[str, Any]]:
    """For each trial, the swept values and labels that tell its experiment from others.

    A replicate is none of them. Nor is a file's path, where the other values tell the trials apart.
    """
    needs_paths = {
        dataset: not told_apart([t for t in manifest.trials if t.dataset == dataset])
        for dataset in {t.dataset for t in manifest.trials}
    }
    return [
        {
            name: value
            for name, value in trial.swept.items()
            if name not in manifest.replicates and (needs_paths[trial.dataset] or not is_path(trial, name))
        }
        for trial in manifest.trials
    ]


def is_path(trial: TrialRecord, name: str) -> bool:
    return name in PATH_KEYS and name not in trial.labels


def told_apart(trials: list[TrialRecord]) -> bool:
    """Whether one dataset's trials differ in more than their paths."""
    others = {repr([item for item in trial.swept.items() if not is_path(trial, item[0])]) for trial in trials}
    return len(others) == len(trials)


def named(dataset: str, values: dict[str, Any]) -> str:
    """The name of a trial or of a group, as the tables have it."""
    shown = ", ".join(f"{name}={setting_text(value)}" for name, value in values.items())
    return f"{dataset} ({shown})" if values else dataset


class Group(NamedTuple):
    """The trials that repeat one experiment."""

    dataset: str
    title: str
    """The dataset's title, or else its key."""
    axes: dict[str, Any]
    indices: list[int]
    """Of its trials, in the manifest and in the summary."""

    @property
    def name(self) -> str:
        return named(self.dataset, self.axes)


def groups_of(manifest: Manifest) -> list[Group]:
    groups: dict[int, Group] = {}
    numbered = zip(group_numbers(manifest).tolist(), manifest.trials, axes_of(manifest), strict=True)
    for index, (number, trial, axes) in enumerate(numbered):
        group = groups.setdefault(number, Group(trial.dataset, trial.title or trial.dataset, axes, []))
        group.indices.append(index)
    return list(groups.values())


def group_numbers(manifest: Manifest) -> np.ndarray:
    """Each trial's group. They are numbered in order of appearance."""
    keys = [
        repr((trial.dataset, axes)) for trial, axes in zip(manifest.trials, axes_of(manifest), strict=True)
    ]
    return pd.factorize(np.array(keys, object))[0]


def with_intervals(values: pd.DataFrame, by: Any) -> pd.DataFrame:
    """The mean of `value` in each group, with Student's 95% interval, which suits a few replicates."""
    groups = values.assign(at_least=values.get("at_least", False)).groupby(by, sort=False)
    grouped_values = groups["value"]
    means = grouped_values.mean()
    mean = means.to_numpy()
    sd = grouped_values.std().to_numpy()
    replicates = grouped_values.count().to_numpy()
    estimated, at_least = groups["estimated"].any().to_numpy(), groups["at_least"].any().to_numpy()
    # With single replicates it is NaN throughout, which spares most runs the time to load SciPy.
    margin = student_quantile(replicates) * sd / np.sqrt(replicates) if (replicates > 1).any() else sd
    is_unbounded = at_least & ~np.isnan(margin)  # A lower bound has no top.
    columns = {
        "replicates": replicates,
        "mean": mean,
        "sd": sd,
        "estimated": estimated,
        "at_least": at_least,
        "low": mean - margin,
        "high": np.where(is_unbounded, np.inf, mean + margin),
    }
    return pd.DataFrame(columns, index=means.index).reset_index()


def metric_values(summary: pd.DataFrame, leading: int) -> pd.DataFrame:
    """A row per trial, by its `trial_index`, and `metric`.

    Counts become logarithms, of which that of 0 is null.
    """

    def flags(name: str) -> np.ndarray:
        return (
            summary[name].to_numpy(bool, na_value=False) if name in summary else np.zeros(len(summary), bool)
        )

    def values(name: str) -> np.ndarray:
        column = summary[name].to_numpy(float, na_value=np.nan)
        return portable_math.log2(np.where(column > 0, column, np.nan)) if name in PERCENTILES else column

    names = [name for name in summary.columns[leading:] if not is_flag_of_another(name)]
    metrics = [f"log2_{name}" if name in PERCENTILES else name for name in names]
    return pd.DataFrame(
        {
            "trial_index": np.tile(np.arange(len(summary)), len(names)),
            "metric": np.repeat(metrics, len(summary)),
            "value": np.concatenate([values(name) for name in names]),
            "estimated": np.concatenate([flags(f"{name}_estimated") for name in names]),
            "at_least": np.concatenate([flags(f"{name}_at_least") for name in names]),
        }
    )


def group_statistics(manifest: Manifest, summary: pd.DataFrame) -> pd.DataFrame:
    """A row per `group`, by its number, and `metric`."""
    values = metric_values(summary, trial_columns(manifest.trials).num_columns)
    values["group"] = group_numbers(manifest)[values.trial_index]
    stats = with_intervals(values, ["group", "metric"])
    is_share = stats.metric.isin([name for measure in MEASURES for name in measure.shares]).to_numpy()
    for end in ("low", "high"):
        stats[end] = np.where(is_share, stats[end].to_numpy().clip(0, 1), stats[end])
    return stats.sort_values("group", kind="stable", ignore_index=True)


def groups_table(manifest: Manifest, summary: pa.Table) -> pa.Table:
    numbers, stats = group_numbers(manifest), group_statistics(manifest, as_frame(summary))
    members: dict[int, list[TrialRecord]] = {}
    for number, trial in zip(numbers.tolist(), manifest.trials, strict=True):
        members.setdefault(number, []).append(trial)
    first = [_shared_by(trials, manifest.replicates) for trials in members.values()]
    return as_table(
        trial_columns(first).drop_columns(["trial"]), stats.group.to_numpy(), dict(stats.items()), GROUP
    )


def _shared_by(trials: list[TrialRecord], replicates: list[str]) -> TrialRecord:
    """A record that stands for a group. A path that differs between its replicates is null."""
    swept = {
        name: value if all(other.swept[name] == value for other in trials) else None
        for name, value in trials[0].swept.items()
        if name not in replicates
    }
    return trials[0].model_copy(update={"swept": swept})
