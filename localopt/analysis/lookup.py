"""This module finds sentences in a run's tables: by an id, by part of an id, or as the hardest to search."""

import contextlib
import difflib
import json
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from localopt.analysis.pairing import listed, trial_named
from localopt.errors import InputError
from localopt.measures.survey import Survey
from localopt.store.folder import HARDEST
from localopt.store.manifest import TrialRecord
from localopt.store.tables import Tables
from localopt.wording import listing

HARDNESS = {"climb_success_rate": True, "optima": False, "optima_found": False}
"""The columns that rank sentences by how hard they are to search, in order of priority.

True means that a lower value is harder, and False that a higher value is harder.
"""

READABLE_WORDS = 20
"""The most words that a sentence may have for its drawing in the report to count as easy to read."""
_MOST_DRAWN = 3
"""The most sentences that the report draws as examples of the hardest ones."""
_CANDIDATES = 10
"""The number of each dataset's hardest sentences that are shortlisted for drawing in the report.

More are shortlisted than are drawn, since several datasets may hold the same sentences.
"""

_MOST_IDS_COMPARED = 20_000
"""The most sentence ids that are scanned to suggest a fix for a mistyped id. More would take seconds."""


def find_sentence(tables: Tables, sentence_id: str, trial: str | None) -> tuple[TrialRecord, int]:
    """Return the trial that holds the sentence with this id, and the sentence's position in the input.

    A trial is one input under one choice of settings. The argument `trial` is a trial's name, and may be None
    if only one trial holds the sentence. Raise InputError if the sentence is not found, or if a name is
    needed and none is given.
    """
    stored_id = sentence_id.encode(errors="replace").decode()
    rows = tables.frame("sentences", ["trial", "position"], ("sentence_id", [stored_id]))
    positions = dict(zip(rows.trial, rows.position.tolist(), strict=True))
    if trial is None and len(positions) > 1:
        raise InputError(
            f"{tables.folder}: several trials hold sentence {sentence_id!r}, so name one of its trials "
            f"with --trial: {listed(list(positions))}"
        )
    name = trial or next(iter(positions), None)
    if name not in positions:
        advice = (
            f"These trials hold it: {listed(list(positions))}"
            if positions
            else _advice(ids_in(tables), sentence_id)
        )
        raise InputError(f"{tables.folder}: {trial or 'the run'} has no sentence {sentence_id!r}. {advice}")
    return trial_named(tables, name), positions[name]


def ids_in(tables: Tables, trials: Sequence[str] = ()) -> list[str]:
    """Return the distinct sentence ids in the named trials, or in the whole run if none is named."""
    rows = tables.frame("sentences", ["sentence_id"], ("trial", trials) if trials else None)
    return list(rows.sentence_id.dropna().unique())


def whole_id(ids: Sequence[str], part: str) -> str:
    """Return the id that equals `part`, or else the only id that contains it, or else raise InputError."""
    if part in ids:
        return part
    matches = [sentence_id for sentence_id in ids if part in sentence_id]
    if len(matches) > 1:
        raise InputError(f"{len(matches):,} ids contain {part!r}: {_quoted(matches)}. Give more of the id")
    if not matches:
        raise InputError(f"no sentence has the id {part!r}. {_advice(ids, part)}")
    return matches[0]


def _advice(ids: Sequence[str], wanted: str) -> str:
    """Return a hint for a user whose sentence id was not found: similar ids, or else the first few ids."""
    near = [sentence_id for sentence_id in ids if wanted.casefold() in sentence_id.casefold()]
    near = near or difflib.get_close_matches(wanted, ids[:_MOST_IDS_COMPARED])
    return f"The nearest ids are {_quoted(near)}" if near else f"The ids are {_quoted(ids)}"


def _quoted(ids: Sequence[str]) -> str:
    return listing([repr(sentence_id) for sentence_id in ids], most=5)


def hardest_first(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return the sentences sorted by how often climbs fail, and then by their number of optima, worst first.

    Ties keep their order. A sentence that was not searched comes after those that were.
    """
    columns = [name for name in HARDNESS if name in sentences]
    return sentences.sort_values(columns, ascending=[HARDNESS[name] for name in columns], kind="stable")


def hardest_row(sentences: pd.DataFrame, max_words: int | None) -> pd.Series:
    """Return the row of the sentence that is hardest to search, among those of at most `max_words` words.

    The hardest is the one where climbs fail most often, and then the one with the most optima.
    """
    measured = _counted_or_searched(sentences)
    eligible = measured[measured.n_words <= max_words] if max_words else measured
    if eligible.empty:
        shortest = f" The shortest has {int(measured.n_words.min()):,}" if len(measured) else ""
        which = f" of up to {max_words:,} words" if max_words else ""
        raise InputError(f"no sentence{which} was counted or searched.{shortest}".removesuffix("."))
    return hardest_first(eligible).iloc[0]


def hardest_in_run(tables: Tables, trials: Sequence[str], max_words: int | None) -> tuple[str, str]:
    """Return the id of a run's hardest sentence to search, and the name of the trial in which it is hardest.

    The hardest sentence is the one where climbs miss the best tree most often. Ties go to the sentence with
    the most local optima. If `trials` names any trials, only the sentences that all of them hold are
    considered. Sentences longer than `max_words` are skipped.
    """
    columns = ["trial", "sentence_id", "n_words", *HARDNESS]
    rows = _counted_or_searched(tables.frame("sentences", columns, ("trial", trials) if trials else None))
    if len(set(trials)) > 1:
        rows = rows[rows.groupby("sentence_id").trial.transform("nunique") == len(set(trials))]
        if rows.empty:
            raise InputError(f"the trials {listed(trials)} share no sentence that was counted or searched")
    row = hardest_row(rows, max_words)
    return row.sentence_id, row.trial


def _counted_or_searched(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return the sentences whose local optima were counted, or on which hill climbing was run.

    Raise InputError if the table has no columns for either kind of result.
    """
    columns = [name for name in HARDNESS if name in sentences]
    if not columns:
        raise InputError(
            "the run has no counts and no search, so no sentence is the hardest. Give a sentence's id"
        )
    return sentences.dropna(subset=columns, how="all")


def hardest_sentences(tables: Tables) -> pd.DataFrame:
    """Return the table rows of the few sentences that the report draws as the hardest to search.

    The hardest comes first, which is the one where climbs miss the best tree most often. A sentence that is
    in several trials appears once, with its hardest result. Each dataset supplies at most an equal share of
    the sentences, rounded up.
    """
    hardness = [name for name in HARDNESS if name in tables.columns("sentences")]
    slabs = tables.slabs("sentences", ["dataset", "position", "n_words", *hardness])
    candidates = [_candidates(slab) for slab in slabs if len(slab)]
    positions = _candidates(pd.concat(candidates)).position.tolist() if candidates else []
    rows = _worth_drawing(tables.frame("sentences", where=("position", positions)))
    if rows.empty:
        return rows
    # Sentences of two datasets are the same if their texts are equal. Without a text their ids decide,
    # unless an id is only a number.
    text = rows.get("text", pd.Series(None, rows.index, "str"))
    same = text.fillna(rows.sentence_id + " " + rows.dataset.where(rows.sentence_id.str.isdecimal(), ""))
    rows = rows[~pd.DataFrame({"same": same, "n_words": rows.n_words}).duplicated()]
    per_dataset = math.ceil(_MOST_DRAWN / rows.dataset.nunique())
    return rows.groupby("dataset").head(per_dataset).head(_MOST_DRAWN)


def _candidates(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return up to ten sentences per dataset that are the hardest to search, as candidates for drawing.

    If a sentence has rows from several trials, only the row with its hardest result is kept.
    """
    distinct = _worth_drawing(sentences).drop_duplicates(["dataset", "position"])
    return distinct.groupby("dataset", observed=True).head(_CANDIDATES)


def _worth_drawing(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return the sentences that would make good drawings in the report, with the hardest to search first.

    They must have at least two local optima. Two more filters follow, and each is skipped if it would leave
    nothing. First, some climbs must miss the best tree. Second, the sentence must have at most 20 words.
    """
    known = sentences.reindex(columns=["n_words", *HARDNESS]).astype(float)
    is_kept = (known.optima >= 2) | (known.optima_found >= 2)
    for is_preferred in (known.climb_success_rate < 1, known.n_words <= READABLE_WORDS):
        if (is_kept & is_preferred).any():
            is_kept &= is_preferred
    return hardest_first(sentences[is_kept])


def stored_drawings(tables: Tables) -> dict[tuple[str, int], dict[str, Any]]:
    """Read the data for drawing a run's hardest-to-search sentences from the run's file hardest.json.

    The keys are (trial name, sentence's position in the input). The result is empty if the run is unfinished,
    or the file is unreadable or missing, as in the oldest run folders. An earlier release may have chosen
    other sentences than the current release would.
    """
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = [] if tables.partial else json.loads((tables.folder / HARDEST).read_bytes())
        return {(drawing["trial"], drawing["position"]): drawing for drawing in stored}
    return {}


def recorded_survey(tables: Tables, trial: str, position: int) -> Survey | None:
    """Return the stored description of a sentence's local optima, or None if the run stored none.

    `trial` is a trial's name, and `position` is the sentence's place in the input. A run stores such
    descriptions only if its trees are scored by a user's own Python function.
    """
    if "surveys" not in tables:
        return None
    rows = tables.frame("surveys", ["trial", "survey"], ("position", [position]))
    return next(map(Survey.unpacked, rows.survey[rows.trial == trial]), None)
