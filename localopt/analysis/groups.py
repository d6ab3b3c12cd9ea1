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
    """Return, for each trial, the swept values and labels that tell its experiment from the run's others.

    Settings that only distinguish replicates, such as the seed, are left out. File paths are left out too, if
    the other values are enough to tell the dataset's trials apart.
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
    """A trial or its record in a manifest, either of which has swept values and the names of labels."""

    @property
    def swept(self) -> Mapping[str, Any]: ...

    @property
    def labels(self) -> Sequence[str]: ...


def is_path(trial: Swept, name: str) -> bool:
    """Return whether the swept value called `name` is a file's path, and not a label with the same name."""
    return name in PATH_KEYS and name not in trial.labels


def told_apart(trials: Sequence[Swept]) -> bool:
    """Return whether one dataset's trials all differ in a swept value or label that is not a file's path."""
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
    """The swept values and labels that these trials share, and that tell them from the run's other groups."""
    indices: list[int]
    """The positions of the group's trials in the manifest's list of trials, and so in the summary table."""

    @property
    def name(self) -> str:
        return named(self.dataset, self.axes)


def groups_of(manifest: Manifest) -> list[Group]:
    """Return a run's groups of replicate trials, in the order of each group's first trial."""
    groups: dict[int, Group] = {}
    numbered = zip(group_numbers(manifest).tolist(), manifest.trials, axes_of(manifest), strict=True)
    for index, (number, trial, axes) in enumerate(numbered):
        group = groups.setdefault(number, Group(trial.dataset, trial.title or trial.dataset, axes, []))
        group.indices.append(index)
    return list(groups.values())


def group_numbers(manifest: Manifest) -> np.ndarray:
    """Return the number of each trial's group of replicates.

    Groups are numbered from 0 as they first appear.
    """
    keys = [
        repr((trial.dataset, axes)) for trial, axes in zip(manifest.trials, axes_of(manifest), strict=True)
    ]
    return pd.factorize(np.array(keys, object))[0]
