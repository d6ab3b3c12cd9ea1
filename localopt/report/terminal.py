"""Printing results on standard output."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from localopt.report.text_tables import TextTable
from localopt.wording import printable

_PIPE_WIDTH = 100_000


def show(item: TextTable | str) -> None:
    """Text is never read as markup, and a number is never cut short."""
    if isinstance(item, str):
        print(printable(item))
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, header in enumerate(item.headers):
        is_text = place < item.text_columns
        table.add_column(Text(printable(header)), justify="left" if is_text else "right", overflow="fold")
    for row in item.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)
    if item.note:
        print(printable(item.note))
