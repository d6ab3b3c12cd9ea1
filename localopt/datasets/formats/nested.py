"""Records that hold a sentence's array as nested lists, as the rows of JSON and of some Parquet files do."""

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
"""JSON has no such numbers, so some exporters write them as strings."""


class _NoNumber(Exception):
    """A cell holds something else."""


def read_nested(fields: Mapping[str, Any], spec: ArraySpec, place: str) -> Items:
    """One record's item, after whatever cubes it holds besides. The fields' names must be in lower case."""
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
    value = next((fields[name] for name in names if name in fields), None)
    return value[0] if isinstance(value, list) and len(value) == 1 else value  # R has no scalars.


def _is_cube(value: Any) -> bool:
    sizes = []
    while isinstance(value, list) and value:
        sizes.append(len(value))
        value = value[0]
    return len(sizes) == 3 and len(set(sizes)) == 1


def _array(value: Any) -> np.ndarray | Unusable | TooLarge:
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
    if isinstance(cell, list):
        return _numbers(cell)
    if cell is None:
        return -math.inf
    if isinstance(cell, str) and cell.lower() in _SPELLED:
        return -math.inf if cell.lower() == "na" else float(cell)
    if type(cell) is not int:
        raise _NoNumber(f"the score {json.dumps(cell, default=str)[:40]} is not a number")
    return cell
