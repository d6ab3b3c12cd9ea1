"""Printing results on standard output."""

import shutil
import sys

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from localopt.report.text_tables import TextTable
from localopt.report.widths import wrap
from localopt.wording import printable

_PIPE_WIDTH = 100_000
_WIDEST_PROSE = 100


def show(item: TextTable | str) -> None:
    """Text is never read as markup, and a number is never cut short."""
    if isinstance(item, str):
        print(printable(item))
        return
    _print_table(item, None if sys.stdout.isatty() else _PIPE_WIDTH)
    if item.note:
        print(printable(item.note))


def show_explained(paragraphs: list[str], tables: dict[str, TextTable]) -> None:
    """Prose and tables, wrapped to the terminal, or else to 80 columns. A table's note comes before it."""
    width = min(shutil.get_terminal_size().columns, _WIDEST_PROSE)

    def wrapped(paragraph: str) -> str:
        return "\n".join(wrap(printable(paragraph), width, cell_len))

    print("\n\n".join(map(wrapped, paragraphs)), end="\n\n")
    for title, table in tables.items():
        print(wrapped(f"{title}. {table.note}"))
        _print_table(_with_narrow_headers(table), width)


def _with_narrow_headers(table: TextTable) -> TextTable:
    """The header of a column of numbers goes on two lines, which leaves the room to the words."""
    texts, numbers = table.headers[: table.text_columns], table.headers[table.text_columns :]
    return table._replace(headers=[*texts, *(header.replace(" ", "\n", 1) for header in numbers)])


def _print_table(item: TextTable, width: int | None) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, header in enumerate(item.headers):
        is_text = place < item.text_columns
        table.add_column(Text(printable(header)), justify="left" if is_text else "right", overflow="fold")
    for row in item.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=width).print(table)
