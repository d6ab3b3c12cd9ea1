"""CSV, TSV and plain text: a long table if an early line names its columns, and else one matrix."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.formats.cells import Numerals, separator_of, split_rows
from localopt.datasets.formats.grid import read_grid
from localopt.datasets.formats.listing import Listing, Records
from localopt.datasets.formats.long_table import COLUMNS, Arcs, Batch, Part, find_columns, plain_name
from localopt.errors import InputError
from localopt.text import read_lines
from localopt.trees.matrix import MAX_WORDS

BATCH_ROWS = 2**15
_LINES_TO_HEADER = 1000


def list_delimited(path: Path, root_diagonal: bool) -> Listing | Part:
    top = [line for line in itertools.islice(read_lines(path), _LINES_TO_HEADER) if line[1].strip()]
    if headers := [line for line in top if _columns_named(line[1])]:
        header = max(headers, key=lambda line: (_columns_named(line[1]), not line[1].startswith("#")))
        return Part(path, "line", functools.partial(_batches, path, *header))

    def records(wanted: Sequence[bool]) -> Records:
        lines = [text for _, text in itertools.islice(read_lines(path), 10 * MAX_WORDS)]
        yield 0, lines, sum(map(len, lines))

    return Listing(
        [path], [None] if top else [], records, functools.partial(read_grid, path), whole_file=True
    )


def _columns_named(line: str) -> int:
    """0 for a line that is no header. A title such as "Score by head and dependent" is none."""
    separator = separator_of(line)
    cells = line[:10_000].lstrip("# ").split(separator.strip(" ") or None)
    named = len({*COLUMNS}.intersection(map(plain_name, cells))) if "e" in line.lower() else 0
    return (
        named
        if named > 1 and (separator != " " or named in (len(COLUMNS), len(cells) - 1, len(cells)))
        else 0
    )


def _batches(path: Path, start: int, header: str) -> Iterator[Batch]:
    separator, below = separator_of(header), itertools.islice(read_lines(path), start, None)
    lines = itertools.chain([header.lstrip("# ")], map(operator.itemgetter(1), below))
    rows, numerals = split_rows(path, lines, start, separator), Numerals(path, separator)
    _, names = next(rows)
    places, constants = find_columns(path, f", line {start}", names)
    pick, width = operator.itemgetter(*places), len(names)
    # Separators at the end of the header or of a row make no cells.
    least = max(place + 1 for place, name in enumerate(names) if name.strip())
    while True:
        numbers, flat = list[int](), list[str]()
        for number, cells in rows:
            # Spreadsheets write a blank row as its separators, and joining files repeats the header.
            if cells == names or not (cells[0].strip() or "".join(cells).strip()):
                continue
            if len(cells) != width:
                if len(cells) < least or "".join(cells[width:]).strip():
                    raise InputError(f"{path}, line {number}: {len(cells)} cells, but the header has {width}")
                cells = (cells + [""] * width)[:width]
            numbers.append(number)
            flat += pick(cells + constants if constants else cells)
            if len(numbers) == BATCH_ROWS:
                break
        if not numbers:
            return numerals.check_not_grouped()
        yield pc.utf8_trim_whitespace(flat[::4]), functools.partial(_arcs, numerals, numbers, flat)


def _arcs(numerals: Numerals, lines: list[int], flat: list[str]) -> Arcs:
    heads, dependents, scores = (pa.array(flat[place::4], pa.string()) for place in (1, 2, 3))
    head, dependent = numerals.numbers(heads, lines), numerals.numbers(dependents, lines)
    return Arcs(np.array(lines), head, dependent, numerals.scores(scores, lines))
