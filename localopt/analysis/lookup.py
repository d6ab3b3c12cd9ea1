"""Finding sentences in a run: by an id, by a part of an id, or as the hardest ones."""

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
"""The columns that order sentences by hardness, each with whether its lowest value is the hardest."""

READABLE_WORDS = 20
_MOST_DRAWN = 3
_CANDIDATES = 10
"""Of each dataset. More are kept than are drawn, since datasets may hold the same sentences."""

_MOST_IDS_COMPARED = 20_000
"""Looking for near ids among more would take seconds."""


def find_sentence(tables: Tables, sentence_id: str, trial: str | None) -> tuple[TrialRecord, int]:
    """A sentence's trial and position. A trial's stored name is needed if several hold the sentence."""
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
    """The distinct ids in some trials, or in all."""
    rows = tables.frame("sentences", ["sentence_id"], ("trial", trials) if trials else None)
    return list(rows.sentence_id.dropna().unique())


def whole_id(ids: Sequence[str], part: str) -> str:
    """The id that equals `part`, or else the only one that contains it."""
    if part in ids:
        return part
    matches = [sentence_id for sentence_id in ids if part in sentence_id]
    if len(matches) > 1:
        raise InputError(f"{len(matches):,} ids contain {part!r}: {_quoted(matches)}. Give more of the id")
    if not matches:
        raise InputError(f"no sentence has the id {part!r}. {_advice(ids, part)}")
    return matches[0]


def _advice(ids: Sequence[str], wanted: str) -> str:
    near = [sentence_id for sentence_id in ids if wanted.casefold() in sentence_id.casefold()]
    near = near or difflib.get_close_matches(wanted, ids[:_MOST_IDS_COMPARED])
    return f"The nearest ids are {_quoted(near)}" if near else f"The ids are {_quoted(ids)}"


def _quoted(ids: Sequence[str]) -> str:
    return listing([repr(sentence_id) for sentence_id in ids], most=5)


def hardest_first(sentences: pd.DataFrame) -> pd.DataFrame:
    """Sort sentences by how often climbs fail, and then by their number of optima. Ties keep their order.

    A sentence that was not searched comes after those that were.
    """
    columns = [name for name in HARDNESS if name in sentences]
    return sentences.sort_values(columns, ascending=[HARDNESS[name] for name in columns], kind="stable")


def hardest_row(sentences: pd.DataFrame, max_words: int | None) -> pd.Series:
    """Give the row of the hardest sentence, among those of up to `max_words` words."""
    measured = _counted_or_searched(sentences)
    eligible = measured[measured.n_words <= max_words] if max_words else measured
    if eligible.empty:
        shortest = f" The shortest has {int(measured.n_words.min()):,}" if len(measured) else ""
        which = f" of up to {max_words:,} words" if max_words else ""
        raise InputError(f"no sentence{which} was counted or searched.{shortest}".removesuffix("."))
    return hardest_first(eligible).iloc[0]


def hardest_in_run(tables: Tables, trials: Sequence[str], max_words: int | None) -> tuple[str, str]:
    """The id of the hardest sentence that all these trials hold, and the trial where it is hardest."""
    columns = ["trial", "sentence_id", "n_words", *HARDNESS]
    rows = _counted_or_searched(tables.frame("sentences", columns, ("trial", trials) if trials else None))
    if len(set(trials)) > 1:
        rows = rows[rows.groupby("sentence_id").trial.transform("nunique") == len(set(trials))]
        if rows.empty:
            raise InputError(f"the trials {listed(trials)} share no sentence that was counted or searched")
    row = hardest_row(rows, max_words)
    return row.sentence_id, row.trial


def _counted_or_searched(sentences: pd.DataFrame) -> pd.DataFrame:
    columns = [name for name in HARDNESS if name in sentences]
    if not columns:
        raise InputError(
            "the run has no counts and no search, so no sentence is the hardest. Give a sentence's id"
        )
    return sentences.dropna(subset=columns, how="all")


def hardest_sentences(tables: Tables) -> pd.DataFrame:
    """Give the rows of the few sentences that the report draws, the hardest first.

    Each comes once, under the trial where it is hardest, and each dataset gets its share.
    """
    hardness = [name for name in HARDNESS if name in tables.columns("sentences")]
    slabs = tables.slabs("sentences", ["dataset", "position", "n_words", *hardness])
    candidates = [_candidates(slab) for slab in slabs if len(slab)]
    positions = _candidates(pd.concat(candidates)).position.tolist() if candidates else []
    rows = _worth_drawing(tables.frame("sentences", where=("position", positions)))
    if rows.empty:
        return rows
    # Datasets hold the same sentence if its text shows that, or else an id that is more than a position.
    text = rows.get("text", pd.Series(None, rows.index, "str"))
    same = text.fillna(rows.sentence_id + " " + rows.dataset.where(rows.sentence_id.str.isdecimal(), ""))
    rows = rows[~pd.DataFrame({"same": same, "n_words": rows.n_words}).duplicated()]
    per_dataset = math.ceil(_MOST_DRAWN / rows.dataset.nunique())
    return rows.groupby("dataset").head(per_dataset).head(_MOST_DRAWN)


def _candidates(sentences: pd.DataFrame) -> pd.DataFrame:
    distinct = _worth_drawing(sentences).drop_duplicates(["dataset", "position"])
    return distinct.groupby("dataset", observed=True).head(_CANDIDATES)


def _worth_drawing(sentences: pd.DataFrame) -> pd.DataFrame:
    """Keep the sentences that have several optima, the hardest first.

    If climbs fail in some, only those are kept. If some of these are short enough to read, only those are.
    """
    known = sentences.reindex(columns=["n_words", *HARDNESS]).astype(float)
    is_kept = (known.optima >= 2) | (known.optima_found >= 2)
    for is_preferred in (known.climb_success_rate < 1, known.n_words <= READABLE_WORDS):
        if (is_kept & is_preferred).any():
            is_kept &= is_preferred
    return hardest_first(sentences[is_kept])


def stored_drawings(tables: Tables) -> dict[tuple[str, int], dict[str, Any]]:
    """Read hardest.json, by trial and position. A run of format 1 has none, nor has an unfinished one.

    An earlier release may have drawn other sentences than today's hardest.
    """
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = [] if tables.partial else json.loads((tables.folder / HARDEST).read_bytes())
        return {(drawing["trial"], drawing["position"]): drawing for drawing in stored}
    return {}


def recorded_survey(tables: Tables, trial: str, position: int) -> Survey | None:
    """What a run kept of a sentence whose scoring function is a user's own."""
    if "surveys" not in tables:
        return None
    rows = tables.frame("surveys", ["trial", "survey"], ("position", [position]))
    return next(map(Survey.unpacked, rows.survey[rows.trial == trial]), None)
