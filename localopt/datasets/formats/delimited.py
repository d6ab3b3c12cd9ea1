"""CSV, TSV and plain text: a long table if an early line names its columns, and else one matrix."""

import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from localopt.datasets.formats.grid import read_grid
from localopt.datasets.formats.listing import Listing, Records
from localopt.datasets.formats.long_table import (
    COLUMNS,
    Arcs,
    Part,
    find_columns,
    partition_columns,
    plain_name,
)
from localopt.datasets.formats.numerals import Numerals
from localopt.errors import InputError
from localopt.text import read_blocks, read_lines
from localopt.trees.matrix import MAX_WORDS

BLOCK_BYTES = 2**21
_LINES_TO_HEADER = 50


def list_delimited(path: Path, root_diagonal: bool) -> Listing | Part:
    filled = (line for line in read_lines(path) if line[1].strip())
    lines = list(itertools.islice(filled, _LINES_TO_HEADER))
    named = [len({*COLUMNS} & {*map(plain_name, re.split(r"[\t;,| ]", text[:10_000]))}) for _, text in lines]
    if lines and max(named) > 1:
        return _long_table(path, lines[named.index(max(named)) :])

    def records(wanted: Sequence[bool]) -> Records:
        rows = list(itertools.islice((line for line in read_lines(path) if line[1].strip()), 2 * MAX_WORDS))
        yield 0, rows, sum(len(text) for _, text in rows)

    return Listing(
        [path], [None] if lines else [], records, functools.partial(read_grid, path), whole_file=True
    )


def _long_table(path: Path, lines: list[tuple[int, str]]) -> Part:
    start, header = lines[0][0], lines[0][1].lstrip("# ")
    separator = next((mark for mark in "\t;,|" if mark in header), " ")
    names, *rows = csv.reader(
        [header, *(text for _, text in lines[1:2])], delimiter=separator, skipinitialspace=True
    )
    # A separator at the end of every row, or of the header alone, makes no column.
    while not names[-1].strip() and rows and len(names) > len(rows[0]):
        names.pop()
    if rows and not "".join(rows[0][len(names) :]).strip():
        names += [""] * (len(rows[0]) - len(names))
    constants = partition_columns(path, names)
    places = find_columns(f"{path}, line {start}", [*names, *constants])
    numbered = list(map(str, range(len(names))))

    def batches() -> Iterator[tuple[pa.Array, Callable[[], Arcs]]]:
        numerals, skipped, faults, done = Numerals(path, separator), [], [], start

        def on_bad_row(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f" \t{separator}"):
                faults.append(
                    f"line {done + row.number}: {row.actual_columns} cells, but the header has {len(names)}"
                )
            skipped.append(row.number - 1)
            return "error" if faults else "skip"

        for block in _blocks(path, start):
            skipped.clear()
            try:
                table = pyarrow.csv.read_csv(
                    block,
                    pyarrow.csv.ReadOptions(use_threads=False, block_size=2**30, column_names=numbered),
                    pyarrow.csv.ParseOptions(
                        delimiter=separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_bad_row,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
                )
            except pa.ArrowException as error:
                raise InputError(
                    f"{path}, {faults[0]}" if faults else f"{path}: not a sound table: {error}"
                ) from None
            rows_here = len(table) + len(skipped)
            numbers, done = np.delete(done + 1 + np.arange(rows_here), skipped), done + rows_here
            cells = [column.combine_chunks() for column in table.columns]
            cells += [pa.repeat(text, len(table)) for text in constants.values()]
            is_arc = _is_arc([cells[place] for place in places if place < len(names)])
            ids, *others = (cells[place].filter(is_arc) for place in places)
            if len(ids):
                yield (
                    pc.utf8_trim_whitespace(ids),
                    functools.partial(_arcs, numerals, numbers[is_arc], others),
                )
        numerals.check_not_grouped()

    return Part(path, "line", batches if rows else lambda: iter(()))


def _blocks(path: Path, skip_lines: int) -> Iterator[pa.Buffer]:
    """Whole rows at a time, in Arrow's own memory.

    Arrow's streaming reader is not used: its threads would hold our file, and abort Python at its exit.
    """
    block, quotes = pa.BufferOutputStream(), 0
    for text in read_blocks(path, skip_lines, BLOCK_BYTES):
        block.write(text.encode())
        if (quotes := quotes + text.count('"')) % 2 == 0:
            yield block.getvalue()
            block = pa.BufferOutputStream()
    if block.tell():
        yield block.getvalue()


def _is_arc(columns: list[pa.Array]) -> np.ndarray:
    """Spreadsheets write a blank row as its separators, and joining files repeats the header."""
    blank = functools.reduce(pc.and_, (pc.equal(pc.utf8_trim_whitespace(column), "") for column in columns))
    return pc.invert(pc.or_(blank, pc.equal(columns[-1], "score"))).to_numpy(zero_copy_only=False)


def _arcs(numerals: Numerals, lines: np.ndarray, cells: list[pa.Array]) -> Arcs:
    heads, dependents, scores = cells
    return Arcs(
        lines,
        numerals.numbers(heads, lines),
        numerals.numbers(dependents, lines),
        numerals.scores(scores, lines),
    )
