"""What `localopt count` prints: a row for each sentence of a score file, and then a summary."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from localopt.report.results import Results
from localopt.report.text_tables import TextTable, interval_text, text_table, with_notes_on_marks
from localopt.trees.counts import ESTIMATED, EXACT
from localopt.wording import NOTHING, count_text, count_with_status, listing, mark_of, plural, share_text

_SHARES = {
    "uas": "UAS of the best trees",
    "uas_without_punctuation": "UAS without punctuation",
    "climb_success_rate": "Climbs that reach the best score",
}


def sentences_table(sentences: pd.DataFrame) -> TextTable:
    rows = list(sentences.itertuples())
    columns: dict[str, Iterable[Any]] = {
        "sentence_id": sentences.sentence_id,
        "status": sentences.status,
        "n_words": map(count_text, sentences.n_words),
        "optima": [
            row.optima_exact if row.status == EXACT else count_with_status(row.optima, row.status)
            for row in rows
        ],
        "bound": map(count_text, sentences.bound),
        "n_branches": map(count_text, sentences.n_branches),
    }
    columns |= {
        name: map(share_text, sentences[name]) for name in ("uas", "climb_success_rate") if name in sentences
    }
    is_estimate = sentences.status == ESTIMATED
    if is_estimate.any():
        intervals = pd.Series(map(interval_text, sentences.optima_low, sentences.optima_high))
        columns["95% interval"] = intervals.where(is_estimate, NOTHING)
    if sentences.error.notna().any():
        columns["error"] = sentences.error.fillna("")
    return with_notes_on_marks(text_table(columns, text_columns=2))


def summary_lines(results: Results) -> Iterator[str]:
    """The summary of a run that has one trial."""
    row = results.summary.iloc[0]
    kinds = {
        "exact": "exact",
        "estimated": "estimated",
        "at_least": "with only a lower bound",
        "failed": "failed",
    }
    tallies = [f"{row[column]:,} {words}" for column, words in kinds.items() if row[column]]
    yield f"{plural(row.sentences, 'sentence')}: {listing(tallies)}."
    if row.failed == row.sentences:
        return
    if row.no_tree:
        wrong = ", and every head counts as wrong" if "uas" in row else ""
        yield f"In {row.no_tree:,} of them the allowed arcs hold no tree, so the count is 0{wrong}."
    median, high, most = (
        count_text(row[name], row[f"{name}_estimated"], row[f"{name}_at_least"])
        for name in ("optima_p50", "optima_p90", "optima_max")
    )
    yield f"Local optima: the median is {median}, the 90th percentile {high}, and the most {most}."
    several = mark_of(at_least=row.multiple_optima_at_least) + share_text(row.multiple_optima)
    yield f"Sentences with more than one optimum: {several}."
    for column, words in _SHARES.items():
        if pd.notna(row.get(column)):
            yield f"{words}: {share_text(row[column])}."
    if results.unproved.any() and any(column in row for column in _SHARES):
        yield (
            f"In {plural(int(results.unproved.sum()), 'sentence')} the best tree is only the best "
            "that was found."
        )
