"""A run's summary as a table for a paper, and the table that correlates UAS with the number of optima."""

from collections.abc import Iterable
from typing import Any

from localopt.report.names import capitalised, setting_words
from localopt.report.overview import FIRST_TABLE, groups_table
from localopt.report.quantities import title_of
from localopt.report.results import Results
from localopt.report.text_tables import TextTable, text_table
from localopt.wording import NOTHING, setting_text


def paper_table(results: Results) -> TextTable:
    """Build the summary table for a paper, with a row for each group of trials that repeat one experiment.

    The first columns name the dataset and each setting that varies within the run. The other columns hold the
    metrics that the config's `report.columns` chooses, or by default the main ones, such as UAS and the
    median number of optima.
    """
    chosen, groups = results.manifest.report_settings.columns or [], results.groups
    # Whatever the user chose, the table shows failed and treeless sentences, and unproved best trees.
    never_hidden = ["failed", "no_tree"]
    if any(name.startswith(("uas", "las", "found_global", "climb_success")) for name in chosen):
        never_hidden.append("best_is_certain")
    numbers = groups_table(results, [*chosen, *never_hidden] if chosen else FIRST_TABLE, chosen)
    axes = list(dict.fromkeys(name for group in groups for name in group.axes))
    headers = [capitalised(setting_words(axis)) for axis in axes]
    names = [[setting_text(group.axes.get(axis, NOTHING)) for axis in axes] for group in groups]
    has_titles = any(trial.title for trial in results.manifest.trials)
    if has_titles or not axes or len({group.dataset for group in groups}) > 1:
        headers = ["Dataset", *headers]
        names = [[group.title, *cells] for group, cells in zip(groups, names, strict=True)]
    rows = [[*cells, *row[1:]] for cells, row in zip(names, numbers.rows or [[]] * len(names), strict=True)]
    lacking = [title_of(name) for name in chosen if not groups_table(results, [name], chosen).rows]
    note = f"{numbers.note} The run has no figure for: {', '.join(lacking)}." if lacking else numbers.note
    return TextTable([*headers, *numbers.headers[1:]], rows, len(headers), note.strip())


def correlations_table(results: Results) -> TextTable:
    """Build the table of each trial's correlation between a sentence's UAS and its number of optima."""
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
    columns["Significant"] = ["yes" if is_clear else "no" for is_clear in table.is_clear]
    return text_table(
        columns,
        note="Spearman's correlation of a sentence's UAS with its number of optima. Length affects both, so "
        "“Length held fixed” compares only sentences of equal length. “Significant” says whether that "
        "correlation is too strong to be chance, allowing for the number of trials.",
    )
