"""This module finds a sentence in a run's tables by its id, or by part of its id.

It also finds the hardest sentences, which are those where hill climbing most often misses the best tree.
"""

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
"""The columns by which sentences are sorted to put the hardest for hill climbing first.

Later columns break ties. True means ascending order, and False means descending order.
"""

READABLE_WORDS = 20
"""The most words that a sentence may have for a diagram of its trees to be easy to read in the report."""
_MOST_DRAWN = 3
"""The most sentences that the report shows in diagrams, as examples of where hill climbing does worst."""
_CANDIDATES = 10
"""How many sentences per dataset are shortlisted as the report's examples of where climbs do worst.

The report shows fewer. The spare ones are needed because several datasets may hold the same sentences.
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
    """Return the sentences sorted so that those where climbs most often miss the best tree come first.

    Ties go to the sentence with more local optima, and any remaining ties keep their order. Sentences on
    which no climb was run come last.
    """
    columns = [name for name in HARDNESS if name in sentences]
    return sentences.sort_values(columns, ascending=[HARDNESS[name] for name in columns], kind="stable")


def hardest_row(sentences: pd.DataFrame, max_words: int | None) -> pd.Series:
    """Return the row of the sentence on which climbs most often miss the best tree.

    Ties go to the sentence with the most local optima. Sentences of more than `max_words` words are skipped.
    """
    measured = _counted_or_searched(sentences)
    eligible = measured[measured.n_words <= max_words] if max_words else measured
    if eligible.empty:
        shortest = f" The shortest has {int(measured.n_words.min()):,}" if len(measured) else ""
        which = f" of up to {max_words:,} words" if max_words else ""
        raise InputError(f"no sentence{which} was counted or searched.{shortest}".removesuffix("."))
    return hardest_first(eligible).iloc[0]


def hardest_in_run(tables: Tables, trials: Sequence[str], max_words: int | None) -> tuple[str, str]:
    """Find the sentence on which climbs most often miss the best tree, and return (sentence id, trial name).

    A trial is one input under one choice of settings. A sentence can thus have results in several trials, and
    the trial with its worst result is returned. Ties go to the result with the most local optima.

    Args:
        tables: The run's result tables.
        trials: The names of the trials to look in, or an empty list for the whole run. A sentence must occur
            in every named trial.
        max_words: The greatest sentence length to consider, or None for no limit.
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
    """Return the table rows of up to three sentences, for the report to show as hard for hill climbing.

    Sentences are ranked by how often climbs miss the best tree, worst first. A sentence that was run under
    several settings appears once, with its worst result. The sentences are spread over the run's datasets.
    """
    # Each dataset supplies at most an equal share of the sentences, rounded up.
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
    """Shortlist the sentences where climbs most often miss the best tree, as examples for the report.

    At most ten sentences are kept per dataset. `sentences` may have several rows for one sentence, one per
    choice of settings. Only the row in which the climbs did worst is kept.
    """
    distinct = _worth_drawing(sentences).drop_duplicates(["dataset", "position"])
    return distinct.groupby("dataset", observed=True).head(_CANDIDATES)


def _worth_drawing(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return the sentences that would make good examples of hard search in the report.

    A sentence must have at least two local optima. If possible, it must also have a climb that missed the
    best tree, and then at most 20 words. The sentences where climbs miss most often come first.
    """
    # Each of the two optional conditions is skipped if it would leave no sentence.
    known = sentences.reindex(columns=["n_words", *HARDNESS]).astype(float)
    is_kept = (known.optima >= 2) | (known.optima_found >= 2)
    for is_preferred in (known.climb_success_rate < 1, known.n_words <= READABLE_WORDS):
        if (is_kept & is_preferred).any():
            is_kept &= is_preferred
    return hardest_first(sentences[is_kept])


def stored_drawings(tables: Tables) -> dict[tuple[str, int], dict[str, Any]]:
    """Read the data for the report's diagrams of example sentences, from the run's file hardest.json.

    The result is keyed by (trial name, sentence's position in the input). It is empty if the run is
    unfinished, or if the file is missing or unreadable.
    """
    # The oldest run folders have no such file. An earlier release may also have chosen other sentences than
    # the current release would.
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
