"""This module defines the columns of a run's tables, and builds Arrow tables that have them."""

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
"""The names and types of the columns that describe a statistic's mean over repeats of one experiment.

`low` and `high` are its 95% interval. `estimated` and `at_least` flag it as an estimate or a lower bound.
"""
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
    """Return {table name: {column name: type}} for the tables that a run with these `measures` fills.

    A measure is something that a run computes for each sentence, such as its accuracy. The tables are
    "sentences", "summary", and any that a measure adds, such as "words". The leading columns, which hold a
    trial's name and settings, are not included.
    """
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
    """Return the column names that a run's tables reserve for themselves, such as "trial" and "uas".

    Users can tag trials, as in epoch=3, and each tag or varied setting becomes a column too. So no tag or
    varied setting may have one of these names.
    """
    return {"dataset", "trial", *GROUP}.union(*measured_columns(MEASURES, True, True).values())


def check_summary_columns(names: Sequence[str]) -> None:
    """Raise InputError if the setting `report.columns` names a summary column that no run could show."""
    known = [
        name for name in measured_columns(MEASURES, True, True)["summary"] if not is_flag_of_another(name)
    ]
    for name in names:
        if name not in known:
            raise InputError(f"report.columns: the summary has no column {name!r}{nearest(name, known)}")


def is_flag_of_another(name: str) -> bool:
    """Return whether the column `name` only flags another column's value as an estimate or a lower bound.

    An example is "optima_p50_estimated", which flags "optima_p50".
    """
    return name.endswith(("_estimated", "_at_least"))


def trial_columns(trials: Sequence[TrialRecord]) -> pa.Table:
    """Return the columns that identify a trial at the start of every output table, with one row per trial.

    They hold the dataset's name, the trial's name, each setting that the run varies, and each user-defined
    tag, such as epoch=3. A cell is null if the trial lacks that setting or tag.
    """
    columns = {
        "dataset": pa.array([t.dataset for t in trials], TEXT),
        "trial": pa.array([t.name for t in trials], TEXT),
    }
    for name in dict.fromkeys(name for trial in trials for name in trial.swept):
        columns[name] = _column([trial.swept.get(name) for trial in trials])
    return pa.table(columns)


def table_by_trial(name: str, trials: pa.Table, which: np.ndarray, columns: Columns) -> pa.Table:
    """Build the output table `name` from the results in `columns`, with each row's trial described in front.

    `name` is "restarts" or "decoders". `trials` has one row per trial, with its name and settings. Output row
    i begins with row `which[i]` of `trials`. If a setting has the same name as a result column, the setting's
    column gets the suffix `_setting`.
    """
    types = _BY_TRIAL[name]
    names = [f"{column}_setting" if column in types else column for column in trials.column_names]
    return as_table(trials.rename_columns(names), which, columns, types)


def _column(values: list[Any]) -> pa.Array:
    """Return one setting's values across trials as an Arrow array.

    The values are converted to text, unless all are numbers or all are booleans. None becomes null.
    """
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float}:
        return pa.array([value if value is None else float(value) for value in values], REAL)
    if kinds in ({bool}, {int}, {float}):
        return pa.array(values)
    return pa.array([value if value is None else setting_text(value) for value in values], TEXT)


def as_table(
    trials: pa.Table, which: np.ndarray, columns: Columns, types: dict[str, pa.DataType]
) -> pa.Table:
    """Build an output table whose row i is row `which[i]` of `trials`, followed by row i of `columns`.

    `trials` has one row per trial, with its name and settings. `types` gives the names and types of the
    result columns. A column that is in `types` but not in `columns` is filled with null.
    """
    # In a folder of an earlier release, a label may have the name of a column that was added later. The
    # label is then kept in the place of that column.
    types = {name: kind for name, kind in types.items() if name not in trials.column_names}
    fields = [
        as_array(columns[name], kind) if name in columns else pa.nulls(len(which), kind)
        for name, kind in types.items()
    ]
    return pa.table([*trials.take(which).columns, *fields], names=[*trials.column_names, *types])


def empty_table(trials: Sequence[TrialRecord], name: str) -> pa.Table:
    """Return the named table with its columns but no rows, to stand in for a table that a run lacks."""
    first = trial_columns(trials)
    if name in _BY_TRIAL:
        return table_by_trial(name, first, np.empty(0, int), {})
    types = measured_columns(MEASURES, True, True).get(name, GROUP)
    return as_table(first.drop_columns(["trial"]) if name == "groups" else first, np.empty(0, int), {}, types)
