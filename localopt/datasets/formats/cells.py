"""Splitting a text table into cells, and parsing their numbers, with a decimal point or a decimal comma."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.errors import InputError
from localopt.trees.matrix import would_round

CELL = r"\s*([-+−]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|inf|infinity|∞|nan)|na|n/a|null|none|)\s*"
"""A regular expression for a table cell that is a number, is empty, or marks a missing value, like "NA"."""
_MISSING = pa.array(["", "na", "n/a", "null", "none"])
_ADVICE = "Write the numbers with one decimal mark and no grouping"
_QUOTING_ADVICE = 'Write a word that is a quotation mark as """", or leave the column of words out'

Row = tuple[int, list[str]]
"""One row of a text table: its line number and its cells."""


def separator_of(line: str) -> str:
    """Guess a line's cell separator: the first of tab, ";", "," and "|" that it contains, or else a space."""
    return next((mark for mark in "\t;,|" if mark in line), " ")


def split_rows(path: Path, lines: Iterable[str], first_line: int, separator: str) -> Iterator[Row]:
    """Split delimited text into cells, and yield each row with its line number, skipping blank lines.

    Arrow's CSV reader is not used, since it accepts neither columns aligned with spaces nor extra cells.
    """
    reader = csv.reader(
        (line.strip(" ") + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    last_line = first_line - 1
    try:
        for cells in reader:
            start, last_line = last_line + 1, first_line - 1 + reader.line_num
            if last_line > start and _holds_rows(cells, separator):
                raise InputError(
                    f"{path}, line {start}: a quotation mark opens a cell that runs on to line {last_line}, "
                    f"over what look like rows. {_QUOTING_ADVICE}"
                )
            if len(cells) > 1 or "".join(cells).strip():
                yield last_line, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {last_line + 1}: a quotation mark opens a cell that does not end properly "
            f"({error}). {_QUOTING_ADVICE}"
        ) from None


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Return whether a parsed CSV row seems to be several rows, merged by a stray quotation mark.

    That happens if a word in the table is a bare quotation mark, which the CSV parser takes to open a cell.
    """
    # Split the row back into its lines. It was merged if the first and last line are each as wide as a full
    # row.
    lines = separator.join(cells).split("\n")
    return all(line.count(separator) >= len(cells) - 1 for line in (lines[0], lines[-1]))


class Numerals:
    """A parser for the numbers in one text file, which may use a decimal point or a decimal comma.

    It tracks how the file uses points and commas, and rejects the file if either may be a thousands
    separator.
    """

    def __init__(self, path: Path, separator: str) -> None:
        self._path, self._marks = path, set[str]()
        self._grouped = rf"^\s*[-+]?[1-9][0-9]{{0,2}}[{'.,' if separator == ';' else ','}][0-9]{{3}}\s*$"
        self._has_decimals = self._has_bare = False
        self._first_grouped = ""

    def numbers(self, cells: pa.Array, lines: Sequence[int]) -> np.ndarray:
        """Parse cells as floats, with -inf for a missing value.

        `lines` has each cell's line number, for errors.

        The result is in long doubles if float64 would round large integers.
        """
        text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        for old, new in (("−", "-"), ("∞", "inf"), (",", ".")):
            text = pc.replace_substring(text, old, new)
        text = pc.if_else(pc.is_in(text, _MISSING), "-inf", text)
        try:
            floats = text.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        except pa.ArrowInvalid:
            bad = pc.index(pc.match_substring_regex(cells, f"^{CELL}$", ignore_case=True), False).as_py()
            raise InputError(
                f"{self._path}, line {lines[bad]}: {cells[bad].as_py()[:40]!r} is not a number"
            ) from None
        return np.array(text.to_pylist(), np.longdouble) if would_round(floats) else floats

    def scores(self, cells: pa.Array, lines: Sequence[int]) -> np.ndarray:
        """Parse table cells that hold scores as floats. `lines` has each cell's line number, for errors.

        It also notes how the cells use points and commas, so that thousands separators can be detected later.
        Raises InputError if the file's scores contain both points and commas.
        """
        numbers = self.numbers(cells, lines)
        for mark in {".", ","} - self._marks:
            first = pc.index(pc.match_substring(cells, mark), True).as_py()
            if first >= 0:
                self._marks.add(mark)
                if len(self._marks) > 1:
                    raise InputError(
                        f"{self._path}, line {lines[first]}: the file's numbers have both points and commas, "
                        f"so one of them may group thousands. {_ADVICE}"
                    )
        if not self._has_decimals:
            grouped = pc.match_substring_regex(cells, self._grouped)
            self._has_decimals = pc.any(pc.and_not(pc.match_substring_regex(cells, "[.,]"), grouped)).as_py()
            self._has_bare |= bool(
                pc.any(pc.match_substring_regex(cells, r"^\s*[-+]?[1-9][0-9]{0,2}\s*$")).as_py()
            )
            first = pc.index(grouped, True).as_py()
            if first >= 0 and not self._first_grouped:
                self._first_grouped = f"line {lines[first]}: the mark in {cells[first].as_py()!r}"
        return numbers

    def check_not_grouped(self) -> None:
        """Raise InputError if a comma or point in the scores parsed so far may be a thousands separator.

        For example, a file with the scores "999" and "1,234" is refused, since the second could mean 1234 or
        1.234. The file is accepted if it also has a score such as "1,5", where the comma must be a decimal
        comma.
        """
        if self._first_grouped and self._has_bare and not self._has_decimals:
            raise InputError(f"{self._path}, {self._first_grouped} may group thousands. {_ADVICE}")
