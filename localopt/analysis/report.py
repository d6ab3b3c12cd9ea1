"""report.html, and the figures and tables in exports/."""

import base64
from typing import Any

import jinja2
import pandas as pd

from localopt.analysis.drawing import render, styled
from localopt.analysis.exports import as_csv, as_latex, as_markdown
from localopt.analysis.figures import draw_all
from localopt.analysis.run import CONFIG, EXPORTS, REPORT, Run, StoredTable
from localopt.analysis.sheets import Sheet, counts_sheet, interval_text, paper_sheet, sheet_of
from localopt.analysis.wording import count_text, findings, plural, printable, share_text, shortened
from localopt.atomic import write_file

_HARDEST = 10
_BRANCHES_NAMED = 5
_INPUTS_NAMED = 10
_MOST_ROWS = 50


def write_report(run: Run) -> None:
    exports, paper = run.folder / EXPORTS, paper_sheet(run.summary)
    write_file(exports / "summary.csv", as_csv(run.summary))
    write_file(exports / "summary.md", as_markdown(paper))
    write_file(exports / "summary.tex", as_latex(paper))
    figures = []
    with styled():
        for drawn in draw_all(run):
            files = render(drawn.figure)
            for suffix, content in files.items():
                write_file(exports / f"{drawn.name}.{suffix}", content)
            figures.append((drawn.title, drawn.caption, base64.b64encode(files["png"]).decode()))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("localopt.analysis", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    trials = run.manifest["trials"]
    warnings = list(dict.fromkeys(f"{t['dataset']}: {warning}" for t in trials for warning in t["warnings"]))
    page = environment.get_template("report.html.jinja").render(
        manifest=run.manifest,
        size=f"{plural(len(trials), 'trial')}, {plural(len(run.sentences), 'sentence')}",
        findings=findings(run),
        warnings=warnings[:_MOST_ROWS],
        figures=figures,
        counts=counts_sheet(run),
        paper=paper,
        hardest=_hardest(run),
        failures=_failures(run.sentences),
        load=_load(run.tasks),
        provenance=_provenance(run),
        config=_config_text(run),
    )
    write_file(run.folder / REPORT, printable(page))


def _hardest(run: Run) -> list[dict[str, Any]]:
    """With several trials, no one of them takes all the places."""
    per_trial = max(1, -(-_HARDEST // len(run.summary)))
    most = run.sentences.optima.dropna().sort_values(ascending=False, kind="stable").index
    chosen = run.sentences.trial[most].to_frame().groupby("trial").head(per_trial).index[:_HARDEST]
    sentences = run.sentences.loc[chosen]
    branches = StoredTable(run.folder, "branches").frame([("position", "in", [-1, *sentences.position])])
    entries = []
    for row in sentences.itertuples():
        own = branches[
            (branches.trial == row.trial) & (branches.position == row.position) & (branches.optima > 0)
        ]
        shares = (own.set_index("entry_word").optima / row.optima).sort_values(ascending=False, kind="stable")
        named = [
            f"word {word}: {share_text(share)}"
            for word, share in shares.head(_BRANCHES_NAMED).items()
            if word
        ]
        if len(shares) > _BRANCHES_NAMED:
            named.append(f"{len(shares) - _BRANCHES_NAMED:,} more")
        text = getattr(row, "text", None)
        entries.append(
            {
                "trial": shortened(row.trial, 120),
                "id": shortened(row.sentence_id, 120),
                "words": row.n_words,
                "optima": count_text(row.optima, row.status == "estimated"),
                "interval": interval_text(row) if row.status == "estimated" else "",
                "bound": count_text(row.bound),
                "text": shortened(text, 1500) if isinstance(text, str) else "",
                "shares": shares.head(_MOST_ROWS).tolist(),
                "branches": ", ".join(named) or "none, since the best heads have no cycle",
            }
        )
    return entries


def _config_text(run: Run) -> str:
    try:
        return (run.folder / CONFIG).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _first_rows(total: int, table: str) -> str:
    return (
        f"These are {_MOST_ROWS} of {total:,}. The rest are in {table}.parquet." if total > _MOST_ROWS else ""
    )


def _failures(sentences: pd.DataFrame) -> Sheet:
    failed = sentences[sentences.status == "failed"]
    shown = failed.head(_MOST_ROWS)
    columns = {"Trial": shown.trial, "Sentence": shown.sentence_id, "Reason": shown.error}
    texts: dict[str, Any] = {
        name: [shortened(cell, 300) for cell in cells] for name, cells in columns.items()
    }
    return sheet_of(texts, text_columns=3, note=_first_rows(len(failed), "sentences"))


def _load(tasks: pd.DataFrame) -> Sheet:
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
    return sheet_of(columns, note=_first_rows(len(workers), "tasks"))


def _provenance(run: Run) -> list[tuple[str, str]]:
    manifest = run.manifest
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
