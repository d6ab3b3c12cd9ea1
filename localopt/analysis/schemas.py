"""The columns of the tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from localopt.config.schema import nearest
from localopt.errors import InputError
from localopt.measures.base import FLAG, REAL, TEXT, WHOLE, Columns, Measure, as_array
from localopt.measures.decoders import QUANTITIES
from localopt.measures.registry import MEASURES
from localopt.store.manifest import TrialRecord
from localopt.wording import setting_text

SENTENCE = {"sentence_id": TEXT, "position": WHOLE, "n_words": WHOLE}
GROUP = {
    "metric": TEXT,
    "replicates": WHOLE,
    **dict.fromkeys(("mean", "sd", "low", "high"), REAL),
    "estimated": FLAG,
    "at_least": FLAG,
}
TASK = {"task": TEXT, "kind": TEXT, "worker": TEXT, "started": pa.timestamp("us", "UTC"), "seconds": REAL}
TASK |= {"n_sentences": WHOLE, "n_branches": WHOLE, "only_branches": FLAG}

RESTARTS = {"length": TEXT, "restarts": WHOLE, "sentences": WHOLE}
RESTARTS |= dict.fromkeys(("found_global", "score_gap", "uas", "best_is_certain", "found_global_low"), REAL)
RESTARTS |= dict.fromkeys(("found_global_ci_low", "found_global_ci_high", "las"), REAL)
DECODER = {"decoder": TEXT} | dict.fromkeys((*QUANTITIES, "uas_gap", "uas_gap_low", "uas_gap_high"), REAL)
_BY_TRIAL = {"restarts": RESTARTS, "decoders": DECODER}


def measured_columns(
    measures: Sequence[Measure], has_text: bool, has_gold: bool
) -> dict[str, dict[str, pa.DataType]]:
    """By table, the columns that follow the trial's."""
    tables = {"sentences": dict(SENTENCE), "summary": {"sentences": WHOLE, "failed": WHOLE}}
    for measure in measures:
        tables["sentences"] |= {**measure.columns, **(measure.gold_columns if has_gold else {})}
        tables["summary"] |= {
            n: t for n, t in measure.summary_columns.items() if has_gold or n not in measure.gold_columns
        }
        if measure.table:
            tables[measure.table.name] = {**SENTENCE, **measure.table.columns}
    if not has_text:
        tables["sentences"].pop("text", None)
    return tables


def taken_names() -> set[str]:
    """What a swept setting or a label cannot be called."""
    return {"dataset", "trial", *GROUP}.union(*measured_columns(MEASURES, True, True).values())


def check_summary_columns(names: Sequence[str]) -> None:
    """Refuse a `report.columns` that no run could have."""
    known = [
        name for name in measured_columns(MEASURES, True, True)["summary"] if not is_flag_of_another(name)
    ]
    for name in names:
        if name not in known:
            raise InputError(f"report.columns: the summary has no column {name!r}{nearest(name, known)}")


def is_flag_of_another(name: str) -> bool:
    """Whether a column of the summary only says how certain another one is."""
    return name.endswith(("_estimated", "_at_least"))


def trial_columns(trials: Sequence[TrialRecord]) -> pa.Table:
    """A row per trial: its names, and its swept values and labels, which are null where it has none."""
    columns = {
        "dataset": pa.array([t.dataset for t in trials], TEXT),
        "trial": pa.array([t.name for t in trials], TEXT),
    }
    for name in dict.fromkeys(name for trial in trials for name in trial.swept):
        columns[name] = _column([trial.swept.get(name) for trial in trials])
    return pa.table(columns)


def table_by_trial(name: str, trials: pa.Table, which: np.ndarray, columns: Columns) -> pa.Table:
    """The restarts or the decoders. They keep their own names, so a swept `restarts` gets another."""
    types = _BY_TRIAL[name]
    names = [f"{column}_setting" if column in types else column for column in trials.column_names]
    return as_table(trials.rename_columns(names), which, columns, types)


def _column(values: list[Any]) -> pa.Array:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float}:
        return pa.array([value if value is None else float(value) for value in values], REAL)
    if kinds in ({bool}, {int}, {float}):
        return pa.array(values)
    return pa.array([value if value is None else setting_text(value) for value in values], TEXT)


def as_table(
    trials: pa.Table, which: np.ndarray, columns: Columns, types: dict[str, pa.DataType]
) -> pa.Table:
    """`which` has each row's place in `trials`. A column that is not given is null."""
    # A label of an earlier format may have the name of a later column, and then takes its place.
    types = {name: kind for name, kind in types.items() if name not in trials.column_names}
    fields = [
        as_array(columns[name], kind) if name in columns else pa.nulls(len(which), kind)
        for name, kind in types.items()
    ]
    return pa.table([*trials.take(which).columns, *fields], names=[*trials.column_names, *types])


def empty_table(trials: Sequence[TrialRecord], name: str) -> pa.Table:
    """For a run that lacks the table."""
    first = trial_columns(trials)
    if name in _BY_TRIAL:
        return table_by_trial(name, first, np.empty(0, int), {})
    types = measured_columns(MEASURES, True, True).get(name, GROUP)
    return as_table(first.drop_columns(["trial"]) if name == "groups" else first, np.empty(0, int), {}, types)
