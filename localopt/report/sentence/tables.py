"""A sentence's words and optima as tables. Each table's note explains its columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from localopt.report.quantities import title_of
from localopt.report.sentence.surveyed import SurveyedSentence
from localopt.report.sentence.words import Forms, word_name
from localopt.report.text_tables import TextTable, text_table
from localopt.wording import NOTHING, plural, share_text

WRONG = "✗"
GOLD_NOTE = f"“Gold head” is the head in the treebank, and {WRONG} marks where the best tree differs."

_CHANGES_NAMED = 3


def sentence_tables(landscape: SurveyedSentence) -> dict[str, TextTable]:
    """Return the tables of a sentence's disputed words, best optima and settled words, by their titles.

    A word is disputed if the optima differ on its head, and settled if they agree. Empty tables are left out.
    """
    if landscape.optima.empty:
        return {}
    tables = {
        "Disputed words": _disputed_words(landscape),
        "The best optima": _best_optima(landscape),
        "Settled words": _settled_words(landscape),
    }
    return {title: table for title, table in tables.items() if table.rows}


def optima_seen_text(landscape: SurveyedSentence) -> str:
    """Return a phrase that says which of a sentence's local optima were examined, such as "all 12 optima"."""
    if landscape.samples == 1:
        return "the one optimum" if landscape.sampling == "all" else "the one optimum that was seen"
    optima = f"{landscape.samples:,} optima"
    texts = {
        "all": f"all {optima}",
        "uniform": f"{optima} drawn at random",
        "approximate": f"{optima} drawn at random, though not quite uniformly",
        "found": f"{optima} that were found",
    }
    return texts[landscape.sampling]


def _word_columns(words: pd.DataFrame, forms: Forms) -> dict[str, Iterable[Any]]:
    columns: dict[str, Iterable[Any]] = {
        "Word": [word_name(word, forms) for word in words.word],
        "Best head": [word_name(head, forms) for head in words.best_head],
    }
    if words.gold_head.notna().any():
        pairs = zip(words.best_head, words.gold_head, strict=True)
        columns["Gold head"] = [_gold_cell(best, gold, forms) for best, gold in pairs]
    return columns


def _gold_cell(best: int, gold: Any, forms: Forms) -> str:
    if pd.isna(gold):
        return NOTHING
    return "the same" if gold == best else f"{WRONG} {word_name(gold, forms)}"


def _disputed_words(landscape: SurveyedSentence) -> TextTable:
    words, forms = landscape.disputed, landscape.forms
    columns = _word_columns(words, forms)
    notes = ["These words have different heads in different optima. “Best head” is the one in the best tree."]
    if not landscape.best_is_certain:
        notes.append("That tree is only the best that was found, and is not proved to be the best.")
    if "Gold head" in columns:
        notes.append(GOLD_NOTE)
    columns["Main rival"] = [
        _rival_cell(row.best_head, row.optimum_heads, forms) for row in words.itertuples()
    ]
    text_columns = len(columns)
    columns["Among optima"] = map(share_text, words.optimum_share)
    columns["Among climbs"] = map(share_text, words.climb_share)
    notes.append(
        "“Main rival” is the commonest other head. “Among optima” is how often the word has its best head in "
        f"{optima_seen_text(landscape)}. "
        f"“Among climbs” is how often it has that head at the end of {plural(landscape.restarts, 'climb')}."
    )
    return text_table(columns, text_columns, " ".join(notes))


def _rival_cell(best: int, shares: Mapping[int, float], forms: Forms) -> str:
    """Return a table cell that names the commonest head of a word among the optima, other than `best`.

    `shares` maps each head to the share of the local optima that choose it, the commonest first.
    """
    rival = next(head for head in shares if head != best)
    return word_name(rival, forms)


def _settled_words(landscape: SurveyedSentence) -> TextTable:
    words = landscape.words[landscape.words.optimum_share == 1]
    columns = _word_columns(words, landscape.forms)
    notes = [f"These words have the same head, their “Best head”, in {optima_seen_text(landscape)}."]
    if "Gold head" in columns:
        notes.append(GOLD_NOTE)
    return text_table(columns, len(columns), " ".join(notes))


def _best_optima(landscape: SurveyedSentence) -> TextTable:
    optima, forms = landscape.optima, landscape.forms
    first = "none: this is the best tree" + ("" if landscape.best_is_certain else " found")
    columns: dict[str, Iterable[Any]] = {
        "Rank": optima["rank"],
        "Changes": [_changes_cell(changes, forms) or first for changes in optima.changed_heads],
        "Gap": [f"{gap:.4g}" for gap in optima.gap],
        "Climbs": map(share_text, optima.climb_share),
    }
    notes = [
        "The optima are ranked by score. “Changes” lists the heads that differ from the best tree's, as "
        "word ← new head. “Gap” is the best tree's score minus this tree's. "
        "“Climbs” is the share of the climbs that end in this tree."
    ]
    if optima.uas.notna().any():
        columns[title_of("uas")] = map(share_text, optima.uas)
        notes.append("“UAS” is the share of its heads that agree with the gold tree.")
    return text_table(columns, 2, " ".join(notes))


def _changes_cell(changes: Mapping[int, int], forms: Forms) -> str:
    """Format the heads in which an optimum differs from the best tree, as a line "word ← head" for each."""
    lines = [f"{word_name(word, forms)} ← {word_name(head, forms)}" for word, head in changes.items()]
    if len(lines) > _CHANGES_NAMED + 1:
        lines[_CHANGES_NAMED:] = [f"and {len(lines) - _CHANGES_NAMED:,} more"]
    return "\n".join(lines)
