"""Writing a run's report: the page report.html, and the figures and tables in the folder exports/."""

import functools
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from localopt.analysis.comparison import Comparison, contrasts
from localopt.errors import InputError
from localopt.files.outputs import write_file
from localopt.report.comparison_tables import pairs_table
from localopt.report.exports import as_csv, as_markdown
from localopt.report.figures.selection import draw_all
from localopt.report.figures.style import Drawn, export_figures
from localopt.report.hardest import drawn_sentences, hardest_entries, hardest_note
from localopt.report.latex_tables import as_latex
from localopt.report.overview import (
    PARTIAL,
    counts_table,
    decoders_table,
    facts,
    overview_table,
    search_table,
)
from localopt.report.pages import render
from localopt.report.provenance import Provenance
from localopt.report.results import Results, spread_out
from localopt.report.sentence.layout import CAPTION
from localopt.report.summary_tables import correlations_table, paper_table
from localopt.report.text_tables import TextTable, text_table
from localopt.report.widths import WIDTHS
from localopt.store.folder import EXPORTS, PARTIAL_REPORT, REPORT, files_made_in, remove
from localopt.wording import share_text, shortened

_MOST_ROWS = 50
_MOST_FOLDED_ROWS = 300
"""The most rows of a table in a section of the HTML report. It is large, as long tables start collapsed."""
_MOST_TRIALS_COMPARED = 200
"""The most trials that the report compares with each other.

Pairing more would take longer than the rest of the report, so that is left to `localopt compare`.
"""


def write_report(results: Results) -> list[Path]:
    """Write a run's report and exports, and return their paths, with the page first.

    An unfinished run gets no exports, and its page has another name than the final report.
    """
    run, hardest = results.tables, hardest_entries(results)
    width = run.record.report_settings.width
    figures, figure_files = export_figures(functools.partial(draw_all, results), width)
    decoders, files = decoders_table(results), []
    if not run.partial:
        exports: dict[str, bytes | str] = dict(figure_files)
        exports.update(_exported_tables(results, decoders))
        exports.update(drawn_sentences(hardest, width))
        for name, content in exports.items():
            files.append(run.folder / EXPORTS / name)
            write_file(files[-1], content)
        outdated = set(files_made_in(run.folder, EXPORTS)) - set(files)
        remove(run.folder, outdated)
    provenance = Provenance(run)
    of_inputs = dict.fromkeys(
        f"Warning for {trial.dataset}: {text}" for trial in run.record.trials for text in trial.warnings
    )
    warnings = [*(f"Warning: {text}." for text in provenance.warnings), *of_inputs][:_MOST_ROWS]
    sections = _sections(results, decoders, figures)
    page = render(
        "report.html",
        title=f"{run.record.name} (partial)" if run.partial else run.record.name,
        partial=run.partial and PARTIAL,
        overview=overview_table(results).cut_to(_MOST_ROWS, "groups.parquet"),
        facts=facts(results),
        warnings=list(map(provenance.without_folders, warnings)),
        sections=sections,
        other_figures=[figure for figure in figures if not any(figure in shown for _, _, shown in sections)],
        hardest=hardest,
        hardest_note=hardest_note(results),
        arcs_caption=CAPTION,
        failures=_failures(results, provenance),
        load=_load(run.frame("tasks")),
        provenance=provenance.facts(),
        config=provenance.config_text(),
    )
    path = run.folder / (PARTIAL_REPORT if run.partial else REPORT)
    write_file(path, page)
    return [path, *files]


def _exported_tables(results: Results, decoders: TextTable) -> Iterator[tuple[str, str]]:
    """Yield the file name and the text of each CSV, Markdown and LaTeX table for the folder exports/."""
    run, paper = results.tables, paper_table(results)
    yield "summary.csv", as_csv(results.stored.summary)
    yield "summary.md", as_markdown(paper)
    yield "summary.tex", as_latex(paper, WIDTHS[run.record.report_settings.width])
    if decoders.rows:
        yield "decoders.md", as_markdown(decoders)
        yield "decoders.tex", as_latex(decoders, WIDTHS[run.record.report_settings.width])
    yield "groups.csv", as_csv(results.groups_table)
    for name in ("restarts", "decoders"):
        if name in run:
            yield f"{name}.csv", as_csv(run.frame(name))
    if len(results.correlations):
        yield "correlations.csv", as_csv(results.correlations.reset_index())


def _sections(
    results: Results, decoders: TextTable, figures: list[Drawn]
) -> list[tuple[str, TextTable, list[Drawn]]]:
    """Return the report's sections, each as a question with the table and any figure that answer it."""
    answers = {
        "How many local optima are there?": (counts_table(results), "optima_by_length"),
        "What differs between the trials?": (_contrasts(results), "sweep_"),
        "Does search find the best tree?": (search_table(results), "restarts"),
        "Where do the errors come from?": (decoders, None),
        "Do more optima mean more errors?": (correlations_table(results), "accuracy"),
    }
    return [
        (
            question,
            table.cut_to(_MOST_FOLDED_ROWS, "the exports"),
            [figure for figure in figures if name and figure.name.startswith(name)][:1],
        )
        for question, (table, name) in answers.items()
    ]


def _contrasts(results: Results) -> TextTable:
    """Build the table of differences between a run's groups of trials, as `localopt compare` prints it.

    The table is empty if the run has only one group, too many trials, or no trials that share sentences.
    """
    if len(results.groups) == 1 or len(results.summary) > _MOST_TRIALS_COMPARED:
        return TextTable([], [])
    try:
        _, pooled = contrasts(results.stored, None, None)
    except InputError:  # The trials share no sentences.
        return TextTable([], [])
    shown = [pooled[index] for index in spread_out(len(pooled), _MOST_ROWS // 2)]
    table = pairs_table(Comparison(shown, seed=0), with_tallies=False)
    if len(shown) < len(pooled):
        return table._replace(note=f"{table.note} `localopt compare` has all {len(pooled):,} contrasts.")
    return table


def _failures(results: Results, provenance: Provenance) -> TextTable:
    failed, titles = results.failures, dict(zip(results.summary.trial, results.titles, strict=True))
    shown = failed.head(_MOST_ROWS)
    reasons = shown.error.map(provenance.without_folders)
    columns = {"Trial": shown.trial.map(titles), "Sentence": shown.sentence_id, "Reason": reasons}
    note = f"These are {len(shown)} of {len(failed):,}. The rest are in sentences.parquet."
    texts = {name: [shortened(cell, 300) for cell in cells] for name, cells in columns.items()}
    return text_table(texts, text_columns=3, note=note if len(shown) < len(failed) else "")


def _load(tasks: pd.DataFrame) -> TextTable:
    """Build a table of each worker's load: its numbers of tasks and of branches, and how long it was busy.

    A branch is one of the independent pieces into which the counting of a sentence's local optima is split.
    """
    workers = (
        tasks.groupby("worker")
        .agg(tasks=("task", "size"), branches=("n_branches", "sum"), seconds=("seconds", "sum"))
        .sort_values("seconds", ascending=False)
    )
    # Workers are numbered, since an address could reveal the author's institution. tasks.parquet has them.
    names = [f"worker {number}" if "://" in name else name for number, name in enumerate(workers.index, 1)]
    columns = {
        "Worker": names,
        "Tasks": workers.tasks,
        "Branches": workers.branches,
        "Busy seconds": [f"{seconds:,.2f}" for seconds in workers.seconds],
        "Share of time": map(share_text, workers.seconds / workers.seconds.sum()),
    }
    return text_table(columns).cut_to(_MOST_ROWS, "tasks.parquet")
