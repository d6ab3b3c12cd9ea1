"""The tables that compare two trials, or two groups of trials, on the sentences that they share."""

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
"""The heading and the scale factor with which each kind of difference between two trials is printed.

For example, a difference in UAS is multiplied by 100, to be printed in percentage points.
"""

_TALLIES = {"sentences": "Sentences", "fewer": "B has fewer optima", "equal": "As many", "more": "B has more"}
_TALLIES |= {"undecided": "Undecided", "failed": "Failed", "no_tree": "No tree"}
_GOLD = {TREES: "trees differ", RELATIONS: "relations differ", UNKNOWN: "files differ", "": NOTHING}
_NO_INTERVAL = (
    f"An interval needs {LEAST_SENTENCES} sentences or more, and in at least {LEAST_DIFFERING} of them the "
    "difference must not be the commonest one."
)


def titles(comparison: Comparison) -> list[str]:
    """Return a name for each compared pair of trials or groups, such as "English: epoch 1 → 2"."""
    return [contrast_title(*sides) for sides in comparison.sides]


def _has_counts(row: Any) -> bool:
    return bool(row.fewer + row.equal + row.more + row.lower_bounds or pd.notna(row.log2_ratio))


def pairs_table(comparison: Comparison, with_tallies: bool = True) -> TextTable:
    """Build a table of the differences in accuracy, search and number of optima between compared trials.

    Each row compares two trials, or two groups of repeated trials, which the table calls A and B. With
    `with_tallies`, it also counts the sentences in which B has fewer optima than A, equally many, and more.
    """
    return _differences(comparison.pairs, {"A → B": titles(comparison)}, with_tallies)


def lengths_table(comparison: Comparison) -> TextTable:
    """Build a table of the differences between compared trials, such as in UAS, by sentence length.

    There is one row per combination of a compared pair and a range of lengths.
    """
    table = comparison.by_length
    return _differences(table, _names_if_several(comparison.sides, table) | {"Words": table.words})


def examples_table(sides: Sequence[tuple[Group, Group]], examples: pd.DataFrame) -> TextTable:
    """Build the table of the sentences whose numbers of optima differ most between two trials."""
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
    """Return {heading: cells} for a column that says which two trials each row of `table` compares.

    `sides` lists the compared pairs. If there is only one pair, the column is not needed and {} is returned.
    """
    names = [contrast_title(*pair) for pair in sides]
    return {"A → B": [names[index] for index in table.index]} if len(names) > 1 else {}


def _differences(
    table: pd.DataFrame, names: dict[str, Iterable[Any]], with_tallies: bool = True
) -> TextTable:
    """Format a `table` of differences between trials as text, with their intervals and explanatory notes.

    `names` maps a heading to the cells of each leading column, which says what the rows compare.
    """
    columns, notes = dict(names), ["Each difference is B minus A. Brackets hold 95% intervals."]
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
            f"No difference in {' or '.join(map(title_of, accuracies))} is given where “Gold” says "
            f"“{_GOLD[kind]}”: {reason}."
            for kind, (accuracies, reason) in OBSTACLES.items()
            if kind in set(table.gold_differs)
        ]
    columns |= {_TALLIES[name]: map(count_text, table[name]) for name in tallies}
    if (table.replicates > 1).any():
        notes.append("The intervals allow for the variation among both replicates and sentences.")
    if any((table[name].notna() & table[f"{name}_low"].isna()).any() for name in MEASURED if name in table):
        notes.append(_NO_INTERVAL)
    if table.lower_bounds.any():
        notes.append("The ratio of optima leaves out the sentences whose count is only a lower bound.")
    return text_table(columns, len(names), " ".join(notes))


def _with_interval(mean: float, low: float, high: float) -> str:
    if np.isnan(mean):
        return NOTHING
    return f"{mean:+.2f}" if np.isnan(low) else f"{mean:+.2f} [{low:+.2f}, {high:+.2f}]"
