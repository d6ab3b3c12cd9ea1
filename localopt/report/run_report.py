"""report.html, and the figures and tables in exports/."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from localopt.files.outputs import write_file
from localopt.report.exports import as_csv, as_markdown
from localopt.report.figures.selection import draw_all
from localopt.report.figures.style import export_figures
from localopt.report.findings import findings
from localopt.report.hardest import drawn_sentences, hardest_entries
from localopt.report.latex_tables import as_latex
from localopt.report.pages import render
from localopt.report.results import Results
from localopt.report.sentence.layout import CAPTION
from localopt.report.summary_tables import correlations_table, counts_table, paper_table, trials_table
from localopt.report.text_tables import TextTable, text_table
from localopt.report.widths import WIDTHS
from localopt.store.folder import CONFIG, EXPORTS, PARTIAL_REPORT, REPORT
from localopt.store.tables import Tables
from localopt.wording import plural, share_text, shortened

_INPUTS_NAMED = 10
_MOST_ROWS = 50


def write_report(results: Results) -> list[Path]:
    """Write the report, and return its files, the page first. A partial run gets only a page of its own."""
    run, hardest = results.tables, hardest_entries(results)
    exports = None if run.partial else run.folder / EXPORTS
    figures, files = export_figures(draw_all(results), exports)
    if exports:
        for name, content in [
            *_exported_tables(results),
            *drawn_sentences(hardest, run.record.report_settings.width),
        ]:
            write_file(exports / name, content)
            files.append(exports / name)
    warnings = (
        f"Warning for {trial.dataset}: {text}" for trial in run.record.trials for text in trial.warnings
    )
    page = render(
        "report.html",
        title=f"{run.record.name} (partial)" if run.partial else run.record.name,
        partial=run.partial,
        size=_size_text(run),
        findings=findings(results),
        warnings=list(dict.fromkeys(warnings))[:_MOST_ROWS],
        figures=figures,
        has_counts=results.has_counts,
        has_bounds=any(kind.bound for kind in results.descriptions),
        counts=counts_table(results, results.titles).cut_to(_MOST_ROWS // 2, "summary.parquet"),
        paper=_summary_for_the_page(results).cut_to(_MOST_ROWS // 2, "exports/summary.md"),
        correlations=correlations_table(results).cut_to(_MOST_ROWS // 2, "exports/correlations.csv"),
        hardest=hardest,
        arcs_caption=CAPTION,
        failures=_failures(results),
        load=_load(run.frame("tasks")),
        provenance=_provenance(run.record.model_dump(exclude={"trials"})),
        config=_config_text(run),
    )
    path = run.folder / (PARTIAL_REPORT if run.partial else REPORT)
    write_file(path, page)
    return [path, *files]


def _exported_tables(results: Results) -> Iterator[tuple[str, str]]:
    run, paper = results.tables, paper_table(results)
    yield "summary.csv", as_csv(results.stored.summary)
    yield "summary.md", as_markdown(paper)
    yield "summary.tex", as_latex(paper, WIDTHS[run.record.report_settings.width])
    for name in ("groups", "restarts"):
        if name in run:
            yield f"{name}.csv", as_csv(run.frame(name))
    if len(results.correlations):
        yield "correlations.csv", as_csv(results.correlations.reset_index())


def _summary_for_the_page(results: Results) -> TextTable:
    """With no replicates and no titles, the rows have the trials' own names, which the commands take."""
    if results.has_replicates:
        return paper_table(results)
    restarts = [trial.settings["search.restarts"] for trial in results.manifest.trials]
    return trials_table(
        results.summary.assign(trial=results.titles), restarts, results.manifest.report_settings.columns
    )


def _size_text(run: Tables) -> str:
    trials = run.record.trials
    size = f"{plural(len(trials), 'trial')}, {plural(int(run.summary.sentences.sum()), 'sentence')}"
    return f"{size} of {sum(trial.sentences for trial in trials):,}" if run.partial else size


def _config_text(run: Tables) -> str:
    try:
        return (run.folder / CONFIG).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _first_rows(total: int, table: str) -> str:
    return (
        f"These are {_MOST_ROWS} of {total:,}. The rest are in {table}.parquet." if total > _MOST_ROWS else ""
    )


def _failures(results: Results) -> TextTable:
    failed, titles = results.failures, dict(zip(results.summary.trial, results.titles, strict=True))
    shown = failed.head(_MOST_ROWS)
    columns = {"Trial": shown.trial.map(titles), "Sentence": shown.sentence_id, "Reason": shown.error}
    texts: dict[str, Any] = {
        name: [shortened(cell, 300) for cell in cells] for name, cells in columns.items()
    }
    return text_table(texts, text_columns=3, note=_first_rows(len(failed), "sentences"))


def _load(tasks: pd.DataFrame) -> TextTable:
    workers = tasks.groupby("worker").agg(
        tasks=("task", "size"), branches=("n_branches", "sum"), seconds=("seconds", "sum")
    )
    shown = workers.nlargest(_MOST_ROWS, "seconds")
    columns = {
        "Worker": shown.index,
        "Tasks": shown.tasks,
        "Branches": shown.branches,
        "Busy seconds": [f"{seconds:,.2f}" for seconds in shown.seconds],
        "Share": map(share_text, shown.seconds / workers.seconds.sum()),
    }
    return text_table(columns, note=_first_rows(len(workers), "tasks"))


def _provenance(manifest: dict[str, Any]) -> list[tuple[str, str]]:
    facts = {
        "Started": manifest["started"],
        "Finished": manifest["finished"],
        "localopt": " at commit ".join(filter(None, [manifest["build"], manifest["localopt_commit"]])),
        "Libraries": ", ".join(
            f"{name} {v}" for name, v in manifest["versions"].items() if name != "localopt"
        ),
        "Config's commit": manifest["git_commit"],
    }
    inputs = [("Input", f"{file['path']}, SHA-256 {file['sha256'][:16]}…") for file in manifest["inputs"]]
    if len(inputs) > _INPUTS_NAMED:
        inputs[_INPUTS_NAMED:] = [("Input", f"{len(inputs) - _INPUTS_NAMED:,} more, in manifest.json")]
    return [(name, fact) for name, fact in facts.items() if fact] + inputs
