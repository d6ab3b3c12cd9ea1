"""CSV, TSV and plain text: a long table if an early line names its columns, and else one matrix."""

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
_LINES_TO_HEADER = 1000
_ROWS_TO_TELL_NAMES = 8


def read_delimited(file: InputFile, spec: ArraySpec) -> Items | TableFile:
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
    lines = [text for _, text in itertools.islice(read_lines(file), 10 * MAX_WORDS)]
    if any(map(str.strip, lines)):
        yield Item(None, read_grid(file.path, lines))


def _columns_named(line: str, wanted: Sequence[str]) -> int:
    """0 for a line that is no header. A title such as "Score by head and dependent" is none."""
    separator = separator_of(line)
    cells = line[:10_000].lstrip("# ").split(separator.strip(" ") or None)
    named = len(set(wanted).intersection(map(plain_name, cells))) if "e" in line.lower() else 0
    is_mostly_names = named in (len(wanted), len(cells) - 1, len(cells))
    is_header = named > 1 and (separator != " " or is_mostly_names)
    return named if is_header else 0


def _batches(
    file: InputFile, wanted: Sequence[str], partitions: Sequence[str], start: int, header: str
) -> Iterator[Batch]:
    path, separator = file.path, separator_of(header)
    below = (line for _, line in itertools.islice(read_lines(file), start, None))
    rows = split_rows(path, itertools.chain([header.lstrip("# ")], below), start, separator)
    numerals = Numerals(path, separator)
    _, names = next(rows)
    column_numbers, constants = find_columns(f"{path}, line {start}", wanted, names, partitions)
    rows = _without_row_names(rows, names)
    pick, width = operator.itemgetter(*column_numbers), len(names)
    # Separators at the end of the header or of a row make no cells.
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
    """R's write.table starts each row with a name of its own, over which the header has no cell."""
    first = list(itertools.islice(rows, _ROWS_TO_TELL_NAMES))
    is_longer = all(len(cells) == len(names) + 1 for _, cells in first)
    has_last_cells = any(cells[-1].strip() for _, cells in first)
    # A decimal comma in the last column also adds a cell, but then the first cells repeat their ids.
    are_distinct = len({cells[0] for _, cells in first}) == len(first) > 1
    if not (is_longer and has_last_cells and are_distinct):
        return itertools.chain(first, rows)
    return (
        (number, cells if cells == names else cells[1:] or [""])
        for number, cells in itertools.chain(first, rows)
    )


def _rows(numerals: Numerals, lines: list[int], flat: list[str]) -> Rows:
    """`flat` has the wanted cells of one row after another."""
    width = len(flat) // len(lines)
    *indices, scores = (pa.array(flat[column::width], pa.string()) for column in range(1, width))
    words = np.array([numerals.numbers(column, lines) for column in indices], np.float64)
    return Rows(np.array(lines), words, numerals.scores(scores, lines))
