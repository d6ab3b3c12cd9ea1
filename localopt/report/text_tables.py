"""Tables for people to read, as plain text cells. Each output format escapes them in its own way."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from localopt.report.results import spread_out
from localopt.wording import AT_LEAST_MARK, ESTIMATE_MARK, count_text

_MARK_NOTES = {
    ESTIMATE_MARK: f"{ESTIMATE_MARK} marks a figure that rests on an estimate.",
    AT_LEAST_MARK: f"{AT_LEAST_MARK} marks a lower bound.",
}


class TextTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The first columns, which hold text and align left."""
    note: str = ""

    def cut_to(self, most: int, rest: str) -> "TextTable":
        """`rest` says where all the rows are."""
        if len(self.rows) <= most:
            return self
        note = (
            f"{self.note} These are {most} of {len(self.rows):,} rows, evenly spread. All are in {rest}."
        ).strip()
        return self._replace(rows=[self.rows[index] for index in spread_out(len(self.rows), most)], note=note)


def text_table(columns: Mapping[str, Iterable[Any]], text_columns: int = 1, note: str = "") -> TextTable:
    cells = ([f"{c:,}" if isinstance(c, int) else str(c) for c in column] for column in columns.values())
    return TextTable(list(columns), [list(row) for row in zip(*cells, strict=True)], text_columns, note)


def with_notes_on_marks(table: TextTable) -> TextTable:
    """The table, with a note for each mark of uncertainty that its numbers have."""
    cells = "".join(cell for row in table.rows for cell in row[table.text_columns :])
    notes = [note for mark, note in _MARK_NOTES.items() if mark in cells]
    return table._replace(note=" ".join([table.note, *notes]).strip())


def with_interval(value: str, low: str, high: str | None) -> str:
    """Put an interval behind a value. It has no top if `high` is None, and percentages say % only once."""
    if high is None:
        return f"{value} [{low} or more]"
    ends = f"{low} to {high}" if "," in low + high else f"{low}, {high}"
    return f"{value} [{ends.replace('%', '') if (value + ends).count('%') == 3 else ends}]"


def lines_of(cell: str) -> list[str]:
    """Split a cell of numbers into its value and, if it has one, its interval, to be set under each other."""
    return cell.replace(" [", "\n[").split("\n")


def interval_text(low: float, high: float) -> str:
    return f"{count_text(low)} to {count_text(high)}"
