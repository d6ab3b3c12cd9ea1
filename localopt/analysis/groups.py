"""This module sorts a run's trials into groups of replicates.

Replicates are trials that repeat one experiment, for example with different seeds.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from localopt.config.settings import PATH_KEYS
from localopt.store.manifest import Manifest
from localopt.wording import setting_text


def axes_of(manifest: Manifest) -> list[dict[str, Any]]:
    """Return, for each trial, a dict that says which experiment it belongs to, such as {"epochs": 5}.

    The dict holds the settings that the run varies, and any tags that the user gave the trial. It leaves out
    settings that only mark repetitions of an experiment, such as the seed. It also leaves out file paths,
    unless they are needed to tell a dataset's trials apart.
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


class Swept(Protocol):
    """Any object that describes a trial (one input under one choice of settings) by two attributes.

    `swept` maps names to values, for the settings that the run varies and for user-defined tags such as
    epoch=3. `labels` lists which of those names are tags.
    """

    @property
    def swept(self) -> Mapping[str, Any]: ...

    @property
    def labels(self) -> Sequence[str]: ...


def is_path(trial: Swept, name: str) -> bool:
    """Return whether `name` is a setting that holds a file path, such as "gold", the gold treebank's path.

    Users can also attach their own tags to a trial, such as epoch=3. If `name` is such a tag of `trial`, the
    answer is always False.
    """
    return name in PATH_KEYS and name not in trial.labels


def told_apart(trials: Sequence[Swept]) -> bool:
    """Return whether the trials of one dataset can all be told apart without using their file paths.

    Trials are compared by the settings that the run varies, and by their user-defined tags, such as epoch=3.
    """
    others = {repr([item for item in trial.swept.items() if not is_path(trial, item[0])]) for trial in trials}
    return len(others) == len(trials)


def named(dataset: str, values: dict[str, Any]) -> str:
    """Return the name that a trial or a group of trials has in tables, such as "en (epochs=5, seed=1)"."""
    shown = ", ".join(f"{name}={setting_text(value)}" for name, value in values.items())
    return f"{dataset} ({shown})" if values else dataset


class Group(NamedTuple):
    """A group of replicates: the trials that repeat one experiment, for example with different seeds."""

    dataset: str
    title: str
    """The dataset's title for display, or its name in the config if it has no title."""
    axes: dict[str, Any]
    """The settings and user-defined tags that set this group of trials apart, such as {"epochs": 5}."""
    indices: list[int]
    """The indices of this group's trials in the run's list of trials.

    They are also row numbers in the summary table, which has one row per trial.
    """

    @property
    def name(self) -> str:
        return named(self.dataset, self.axes)


def groups_of(manifest: Manifest) -> list[Group]:
    """Group a run's trials so that each group repeats one experiment, for example with different seeds.

    The groups are returned in the order of their first trials.
    """
    groups: dict[int, Group] = {}
    numbered = zip(group_numbers(manifest).tolist(), manifest.trials, axes_of(manifest), strict=True)
    for index, (number, trial, axes) in enumerate(numbered):
        group = groups.setdefault(number, Group(trial.dataset, trial.title or trial.dataset, axes, []))
        group.indices.append(index)
    return list(groups.values())


def group_numbers(manifest: Manifest) -> np.ndarray:
    """Return a group number for each trial of a run, counting from 0 in order of first appearance.

    Trials share a group if they repeat one experiment, for example with different seeds.
    """
    keys = [
        repr((trial.dataset, axes)) for trial, axes in zip(manifest.trials, axes_of(manifest), strict=True)
    ]
    return pd.factorize(np.array(keys, object))[0]
