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
"""The columns by which sentences are ranked as hard to search, each with whether a lower value is harder."""

READABLE_WORDS = 20
"""The most words that a sentence may have for its drawing in the report to count as easy to read."""
_MOST_DRAWN = 3
"""The most sentences that the report draws as examples of the hardest ones."""
_CANDIDATES = 10
"""The number of each dataset's hardest sentences that are shortlisted for drawing in the report.

More are shortlisted than are drawn, since several datasets may hold the same sentences.
"""

_MOST_IDS_COMPARED = 20_000
"""The most sentence ids that are searched for one like a mistyped id. Searching more would take seconds."""


def find_sentence(tables: Tables, sentence_id: str, trial: str | None) -> tuple[TrialRecord, int]:
    """Return the trial that holds the sentence with this id, and the sentence's position in its input.

    If several trials hold the sentence, `trial` must be the full name of one of them. Raise InputError if it
    is not, or if there is no such sentence.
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
    """Return the id of the hardest sentence that the named trials share, and the trial where it is hardest.

    If no trial is named, every sentence of the run is considered. The hardest is the one where climbs fail
    most often, and then the one with the most optima.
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
    """Return the sentences that have a count or a search result. Raise InputError if the run did neither."""
    columns = [name for name in HARDNESS if name in sentences]
    if not columns:
        raise InputError(
            "the run has no counts and no search, so no sentence is the hardest. Give a sentence's id"
        )
    return sentences.dropna(subset=columns, how="all")


def hardest_sentences(tables: Tables) -> pd.DataFrame:
    """Return the rows of the few hardest sentences, which the report draws, with the hardest first.

    Each sentence appears once, under the trial where it is hardest, and the places are shared among the
    datasets.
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
    """Return a shortlist of each dataset's hardest sentences, each under the trial where it is hardest."""
    distinct = _worth_drawing(sentences).drop_duplicates(["dataset", "position"])
    return distinct.groupby("dataset", observed=True).head(_CANDIDATES)


def _worth_drawing(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return the sentences that have several optima, and so are worth drawing, with the hardest first.

    If climbs fail in some of them, only those are kept. If some of the kept ones are short enough to read in
    a drawing, the longer ones are dropped too.
    """
    known = sentences.reindex(columns=["n_words", *HARDNESS]).astype(float)
    is_kept = (known.optima >= 2) | (known.optima_found >= 2)
    for is_preferred in (known.climb_success_rate < 1, known.n_words <= READABLE_WORDS):
        if (is_kept & is_preferred).any():
            is_kept &= is_preferred
    return hardest_first(sentences[is_kept])


def stored_drawings(tables: Tables) -> dict[tuple[str, int], dict[str, Any]]:
    """Return the data for drawing a run's hardest sentences, from its hardest.json, by trial and position.

    The result is empty if the file cannot be read, or the run is unfinished or in folder format 1. An earlier
    release may have stored other sentences than this one would choose.
    """
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = [] if tables.partial else json.loads((tables.folder / HARDEST).read_bytes())
        return {(drawing["trial"], drawing["position"]): drawing for drawing in stored}
    return {}


def recorded_survey(tables: Tables, trial: str, position: int) -> Survey | None:
    """Return the description of a sentence's optima that the run stored, or None if it stored none.

    A run stores such descriptions only for sentences that a user's own function scores.
    """
    if "surveys" not in tables:
        return None
    rows = tables.frame("surveys", ["trial", "survey"], ("position", [position]))
    return next(map(Survey.unpacked, rows.survey[rows.trial == trial]), None)
