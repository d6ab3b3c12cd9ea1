"""What `localopt reproduce` prints: that the rerun's tables equal the stored ones, or which cells differ."""

from typing import Any, NamedTuple

from localopt.analysis.differences import CellComparison
from localopt.report.provenance import version_differences
from localopt.report.text_tables import TextTable
from localopt.store.tables import Tables
from localopt.wording import listing, plural, shortened

_MOST_CELLS = 40
_LONGEST_VALUE = 200


class Verdict(NamedTuple):
    """Whether running a stored run again gave the same results, and what to print about it."""

    is_the_same: bool
    items: list[TextTable | str]
    """The lines of text and the tables to print, in order."""


def verdict_on(stored: Tables, fresh: Tables, limit: int | None) -> Verdict:
    """Compare a run's stored tables with those of a rerun, cell by cell, and return the verdict to print.

    `limit` is the number of sentences of each trial that were run again, or None for all of them.
    """
    comparison = CellComparison(stored, fresh, limit)
    by_column: list[list[str]] = []
    cells_by_column, n_differing = [], 0
    for found in comparison.differences():
        n_differing += len(found.stored)
        by_column.append([found.table, found.column, f"{len(found.stored):,}"])
        values = enumerate(zip(found.stored[:_MOST_CELLS], found.fresh, strict=False))
        cells_by_column.append(
            [
                [found.table, found.place_of(cell), found.column, *map(_value_text, pair)]
                for cell, pair in values
            ]
        )

    tables = listing(comparison.tables, most=len(comparison.tables))
    part = f", for the first {plural(limit, 'sentence')} of each trial" if limit else ""
    scope = f"The comparison covered {comparison.n_cells:,} cells of the tables {tables}{part}."
    if not n_differing:
        return Verdict(True, [f"{stored.folder} reproduces: all results are the same. {scope}"])

    # Each column gets an equal share of the printed rows, so that one that differs everywhere hides no other.
    share = max(_MOST_CELLS // len(cells_by_column), 1)
    cells = [cell for of_column in cells_by_column for cell in of_column[:share]]
    items: list[TextTable | str] = [
        f"{stored.folder} does not reproduce: it differs in {plural(n_differing, 'cell')}. {scope}",
        TextTable(["Table", "Row", "Column", "Stored", "Fresh"], cells, text_columns=5),
    ]
    if len(cells) < n_differing:
        note = "`localopt.reproduce` in Python returns every cell that differs."
        items.append(TextTable(["Table", "Column", "Cells that differ"], by_column, 2, note))
    versions = version_differences(stored.record, fresh.record)
    items.append(
        f"These versions differ: {'; '.join(versions)}."
        if versions
        else "The versions of localopt and its libraries are the same."
    )
    return Verdict(False, items)


def _value_text(value: Any) -> str:
    """Format a table cell's value with all its digits, or as "null" if it is missing."""
    return "null" if value is None else shortened(str(value), _LONGEST_VALUE)
