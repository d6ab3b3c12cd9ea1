"""JSON: objects with `scores`, and optionally `id`, one on each line or all in one array."""

import functools
import itertools
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from localopt.datasets.formats.listing import (
    BadMatrix,
    Listing,
    ReadingHints,
    check_shape,
    shape_of_rows,
    would_round,
)
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.files.text import read_lines

_EXPECTED = 'Each line, or each item of one array, should be like {"id": "s1", "scores": [[...], ...]}'
_SPELLED = {"-inf", "-infinity", "nan", "inf", "infinity", "+inf", "na"}
"""JSON has no such numbers, so some exporters write them as strings."""
_SCORES = re.compile(r'(?<="scores":) ?\[[-+.,\w\s\[\]"]*\]')
"""Listing a file needs only the ids, so the numbers are left for the workers to parse."""

Record = tuple[str, str]
"""An object's place, for messages, and its text."""


def list_json(file: InputFile, hints: ReadingHints) -> Listing:
    keys = [_key(file.path, place, text) for place, text in _objects(file)]
    return Listing([file], keys, lambda: enumerate(_objects(file)), functools.partial(_decode, file.path))


def _objects(file: InputFile) -> Iterator[Record]:
    lines = itertools.dropwhile(lambda line: not line[1].strip(), read_lines(file))
    number, first = next(lines, (0, ""))
    if first.lstrip().startswith("[") or first.strip() == "{":
        document = _parse(
            f"{file.path}", "\n" * (number - 1) + "\n".join([first, *(line for _, line in lines)])
        )
        items = document if isinstance(document, list) else [document]
        yield from ((f"item {place}", json.dumps(item)) for place, item in enumerate(items, 1))
    else:
        yield from (
            (f"line {n}", line) for n, line in itertools.chain([(number, first)], lines) if line.strip()
        )


def _parse(place: str, text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_fields)
    except (ValueError, RecursionError) as error:
        is_one_line = isinstance(error, json.JSONDecodeError) and "\n" not in text
        cause = f"{error.msg} at column {error.colno}" if is_one_line else error  # type: ignore[union-attr]
        raise InputError(f"{place}: not valid JSON: {cause}. {_EXPECTED}") from None


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if sum(name.strip().lower() == "scores" for name, _ in pairs) > 1:
        raise ValueError("`scores` is given twice")
    return {name.strip().lower(): value for name, value in pairs}


def _key(path: Path, place: str, text: str) -> str | None:
    # Blanks take the numbers' place, so that a message still names the right column.
    record = _parse(f"{path}, {place}", _SCORES.sub(lambda match: "0".ljust(len(match[0])), text))
    if not isinstance(record, dict) or "scores" not in record:
        raise InputError(f"{path}, {place}: no field `scores`. {_EXPECTED}")
    key = record.get("id", record.get("sentence_id", record.get("sent_id")))
    key = key[0] if isinstance(key, list) and len(key) == 1 else key  # R has no scalars.
    if isinstance(key, list | dict | bool):
        raise InputError(f"{path}, {place}: `id` must be a string or a number")
    # JSON can spell half of a surrogate pair, which no table can store.
    return None if key is None else str(key).encode(errors="backslashreplace").decode()


def _decode(path: Path, record: Record) -> np.ndarray:
    place, text = record
    scores = _parse(f"{path}, {place}", text)["scores"]
    try:
        if not isinstance(scores, list) or not all(isinstance(row, list) for row in scores):
            raise BadMatrix("`scores` is not a list of rows")
        shape = shape_of_rows(scores)
        check_shape(shape)
        rows = [[cell if type(cell) is float else _number(cell) for cell in row] for row in scores]
        floats = np.array(rows, np.float64).reshape(shape)
    except (BadMatrix, OverflowError) as error:
        raise BadMatrix(f"{place}: {error}", getattr(error, "n_words", None)) from None
    return np.array(rows, np.longdouble) if would_round(floats) else floats


def _number(cell: Any) -> int | float:
    if cell is None:
        return -math.inf
    if isinstance(cell, str) and cell.lower() in _SPELLED:
        return math.nan if cell.lower() == "na" else float(cell)
    if type(cell) is not int:
        raise BadMatrix(f"the score {json.dumps(cell)[:40]} is not a number")
    return cell
