"""This module reads the names of a parser's dependency relations, in the order in which it numbers them."""

import json
import re
from collections import Counter
from typing import Any

from localopt.errors import InputError, naming
from localopt.files.inputs import InputFile, unchanged
from localopt.files.text import read_lines

_START_OF_JSON = re.compile(r'\s*(\{|\[\s*["\[{\]])')
"""The pattern that shows that a file of relation names is JSON, and not one name on each line.

A bracket alone is not enough, since a plain file may begin with a name such as [PAD].
"""

_MARKS_OF_A_LIST = re.compile(r"""["',;]""")
"""Characters that show that a line is not a bare relation name, but part of a table or a printed list."""

_FORMS = "Give one name on each line, a JSON list of names, or a JSON mapping between names and numbers"


def read_names(file: InputFile) -> list[str]:
    """Return the relation names in a file that has one on each line, or that holds them as JSON."""
    with unchanged([file]):
        text = "\n".join(line for _, line in read_lines(file))
    with naming(str(file.path)):
        if _START_OF_JSON.match(text):
            return checked_names(_names_in_json(text), "item")
        names = [line.strip() for line in text.rstrip().splitlines()]
        for number, name in enumerate(names, 1):
            if _MARKS_OF_A_LIST.search(name):
                raise InputError(f"line {number}, {name[:60]!r}, is not just a relation's name. {_FORMS}")
        return checked_names(names, "line")


def _names_in_json(text: str) -> list[Any]:
    """Return the relation names, in order, from a JSON list or a JSON mapping between names and numbers."""
    try:
        # A mapping is read as its pairs, since a dict would hide a key that comes twice.
        document = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}. {_FORMS}") from None
    if isinstance(document, list):
        return document
    name_of = dict(document)
    if not all(key.isdecimal() for key in name_of):
        name_of = {str(number).removesuffix(".0"): name for name, number in document}
    numbers = list(map(str, range(len(document))))
    for number in numbers:
        if number not in name_of:
            raise InputError(f"no name has the number {number}, and the numbers must count from 0. {_FORMS}")
    return [name_of[number] for number in numbers]


def checked_names(names: list[Any], unit: str) -> list[str]:
    """Return the relation names unchanged. Raise InputError unless each is one word and none comes twice.

    `unit` is the word, such as "line", with which a message points to a bad name.
    """
    if not names:
        raise InputError("there are no names of relations")
    for number, name in enumerate(names, 1):
        if not isinstance(name, str) or name.split() != [name] or not name.isprintable():
            raise InputError(
                f"{unit} {number} should be the name of one relation, with no spaces, not {name!r:.60}"
            )
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InputError(f"the relation {name!r} is named {times} times")
    return names
