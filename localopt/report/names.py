"""The names that figures and tables print for datasets, settings, groups of trials and comparisons."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from localopt.analysis.groups import Group
from localopt.config.rules import rules_of
from localopt.store.manifest import Manifest
from localopt.wording import setting_text

_SETTINGS = {
    "train_sentences": "training sentences",
    "train": "training file",
    "path": "file",
    "gold": "gold file",
    "siblings": "siblings file",
    "grandparents": "grandparents file",
    "sentences_setting": "sentences per length",
    "order_setting": "order",
    "second_order_weight": "second-order weight",
    "max_states": "budget in states",
    "max_rounds": "budget in rounds",
    "max_words": "longest sentence",
    "limit": "sentences kept",
    "forbidden_below": "lowest allowed score",
}


class _Flag(NamedTuple):
    """The words for a true-or-false setting when it is off and when it is on, and the setting's default."""

    off: str
    on: str
    default: bool


_FLAGS = {
    "projective": _Flag("any tree", "projective", default=False),
    "single_root": _Flag("any root", "single root", default=False),
    "root_moves": _Flag("root fixed", "root moves", default=True),
    "enabled": _Flag("no counts", "counts", default=True),
}


def setting_words(column: str) -> str:
    """Return the readable name of a setting or of a user-defined tag, such as "gold file" for `gold`."""
    return _SETTINGS.get(column, column.replace("_", " ") if column.isidentifier() else column)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _value_words(name: str, value: Any) -> str:
    if name in _FLAGS and isinstance(value, bool):
        return _FLAGS[name].on if value else _FLAGS[name].off
    return f"{setting_words(name)} {setting_text(value)}"


def values_text(values: Mapping[str, Any]) -> str:
    """Put settings and their values into words, such as "projective, training sentences 30".

    A true-or-false setting that has its default value is left out.
    """
    return ", ".join(
        _value_words(name, value)
        for name, value in values.items()
        if name not in _FLAGS or value is not _FLAGS[name].default
    )


def titled(title: str, values: Mapping[str, Any]) -> str:
    """Join a dataset's title and some settings into one name, such as "English, single root"."""
    return ", ".join(filter(None, [title, values_text(values)]))


def group_title(group: Group) -> str:
    return titled(group.title, group.axes)


def row_name(group: Group, manifest: Manifest) -> str:
    """Return a table row's name for a group of trials that repeat one experiment: its dataset and settings.

    The name includes "root fixed" if climbs may not change the root's single child, since such search does
    far worse.
    """
    settings = manifest.trials[group.indices[0]].settings
    is_root_fixed = settings["search.restarts"] and rules_of(settings).keeps_the_root
    return titled(group.title, group.axes | ({"root_moves": False} if is_root_fixed else {}))


def contrast_title(a: Group, b: Group) -> str:
    """Name the comparison of two groups of trials, such as "English: training sentences 3 → 30".

    What the two groups have in common is said only once.
    """
    shared = {name: value for name, value in a.axes.items() if name in b.axes and b.axes[name] == value}
    only_a, only_b = (
        {name: value for name, value in side.axes.items() if name not in shared} for side in (a, b)
    )
    if a.title != b.title or only_a.keys() != only_b.keys():
        change = f"{titled(a.title, only_a)} → {titled(b.title, only_b)}"
        return ": ".join(filter(None, [capitalised(values_text(shared)), change]))
    changes = [
        f"{_value_words(name, only_a[name])} → "
        f"{_value_words(name, value) if name in _FLAGS else setting_text(value)}"
        for name, value in only_b.items()
    ]
    return f"{titled(a.title, shared)}: {', '.join(changes) or 'A → B'}"
