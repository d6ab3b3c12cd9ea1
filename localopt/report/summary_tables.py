"""A run's summary as a table for a paper, and its correlations."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from localopt.measures.count_summary import PERCENTILES
from localopt.measures.registry import MEASURES
from localopt.measures.search import RESTARTS_NEEDED, SHORT_SENTENCE
from localopt.report.names import capitalised, setting_words
from localopt.report.overview import restarts_text
from localopt.report.results import Results, flags_of
from localopt.report.text_tables import TextTable, text_table, with_notes_on_marks
from localopt.wording import NOTHING, count_text, mark_of, number_text, plural, setting_text, share_text

_DEFAULT_COLUMNS = {
    "page": [
        *("sentences", "mean_words", "optima_p50", "optima_p70", "optima_p90"),
        *("found_global_up_to_15", "found_global_over_15", "multiple_optima", "uas", "las"),
    ],
    "column": ["multiple_optima", "optima_p50", "climb_success_rate", "uas", "las"],
}
"""A page has the table of Zhang, Lei, Barzilay and Jaakkola (2014). A column has what matters most."""
_NEVER_HIDDEN = ("failed", "no_tree")
"""Every table has these columns, whatever was chosen, unless they are 0 throughout."""
_SAME_FOR_REPLICATES = ("sentences", "mean_words")
_HEADERS = {
    "mean_words": "Mean length",
    "optima_max": "Most optima",
    **{name: f"Optima at {percent}%" for name, percent in PERCENTILES.items() if percent < 100},
    "multiple_optima": "More than one optimum",
    "uas": "UAS",
    "las": "LAS",
    "uas_without_punctuation": "UAS, no punct.",
    "optima_mean_uas": "UAS of the optima",
    "at_least": "Lower bounds",
    "restarts_for_99": "Restarts for 99%",
    "best_is_certain": "Best tree proved",
}


def _header(column: str, restarts: Sequence[int]) -> str:
    found = f"Best found in {plural(restarts[0], 'restart')}" if len(restarts) == 1 else "Best found"
    with_restarts = {
        "found_global_up_to_15": f"{found}, up to {SHORT_SENTENCE} words",
        "found_global_over_15": f"{found}, longer",
    }
    return (_HEADERS | with_restarts).get(column, capitalised(column.replace("_", " ")))


def _is_share(column: str) -> bool:
    return any(column in measure.shares for measure in MEASURES)


def _cells(summary: pd.DataFrame, column: str) -> list[str]:
    """One column of the summary, a cell for each trial."""
    values = summary[column]
    marks = map(mark_of, flags_of(summary, f"{column}_estimated"), flags_of(summary, f"{column}_at_least"))
    if column == "restarts_for_99":
        texts = [
            restarts_text(*row) for row in summary.reindex(columns=RESTARTS_NEEDED).astype(float).to_numpy()
        ]
    elif _is_share(column):
        texts = list(map(share_text, values))
    elif column in PERCENTILES or pd.api.types.is_integer_dtype(values):
        texts = list(map(count_text, values))
    else:
        texts = [number_text(value, 1 if column == "mean_words" else 2) for value in values]
    return [mark + text for mark, text in zip(marks, texts, strict=True)]


def _mean_cells(results: Results, column: str) -> list[str]:
    """The same, a cell for each group: the mean and the standard deviation of its replicates."""
    stats = results.metric(f"log2_{column}" if column in PERCENTILES else column)
    if stats is None:
        return [NOTHING] * len(results.groups)
    scale, digits = (100 if _is_share(column) else 1), (2 if column == "growth_per_word" else 1)
    cells = []
    for row in stats.itertuples():
        spread = "" if math.isnan(row.sd) else f" ± {row.sd * scale:.{digits}f}"
        cells.append(mark_of(row.estimated, row.at_least) + number_text(row.mean * scale, digits) + spread)
    return cells


def _with_what_is_missing(summary: pd.DataFrame, chosen: Sequence[str]) -> list[str]:
    """Those of the chosen columns that the summary has, and those that say what their figures leave out."""
    present = [name for name in chosen if name in summary]
    missing = [name for name in _NEVER_HIDDEN if name in summary and summary[name].any()]
    rests_on_best_trees = any(
        name.startswith(("uas", "las", "found_global", "climb_success")) for name in present
    )
    if (
        rests_on_best_trees
        and "best_is_certain" in summary
        and summary.best_is_certain.between(0, 1, "left").any()
    ):
        missing.append("best_is_certain")
    return list(dict.fromkeys([*present, *missing]))


def trials_table(
    summary: pd.DataFrame, restarts: Sequence[int], chosen: Sequence[str] | None = None
) -> TextTable:
    """A row for each trial, under its name in the column `trial`. `restarts` has each trial's."""
    distinct = sorted(set(restarts) - {0})
    columns: dict[str, Iterable[Any]] = {"Trial": summary.trial}
    for column in _with_what_is_missing(summary, chosen or _DEFAULT_COLUMNS["page"]):
        if column.startswith("found_global") and len(distinct) > 1:
            columns["Restarts"] = restarts
        columns[_header(column, distinct)] = _cells(summary, column)
    return with_notes_on_marks(text_table(columns))


def paper_table(results: Results) -> TextTable:
    """A row for each group of replicates, with its dataset's title, and a column for each axis."""
    settings, groups = results.manifest.report_settings, results.groups
    chosen = settings.columns or _DEFAULT_COLUMNS[settings.width]
    if results.has_replicates:
        numbers = _replicates_table(
            results, settings.columns or [c for c in chosen if c not in _SAME_FOR_REPLICATES]
        )
    else:
        restarts = [trial.settings["search.restarts"] for trial in results.manifest.trials]
        numbers = trials_table(results.summary, restarts, chosen)
    axes = list(dict.fromkeys(name for group in groups for name in group.axes))
    headers = [capitalised(setting_words(axis)) for axis in axes]
    names = [[setting_text(group.axes.get(axis, NOTHING)) for axis in axes] for group in groups]
    has_titles = any(trial.title for trial in results.manifest.trials)
    if has_titles or not axes or len({group.dataset for group in groups}) > 1:
        headers = ["Dataset", *headers]
        names = [[group.title, *cells] for group, cells in zip(groups, names, strict=True)]
    rows = [[*cells, *row[1:]] for cells, row in zip(names, numbers.rows, strict=True)]
    lacking = [_header(column, []) for column in settings.columns or () if column not in results.summary]
    note = f"{numbers.note} The run did not compute: {', '.join(lacking)}." if lacking else numbers.note
    return TextTable([*headers, *numbers.headers[1:]], rows, len(headers), note.strip())


def _replicates_table(results: Results, chosen: Sequence[str]) -> TextTable:
    groups, trials, restarts = results.groups, results.manifest.trials, results.restarts()
    sizes = [len(group.indices) for group in groups]
    columns: dict[str, Iterable[Any]] = {"Group": [group.name for group in groups]}
    if len(set(sizes)) > 1:
        columns["Runs"] = sizes
    for column in _with_what_is_missing(results.summary, chosen):
        header = _header(column, restarts)
        if (
            column.startswith("found_global")
            and len(restarts) > 1
            and not any("restarts" in g.axes for g in groups)
        ):
            by_group = [
                [str(trials[index].settings["search.restarts"]) for index in group.indices]
                for group in groups
            ]
            columns["Restarts"] = ["/".join(dict.fromkeys(numbers)) for numbers in by_group]
        if column in PERCENTILES:
            header = f"log₂ {header.lower()}"
        columns[f"{header} (%)" if _is_share(column) else header] = _mean_cells(results, column)
    runs = f"{sizes[0]:,} runs" if len(set(sizes)) == 1 else "the runs"
    return with_notes_on_marks(text_table(columns, note=f"Mean ± sd over {runs}."))


def correlations_table(results: Results) -> TextTable:
    table = results.correlations.dropna(subset="length_fixed")
    if table.empty:
        return TextTable([], [])
    titles = dict(zip(results.summary.trial, results.titles, strict=True))
    columns: dict[str, Iterable[Any]] = {"Trial": table.index.map(titles), "Sentences": table.sentences}
    for header, correlations in (
        ("All sentences together", table.overall),
        ("Length held fixed", table.length_fixed),
    ):
        columns[header] = [f"{correlation:+.2f}" for correlation in correlations]
    columns["A link"] = ["is clear" if is_clear else "cannot be told" for is_clear in table.is_clear]
    return text_table(
        columns, note="Spearman's correlation of a sentence's accuracy with its number of optima."
    )
