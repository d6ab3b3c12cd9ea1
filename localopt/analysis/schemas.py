"""The columns of the four tables."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from localopt.analysis.manifest import TrialRecord

PERCENTILES = {"optima_p50": 50, "optima_p70": 70, "optima_p90": 90, "optima_p99": 99, "optima_max": 100}

_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_NAMES = {"dataset": _TEXT, "trial": _TEXT}
_SENTENCE = {"sentence_id": _TEXT, "position": _WHOLE, "n_words": _WHOLE}
_COUNT = {
    "status": _TEXT,
    "optima": _REAL,
    "log2_optima": _REAL,
    "optima_exact": _TEXT,
    "optima_low": _REAL,
    "optima_high": _REAL,
}

_ALWAYS = {
    "branches": _SENTENCE | {"entry_word": _WHOLE} | _COUNT,
    "sentences": _SENTENCE
    | _COUNT
    | {"n_branches": _WHOLE, "bound": _REAL, "log2_bound": _REAL, "fraction_of_bound": _REAL}
    | {"has_ties": _FLAG, "error": _TEXT},
    "summary": dict.fromkeys(("sentences", "exact", "estimated", "failed"), _WHOLE)
    | dict.fromkeys(("mean_words", *PERCENTILES), _REAL)
    | {"bound_violations": _WHOLE, "no_tree": _WHOLE}
    | {"median_fraction_of_bound": _REAL, "growth_per_word": _REAL}
    | {f"{name}_estimated": _FLAG for name in PERCENTILES},
}
_OPTIONAL = {
    "has_text": {"sentences": {"text": _TEXT}},
    "has_search": {
        "sentences": {"climb_success_rate": _REAL, "found_global": _FLAG},
        "summary": dict.fromkeys(
            ("climb_success_rate", "found_global_up_to_15", "found_global_over_15"), _REAL
        ),
    },
    "has_gold": {
        "sentences": {"uas": _REAL, "gold_is_optimum": _FLAG},
        "summary": {"uas": _REAL, "gold_is_optimum": _REAL},
    },
}

TASKS = pa.schema(
    _NAMES
    | {"task": _TEXT, "kind": _TEXT, "worker": _TEXT, "started": pa.timestamp("us", "UTC"), "seconds": _REAL}
    | {"n_sentences": _WHOLE, "n_branches": _WHOLE}
)


def column_for_setting(name: str) -> str:
    """The setting `sentences`, for one, would collide with the summary's own column."""
    return f"{name}_setting" if any(name in columns for columns in _ALWAYS.values()) else name


def schema_of(table: str, trials: Sequence[TrialRecord]) -> pa.Schema:
    swept = {name: _type_of(value) for trial in trials for name, value in trial.swept.items()}
    columns = _NAMES | swept | _ALWAYS[table]
    for feature, extra in _OPTIONAL.items():
        if any(getattr(trial, feature) for trial in trials):
            columns |= extra.get(table, {})
    return pa.schema(columns)


def _type_of(value: Any) -> pa.DataType:
    return {bool: _FLAG, int: _WHOLE, float: _REAL}.get(type(value), _TEXT)


def as_table(frame: pd.DataFrame, trial: TrialRecord, schema: pa.Schema) -> pa.Table:
    """One trial's rows, with its names and swept values. A column that it lacks is null."""
    swept = {
        name: json.dumps(value) if isinstance(value, list) else value for name, value in trial.swept.items()
    }
    constants = swept | {"dataset": trial.dataset, "trial": trial.name}
    columns = [
        pa.array(frame[field.name], from_pandas=True).cast(field.type)
        if field.name in frame
        else pa.repeat(pa.scalar(constants.get(field.name), field.type), len(frame))
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Plain NumPy types, but for whole numbers and flags that have nulls, which would turn into others."""
    frame = table.to_pandas()
    nullable = {_WHOLE: pd.Int64Dtype(), _FLAG: pd.BooleanDtype()}
    for field in table.schema:
        if field.type in nullable and table[field.name].null_count:
            frame[field.name] = table[field.name].to_pandas(types_mapper=nullable.get)
    return frame
