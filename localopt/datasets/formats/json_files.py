"""The reader of JSON files: objects with `scores` and perhaps `id`, one on each line or all in one array."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from localopt.datasets.formats.nested import read_nested
from localopt.datasets.formats.records import ArraySpec, Items
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.files.text import read_lines, text_size

MAX_DOCUMENT = 2**28
"""The most bytes that a JSON file may have if it is one document, rather than an object on each line.

Such a file is parsed whole, which takes several times its size in memory.
"""

_EXPECTED = 'Each line, or each item of one array, should be like {"id": "s1", "scores": [[...], ...]}'


def read_json(file: InputFile, spec: ArraySpec) -> Items:
    for place, fields in _objects(file):
        if not isinstance(fields, dict) or not fields.keys() & set(spec.names):
            raise InputError(f"{file.path}, {place}: no field `{spec.names[0]}`. {_EXPECTED}")
        yield from read_nested(fields, spec, f"{file.path}, {place}")


def _objects(file: InputFile) -> Iterator[tuple[str, Any]]:
    """Yield each sentence's object in a JSON file as (place, object), with a place such as "line 3"."""
    lines = itertools.dropwhile(lambda line: not line[1].strip(), read_lines(file))
    number, first = next(lines, (0, ""))
    if not (first.lstrip().startswith("[") or first.strip() == "{"):
        filled = (line for line in itertools.chain([(number, first)], lines) if line[1].strip())
        yield from ((f"line {n}", _parse(f"{file.path}, line {n}", line)) for n, line in filled)
        return
    if text_size(file) > MAX_DOCUMENT:
        raise InputError(
            f"{file.path}: one JSON array is limited to {MAX_DOCUMENT:,} bytes. Write an object on each line"
        )
    text = "\n" * (number - 1) + "\n".join(itertools.chain([first], (line for _, line in lines)))
    document = _parse(str(file.path), text)
    items = document if isinstance(document, list) else [document]
    yield from ((f"item {number}", item) for number, item in enumerate(items, 1))


def _parse(place: str, text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_fields)
    except (ValueError, RecursionError) as error:
        is_one_line = isinstance(error, json.JSONDecodeError) and "\n" not in text
        cause = f"{error.msg} at column {error.colno}" if is_one_line else error  # type: ignore[union-attr]
        raise InputError(f"{place}: not valid JSON: {cause}. {_EXPECTED}") from None


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object's fields as a dict with names in lower case.

    Raise ValueError if `scores` is repeated.
    """
    if sum(name.strip().lower() == "scores" for name, _ in pairs) > 1:
        raise ValueError("`scores` is given twice")
    return {name.strip().lower(): value for name, value in pairs}
