"""The table that `localopt count` prints: a row for each sentence of a score file."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from localopt.analysis.lookup import hardest_first
from localopt.report.quantities import title_of
from localopt.report.text_tables import TextTable, interval_text, text_table, with_notes_on_marks
from localopt.trees.counts import ESTIMATED, EXACT
from localopt.wording import NOTHING, count_text, count_with_status, share_text

_FITS_A_SCREEN = 15
_HARDEST = 10


def screenful(sentences: pd.DataFrame) -> TextTable:
    """Build a table of the sentences' numbers of local optima that is short enough to fit a screen.

    If there are many sentences, only the hardest are shown: those where climbs fail most often, and then
    those with the most optima.
    """
    if len(sentences) <= _FITS_A_SCREEN:
        return sentences_table(sentences)
    table = sentences_table(hardest_first(sentences).head(_HARDEST))
    rule = "where climbs fail most" if "climb_success_rate" in sentences else "with the most optima"
    note = f"Of {len(sentences):,} sentences, these are the {_HARDEST} {rule}. --all prints every sentence."
    return table._replace(note=f"{note} {table.note}".strip())


def sentences_table(sentences: pd.DataFrame) -> TextTable:
    """Build a table of each sentence's number of optima, with its UAS and climb success rate if known."""
    sentences = sentences.reset_index(drop=True)
    rows = list(sentences.itertuples())
    columns: dict[str, Iterable[Any]] = {
        "Sentence": sentences.sentence_id,
        "Status": sentences.status,
        "Words": map(count_text, sentences.n_words),
        "Optima": [
            row.optima_exact if row.status == EXACT else count_with_status(row.optima, row.status)
            for row in rows
        ],
        "Bound": map(count_text, sentences.bound),
        "Branches": map(count_text, sentences.n_branches),
    }
    columns |= {
        title_of(name, sentences.best_is_certain.all()): map(share_text, sentences[name])
        for name in ("uas", "las", "climb_success_rate")
        if name in sentences
    }
    is_estimate = sentences.status == ESTIMATED
    if is_estimate.any():
        intervals = pd.Series(map(interval_text, sentences.optima_low, sentences.optima_high))
        columns["95% interval"] = intervals.where(is_estimate, NOTHING)
    if sentences.error.notna().any():
        columns["Error"] = sentences.error.fillna("")
    return with_notes_on_marks(text_table(columns, text_columns=2))
