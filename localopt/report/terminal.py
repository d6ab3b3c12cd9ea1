"""Printing results on standard output."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from localopt.report.text_tables import TextTable, lines_of
from localopt.report.widths import wrap
from localopt.wording import printable

_PIPE_WIDTH = 100_000
"""The line width for output that goes to a pipe or a file. It is so large that nothing is wrapped."""
_WIDEST_PROSE = 100
_GAP = 2
_LEAST_TEXT = 10
"""The least width, in characters, that is kept for each column of text when a wide table is split."""


def show(item: TextTable | str) -> None:
    """Print a string or a table on standard output.

    Text is never read as markup, and a number is never cut short. If a table is too wide, each interval moves
    under its value, and if that is not enough, the table is split into several.
    """
    if isinstance(item, str):
        print(printable(item))
        return
    if len(list(_parts_that_fit(item, _width()))) > 1:  # Each interval then stands under its value.
        n_texts = item.text_columns
        rows = [[*row[:n_texts], *("\n".join(lines_of(cell)) for cell in row[n_texts:])] for row in item.rows]
        item = item._replace(rows=rows)
    for part in _parts_that_fit(item, _width()):
        _print_table(part, _width())
    if item.note:
        show_prose([item.note])


def show_prose(paragraphs: Iterable[str]) -> None:
    """Print each paragraph on lines of its own, wrapped between words to fit the terminal."""
    for paragraph in paragraphs:
        print("\n".join(wrap(printable(paragraph), _width(), cell_len)))


def _width() -> int:
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    return shutil.get_terminal_size().columns if has_width else _PIPE_WIDTH


def _cell_width(cell: str) -> int:
    return max(map(cell_len, cell.split("\n")))


def _parts_that_fit(table: TextTable, width: int) -> Iterator[TextTable]:
    """Split a table into as many tables as it takes to fit `width` characters.

    Each of them repeats the columns of text, and has some of the columns of numbers.
    """
    n_texts, columns = table.text_columns, list(zip(table.headers, *table.rows, strict=True))
    widths = [
        max(map(_cell_width, [*header.split(), *cells]), default=0) + _GAP for header, *cells in columns
    ]
    for_texts = min(sum(widths[:n_texts]), max(width // 3, n_texts * _LEAST_TEXT))
    parts: list[list[int]] = [[]]
    for index in range(n_texts, len(columns)):
        if parts[-1] and for_texts + sum(widths[column] for column in [*parts[-1], index]) > width:
            parts.append([])
        parts[-1].append(index)
    for part in parts:
        headers, *rows = (
            [row[index] for index in [*range(n_texts), *part]] for row in (table.headers, *table.rows)
        )
        yield TextTable(headers, rows, n_texts)


def show_explained(paragraphs: list[str], tables: dict[str, TextTable]) -> None:
    """Print some paragraphs and then some tables, each table under its title and its note.

    The output is wrapped to the terminal's width, or to 80 columns if there is no terminal.
    """
    width = min(shutil.get_terminal_size().columns, _WIDEST_PROSE)

    def wrapped(paragraph: str) -> str:
        return "\n".join(wrap(printable(paragraph), width, cell_len))

    print("\n\n".join(map(wrapped, paragraphs)), end="\n\n")
    for title, table in tables.items():
        print(wrapped(f"{title}. {table.note}"))
        _print_table(_with_narrow_headers(table), width)


def _with_narrow_headers(table: TextTable) -> TextTable:
    """Break the heading of each column of numbers into two lines, to leave more room for the text."""
    texts, numbers = table.headers[: table.text_columns], table.headers[table.text_columns :]
    return table._replace(headers=[*texts, *(header.replace(" ", "\n", 1) for header in numbers)])


def _print_table(item: TextTable, width: int) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    columns = zip(item.headers, *item.rows, strict=True)
    is_crowded = sum(max(map(_cell_width, column)) + _GAP for column in columns) > width
    for index, header in enumerate(item.headers):
        is_text = index < item.text_columns
        title, longest = printable(header), max((_cell_width(row[index]) for row in item.rows), default=0)
        if is_text:
            table.add_column(Text(title), overflow="fold")
        elif is_crowded:
            table.add_column(Text(title), justify="right", width=max(longest, *map(cell_len, title.split())))
        else:
            table.add_column(Text(title), justify="right", no_wrap=True)
    for row in item.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=width).print(table)
