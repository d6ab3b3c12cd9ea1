"""A paired comparison in tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from localopt.analysis.annotation import OBSTACLES, RELATIONS, TREES, UNKNOWN
from localopt.analysis.comparison import Comparison
from localopt.analysis.groups import Group
from localopt.analysis.intervals import LEAST_DIFFERING, LEAST_SENTENCES
from localopt.report.names import contrast_title
from localopt.report.quantities import title_of
from localopt.report.text_tables import TextTable, text_table, with_notes_on_marks
from localopt.wording import NOTHING, count_text, count_with_status, shortened

MEASURED = {
    "log2_ratio": ("log₂ ratio of optima", 1),
    "uas_difference": (f"{title_of('uas')}, points", 100),
    "las_difference": (f"{title_of('las')}, points", 100),
    "success_difference": (f"{title_of('climb_success_rate')}, points", 100),
}
"""Each difference's title and scale."""

_TALLIES = {"sentences": "Sentences", "fewer": "Fewer optima", "equal": "As many", "more": "More optima"}
_TALLIES |= {"undecided": "Undecided", "failed": "Failed", "no_tree": "No tree"}
_GOLD = {TREES: "other trees", RELATIONS: "other relations", UNKNOWN: "other files", "": NOTHING}
_NO_INTERVAL = (
    f"An interval needs {LEAST_SENTENCES} sentences, of which {LEAST_DIFFERING} differ by another amount "
    "than most."
)


def titles(comparison: Comparison) -> list[str]:
    """A name for each contrast."""
    return [contrast_title(*sides) for sides in comparison.sides]


def _has_counts(row: Any) -> bool:
    return bool(row.fewer + row.equal + row.more + row.lower_bounds or pd.notna(row.log2_ratio))


def pairs_table(comparison: Comparison, with_tallies: bool = True) -> TextTable:
    """A row for each contrast. The tallies say how many sentences have fewer optima, as many and more."""
    return _differences(comparison.pairs, {"A → B": titles(comparison)}, with_tallies)


def lengths_table(comparison: Comparison) -> TextTable:
    table = comparison.by_length
    return _differences(table, _names_if_several(comparison.sides, table) | {"Words": table.words})


def examples_table(sides: Sequence[tuple[Group, Group]], examples: pd.DataFrame) -> TextTable:
    columns = _names_if_several(sides, examples) | {"Sentence": examples.sentence_id}
    if "text" in examples:
        columns["Text"] = [shortened(text, 90) for text in examples.text.fillna("")]
    text_columns = len(columns)
    columns["Words"] = examples.n_words
    for side in "ab":
        columns[f"Optima in {side.upper()}"] = map(
            count_with_status, examples[f"optima_{side}"], examples[f"status_{side}"]
        )
    return with_notes_on_marks(text_table(columns, text_columns))


def _names_if_several(sides: Sequence[tuple[Group, Group]], table: pd.DataFrame) -> dict[str, Iterable[Any]]:
    names = [contrast_title(*pair) for pair in sides]
    return {"A → B": [names[index] for index in table.index]} if len(names) > 1 else {}


def _differences(
    table: pd.DataFrame, names: dict[str, Iterable[Any]], with_tallies: bool = True
) -> TextTable:
    columns, notes = dict(names), ["B minus A, with 95% intervals."]
    tallies = ["sentences"]
    if with_tallies and any(map(_has_counts, table.itertuples())):
        tallies += ["fewer", "equal", "more", *(["undecided"] if table.undecided.any() else [])]
    tallies += [name for name in ("failed", "no_tree") if table[name].any()]
    for name, (title, scale) in MEASURED.items():
        if name in table and table[name].notna().any():
            columns[title] = [
                _with_interval(*row)
                for row in table[[name, f"{name}_low", f"{name}_high"]].to_numpy() * scale
            ]
    if table.gold_differs.any():
        columns["Gold"] = table.gold_differs.map(_GOLD)
        notes += [
            f"No difference of {' or '.join(map(title_of, accuracies))} is given where “Gold” says "
            f"“{_GOLD[kind]}”: {reason}."
            for kind, (accuracies, reason) in OBSTACLES.items()
            if kind in set(table.gold_differs)
        ]
    columns |= {_TALLIES[name]: map(count_text, table[name]) for name in tallies}
    if (table.replicates > 1).any():
        notes.append("The intervals allow for both the replicates and the sentences.")
    if any((table[name].notna() & table[f"{name}_low"].isna()).any() for name in MEASURED if name in table):
        notes.append(_NO_INTERVAL)
    if table.lower_bounds.any():
        notes.append("The ratio leaves out the sentences that have only a lower bound.")
    return text_table(columns, len(names), " ".join(notes))


def _with_interval(mean: float, low: float, high: float) -> str:
    if np.isnan(mean):
        return NOTHING
    return f"{mean:+.2f}" if np.isnan(low) else f"{mean:+.2f} [{low:+.2f}, {high:+.2f}]"
