"""The report's hardest sentences, and their drawings for a paper."""

import contextlib
import json
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from localopt.analysis.lookup import hardest_sentences
from localopt.report.descriptions import Description
from localopt.report.figures.sentences import sentences_pdf
from localopt.report.results import Results
from localopt.report.sentence.layout import Disputes
from localopt.report.sentence.saving import drawing_file, lines_for_print
from localopt.report.sentence.svg import svg_for_screen
from localopt.report.sentence.words import branches_sentence
from localopt.report.text_tables import interval_text
from localopt.store.folder import HARDEST
from localopt.store.tables import Tables
from localopt.trees.counts import ESTIMATED
from localopt.wording import count_text, count_with_status, shortened

_BRANCHES_DRAWN = 50
_SAMPLING_NOTES = {
    "approximate": "The drawing's sample of optima is only approximately uniform.",
    "found": "These are only the optima that were found.",
}

Entry = dict[str, Any]


def hardest_entries(results: Results) -> list[Entry]:
    """What the page says of each sentence. Those that are drawn have a `number`, which names their files."""
    tables = results.tables
    sentences, stored = hardest_sentences(tables), _stored_drawings(tables)
    if stored.keys() - set(zip(sentences.trial, sentences.position, strict=True)):
        sentences = hardest_sentences(tables, math.inf)  # An earlier release drew sentences of any length.
    if sentences.empty:
        return []
    branches = tables.frame("branches", where=("position", sentences.position.tolist()))
    indices = {name: index for index, name in enumerate(results.summary.trial)}
    entries = []
    for row in sentences.itertuples():
        its_branches = branches[(branches.trial == row.trial) & (branches.position == row.position)]
        index, drawing = indices[row.trial], stored.get((row.trial, row.position), {})
        entries.append(_entry(row, results.titles[index], results.descriptions[index], its_branches, drawing))
    entries.sort(key=lambda entry: not entry["text"])
    for number, entry in enumerate((entry for entry in entries if entry["disputes"]), 1):
        entry["number"] = number
    return entries


def _entry(row: Any, trial: str, kind: Description, branches: pd.DataFrame, drawing: dict[str, Any]) -> Entry:
    counts = branches[branches.optima > 0].set_index("entry_word").optima
    shares = (counts / row.optima).sort_values(ascending=False, kind="stable")
    text, forms = getattr(row, "text", None), drawing.get("forms", [])
    notes = [_SAMPLING_NOTES.get(drawing.get("sampling", ""), "")]
    if not drawing.get("best_is_certain", drawing.get("sampling") != "found"):
        notes.append("The tree that is drawn is the best that was found, and is not proved to be the best.")
    beside = " of at most" if kind.bound_is_proved else f", where the line of reference {kind.bound} is at"
    disputes = Disputes(forms, drawing["best"], list(map(dict, drawing["shares"]))) if drawing else None
    return {
        "trial": shortened(trial, 120),
        "id": shortened(row.sentence_id, 120),
        "words": row.n_words,
        "optima": count_with_status(row.optima, row.status),
        "interval": interval_text(row.optima_low, row.optima_high) if row.status == ESTIMATED else "",
        "bound": f"{beside} {count_text(row.bound)}" if kind.bound else "",
        "text": shortened(text, 1500) if isinstance(text, str) else "",
        "shares": shares.head(_BRANCHES_DRAWN).tolist(),
        "branches": branches_sentence(shares.to_dict(), forms, kind),
        "disputes": disputes,
        "drawing": svg_for_screen(disputes) if disputes else "",
        "number": None,
        "notes": list(filter(None, notes)),
    }


def drawn_sentences(entries: list[Entry], width: str) -> Iterator[tuple[str, bytes | str]]:
    """The names and contents of the exports: SVG and TikZ for each sentence, and one PDF with a page each."""
    drawn = {entry["number"]: entry["disputes"] for entry in entries if entry["number"]}
    for number, disputes in drawn.items():
        for suffix in (".svg", ".tex"):
            yield f"sentence_{number}{suffix}", drawing_file([disputes], suffix, width)
    if drawn:
        yield (
            "sentences.pdf",
            sentences_pdf(lines_for_print([disputes], ".pdf", width) for disputes in drawn.values()),
        )


def _stored_drawings(tables: Tables) -> dict[tuple[str, int], dict[str, Any]]:
    """A run of format 1 has none, and nor has one that is not finished."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = [] if tables.partial else json.loads((tables.folder / HARDEST).read_bytes())
        return {(drawing["trial"], drawing["position"]): drawing for drawing in stored}
    return {}
