"""Which way round a file's matrices are. A transposed matrix gives plausible counts, so we never guess."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from localopt.errors import InputError
from localopt.jit.decorators import inner, kernel
from localopt.trees.layouts import CHOICES, head_first

Layout = Literal["auto", "head-dependent", "dependent-head", "root-diagonal"]

FINITE_MASK = -9984.0
"""A score this low is taken for a mask. It is -1e4 as bfloat16 rounds it."""

# What one matrix shows of its layout.
NO_SIGN, _DEAD, _OPEN, _WORD_ONE, _DIAGONAL, _NO_ROOT_ROW, _COLUMN, _ROW = range(8)
_IN_WORDS = {
    _COLUMN: "its first column is masked",
    _ROW: "its first row is masked",
    _NO_ROOT_ROW: "its shape is n x (n+1)",
    _OPEN: "neither its first row nor its first column is masked",
    _WORD_ONE: "its first row or column is masked, but not its diagonal",
    _DIAGONAL: "its diagonal is masked",
}
_AGAINST = {
    "head-dependent": [_ROW],
    "dependent-head": [_COLUMN],
    "root-diagonal": [_DIAGONAL, _COLUMN, _ROW],
}
_SIGNS_TO_GO_BY = 5


class Orientation(NamedTuple):
    """How to turn one file's arrays into `[head, dependent]` matrices."""

    layout: Layout
    no_root_row: bool = False

    def orient(self, values: np.ndarray) -> np.ndarray:
        rows, columns = values.shape
        if self.no_root_row and columns != rows + 1:
            raise InputError(f"the matrix has shape {values.shape}, and the file's others are n x (n+1)")
        if not self.no_root_row and rows != columns:
            raise InputError(f"the matrix is not square: its shape is {values.shape}")
        return head_first(values, self.layout)


def is_enough(signs: Sequence[int]) -> bool:
    """Whether the signs of a file's first matrices will do to start reading it by."""
    return signs[-1] >= _COLUMN or sum(sign > _DEAD for sign in signs[-100:]) >= _SIGNS_TO_GO_BY


def settle(path: Path, stated: Layout, signs: Sequence[int] | np.ndarray, ids: Sequence[str]) -> Orientation:
    """The reading that the signs of a file's matrices call for. `ids` names the matrices in messages."""
    seen = np.bincount(signs, minlength=_ROW + 1).tolist()

    def shown(sign: int) -> str:
        return f"in sentence {ids[list(signs).index(sign)]!r}, {_IN_WORDS[sign]}"

    def contradiction(sign: int) -> InputError:
        return InputError(
            f'{path}: the data contradicts layout = "{stated}": {shown(sign)}. The layouts are{CHOICES}'
        )

    if not seen[_COLUMN] + seen[_ROW] and 2 * seen[_NO_ROOT_ROW] > sum(seen) - seen[NO_SIGN]:
        if stated not in ("auto", "dependent-head"):
            raise contradiction(_NO_ROOT_ROW)
        return Orientation("dependent-head", no_root_row=True)
    if stated != "auto":
        # Where most matrices mask nothing, the odd masked row is a sentence that has no tree.
        for sign in _AGAINST[stated]:
            if seen[sign] and seen[sign] >= seen[_OPEN] + seen[_WORD_ONE]:
                raise contradiction(sign)
        return Orientation(stated)
    doubts = [sign for sign in (_OPEN, _WORD_ONE) if seen[sign]][:1]
    if doubts or (seen[_COLUMN] and seen[_ROW]):
        raise InputError(
            f"{path}: the data does not settle the layout: "
            f"{', but '.join(map(shown, doubts or [_COLUMN, _ROW]))}. "
            f"Set `layout` (or --layout) to one of{CHOICES}\n"
            'If the file holds probabilities, with 0 for a forbidden arc, set values = "probability"'
        )
    return Orientation("dependent-head" if seen[_ROW] else "head-dependent")


@kernel
def sign_of(values: np.ndarray, root_diagonal: bool) -> int:
    """`values` has -inf or NaN for each forbidden arc. A matrix that no layout can use gives NO_SIGN."""
    rows, columns = values.shape
    if columns == rows + 1 > 1:
        # With a masked first row or column, it is more likely a square matrix that lost its last row.
        is_dead = _is_masked(values, 0, columns, rows, False) or _is_masked(values, 0, 1, columns, False)
        return _DEAD if is_dead else _NO_ROOT_ROW
    if rows != columns or rows < 2:
        return NO_SIGN
    has_scores = False
    for head in range(rows):
        for word in range(rows):
            has_scores |= values[head, word] > FINITE_MASK
            if values[head, word] == np.inf and head != word:
                return NO_SIGN
    if root_diagonal and _is_masked(values, 0, rows + 1, rows, has_scores):
        return _DIAGONAL
    column = row = False
    for finitely in (False, has_scores):
        if not column and not row:
            column, row = (
                _is_masked(values, rows, rows, rows - 1, finitely),
                _is_masked(values, 1, 1, rows - 1, finitely),
            )
    if not column and not row:
        return _OPEN
    if values[0, 0] > FINITE_MASK and not _is_masked(values, rows + 1, rows + 1, rows - 1, has_scores):
        return _WORD_ONE
    return _DEAD if column and row else _COLUMN if column else _ROW


@inner
def _is_masked(values: np.ndarray, first: int, step: int, n_cells: int, finitely: bool) -> bool:
    """Whether some cells of the flattened matrix are forbidden or, if `finitely`, hold one low number."""
    mask = -np.inf
    for cell in range(first, first + step * n_cells, step):
        value = values[cell // values.shape[1], cell % values.shape[1]]
        if value > -np.inf:
            if not finitely or value > FINITE_MASK or value != mask > -np.inf:
                return False
            mask = value
    return True
