"""JSON Lines: an object with `scores`, and optionally `id`, on each line."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from localopt.datasets.formats.stored import Stored, from_rows
from localopt.datasets.text import read_lines
from localopt.errors import InputError

_EXPECTED = 'Each line should be like {"id": "s1", "scores": [[...], ...]}'
_SPELLED = {"-inf", "-infinity", "nan", "inf", "infinity", "+inf"}
"""JSON has no such numbers, so some exporters write them as strings."""


def read_json_lines(path: Path, root_diagonal: bool) -> Iterator[Stored]:
    for number, line in read_lines(path):
        if not line.strip():
            continue
        try:
            record = json.loads(line, object_pairs_hook=_fields)
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            )
            raise InputError(f"{path}, line {number}: not valid JSON: {cause}. {_EXPECTED}") from None
        if not isinstance(record, dict) or "scores" not in record:
            raise InputError(f"{path}, line {number}: no field `scores`. {_EXPECTED}")
        key = record.get("id", record.get("sentence_id"))
        if isinstance(key, list | dict | bool):
            raise InputError(f"{path}, line {number}: `id` must be a string or a number")
        # JSON can spell half of a surrogate pair, which no table can store.
        key = None if key is None else str(key).encode(errors="backslashreplace").decode()
        try:
            stored = from_rows(key, _rows(record["scores"]))
        except ValueError as error:
            stored = Stored(key, None, str(error))
        yield stored._replace(fault=f"line {number}: {stored.fault}") if stored.fault else stored


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {name.strip().lower(): value for name, value in pairs}
    if sum(name.strip().lower() == "scores" for name, _ in pairs) > 1:
        raise ValueError("`scores` is given twice")
    return fields


def _rows(scores: Any) -> list[list[int | float]]:
    if not isinstance(scores, list) or not all(isinstance(row, list) for row in scores):
        raise ValueError("`scores` is not a list of rows")
    return [row if set(map(type, row)) <= {int, float} else [_number(cell) for cell in row] for row in scores]


def _number(cell: Any) -> int | float:
    if cell is None:
        return math.nan
    if isinstance(cell, str) and cell.lower() in _SPELLED:
        return float(cell)
    if type(cell) not in (int, float):
        raise ValueError(f"the score {json.dumps(cell)[:40]} is not a number")
    return cell
