"""Tables for people to read, as plain text cells. Each output format escapes them in its own way."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from localopt.measures.search import SHORT_SENTENCE
from localopt.report.results import Results, bounds_of, spread_out
from localopt.trees.counts import is_doubtful
from localopt.wording import ESTIMATE_MARK, NOTHING, count_text, number_text, setting_text, share_text

ESTIMATE_NOTE = f"{ESTIMATE_MARK} marks a figure that rests on an estimate."
_PAPER_PERCENTILES = ["p50", "p70", "p90"]


class TextTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The first columns, which hold text and align left."""
    note: str = ""

    def cut_to(self, most: int, rest: str) -> "TextTable":
        """`rest` says where all the rows are."""
        if len(self.rows) <= most:
            return self
        note = (
            f"{self.note} These are {most} of {len(self.rows):,} rows, evenly spread. All are in {rest}."
        ).strip()
        return self._replace(rows=[self.rows[place] for place in spread_out(len(self.rows), most)], note=note)


def text_table(columns: dict[str, Iterable[Any]], text_columns: int = 1, note: str = "") -> TextTable:
    cells = ([f"{c:,}" if isinstance(c, int) else str(c) for c in column] for column in columns.values())
    return TextTable(list(columns), [list(row) for row in zip(*cells, strict=True)], text_columns, note)


def percentile_columns(summary: pd.DataFrame, names: Sequence[str]) -> dict[str, Iterable[str]]:
    flags = {name: summary[f"optima_{name}_estimated"].fillna(False) for name in names}
    return {name: map(count_text, summary[f"optima_{name}"], flags[name]) for name in names}


def _noting_estimates(table: TextTable) -> TextTable:
    is_marked = any(ESTIMATE_MARK in cell for row in table.rows for cell in row[table.text_columns :])
    return table._replace(note=f"{table.note} {ESTIMATE_NOTE * is_marked}".strip())


def counts_table(results: Results) -> TextTable:
    """Counts against the bound."""
    summary, sentences = results.summary, results.sentences
    hardest = sentences.loc[sentences.optima.groupby(sentences.place).idxmax()].set_index("place")
    columns: dict[str, Iterable[Any]] = {"trial": summary.trial, "sentences": summary.sentences}
    columns |= {name: summary[name] for name in ("estimated", "failed") if summary[name].any()}
    columns |= percentile_columns(summary, ["p50", "p90", "max"])
    columns["its bound"] = map(
        count_text, bounds_of(results.tables, hardest.reindex(summary.index).assign(trial=summary.trial))
    )
    columns["per word"] = (number_text(value, 2) for value in summary.growth_per_word)
    return _noting_estimates(text_table(columns))


def _shares(restarts: Sequence[int]) -> dict[str, str]:
    found = (
        f"Best found in {restarts[0]:,} restart{'s' * (restarts[0] > 1)}"
        if len(restarts) == 1
        else "Best found"
    )
    return {
        "found_global_up_to_15": f"{found}, up to {SHORT_SENTENCE} words",
        "found_global_over_15": f"{found}, longer",
        "uas": "UAS",
    }


def trials_table(summary: pd.DataFrame, restarts: Sequence[int]) -> TextTable:
    """The table of Zhang, Lei, Barzilay and Jaakkola (2014). `restarts` has each trial's."""
    columns: dict[str, Iterable[Any]] = {"Trial": summary.trial, "Sentences": summary.sentences}
    columns["Mean length"] = (number_text(value, 1) for value in summary.mean_words)
    percentiles = percentile_columns(summary, _PAPER_PERCENTILES)
    columns |= {f"Optima at {name[1:]}%": cells for name, cells in percentiles.items()}
    if len(distinct := sorted(set(restarts) - {0})) > 1:
        columns["Restarts"] = restarts
    columns |= {
        title: map(share_text, summary[name]) for name, title in _shares(distinct).items() if name in summary
    }
    return _noting_estimates(text_table(columns))


def paper_table(results: Results) -> TextTable:
    """A row per group of replicates. With labels, each axis has a column of its own."""
    trials, groups = results.manifest.trials, results.groups
    restarts = [trial.settings["search.restarts"] for trial in trials]
    table = _replicates_table(results) if results.has_replicates else trials_table(results.summary, restarts)
    if not results.has_replicates and not any(trial.labels for trial in trials):
        return table
    axes = list(dict.fromkeys(name for group in groups for name in group.axes))
    names = [
        [setting_text(group.axes[axis]) if axis in group.axes else NOTHING for axis in axes]
        for group in groups
    ]
    if not axes or len({group.dataset for group in groups}) > 1:
        axes, names = (
            ["Dataset", *axes],
            [[group.dataset, *own] for group, own in zip(groups, names, strict=True)],
        )
    rows = [[*own, *row[1:]] for own, row in zip(names, table.rows, strict=True)]
    return TextTable([*axes, *table.headers[1:]], rows, len(axes), table.note)


def _replicates_table(results: Results) -> TextTable:
    def cells(metric: str, scale: float = 1) -> list[str]:
        stats = results.metric(metric)
        if stats is None:
            return [NOTHING] * len(groups)
        return [
            ESTIMATE_MARK * row.estimated
            + number_text(row.mean * scale, 1)
            + ("" if math.isnan(row.sd) else f" ± {row.sd * scale:.1f}")
            for row in stats.itertuples()
        ]

    groups, trials = results.groups, results.manifest.trials
    columns: dict[str, Iterable[Any]] = {
        "Group": [g.name for g in groups],
        "Runs": [len(g.places) for g in groups],
    }
    columns |= {f"log₂ optima at {name[1:]}%": cells(f"log2_optima_{name}") for name in _PAPER_PERCENTILES}
    if len(results.restarts()) > 1 and not any("restarts" in group.axes for group in groups):
        columns["Restarts"] = [
            "/".join(dict.fromkeys(str(trials[p].settings["search.restarts"]) for p in g.places))
            for g in groups
        ]
    columns |= {
        f"{title} (%)": cells(name, 100)
        for name, title in _shares(results.restarts()).items()
        if name in results.summary
    }
    return _noting_estimates(text_table(columns, note="Mean ± sd over the runs."))


def correlations_table(results: Results) -> TextTable:
    table = results.correlations.dropna(subset="length_fixed")
    if table.empty:
        return TextTable([], [])
    signed = {"All sentences together": table.overall, "Length held fixed": table.length_fixed}
    return text_table(
        {"Trial": table.index, "Sentences": table.sentences}
        | {n: [f"{r:+.2f}" for r in own] for n, own in signed.items()}
    )


def sentences_table(sentences: pd.DataFrame) -> TextTable:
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
        columns["95% interval"] = (
            interval_text(r.optima_low, r.optima_high) if r.status == "estimated" else NOTHING for r in rows
        )
    if is_doubtful(sentences.optima_high, sentences.optima_ceiling).any():
        columns["ceiling"] = (
            count_text(r.optima_ceiling) if r.status == "estimated" else NOTHING for r in rows
        )
    if sentences.error.notna().any():
        columns["error"] = sentences.error.fillna("")
    return text_table(columns, text_columns=2)


def interval_text(low: float, high: float) -> str:
    return f"{count_text(low)} to {count_text(high)}"
