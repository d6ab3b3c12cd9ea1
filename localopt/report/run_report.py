"""report.html, and the figures and tables in exports/."""

from pathlib import Path
from typing import Any

import pandas as pd

from localopt.files.outputs import write_file
from localopt.report.exports import as_csv, as_latex, as_markdown
from localopt.report.figures.selection import draw_all
from localopt.report.figures.style import export_figures
from localopt.report.findings import findings
from localopt.report.hardest import hardest_entries
from localopt.report.pages import render
from localopt.report.results import Results
from localopt.report.sentence.svg import CAPTION
from localopt.report.text_tables import TextTable, correlations_table, counts_table, paper_table, text_table
from localopt.store.folder import CONFIG, EXPORTS, PARTIAL_REPORT, REPORT
from localopt.store.tables import Tables
from localopt.wording import plural, share_text, shortened

_INPUTS_NAMED = 10
_MOST_ROWS = 50


def write_report(results: Results) -> list[Path]:
    """Returns the files, the page first. A partial run gets a page of its own, and no exports."""
    run, paper = results.tables, paper_table(results)
    trials, exports = run.record.trials, None if run.partial else run.folder / EXPORTS
    figures, files = export_figures(draw_all(results), exports)
    if exports:
        texts = {
            "summary.csv": as_csv(run.summary),
            "summary.md": as_markdown(paper),
            "summary.tex": as_latex(paper),
        }
        texts |= {"groups.csv": as_csv(run.frame("groups"))} if "groups" in run else {}
        texts |= (
            {"correlations.csv": as_csv(results.correlations.reset_index())}
            if len(results.correlations)
            else {}
        )
        for name, text in texts.items():
            write_file(exports / name, text)
            files.append(exports / name)
    warnings = list(
        dict.fromkeys(f"Warning for {trial.dataset}: {w}" for trial in trials for w in trial.warnings)
    )
    size = plural(int(run.summary.sentences.sum()), "sentence")
    page = render(
        "report.html",
        title=run.record.name + " (partial)" * run.partial,
        partial=run.partial,
        size=f"{plural(len(trials), 'trial')}, {size}"
        + f" of {sum(t.sentences for t in trials):,}" * run.partial,
        findings=findings(results),
        warnings=warnings[:_MOST_ROWS],
        figures=figures,
        counts=counts_table(results).cut_to(_MOST_ROWS // 2, "summary.parquet"),
        paper=paper.cut_to(_MOST_ROWS // 2, "exports/summary.md"),
        correlations=correlations_table(results).cut_to(_MOST_ROWS // 2, "exports/correlations.csv"),
        hardest=hardest_entries(run),
        arcs_caption=CAPTION,
        failures=_failures(results.failures),
        load=_load(run.frame("tasks")),
        provenance=_provenance(run.record.model_dump(exclude={"trials"})),
        config=_config_text(run),
    )
    write_file(path := run.folder / (PARTIAL_REPORT if run.partial else REPORT), page)
    return [path, *files]


def _config_text(run: Tables) -> str:
    try:
        return (run.folder / CONFIG).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _first_rows(total: int, table: str) -> str:
    return (
        f"These are {_MOST_ROWS} of {total:,}. The rest are in {table}.parquet." if total > _MOST_ROWS else ""
    )


def _failures(failed: pd.DataFrame) -> TextTable:
    shown = failed.head(_MOST_ROWS)
    columns = {"Trial": shown.trial, "Sentence": shown.sentence_id, "Reason": shown.error}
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
