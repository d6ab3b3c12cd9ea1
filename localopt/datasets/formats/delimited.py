"""CSV, TSV and plain text: a long table if the first line names its columns, and else one matrix."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from localopt.datasets.formats.long_table import CHUNK_ROWS, COLUMNS, Arcs, Chunks, assemble, find_columns
from localopt.datasets.formats.numerals import Numerals
from localopt.datasets.formats.stored import Stored, from_rows, refuse_shape
from localopt.datasets.text import read_lines
from localopt.errors import InputError
from localopt.trees.matrix import MAX_WORDS, length_fault


class _Table:
    """The rows of one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.start, first = next(((n, line) for n, line in read_lines(path) if _has_content(line)), (0, ""))
        if declared := re.fullmatch(r'"?sep=([\t;,|])"?', first):  # Excel's own hint.
            self.start, self.separator = self.start + 1, declared[1]
        else:
            self.separator = next((mark for mark in "\t;,|" if mark in first.strip(" ")), " ")
        self.numerals = Numerals(path, self.separator)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = (
            line + "\n" for _, line in itertools.islice(read_lines(self.path), max(self.start - 1, 0), None)
        )
        if self.separator == " ":
            lines = (line.strip() + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if len(cells) > 1 or "".join(cells).strip():
                    yield self.start - 1 + reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{self.path}, line {self.start - 1 + reader.line_num}: {error}") from None


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#")


def read_delimited(path: Path, root_diagonal: bool) -> Iterator[Stored]:
    table = _Table(path)
    for _, cells in itertools.islice(table.rows(), 1 if table.start else 0):
        if any(cell.strip().lower() in COLUMNS for cell in cells):
            yield from assemble(path, "line", functools.partial(_chunks, table))
        else:
            yield _read_matrix(table)._replace(whole_file=True)
    table.numerals.check_not_grouped()


def _chunks(table: _Table) -> Chunks:
    rows = table.rows()
    line, header = next(rows)
    places = find_columns(f"{table.path}, line {line}", header)
    filled = (row for row in rows if any(row[1]))  # Spreadsheets write a blank row as its separators.
    while chunk := list(itertools.islice(filled, CHUNK_ROWS)):
        for line, cells in chunk:
            if len(cells) != len(header) and (len(cells) < len(header) or any(cells[len(header) :])):
                raise InputError(
                    f"{table.path}, line {line}: {len(cells)} cells, but the header has {len(header)}"
                )
        ids = pa.array([cells[places[0]].strip() for _, cells in chunk], pa.string())
        yield ids, functools.partial(_decode, table, chunk, places[1:])


def _decode(table: _Table, chunk: list[tuple[int, list[str]]], places: list[int]) -> Arcs:
    lines = [line for line, _ in chunk]
    heads, dependents, scores = ([cells[place] for _, cells in chunk] for place in places)
    numbers = table.numerals.numbers
    return Arcs(
        np.array(lines),
        numbers(heads, lines),
        numbers(dependents, lines),
        table.numerals.scores(scores, lines),
    )


def _read_matrix(table: _Table) -> Stored:
    rows: list[np.ndarray] = []
    for line, cells in table.rows():
        if cells[0].lstrip().startswith("#") and len(cells) != len(rows[0] if rows else ()):
            continue
        if len(cells) > MAX_WORDS + 2:
            return Stored(None, None, length_fault(len(cells) - 1), len(cells) - 1)
        if len(rows) == MAX_WORDS + 2:
            raise InputError(
                f"{table.path}, line {line}: too many rows for one matrix. A long table needs the header "
                + ", ".join(COLUMNS)
            )
        rows.append(table.numerals.scores(cells, [line] * len(cells)))
    if len({len(row) for row in rows}) != 1:
        return from_rows(None, [row.tolist() for row in rows])
    values = _without_labels(table.path, np.array(rows))
    return refuse_shape(None, values.shape) or Stored(None, values)


def _without_labels(path: Path, values: np.ndarray) -> np.ndarray:
    """Labels that count up, and a separator at each line's end, would pass for scores."""

    def counts_up(cells: np.ndarray) -> bool:
        return len(cells) > 1 and any(
            np.array_equal(cells, np.arange(len(cells)) + first) for first in (0, 1)
        )

    filled = values[~np.isnan(values).all(axis=1)]
    if len(filled) == values.shape[1]:  # Spreadsheets write a blank row as its separators.
        values = filled
    rows, columns = values.shape
    if np.isnan(values[0, 0]) and counts_up(values[0, 1:]) and counts_up(values[1:, 0]):
        return values[1:, 1:]  # As pandas writes a data frame.
    if (rows != columns and counts_up(values[:, 0])) or (
        columns > 2 and rows != columns and counts_up(values[0])
    ):
        raise InputError(f"{path}: the first row or column counts up, like labels. Save the scores alone")
    if columns == rows + 1 > 2 and np.isnan(values[:, -1]).all():
        if not (np.isfinite(values[0]).any() and np.isfinite(values[:, 0]).any()):
            return values[:, :-1]  # Read as n x (n+1), it would have no tree.
        raise InputError(f"{path}: the last column is empty. Does every line end with a separator?")
    return values
