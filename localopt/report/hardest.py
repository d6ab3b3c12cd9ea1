"""The report's section on the sentences where climbs fail most, or that have the most local optima.

The drawings of these "hardest" sentences are also exported as files for a paper.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from localopt.analysis.lookup import READABLE_WORDS, hardest_sentences, stored_drawings
from localopt.report.descriptions import Description
from localopt.report.figures.sentences import sentences_pdf
from localopt.report.quantities import title_of
from localopt.report.results import Results
from localopt.report.sentence.layout import Disputes
from localopt.report.sentence.saving import drawing_file, lines_for_print
from localopt.report.sentence.svg import svg_for_screen
from localopt.report.sentence.words import branches_sentence
from localopt.report.text_tables import interval_text
from localopt.trees.counts import ESTIMATED
from localopt.wording import count_text, count_with_status, share_text, shortened

_BRANCHES_DRAWN = 50
_SAMPLING_NOTES = {
    "approximate": "The drawing rests on a sample of optima that is only approximately uniform.",
    "found": "The drawing rests only on the optima that were found, and there may be more.",
}

Entry = dict[str, Any]
"""A dict of what the report's page shows for one hard-to-search sentence, such as its text and drawing."""


def hardest_note(results: Results) -> str:
    """Return the note that explains how the report chose the sentences that it shows as the hardest."""
    rule = "have the most optima"
    if "climb_success_rate" in results.summary:
        rule = "are those where climbs fail most, with ties going to the one with more optima"
    return (
        f"The hardest sentences {rule}. Sentences of up to {READABLE_WORDS} words are preferred, since they "
        "are easier to read. Each appears once, under the trial where it is hardest."
    )


def hardest_entries(results: Results) -> list[Entry]:
    """Return what the report shows of each of a run's hardest-to-search sentences, as one dict per sentence.

    The keys include "headline", "text" and "drawing". If the sentence has a drawing, the key "number" holds
    the number used in the names of its exported files.
    """
    tables, trials = results.tables, results.summary.trial.tolist()
    stored, entries = stored_drawings(tables), []
    for row in hardest_sentences(tables).itertuples():
        index, drawing = trials.index(row.trial), stored.get((row.trial, row.position), {})
        shares = _shares_of_branches(results, row)
        entries.append(_entry(row, results.titles[index], results.descriptions[index], shares, drawing))
    for number, entry in enumerate((entry for entry in entries if entry["disputes"]), 1):
        entry["number"] = number
    return entries


def _shares_of_branches(results: Results, row: Any) -> dict[int, float]:
    """Return how a sentence's local optima divide among branches, as {word: share}, the largest share first.

    A branch is one of the independent pieces in which the optima are counted. It is named by a word, such as
    the root's child in those optima. `row` is the sentence's row in the run's table of sentences. The result
    is empty if the run stored no branches.
    """
    if "branches" not in results.tables:
        return {}
    branches = results.tables.frame("branches", where=("position", [row.position]))
    counts = branches[(branches.trial == row.trial) & (branches.optima > 0)].set_index("entry_word").optima
    return dict((counts / row.optima).sort_values(ascending=False, kind="stable").items())


def _entry(row: Any, trial: str, kind: Description, shares: dict[int, float], drawing: Entry) -> Entry:
    """Gather the headline, text, drawing and notes with which the report shows one hard sentence."""
    text, forms = getattr(row, "text", None), drawing.get("forms", [])
    notes = [_SAMPLING_NOTES.get(drawing.get("sampling", ""), "")]
    if not drawing.get("best_is_certain", drawing.get("sampling") != "found"):
        notes.append("The tree that is drawn is the best that was found, and is not proved to be the best.")
    disputes = Disputes(forms, drawing["best"], list(map(dict, drawing["shares"]))) if drawing else None
    return {
        "trial": shortened(trial, 120),
        "id": shortened(row.sentence_id, 120),
        "headline": _headline(row, kind),
        "text": shortened(text, 1500) if isinstance(text, str) else "",
        "shares": list(shares.values())[:_BRANCHES_DRAWN],
        "branches": branches_sentence(shares, forms, kind) if shares else "",
        "disputes": disputes,
        "drawing": svg_for_screen(disputes) if disputes else "",
        "number": None,
        "notes": list(filter(None, notes)),
    }


def _headline(row: Any, kind: Description) -> str:
    """Return a sentence's headline in the report: how often a climb succeeds, and how many optima there are.

    The sentence must be known to have at least two local optima, from counting them or from climbing.
    """
    if getattr(row, "optima", 0) >= 2:
        optima = f"{count_with_status(row.optima, row.status)} optima"
        if row.status == ESTIMATED:
            optima += f" (95% interval {interval_text(row.optima_low, row.optima_high)})"
        beside = (
            " of at most"
            if kind.bound_is_proved
            else f", while {kind.bound}, which is not a proved bound here, is"
        )
        optima += f"{beside} {count_text(row.bound)}" if kind.bound else ""
    else:
        optima = f"Climbs reached {count_text(row.optima_found)} optima"
    rate = getattr(row, "climb_success_rate", None)
    title = title_of("climb_success_rate", getattr(row, "best_is_certain", True))
    search = f"{title}: {share_text(rate)}. " if pd.notna(rate) else ""
    return f"{search}{optima}, for n = {row.n_words}"


def drawn_sentences(entries: list[Entry], width: str) -> Iterator[tuple[str, bytes | str]]:
    """Yield the file name and content of each exported drawing of a run's hardest sentences.

    Each sentence gets an SVG file and a TikZ file, and a page in one PDF file that they share.
    """
    drawn = {entry["number"]: entry["disputes"] for entry in entries if entry["number"]}
    for number, disputes in drawn.items():
        for suffix in (".svg", ".tex"):
            yield f"sentence_{number}{suffix}", drawing_file([disputes], suffix, width)
    if drawn:
        yield (
            "sentences.pdf",
            sentences_pdf(lines_for_print([disputes], ".pdf", width) for disputes in drawn.values()),
        )
