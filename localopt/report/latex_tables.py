"""Tables as LaTeX that fits a given width without being scaled.

A table's leading columns hold the names of its rows, and the others hold numbers. Headings are wrapped. If
the names in the first column are too wide, each gets a line of its own above its rows. If the columns still
do not fit, the table is split into several, one under the other, and each repeats the names.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from localopt.report.latex_text import DEFINITIONS, latex_number, latex_text, latex_width
from localopt.report.text_tables import TextTable, lines_of
from localopt.report.widths import wrap

_FONT_SIZE = 8
_GAP = 6.0
"""The space between two columns of a table, in points."""
_SAFETY = 3.0
"""The part of the given width that a table leaves unused, in points, since text widths are only estimated."""
_MOST_ROWS = 30
"""The most rows in one `tabular`. A longer table is split, so that a page can break between its parts."""
_SHARE_FOR_NAMES = 0.5
"""The share of a LaTeX table's width that its columns of row names may take, if the table must be split.

A table is split into several when its columns of numbers do not all fit side by side.
"""
_LEAST_NAME_WIDTH = 36.0


def as_latex(table: TextTable, width: float) -> str:
    """Return a table as LaTeX `tabular` environments that fit `width` points and need no package."""
    room, headings = width - _SAFETY, [""] * len(table.rows)
    if _has_wide_first_names(table, room):
        headings = [row[0] for row in table.rows]
        table = TextTable(
            table.headers[1:], [row[1:] for row in table.rows], table.text_columns - 1, table.note
        )
    n_names = table.text_columns
    name_widths, number_widths = _column_widths(table, room)
    parts = _even_parts(number_widths, room - sum(name_widths) - _GAP * (n_names - 1))
    tabulars = []
    for start, part in itertools.product(range(0, max(len(table.rows), 1), _MOST_ROWS), parts):
        chosen = [*range(n_names), *(n_names + index for index in part)]
        shown = slice(start, start + _MOST_ROWS)
        headers, *rows = ([row[index] for index in chosen] for row in (table.headers, *table.rows[shown]))
        is_last = part == parts[-1] and shown.stop >= len(table.rows)
        piece = TextTable(headers, rows, n_names, table.note if is_last else "")
        widths = [*name_widths, *(number_widths[index] for index in part)]
        tabulars.append(_tabular(piece, widths, headings[shown], room))
    size = rf"\fontsize{{{_FONT_SIZE}}}{{10}}\selectfont\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}%"
    body = "\\par\\vspace{6pt}%\n".join(tabulars)
    return "\n".join([r"\begingroup", *DEFINITIONS, size, body + r"\endgroup", ""])


def _has_wide_first_names(table: TextTable, room: float) -> bool:
    """Return whether some cell of the first column would have to be wrapped for the table to fit `room`."""
    if not table.text_columns or len(table.headers) == 1:
        return False
    width_allowed = _column_widths(table, room)[0][0]
    return any(_width(row[0]) > width_allowed + 1e-6 for row in table.rows)


def _column_widths(table: TextTable, room: float) -> tuple[list[float], list[float]]:
    """Return the widths in points of a table's columns of row names, and of its columns of numbers."""
    columns = [[header, *(row[index] for row in table.rows)] for index, header in enumerate(table.headers)]
    number_widths = [_number_width(column) for column in columns[table.text_columns :]]
    return _name_widths(columns[: table.text_columns], room, number_widths), number_widths


def _width(text: str) -> float:
    """Return the width of a cell's text in points, allowing for "1e6" being set as a power of ten."""
    powers_spelt_out = re.sub(r"(?<=[0-9])e(?=[0-9])", "×10", text)
    return latex_width(powers_spelt_out, _FONT_SIZE)


def _longest_word(cells: Sequence[str]) -> float:
    return max((_width(word) for cell in cells for word in cell.split()), default=0.0)


def _number_width(column: list[str]) -> float:
    """Return the width in points that a column of numbers needs. The first item is the column's heading.

    A number is never broken, and its interval stands under it. The heading breaks only between words, into
    about four lines at most.
    """
    header, *cells = column
    return max(
        _longest_word([header]),
        *(_width(line) for cell in cells for line in lines_of(cell)),
        _width(header) / 4,
    )


def _name_widths(columns: list[list[str]], room: float, number_widths: list[float]) -> list[float]:
    """Return the widths in points for a table's `columns` of row names, within a total width of `room`.

    `number_widths` has the widths of the table's other columns. Each column of names gets the width of its
    longest cell if possible. If not, the widest column is narrowed, a point at a time, until they fit.
    """
    widths = [max([_longest_word([header]), *map(_width, cells)]) for header, *cells in columns]
    beside_all = room - sum(number_widths) - _GAP * (len(columns) + len(number_widths) - 1)
    unbroken = [
        min(width, max(_longest_word(column), _LEAST_NAME_WIDTH, width / 4))
        for width, column in zip(widths, columns, strict=True)
    ]
    if sum(unbroken) <= beside_all:
        allowed, floors = beside_all, unbroken
    else:
        beside_one = room - max(number_widths, default=0) - _GAP * len(columns)
        allowed = min(max(_SHARE_FOR_NAMES * room, sum(unbroken)), beside_one)
        floors = unbroken if sum(unbroken) <= allowed else [0.0] * len(columns)
    while sum(widths) > allowed + 1e-6 and any(
        width > floor for width, floor in zip(widths, floors, strict=True)
    ):
        widest = max(
            range(len(widths)), key=lambda index: widths[index] if widths[index] > floors[index] else 0
        )
        widths[widest] = max(widths[widest] - 1, floors[widest])
    return widths


def _even_parts(widths: list[float], room: float) -> list[list[int]]:
    """Split a table's columns into the fewest parts that each fit `room`, and return each part's indices.

    `widths` and `room` are in points. The parts are made as even in width as possible.
    """
    n_parts = len(list(_parts(widths, room)))
    while n_parts > 1 and room > max(widths) and len(list(_parts(widths, room - 1))) == n_parts:
        room -= 1
    return list(_parts(widths, room))


def _parts(widths: list[float], room: float) -> Iterator[list[int]]:
    """Yield the indices of consecutive columns of these widths, as many at a time as fit in `room` points."""
    part: list[int] = []
    for index, width in enumerate(widths):
        if part and sum(widths[other] + _GAP for other in part) + width + _GAP > room + 1e-6:
            yield part
            part = []
        part.append(index)
    yield part


def _tabular(table: TextTable, widths: list[float], headings: list[str], room: float) -> str:
    """Return one LaTeX `tabular` for a table, with columns of these widths in points.

    `headings` has a text for each row, which may be empty. It is set on a line of its own above that row,
    unless the row before has the same heading.
    """
    n_names = table.text_columns
    alignments = "l" * n_names + "r" * (len(widths) - n_names)
    whole = room if any(headings) else sum(widths) + _GAP * (len(widths) - 1)

    def across(text: str) -> str:
        return rf"\multicolumn{{{len(widths)}}}{{@{{}}l@{{}}}}{{{_stacked(text, whole, 'l', 't')}}} \\"

    header_cells = map(_stacked, table.headers, widths, alignments, itertools.repeat("b"))
    lines = [
        rf"\noindent\begin{{tabular}}{{@{{}}{alignments}@{{}}}}",
        r"\hline",
        _row(header_cells),
        r"\hline",
    ]
    for row, heading, heading_before in zip(table.rows, headings, ["", *headings], strict=False):
        if heading != heading_before:
            lines.append(across(heading))
        names = (_stacked(cell, width, "l", "t") for cell, width in zip(row[:n_names], widths, strict=False))
        numbers = (
            _under_each_other(list(map(latex_number, lines_of(cell))), "r", "t") for cell in row[n_names:]
        )
        lines.append(_row([*names, *numbers]))
    lines.append(r"\hline")
    if table.note:
        lines.append(across(table.note))
    return "\n".join([*lines, "\\end{tabular}%\n"])


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _stacked(text: str, width: float, alignment: str, anchor: str) -> str:
    """Return the LaTeX for a table cell whose text is wrapped to `width` points.

    The lines are broken here and not by LaTeX, so that the result does not depend on hyphenation.
    """
    return _under_each_other(list(map(latex_text, wrap(text, width, _width))), alignment, anchor)


def _under_each_other(lines: list[str], alignment: str, anchor: str) -> str:
    if len(lines) <= 1:
        return "".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"
