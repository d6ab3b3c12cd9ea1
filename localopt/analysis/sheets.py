"""Tables for people to read, as plain text cells. Each output format escapes them in its own way."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from localopt.analysis.aggregate import SHORT_SENTENCE
from localopt.analysis.run import Run
from localopt.analysis.wording import ESTIMATE_MARK, NOTHING, count_text, number_text, share_text

ESTIMATE_NOTE = f"{ESTIMATE_MARK} marks a figure that rests on an estimate."


class Sheet(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The first columns, which hold text and align left."""
    note: str = ""


def sheet_of(columns: dict[str, Iterable[Any]], text_columns: int = 1, note: str = "") -> Sheet:
    cells = ([f"{c:,}" if isinstance(c, int) else str(c) for c in column] for column in columns.values())
    return Sheet(list(columns), [list(row) for row in zip(*cells, strict=True)], text_columns, note)


def percentile_columns(summary: pd.DataFrame, names: Sequence[str]) -> dict[str, Iterable[str]]:
    flags = {name: summary[f"optima_{name}_estimated"].fillna(False) for name in names}
    return {name: map(count_text, summary[f"optima_{name}"], flags[name]) for name in names}


def estimate_note(summary: pd.DataFrame) -> str:
    return ESTIMATE_NOTE if summary.estimated.any() else ""


def counts_sheet(run: Run) -> Sheet:
    """Counts against the bound."""
    summary, counted = run.summary, run.sentences[["trial", "optima", "bound"]].dropna()
    hardest = counted.loc[counted.groupby("trial").optima.idxmax()].set_index("trial")
    columns: dict[str, Iterable[Any]] = {"trial": summary.trial, "sentences": summary.sentences}
    columns |= {name: summary[name] for name in ("estimated", "failed") if summary[name].any()}
    columns |= percentile_columns(summary, ["p50", "p90", "max"])
    columns["its bound"] = map(count_text, summary.trial.map(hardest.bound))
    columns["per word"] = (number_text(value, 2) for value in summary.growth_per_word)
    return sheet_of(columns, note=estimate_note(summary))


def paper_sheet(summary: pd.DataFrame) -> Sheet:
    """The table of Zhang, Lei, Barzilay and Jaakkola (2014), for these trials."""
    columns: dict[str, Iterable[Any]] = {"Trial": summary.trial, "Sentences": summary.sentences}
    columns["Mean length"] = (number_text(value, 1) for value in summary.mean_words)
    percentiles = percentile_columns(summary, ["p50", "p70", "p90"])
    columns |= {f"Optima at {name[1:]}%": cells for name, cells in percentiles.items()}
    shares = {
        "found_global_up_to_15": f"Best found, up to {SHORT_SENTENCE} words",
        "found_global_over_15": "Best found, longer",
        "uas": "UAS",
    }
    columns |= {title: map(share_text, summary[name]) for name, title in shares.items() if name in summary}
    return sheet_of(columns, note=estimate_note(summary))


def sentences_sheet(sentences: pd.DataFrame) -> Sheet:
    rows = list(sentences.itertuples())
    columns: dict[str, Iterable[Any]] = {
        "sentence_id": sentences.sentence_id,
        "status": sentences.status,
        "n_words": map(count_text, sentences.n_words),
        "optima": (r.optima_exact if r.status == "exact" else count_text(r.optima, True) for r in rows),
        "bound": map(count_text, sentences.bound),
        "n_branches": map(count_text, sentences.n_branches),
    }
    if (sentences.status == "estimated").any():
        columns["95% interval"] = map(interval_text, rows)
    if sentences.error.notna().any():
        columns["error"] = sentences.error.fillna("")
    return sheet_of(columns, text_columns=2)


def interval_text(row: Any) -> str:
    return (
        f"{count_text(row.optima_low)} to {count_text(row.optima_high)}"
        if row.status == "estimated"
        else NOTHING
    )
