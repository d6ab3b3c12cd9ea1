"""Tables for people to read, as plain text cells. Each output format escapes them in its own way."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from localopt.report.results import spread_out
from localopt.wording import AT_LEAST_MARK, ESTIMATE_MARK, count_text

_MARK_NOTES = {
    ESTIMATE_MARK: f"{ESTIMATE_MARK} marks a value that rests on an estimated count.",
    AT_LEAST_MARK: f"{AT_LEAST_MARK} marks a lower bound.",
}


class TextTable(NamedTuple):
    """A table whose cells are already formatted as plain text, with a note that explains it."""

    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The number of leading columns that hold text and align left. The later ones hold numbers."""
    note: str = ""

    def cut_to(self, most: int, rest: str) -> "TextTable":
        """Return the table with at most `most` rows, evenly spread, and a note if any were left out.

        `rest` names the place where the reader can find all the rows, such as a file.
        """
        if len(self.rows) <= most:
            return self
        note = (
            f"{self.note} These are {most} of {len(self.rows):,} rows, evenly spread. All are in {rest}."
        ).strip()
        return self._replace(rows=[self.rows[index] for index in spread_out(len(self.rows), most)], note=note)


def text_table(columns: Mapping[str, Iterable[Any]], text_columns: int = 1, note: str = "") -> TextTable:
    """Build a table from a mapping of headings to columns. Integers get commas between their thousands."""
    cells = ([f"{c:,}" if isinstance(c, int) else str(c) for c in column] for column in columns.values())
    return TextTable(list(columns), [list(row) for row in zip(*cells, strict=True)], text_columns, note)


def with_notes_on_marks(table: TextTable) -> TextTable:
    """Return the table with a note that explains the marks ≈ (estimate) and ≥ (lower bound), if used."""
    cells = "".join(cell for row in table.rows for cell in row[table.text_columns :])
    notes = [note for mark, note in _MARK_NOTES.items() if mark in cells]
    return table._replace(note=" ".join([table.note, *notes]).strip())


def with_interval(value: str, low: str, high: str | None) -> str:
    """Join a formatted value and the ends of its interval, such as "81.3% [80.2, 82.3]".

    If `high` is None, the interval reads "[80.2% or more]". If the value and both ends are percentages, only
    the value keeps its % sign.
    """
    if high is None:
        return f"{value} [{low} or more]"
    ends = f"{low} to {high}" if "," in low + high else f"{low}, {high}"
    return f"{value} [{ends.replace('%', '') if (value + ends).count('%') == 3 else ends}]"


def lines_of(cell: str) -> list[str]:
    """Split a cell such as "81.3% [80.2, 82.3]" into lines: the value, and the interval if it has one."""
    return cell.replace(" [", "\n[").split("\n")


def interval_text(low: float, high: float) -> str:
    return f"{count_text(low)} to {count_text(high)}"
