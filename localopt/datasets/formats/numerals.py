"""Numbers written as text, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from localopt.datasets.formats.stored import exact_floats
from localopt.errors import InputError
from localopt.trees.matrix import EXACT_FLOAT_LIMIT

_MISSING = {"", "na", "n/a", "null", "none"}
_NUMBER = re.compile(r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)")
_PLAIN_CELLS = re.compile(r"[-+0-9eE.,infa\n]*")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_BARE = re.compile(r"[+-]?[1-9][0-9]{0,2}")
_ADVICE = "Write the numbers with one decimal mark and no grouping"


class Numerals:
    """One file's way of writing numbers."""

    def __init__(self, path: Path, separator: str) -> None:
        self._path = path
        self._marks: set[str] = set()
        self._may_group = ".," if separator == ";" else ","
        self._first_grouped: tuple[int, str] | None = None
        self._has_bare = self._has_decimals = False

    def scores(self, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        for cell, line in zip(map(str.strip, cells), lines, strict=True):
            if self._has_decimals:
                break
            if _GROUPED.fullmatch(cell) and cell[-4] in self._may_group:
                self._first_grouped = self._first_grouped or (line, cell)
            else:
                self._has_decimals = "." in cell or "," in cell
                self._has_bare |= bool(_BARE.fullmatch(cell))
        return self.numbers(cells, lines)

    def check_not_grouped(self) -> None:
        """Beside 999, the score 1,234 may well be the larger."""
        if self._first_grouped and self._has_bare and not self._has_decimals:
            line, cell = self._first_grouped
            raise InputError(
                f"{self._path}, line {line}: the mark in {cell!r} may group thousands. {_ADVICE}"
            )

    def numbers(self, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        joined = "\n".join(cells)
        self._marks.update(mark for mark in ".," if mark in joined)
        if len(self._marks) == 1 and _PLAIN_CELLS.fullmatch(joined):
            try:
                floats = np.array([float(cell.replace(",", ".")) for cell in cells])
                if not (np.abs(floats[np.isfinite(floats)]) >= EXACT_FLOAT_LIMIT).any():
                    return floats
            except ValueError:
                pass  # The slow way finds the cell.
        numbers = exact_floats([self._number(cell, line) for cell, line in zip(cells, lines, strict=True)])
        if len(self._marks) > 1:
            line = next((n for cell, n in zip(cells, lines, strict=True) if "," in cell), lines[0])
            raise InputError(
                f"{self._path}, line {line}: the file's numbers have both points and commas, so one of them "
                f"may group thousands. {_ADVICE}"
            )
        return numbers

    def _number(self, cell: str, line: int) -> int | float:
        text = cell.strip().lower().replace("−", "-").replace("∞", "inf")
        if text in _MISSING:
            return math.nan
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{self._path}, line {line}: {cell[:40]!r} is not a number")
        return int(text) if len(text) < 22 and text.lstrip("+-").isdigit() else float(text.replace(",", "."))
