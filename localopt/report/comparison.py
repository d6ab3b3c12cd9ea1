"""A paired comparison in words and tables, and as a page with figures and exports."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from localopt.analysis.comparison import Comparison
from localopt.analysis.intervals import LEAST_DIFFERING, LEAST_SENTENCES
from localopt.files.outputs import write_file
from localopt.report.exports import as_csv, as_latex, as_markdown
from localopt.report.pages import render
from localopt.report.text_tables import TextTable, text_table
from localopt.store.folder import EXPORTS
from localopt.wording import NOTHING, count_text, plural, shortened

PAGE = "comparison.html"
MEASURED = {
    "log2_ratio": ("log₂ ratio of optima", 1),
    "uas_difference": ("UAS, points", 100),
    "success_difference": ("Climb success, points", 100),
}
"""Each difference's title and scale."""

_MOST_LINES = 6
_MOST_ROWS = 60
_NOTE = "B against A. Brackets hold 95% intervals."
_NO_INTERVAL = (
    f"An interval needs {LEAST_SENTENCES} sentences, "
    f"of which {LEAST_DIFFERING} differ by another amount than most."
)


def verdicts(comparison: Comparison) -> list[str]:
    lines = []
    for row in comparison.pairs.head(_MOST_LINES).itertuples():
        line = f"{_names(row.trial_b, row.trial_a)}, on {plural(row.sentences, 'sentence')}: "
        line += f"fewer optima in {row.fewer:,}, as many in {row.equal:,}, more in {row.more:,}"
        line += f", undecided in {row.undecided:,}" * bool(row.undecided)
        if row.log2_ratio_low <= 0 <= row.log2_ratio_high:
            line += ". The mean shows no difference"
        elif pd.notna(row.log2_ratio_low):
            low, middle, high = sorted(
                2 ** abs(x) for x in (row.log2_ratio_low, row.log2_ratio, row.log2_ratio_high)
            )
            line += (
                f". On geometric average, {_factor(middle)} times "
                f"{'fewer' if row.log2_ratio < 0 else 'more'} ({_factor(low)} to {_factor(high)})"
            )
        elif pd.notna(row.log2_ratio):
            line += ". That is too little variation, or too few sentences, for an interval of the mean"
        lines.append(f"{line}.")
    return lines + [f"The tables have {len(comparison.pairs) - _MOST_LINES:,} more pairs."] * (
        len(comparison.pairs) > _MOST_LINES
    )


def _names(b: str, a: str) -> str:
    return (
        f"B against A in {shortened(a, 70)}" if a == b else f"{shortened(b, 70)} against {shortened(a, 70)}"
    )


def _factor(value: float) -> str:
    return f"{value:.3g}" if value < 100 else count_text(value)


def tables(comparison: Comparison) -> dict[str, TextTable]:
    """By the name of its export."""
    examples = comparison.examples
    columns: dict[str, Iterable[Any]] = _pair_columns(examples, len(comparison.pairs)) | {
        "Sentence": examples.sentence_id
    }
    if "text" in examples:
        columns["Text"] = [shortened(text, 90) for text in examples.text.fillna("")]
    text_columns = len(columns)
    columns["Words"] = examples.n_words
    for side in "ab":
        columns[f"Optima in {side.upper()}"] = map(
            count_text, examples[f"optima_{side}"], examples[f"status_{side}"] == "estimated"
        )
    lengths = _pair_columns(comparison.by_length, len(comparison.pairs)) | {
        "Words": comparison.by_length.words
    }
    return {
        "pairs": _differences(
            comparison.pairs, {"A": comparison.pairs.trial_a, "B": comparison.pairs.trial_b}
        ),
        "by_length": _differences(comparison.by_length, lengths),
        "examples": text_table(columns, text_columns),
    }


def shown_tables(comparison: Comparison, most: int = _MOST_ROWS) -> dict[str, TextTable]:
    titles = {
        "pairs": "Pairs of trials",
        "by_length": "By sentence length",
        "examples": "The sentences that differ most",
    }
    return {
        titles[name]: table.cut_to(most, f"{name}.csv, which --out writes")
        for name, table in tables(comparison).items()
        if table.rows
    }


def _pair_columns(table: pd.DataFrame, n_pairs: int) -> dict[str, Iterable[Any]]:
    return {"A": table.trial_a, "B": table.trial_b} if n_pairs > 1 else {}


def _differences(table: pd.DataFrame, names: dict[str, Iterable[Any]]) -> TextTable:
    counted = ["sentences", "fewer", "equal", "more", *["undecided"] * bool(table.undecided.any())]
    columns = names | {name.capitalize(): table[name] for name in counted}
    for name, (title, scale) in MEASURED.items():
        if name in table and table[name].notna().any():
            ends = table[[name, f"{name}_low", f"{name}_high"]].to_numpy() * scale
            columns[title] = [
                NOTHING
                if np.isnan(mean)
                else f"{mean:+.2f}" + ("" if np.isnan(low) else f" [{low:+.2f}, {high:+.2f}]")
                for mean, low, high in ends
            ]
    note = f"{_NOTE} {_NO_INTERVAL}" if table.no_interval.any() else _NOTE
    return text_table(columns, len(names), note)


def write_comparison(comparison: Comparison, title: str, folder: Path) -> Path:
    from localopt.report.figures.comparison import draw_comparison  # Only a page needs Matplotlib.
    from localopt.report.figures.style import export_figures

    exports, paper = folder / EXPORTS, tables(comparison)["pairs"]
    for name, table in comparison._asdict().items():
        write_file(exports / f"{name}.csv", as_csv(table))
    write_file(exports / "pairs.md", as_markdown(paper))
    write_file(exports / "pairs.tex", as_latex(paper))
    figures, _ = export_figures(draw_comparison(comparison), exports)
    page = render(
        "comparison.html",
        title=title,
        lines=verdicts(comparison),
        figures=figures,
        tables=shown_tables(comparison),
    )
    write_file(folder / PAGE, page)
    return folder / PAGE
