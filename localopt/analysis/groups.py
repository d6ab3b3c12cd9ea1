"""Groups of replicates: the trials that repeat one experiment."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from localopt.config.settings import PATH_KEYS
from localopt.store.manifest import Manifest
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


class Swept(Protocol):
    """A trial, or its record in a manifest."""

    @property
    def swept(self) -> Mapping[str, Any]: ...

    @property
    def labels(self) -> Sequence[str]: ...


def is_path(trial: Swept, name: str) -> bool:
    return name in PATH_KEYS and name not in trial.labels


def told_apart(trials: Sequence[Swept]) -> bool:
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
