"""The reader of text files that hold one score matrix, perhaps with a title and row and column headings."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from localopt.datasets.formats.cells import CELL, Numerals, Row, separator_of, split_rows
from localopt.datasets.formats.records import Record, TooLarge, ragged
from localopt.errors import InputError
from localopt.trees.matrix import MAX_WORDS

_MOST_TITLES = 20
"""The number of rows at the top of a text matrix that are searched for its row of column labels."""
_CELL = re.compile(CELL, re.IGNORECASE)
_COMMENT = re.compile(r"\s*#(?![^\sa-z\d][^\sa-z]*?[\t;,| ]+([-+−.,\d#]|(?i:inf|na|nu|none)|$))")
"""A regular expression for a comment line, starting with "#", in a text file of scores.

It does not match a row of scores whose first cell is a spreadsheet error, such as #DIV/0! or the German #NV.
"""


def read_grid(path: Path, lines: list[str]) -> Record:
    """Parse the lines of a text file as one matrix of scores, dropping any comments, titles and labels."""
    lines = _without_comments(lines)
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not filled:
        raise InputError(f"{path}: no sentences, since no line holds scores")
    end, last = filled[-1]
    separator = separator_of(last)
    rows = list(split_rows(path, lines, 1, separator))
    rows = _under_mirrored_labels(path, rows) or _without_labels(rows)
    if not rows:
        raise InputError(f"{path}, line {end}: {last[:40]!r} is no row of scores. A matrix must end its file")
    if len(rows[0][1]) > MAX_WORDS + 2:
        return TooLarge((len(rows[0][1]),) * 2)
    if len(rows) > MAX_WORDS + 2:
        raise InputError(
            f"{path}, line {rows[MAX_WORDS + 2][0]}: too many rows for one matrix. "
            "A long table needs the header sentence_id, head, dependent, score"
        )
    numerals = Numerals(path, separator)
    flat = pa.array([cell for _, row in rows for cell in row], pa.string())
    numbers = numerals.scores(flat, [number for number, row in rows for _ in row])
    numerals.check_not_grouped()
    cells = [row for _, row in rows]
    ends_in_empty_cells = not any(row[-1].strip() for row in cells if row)
    return ragged(cells) or _without_spare_cells(path, numbers.reshape(len(rows), -1), ends_in_empty_cells)


def _without_comments(lines: list[str]) -> list[str]:
    """Return the lines of a text file of scores, with each "#" comment line replaced by an empty line.

    The line numbers thus stay the same. A row of scores is kept even if its heading is a word that starts
    with "#", such as the hashtag #nlp.
    """

    def is_labelled_row(line: str) -> bool:
        label, *scores = line.strip().split(separator_of(line).strip(" ") or None)
        is_a_column_too = any(label in other for other in lines if other is not line)
        return is_a_column_too and len(scores) > 1 and all(map(_CELL.fullmatch, scores))

    return ["" if _COMMENT.match(line) and not is_labelled_row(line) else line for line in lines]


def _under_mirrored_labels(path: Path, rows: list[Row]) -> list[Row] | None:
    """Remove the headings from a text matrix whose rows and columns are both headed by the sentence's words.

    Returns the rows of scores, or None if the top row and the first column do not hold the same words. This
    test works even if some words look like numbers. Raises InputError if the words are the same but their
    order differs.
    """
    filled = [row for row in rows if "".join(row[1]).strip()]
    for index, (line, header) in enumerate(filled[:_MOST_TITLES]):
        body = filled[index + 1 :]
        labels = [cells[0].strip() for _, cells in body]
        of_columns = [cell.strip() for cell in header[-len(labels) :]]
        has_a_corner = len(header) > len(labels) and not _CELL.fullmatch(header[0] or "corner")
        are_labels = not all(map(_CELL.fullmatch, labels)) or has_a_corner
        if len(labels) < 2 or not are_labels or sorted(of_columns) != sorted(labels):
            continue
        if of_columns != labels:
            raise InputError(
                f"{path}, line {line}: the columns have the rows' labels in another order, so the order of "
                "the words is not known. Put both in the sentence's order"
            )
        if all(label.isdecimal() for label in labels) and not _counts_up(labels):
            raise InputError(f"{path}, line {line}: the labels are numbers, but do not count up in order")
        return [(number, cells[1:]) for number, cells in body]
    return None


def _without_labels(rows: list[Row]) -> list[Row]:
    """Return the rows of a matrix in a text file without any titles, column headings or row headings."""
    # The first column is taken for row headings only if there are column headings too. It must also hold
    # text, or else count 1, 2, 3 or 0, 1, 2 under an empty or missing corner cell.

    def is_text(cell: str) -> bool:
        return not _CELL.fullmatch(cell) and not cell.lstrip().startswith("#")

    def is_heading(row: Row) -> bool:
        filled = [cell for cell in row[1] if cell.strip()]
        return bool(filled) and (
            all(map(is_text, filled)) or (len(row[1]) != len(rows[-1][1]) and is_text(filled[0]))
        )

    def has_row_labels(header: list[str], body: list[Row]) -> bool:
        is_named = all(is_text(row[0]) for _, row in body) or _counts_up([row[0] for _, row in body])
        return is_named and (len(header) < len(body[0][1]) or not header[0].strip() or is_text(body[0][1][0]))

    # Blank rows may stand between titles, and the last title may be the row of labels.
    top = list(itertools.takewhile(lambda row: is_heading(row) or not "".join(row[1]).strip(), rows))
    n_headings = max((index + 1 for index, row in enumerate(top) if is_heading(row)), default=0)
    header, body = rows[n_headings - 1][1] if n_headings else None, rows[n_headings:]
    filled = [row for row in body if "".join(row[1]).strip()]
    if len(filled) > 1:
        first, others = filled[0][1], filled[1:]
        if not first[0].strip() and _counts_up(first[1:]) and has_row_labels(first, others):
            return [(number, row[1:]) for number, row in others]  # pandas writes numbered labels.
        if len(others) == len(first) and _counts_up(first):  # No layout has more rows than columns.
            return others
    if header and filled and has_row_labels(header, filled):
        return [(number, row[1:]) for number, row in filled]
    return filled if filled and len(filled) == len(filled[0][1]) else body


def _counts_up(cells: Sequence[str]) -> bool:
    """Return whether there are at least two cells, and they read 0, 1, 2, ... or 1, 2, 3, ..."""
    labels = [re.sub(r"^\+|[.,]0*$", "", cell.strip()) for cell in cells]
    return len(labels) > 1 and any(labels == [str(first + n) for n in range(len(labels))] for first in (0, 1))


def _without_spare_cells(path: Path, values: np.ndarray, ends_in_empty_cells: bool) -> np.ndarray:
    """Return a matrix read from a text file, without the empty last column that trailing separators create.

    `ends_in_empty_cells` says that every line ends with a separator. Raises InputError if that last column
    might be real data, or if the first column seems to hold row numbers.
    """
    # With a spurious column, a square matrix could be mistaken for a valid n x (n+1) one. But an empty column
    # may also stand for real forbidden arcs.
    rows, columns = values.shape
    if rows != columns and rows > 2 and _counts_up([f"{cell:g}" for cell in values[:, 0]]):
        raise InputError(
            f"{path}: the first column counts up, like labels. Save the scores alone, or with a header"
        )
    if columns == rows + 1 > 2 and ends_in_empty_cells:
        if np.isfinite(values[0]).any() and np.isfinite(values[:, 0]).any():
            raise InputError(f"{path}: the last column is empty. Does every line end with a separator?")
        return values[:, :-1].copy()  # Read as n x (n+1), the matrix would allow no tree.
    return values
