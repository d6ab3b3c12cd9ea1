"""Which way round a file's matrices are. A transposed matrix gives plausible counts, so we never guess."""

from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from localopt.errors import InputError

Layout = Literal["auto", "head-dependent", "dependent-head", "root-diagonal"]

FINITE_MASK = -1e4
"""A score this low is taken for a mask, when it fills the root's row or column."""

_CHOICES = """
  "head-dependent"  scores[head, dependent], the root at index 0: the paper, SynJax, spanningtrees
  "dependent-head"  scores[dependent, head], the root at index 0: SuPar, Stanza, hopsparser, AllenNLP
  "root-diagonal"   scores[head, dependent], n x n, the root's arcs on the diagonal: torch-struct"""

_COLUMN, _ROW, _NO_ROOT_ROW = (
    "its first column is masked",
    "its first row is masked",
    "its shape is n x (n+1)",
)
_OPEN, _DEAD = "neither its first row nor its first column is masked", "its first row and column are masked"
_WORD_ONE = "its first row or column is masked, but not its diagonal"
_DIAGONAL = "its diagonal is masked"


class Reading(NamedTuple):
    """How to turn one file's arrays into `[head, dependent]` matrices."""

    layout: Layout
    no_root_row: bool = False

    def orient(self, values: np.ndarray) -> np.ndarray:
        rows, columns = values.shape
        if self.no_root_row:
            if columns != rows + 1:
                raise InputError(f"the matrix has shape {values.shape}, and the file's others are n x (n+1)")
            return np.vstack([np.full(columns, -np.inf), values]).T
        if rows != columns:
            raise InputError(f"the matrix is not square: its shape is {values.shape}")
        if self.layout == "root-diagonal":
            matrix = np.full((rows + 1, rows + 1), -np.inf, values.dtype)
            matrix[1:, 1:], matrix[0, 1:] = values, values.diagonal()
            return matrix
        return values.T if self.layout == "dependent-head" else values


class Evidence:
    """What the matrices of one file show of their layout."""

    def __init__(self, path: Path, root_diagonal: bool) -> None:
        self._path, self._root_diagonal = path, root_diagonal
        self._seen: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, sentence_id: str, values: np.ndarray) -> None:
        """`values` has -inf or NaN for every arc that the settings forbid."""
        if sign := _sign(values, self._root_diagonal):
            self._seen[sign] += 1
            self._first.setdefault(sign, sentence_id)

    def conclude(self, stated: Layout) -> Reading:
        seen = self._seen
        if not seen[_COLUMN] + seen[_ROW] and 2 * seen[_NO_ROOT_ROW] > seen.total():
            if stated not in ("auto", "dependent-head"):
                raise self._contradiction(stated, _NO_ROOT_ROW)
            return Reading("dependent-head", no_root_row=True)
        if stated == "auto":
            return Reading(self._detect())
        against = {
            "head-dependent": [_ROW],
            "dependent-head": [_COLUMN],
            "root-diagonal": [_DIAGONAL, _COLUMN, _ROW],
        }
        # Where most matrices mask nothing, the odd masked row is a sentence that has no tree.
        for sign in against[stated]:
            if seen[sign] and seen[sign] >= seen[_OPEN] + seen[_WORD_ONE]:
                raise self._contradiction(stated, sign)
        return Reading(stated)

    def _detect(self) -> Layout:
        doubts = [sign for sign in (_OPEN, _WORD_ONE) if self._seen[sign]][:1]
        if not doubts and self._seen[_COLUMN] and self._seen[_ROW]:
            doubts = [_COLUMN, _ROW]
        if doubts:
            shown = ", but ".join(map(self._show, doubts))
            raise InputError(
                f"{self._path}: the data does not settle the layout: {shown}. "
                f"Set `layout` (or --layout) to one of{_CHOICES}\n"
                'If the file holds probabilities, with 0 for a forbidden arc, set values = "probability"'
            )
        return "dependent-head" if self._seen[_ROW] else "head-dependent"

    def _contradiction(self, stated: Layout, sign: str) -> InputError:
        return InputError(
            f'{self._path}: the data contradicts layout = "{stated}": {self._show(sign)}. '
            f"The layouts are{_CHOICES}"
        )

    def _show(self, sign: str) -> str:
        return f"in sentence {self._first[sign]!r}, {sign}"


def _sign(values: np.ndarray, root_diagonal: bool) -> str | None:
    """None for a matrix that shows nothing because it will fail, or has no tree, under any layout."""
    rows, columns = values.shape
    if columns == rows + 1 > 1:
        # With a masked first row or column, it is more likely a square matrix that lost its last row.
        return _DEAD if _forbidden(values[:, 0]) or _forbidden(values[0]) else _NO_ROOT_ROW
    if rows != columns or rows < 2 or (values[~np.eye(rows, dtype=bool)] == np.inf).any():
        return None
    if root_diagonal and _masked(values.diagonal(), values):
        return _DIAGONAL
    column, row = _forbidden(values[1:, 0]), _forbidden(values[0, 1:])
    if not column and not row:
        column, row = _masked(values[1:, 0], values), _masked(values[0, 1:], values)
    if not column and not row:
        return _OPEN
    if values[0, 0] > FINITE_MASK and not _masked(values.diagonal()[1:], values):
        return _WORD_ONE
    return _DEAD if column and row else _COLUMN if column else _ROW


def _forbidden(cells: np.ndarray) -> bool:
    return not (cells > -np.inf).any()


def _masked(cells: np.ndarray, values: np.ndarray) -> bool:
    """Whether the cells are forbidden, or hold one very low number in a matrix that has higher ones."""
    allowed = cells[cells > -np.inf]
    return not len(allowed) or bool(
        allowed[0] <= FINITE_MASK and (allowed == allowed[0]).all() and (values > FINITE_MASK).any()
    )
