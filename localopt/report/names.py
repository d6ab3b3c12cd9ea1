"""What figures and tables call a dataset, a setting, a group and a contrast."""

from collections.abc import Mapping
from typing import Any

from localopt.analysis.groups import Group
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


def setting_words(column: str) -> str:
    """A swept setting or a label, in words."""
    return _SETTINGS.get(column, column.replace("_", " ") if column.isidentifier() else column)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def values_text(values: Mapping[str, Any]) -> str:
    """Such as "training sentences 30, seed 0"."""
    return ", ".join(f"{setting_words(name)} {setting_text(value)}" for name, value in values.items())


def titled(title: str, values: Mapping[str, Any]) -> str:
    return f"{title} ({values_text(values)})" if values else title


def group_title(group: Group) -> str:
    return titled(group.title, group.axes)


def contrast_title(a: Group, b: Group) -> str:
    """From A to B, with what the two share said only once."""
    shared = {name: value for name, value in a.axes.items() if name in b.axes and b.axes[name] == value}
    own_a, own_b = (
        {name: value for name, value in side.axes.items() if name not in shared} for side in (a, b)
    )
    if a.title == b.title and own_a.keys() == own_b.keys():
        changes = [
            f"{setting_words(name)} {setting_text(own_a[name])} → {setting_text(own_b[name])}"
            for name in own_a
        ]
        return f"{titled(a.title, shared)}: {', '.join(changes) or 'A → B'}"
    return titled(f"{titled(a.title, own_a)} → {titled(b.title, own_b)}", shared)
