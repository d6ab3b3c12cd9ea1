"""Finding sentences in a run: by an id, by a part of an id, or as the hardest ones."""

import difflib
import math
from collections.abc import Sequence

import pandas as pd

from localopt.analysis.pairing import listed, trial_named
from localopt.errors import InputError
from localopt.measures.survey import Survey
from localopt.store.manifest import TrialRecord
from localopt.store.tables import Tables
from localopt.wording import listing

_HARDEST = 10
_READABLE_WORDS = 20
_CANDIDATES = 2000

_MOST_IDS_COMPARED = 20_000
"""Looking for near ids among more would take seconds."""


def find_sentence(tables: Tables, sentence_id: str, trial: str | None) -> tuple[TrialRecord, int]:
    """A sentence's trial and position. The trial's name is needed only if several hold the sentence."""
    stored_id = sentence_id.encode(errors="replace").decode()
    rows = tables.frame("sentences", ["trial", "position"], ("sentence_id", [stored_id]))
    positions = dict(zip(rows.trial, rows.position.tolist(), strict=True))
    if trial is None and len(positions) > 1:
        raise InputError(
            f"{tables.folder}: several trials hold sentence {sentence_id!r}, so name one of its trials "
            f"with --trial: {listed(list(positions))}"
        )
    name = trial_named(tables, trial).name if trial is not None else next(iter(positions), None)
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
    names = [trial_named(tables, trial).name for trial in trials]
    rows = tables.frame("sentences", ["sentence_id"], ("trial", names) if names else None)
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


def hardest_row(sentences: pd.DataFrame, max_words: int | None) -> pd.Series:
    """The row with the most optima, among those of up to `max_words` words. A tie goes to the first."""
    counted = _counted(sentences)
    eligible = counted[counted.n_words <= max_words] if max_words else counted
    if eligible.empty:
        shortest = f" The shortest has {int(counted.n_words.min()):,}" if len(counted) else ""
        which = f" of up to {max_words:,} words" if max_words else ""
        raise InputError(f"no sentence{which} was counted.{shortest}".removesuffix("."))
    return eligible.loc[eligible.optima.idxmax()]


def hardest_in_run(tables: Tables, trials: Sequence[str], max_words: int | None) -> tuple[str, str]:
    """The id of the hardest sentence that all these trials hold, and the trial where it is hardest."""
    names = [trial_named(tables, trial).name for trial in trials]
    columns = ["trial", "sentence_id", "n_words", "optima"]
    rows = _counted(tables.frame("sentences", columns, ("trial", names) if names else None))
    if len(set(names)) > 1:
        rows = rows[rows.groupby("sentence_id").trial.transform("nunique") == len(set(names))]
        if rows.empty:
            raise InputError(f"the trials {listed(names)} share no counted sentence")
    row = hardest_row(rows, max_words)
    return row.sentence_id, row.trial


def hardest_sentences(tables: Tables, max_words: float = _READABLE_WORDS) -> pd.DataFrame:
    """The hardest sentences of up to `max_words` words, or of any length if there are no such.

    Each comes once, under the trial where it has the most optima, and each dataset gets its share.
    """
    if "optima" not in tables.columns("sentences"):
        return tables.frame("sentences", where=("position", []))
    slabs = tables.slabs("sentences", ["dataset", "position", "n_words", "optima"])
    candidates = [
        slab.nlargest(_CANDIDATES, "optima")
        for whole in slabs
        for _, slab in whole.dropna().query(f"n_words <= {max_words}").groupby("dataset", observed=True)
    ]
    if not candidates:
        return (
            hardest_sentences(tables, math.inf)
            if max_words < math.inf
            else tables.frame("sentences", where=("position", []))
        )
    ranked = pd.concat(candidates).sort_values("optima", ascending=False, kind="stable")
    distinct = ranked.drop_duplicates(["dataset", "position"])
    positions = distinct.groupby("dataset", observed=True).head(_HARDEST).position
    rows = tables.frame("sentences", where=("position", positions.tolist())).dropna(subset="optima")
    rows = rows[rows.n_words <= max_words].sort_values("optima", ascending=False, kind="stable")
    # Datasets hold the same sentence if its text shows that, or else an id that is more than a position.
    text = rows.get("text", pd.Series(None, rows.index, "str"))
    same = text.fillna(rows.sentence_id + " " + rows.dataset.where(rows.sentence_id.str.isdecimal(), ""))
    rows = rows[~pd.DataFrame({"same": same, "n_words": rows.n_words}).duplicated()]
    per_dataset = math.ceil(_HARDEST / max(rows.dataset.nunique(), 1))
    return rows.groupby("dataset").head(per_dataset).head(_HARDEST)


def _counted(sentences: pd.DataFrame) -> pd.DataFrame:
    if "optima" not in sentences:
        raise InputError("the run has no counts, so no sentence is the hardest. Give a sentence's id")
    return sentences.dropna(subset="optima")


def recorded_survey(tables: Tables, trial: str, position: int) -> Survey | None:
    """What a run kept of a sentence whose scoring function is a user's own."""
    if "surveys" not in tables:
        return None
    rows = tables.frame("surveys", ["trial", "survey"], ("position", [position]))
    return next(map(Survey.unpacked, rows.survey[rows.trial == trial]), None)
