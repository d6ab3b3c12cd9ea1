"""Arranging results as curves: one setting is on the x axis, and the other settings decide the line."""

import itertools
import os
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from localopt.config.settings import PATH_KEYS
from localopt.report.names import setting_words, titled, values_text
from localopt.report.results import Results
from localopt.wording import setting_text


class Axis(NamedTuple):
    """The x axis of a figure, with the lines to draw along it.

    The axis is a setting that varies within the run, or a user-defined tag of the trials, such as `epoch`.
    """

    name: str
    title: str
    ticks: list[str] | None
    """The labels for x = 0, 1 and so on if the setting's values are not numbers, or None if they are."""
    lines: dict[str, pd.Series]
    """For each line of the figure, by its name, a Series of its points' x values in increasing order.

    A point stands for a group of trials that repeat one experiment. The Series' index holds the groups'
    numbers.
    """

    @property
    def values(self) -> np.ndarray:
        """The distinct x values of all the lines, in increasing order."""
        return np.unique(np.concatenate(list(self.lines.values())))


def axes_to_draw(results: Results) -> list[Axis]:
    """Return a figure's x axis for each setting, or user-defined tag such as `epoch`, that varies in a run.

    Axes with numeric values come first. Among numeric axes, and among the rest, tags come before settings.
    """
    names = dict.fromkeys(name for group in results.groups for name in group.axes)
    labels = {name for trial in results.manifest.trials for name in trial.labels}
    axes = [axis for axis in (_axis(results, name) for name in names) if axis]
    return sorted(axes, key=lambda axis: (axis.ticks is not None, axis.name not in labels))


def _axis(results: Results, name: str) -> Axis | None:
    """Return the x axis for plotting a run's results against the setting `name`, with the lines to draw.

    Return None if that setting takes fewer than two values in the run.
    """
    groups = {number: group for number, group in enumerate(results.groups) if name in group.axes}
    values = [group.axes[name] for group in groups.values()]
    if len(set(map(repr, values))) < 2:
        return None
    title, ticks, xs = _placed(name, values)
    others = list(dict.fromkeys(other for group in groups.values() for other in group.axes if other != name))
    table = pd.DataFrame(
        [[repr(group.axes.get(other)) for other in others] for group in groups.values()], list(groups), others
    )
    x = pd.Series(xs, list(groups), float)
    dataset = pd.Series([group.dataset for group in groups.values()], list(groups))
    # If each dataset has only one value on this axis, one line joins the datasets, each as a point.
    across = bool((x.groupby(dataset).nunique() == 1).all())
    # Ignore settings that change in step with this one, as zipped ones do. Each line would have one point.
    others = [
        other
        for other in others
        if (table[other].groupby([x] if across else [dataset, x]).nunique() > 1).any()
    ]
    titles_differ = len({group.title for group in groups.values()}) >= dataset.nunique()
    names = []
    for group in groups.values():
        fixed = {other: group.axes[other] for other in others if other in group.axes}
        if across:
            names.append(values_text(fixed) or "all datasets")
        elif fixed and dataset.nunique() == 1:
            names.append(values_text(fixed) or group.title)
        else:
            names.append(titled(group.title if titles_differ else group.dataset, fixed))
    lines = x.groupby(pd.Series(names, x.index), sort=False)
    return Axis(name, title, ticks, {line: points.sort_values(kind="stable") for line, points in lines})


def _placed(name: str, values: list[Any]) -> tuple[str, list[str] | None, list[float]]:
    """Place the `values` of the setting `name` on an x axis, and return (title, tick labels, x positions).

    Numbers are placed at their own value, and the tick labels are then None. Paths that differ only in a
    number, such as epoch1.npz and epoch5.npz, are placed at that number. Other values are placed at 0, 1 and
    so on, and are labelled with their text, without any folder that all the paths share.
    """
    if all(type(value) in (int, float) for value in values):
        return setting_words(name), None, values
    texts, title = list(map(setting_text, values)), setting_words(name)
    if name in PATH_KEYS:
        start = re.sub(r"[0-9]+$", "", _shared_start(texts))
        end = re.sub(r"^[0-9]+", "", _shared_start([text[len(start) :][::-1] for text in texts])[::-1])
        middles = [text[len(start) : len(text) - len(end)] for text in texts]
        are_numbers = all(re.fullmatch(r"[0-9]{1,15}", middle) for middle in middles)
        if are_numbers and len(set(map(int, middles))) == len(set(middles)):
            return f"N in {os.path.basename(start)}N{end}", None, list(map(float, middles))
        folder = os.path.dirname(start)
        texts = [text[len(folder) :].lstrip("/") if folder else text for text in texts]
    ticks = list(dict.fromkeys(texts))
    return title, ticks, list(map(ticks.index, texts))


def _shared_start(texts: list[str]) -> str:
    agreed = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in agreed)
