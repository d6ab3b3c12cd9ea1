"""A paired comparison in words and in tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from localopt.analysis.comparison import Comparison
from localopt.analysis.groups import Group
from localopt.analysis.intervals import LEAST_DIFFERING, LEAST_SENTENCES
from localopt.report.names import contrast_title, group_title
from localopt.report.text_tables import TextTable, text_table, with_notes_on_marks
from localopt.wording import NOTHING, count_text, count_with_status, plural, shortened

MEASURED = {
    "log2_ratio": ("log₂ ratio of optima", 1),
    "uas_difference": ("UAS, points", 100),
    "success_difference": ("Climb success, points", 100),
}
"""Each difference's title and scale."""

_MOST_LINES = 6
_NO_INTERVAL = (
    f"An interval needs {LEAST_SENTENCES} sentences, of which {LEAST_DIFFERING} differ by another amount "
    "than most."
)


def titles(comparison: Comparison) -> list[str]:
    """A name for each contrast."""
    return [contrast_title(*sides) for sides in comparison.sides]


def conclusions(comparison: Comparison) -> Iterator[str]:
    """A few sentences for each of some contrasts.

    Those that show a clear difference are the last to be left out.
    """
    pairs = comparison.pairs
    is_clear = sum(
        (pairs[f"{name}_low"] > 0) | (pairs[f"{name}_high"] < 0) for name in MEASURED if name in pairs
    )
    chosen = np.sort(np.argsort(np.asarray(is_clear) == 0, kind="stable")[:_MOST_LINES])
    for row in pairs.iloc[chosen].itertuples():
        first, second = (shortened(group_title(side), 70) for side in comparison.sides[row.Index])
        line = f"B against A in {first}" if first == second else f"{second} against {first}"
        line += f", on {plural(row.sentences, 'sentence')}"
        if row.replicates > 1:
            line += f" and on average over {row.replicates} replicates"
        if _has_counts(row):
            line += (
                f": fewer optima in {row.fewer:,.0f}, as many in {row.equal:,.0f}, more in {row.more:,.0f}"
            )
            line += f", undecided in {row.undecided:,.0f}" if row.undecided else ""
        yield " ".join([f"{line}.", *_about_the_mean(row), *_about_the_shares(row), *_about_the_missing(row)])
    if len(pairs) > _MOST_LINES:
        yield f"The tables have {len(pairs) - _MOST_LINES:,} more."
    if len(pairs) > 1 and np.any(is_clear):
        yield f"Each interval holds by itself, so among {len(pairs):,} contrasts one may miss 0 by chance."


def _has_counts(row: Any) -> bool:
    return bool(row.fewer + row.equal + row.more + row.lower_bounds or pd.notna(row.log2_ratio))


def _about_the_mean(row: Any) -> Iterator[str]:
    if pd.isna(row.log2_ratio):
        return
    if pd.isna(row.log2_ratio_low):
        yield "That is too little variation, or too few sentences, for an interval of the mean."
        return
    left_out = (
        f", leaving out {plural(row.lower_bounds, 'sentence')} with a lower bound" if row.lower_bounds else ""
    )
    powers = np.clip([row.log2_ratio_low, row.log2_ratio, row.log2_ratio_high], -1023, 1023)
    if row.log2_ratio_low <= 0 <= row.log2_ratio_high:
        low, _, high = map(_factor, 2**powers)
        yield (
            "The data cannot tell which has more on average: "
            f"the ratio lies between {low} and {high}{left_out}."
        )
        return
    low, middle, high = map(_factor, sorted(2 ** abs(powers)))
    direction = "fewer" if row.log2_ratio < 0 else "more"
    yield f"On geometric average, {middle} times {direction} ({low} to {high}){left_out}."


def _about_the_shares(row: Any) -> Iterator[str]:
    for name, words in {"uas_difference": "UAS", "success_difference": "The climbs' success"}.items():
        mean, low, high = (100 * getattr(row, name + end, np.nan) for end in ("", "_low", "_high"))
        if low > 0 or high < 0:
            least, most = sorted((abs(low), abs(high)))
            direction = "higher" if mean > 0 else "lower"
            yield f"{words} is {abs(mean):.2f} points {direction} ({least:.2f} to {most:.2f})."


def _about_the_missing(row: Any) -> Iterator[str]:
    if row.no_tree:
        yield f"In {plural(row.no_tree, 'sentence')} one side or both have no tree."
    if row.failed:
        yield f"Another {row.failed:,} failed on one side or both."


def _factor(value: float) -> str:
    return f"{value:.3g}" if value < 100 else count_text(value)


def pairs_table(comparison: Comparison, is_narrow: bool = False) -> TextTable:
    """A row for each contrast. A narrow one has no tallies of sentences, and only two differences."""
    pairs = comparison.pairs
    if is_narrow and "uas_difference" in pairs:
        pairs = pairs.drop(columns="success_difference", errors="ignore")
    return _differences(pairs, {"A → B": titles(comparison)}, with_tallies=not is_narrow)


def lengths_table(comparison: Comparison) -> TextTable:
    table = comparison.by_length
    return _differences(
        table, _names_if_several(comparison.sides, table) | {"Words": table.words}, with_tallies=True
    )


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
    return {"A → B": [names[place] for place in table.index]} if len(names) > 1 else {}


def _differences(table: pd.DataFrame, names: dict[str, Iterable[Any]], with_tallies: bool) -> TextTable:
    columns, notes = dict(names), ["B less A, with 95% intervals."]
    tallies = ["sentences"] if with_tallies else []
    if with_tallies and any(map(_has_counts, table.itertuples())):
        tallies += ["fewer", "equal", "more", *(["undecided"] if table.undecided.any() else [])]
    tallies += [name for name in ("failed", "no_tree") if table[name].any()]
    columns |= {name.capitalize().replace("_", " "): map(count_text, table[name]) for name in tallies}
    for name, (title, scale) in MEASURED.items():
        if name in table and table[name].notna().any():
            columns[title] = [
                _with_interval(*row)
                for row in table[[name, f"{name}_low", f"{name}_high"]].to_numpy() * scale
            ]
    if (table.replicates > 1).any():
        notes.append("They allow for both the replicates and the sentences.")
    if table.no_interval.any():
        notes.append(_NO_INTERVAL)
    if table.lower_bounds.any():
        notes.append("The ratio leaves out the sentences that have only a lower bound.")
    return text_table(columns, len(names), " ".join(notes))


def _with_interval(mean: float, low: float, high: float) -> str:
    if np.isnan(mean):
        return NOTHING
    return f"{mean:+.2f}" if np.isnan(low) else f"{mean:+.2f} [{low:+.2f}, {high:+.2f}]"
