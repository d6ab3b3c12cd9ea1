"""Reading a sentence's array from nested lists, as held by JSON objects and by some Parquet files' rows."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from localopt.datasets.formats.records import (
    ArraySpec,
    Item,
    Items,
    OtherArray,
    Padded,
    Record,
    TooLarge,
    Unusable,
    ragged,
)
from localopt.errors import InputError
from localopt.trees.matrix import would_round

_ID_FIELDS = ("id", "sentence_id", "sent_id")
_LENGTH_FIELDS = ("length", "lengths")

_SPELLED = {"-inf", "-infinity", "nan", "inf", "infinity", "+inf", "na"}
"""The strings that are accepted as scores.

JSON has no infinity or NaN, so some exporters write them as text.
"""


class _NoNumber(Exception):
    """An error raised when a nested list of scores holds something that is not a number."""


def read_nested(fields: Mapping[str, Any], spec: ArraySpec, place: str) -> Items:
    """Yield the sentence that one JSON object or Parquet row holds, converting its nested lists to an array.

    The names in `fields` must be in lower case. `place` identifies the object or row in error messages.

    If other fields look like second-order scores, their names are yielded first, each wrapped in an
    `OtherArray`. The caller can then tell the user that those scores are unused.
    """
    name = next((name for name in spec.names if name in fields), None)
    if name is None:
        raise InputError(f"{place}: no field `{spec.names[0]}`")
    for other, value in fields.items():
        if other != name and _is_cube(value):
            yield OtherArray(other, is_cube=True)

    key = _scalar(fields, _ID_FIELDS)
    if isinstance(key, list | dict | bool):
        raise InputError(f"{place}: `id` must be a string or a number")
    values, mask, length = _array(fields[name]), fields.get("mask"), _scalar(fields, _LENGTH_FIELDS)
    record: Record = Unusable(f"{place}: {values.fault}") if isinstance(values, Unusable) else values
    if isinstance(values, np.ndarray) and (mask is not None or length is not None):
        record = Padded(values, mask, length, f" of {place}")
    yield Item(None if key is None else str(key), record)


def _scalar(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    """Look up each of `names` in `fields`, and return the first value found, or None if there is none.

    A value that is a one-item list, such as [3], is returned as its item.
    """
    value = next((fields[name] for name in names if name in fields), None)
    return value[0] if isinstance(value, list) and len(value) == 1 else value  # R writes 3 as [3].


def _is_cube(value: Any) -> bool:
    """Return whether nested lists have the shape n x n x n, judging by the first item at each level."""
    sizes = []
    while isinstance(value, list) and value:
        sizes.append(len(value))
        value = value[0]
    return len(sizes) == 3 and len(set(sizes)) == 1


def _array(value: Any) -> np.ndarray | Unusable | TooLarge:
    """Convert nested lists of scores to an array of floats, or return a placeholder that names the fault."""
    if isinstance(value, TooLarge):
        return value
    if not isinstance(value, list):
        return Unusable("the scores are not a list of rows")
    fault = ragged(value) if all(isinstance(row, list) for row in value) else None
    if fault:
        return fault
    try:
        numbers = _numbers(value)
        floats = np.array(numbers, np.float64)
    except (_NoNumber, OverflowError) as error:
        return Unusable(str(error))
    except (ValueError, RecursionError):
        return Unusable("the scores are not a list of equally long rows")
    return np.array(numbers, np.longdouble) if would_round(floats) else floats


def _numbers(cells: list[Any]) -> list[Any]:
    return [cell if type(cell) is float else _number(cell) for cell in cells]


def _number(cell: Any) -> Any:
    """Convert a score from JSON, or a list of them, to numbers.

    Null and "NA" become -inf, which forbids an arc.
    """
    if isinstance(cell, list):
        return _numbers(cell)
    if cell is None:
        return -math.inf
    if isinstance(cell, str) and cell.lower() in _SPELLED:
        return -math.inf if cell.lower() == "na" else float(cell)
    if type(cell) is not int:
        raise _NoNumber(f"the score {json.dumps(cell, default=str)[:40]} is not a number")
    return cell
