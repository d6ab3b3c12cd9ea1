"""A sweep as curves: one axis at a time, with a line for each setting of the others."""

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
    name: str
    title: str
    ticks: list[str] | None
    """The names of x = 0, 1 and so on, where the values are no numbers."""
    lines: dict[str, pd.Series]
    """By name: the x of each of its groups, rising, by the group's number."""

    @property
    def values(self) -> np.ndarray:
        """Every x that some line has, rising."""
        return np.unique(np.concatenate(list(self.lines.values())))


def axes_to_draw(results: Results) -> list[Axis]:
    """Those with numbers come first, and labels before settings."""
    names = dict.fromkeys(name for group in results.groups for name in group.axes)
    labels = {name for trial in results.manifest.trials for name in trial.labels}
    axes = [axis for axis in (_axis(results, name) for name in names) if axis]
    return sorted(axes, key=lambda axis: (axis.ticks is not None, axis.name not in labels))


def _axis(results: Results, name: str) -> Axis | None:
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
    # Datasets that each have one value of a label are the points of a line, and not lines of their own.
    across = bool((x.groupby(dataset).nunique() == 1).all())
    # Settings that move in step with this one, as zipped ones do, would leave a point per line.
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
    """Paths lose what they share. If only a number is left, as of a checkpoint, that is the axis."""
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
