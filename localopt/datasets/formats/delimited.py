"""The reader of CSV, TSV and plain text files.

If an early line names the columns, the file is a long table, with a row for each score. Otherwise it holds
one sentence's matrix.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.formats.cells import Numerals, Row, separator_of, split_rows
from localopt.datasets.formats.grid import read_grid
from localopt.datasets.formats.long_table import Batch, Rows, TableFile, columns_of, find_columns, plain_name
from localopt.datasets.formats.records import ArraySpec, Item, Items
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.files.text import read_lines
from localopt.trees.matrix import MAX_WORDS

BATCH_ROWS = 2**15
"""The number of rows of a text table that are parsed at a time."""
_LINES_TO_HEADER = 1000
"""The number of lines at the top of a text file that are searched for a table's header."""
_ROWS_TO_TELL_NAMES = 8
"""How many rows of a text table are examined to decide whether its first column holds row names.

R's `write.table` adds such a column, without a heading.
"""


def read_delimited(file: InputFile, spec: ArraySpec) -> Items | TableFile:
    """Open a CSV, TSV or plain text file of scores.

    If a header line names columns such as head, dependent and score, the result is a handle on that table.
    Otherwise the file holds one sentence's matrix, and the result is an iterator that yields it.
    """
    known = columns_of(spec)
    top = [line for line in itertools.islice(read_lines(file), _LINES_TO_HEADER) if line[1].strip()]
    headers = [line for line in top if _columns_named(line[1], known)]
    if headers:
        start, header = max(
            headers, key=lambda line: (_columns_named(line[1], known), not line[1].startswith("#"))
        )
        ((_, names),) = split_rows(file.path, [header.lstrip("# ")], start, separator_of(header))
        columns = columns_of(spec, names)
        return TableFile(
            file,
            "line",
            columns,
            functools.partial(_batches, file, columns, spec.partitions, start, header),
        )
    if top and spec.axes and len(spec.axes.names) != 2:
        raise InputError(
            f"{file.path}: no line names its columns. A table of {spec.name} has {', '.join(known)}"
        )
    return _one_grid(file)


def _one_grid(file: InputFile) -> Items:
    """Yield the single matrix that a text file holds, with no sentence id.

    Yield nothing if the file is blank.
    """
    lines = [text for _, text in itertools.islice(read_lines(file), 10 * MAX_WORDS)]
    if any(map(str.strip, lines)):
        yield Item(None, read_grid(file.path, lines))


def _columns_named(line: str, wanted: Sequence[str]) -> int:
    """Return how many of the wanted column names a line has, or 0 if the line does not look like a header.

    A title such as "Score by head and dependent" does not count as a header.
    """
    separator = separator_of(line)
    cells = line[:10_000].lstrip("# ").split(separator.strip(" ") or None)
    named = len(set(wanted).intersection(map(plain_name, cells))) if "e" in line.lower() else 0
    is_mostly_names = named in (len(wanted), len(cells) - 1, len(cells))
    is_header = named > 1 and (separator != " " or is_mostly_names)
    return named if is_header else 0


def _batches(
    file: InputFile, wanted: Sequence[str], partitions: Sequence[str], start: int, header: str
) -> Iterator[Batch]:
    """Read a text table with one row per score, and yield its rows in batches.

    Each batch is a pair: the rows' sentence ids, and a function that parses the rows' numbers.

    Args:
        wanted: The names of the columns to read.
        partitions: Names of parent folders, such as `head=0`, which may supply a column that the file lacks.
        start: The line number of the header.
        header: The text of the header line.
    """
    path, separator = file.path, separator_of(header)
    below = (line for _, line in itertools.islice(read_lines(file), start, None))
    rows = split_rows(path, itertools.chain([header.lstrip("# ")], below), start, separator)
    numerals = Numerals(path, separator)
    _, names = next(rows)
    column_numbers, constants = find_columns(f"{path}, line {start}", wanted, names, partitions)
    rows = _without_row_names(rows, names)
    pick, width = operator.itemgetter(*column_numbers), len(names)
    # Trailing separators, in the header or in a row, do not count as cells.
    least = max(index + 1 for index, name in enumerate(names) if name.strip())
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
        ids = pc.utf8_trim_whitespace(flat[:: len(wanted)])
        yield ids, functools.partial(_rows, numerals, numbers, flat)


def _without_row_names(rows: Iterator[Row], names: list[str]) -> Iterator[Row]:
    """Return a table's rows without their first cell if that is a row name, and otherwise unchanged.

    R's write.table starts each row with such a name, for which the header `names` has no cell.
    """
    first = list(itertools.islice(rows, _ROWS_TO_TELL_NAMES))
    is_longer = all(len(cells) == len(names) + 1 for _, cells in first)
    has_last_cells = any(cells[-1].strip() for _, cells in first)
    # A decimal comma in the last column also adds a cell, but then the first cells are ids, which repeat.
    are_distinct = len({cells[0] for _, cells in first}) == len(first) > 1
    if not (is_longer and has_last_cells and are_distinct):
        return itertools.chain(first, rows)
    return (
        (number, cells if cells == names else cells[1:] or [""])
        for number, cells in itertools.chain(first, rows)
    )


def _rows(numerals: Numerals, lines: list[int], flat: list[str]) -> Rows:
    """Parse some rows of a text table of scores, such as (sentence id, head, dependent, score), into arrays.

    `flat` has the cells of one row after another, and `lines` has each row's line number. `numerals` is the
    file's parser of numbers.
    """
    width = len(flat) // len(lines)
    *indices, scores = (pa.array(flat[column::width], pa.string()) for column in range(1, width))
    words = np.array([numerals.numbers(column, lines) for column in indices], np.float64)
    return Rows(np.array(lines), words, numerals.scores(scores, lines))
