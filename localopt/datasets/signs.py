"""What matrices show of their layout and of their kind of values, and the reading that this calls for.

A transposed matrix gives plausible counts, so nothing is guessed: the signs settle it, or the user has to.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from localopt.datasets.checks import LAYOUT_SIGN, LAYOUT_SIGN_OF_PROBABILITIES, VALUES_SIGN
from localopt.errors import InputError
from localopt.jit.decorators import inner, kernel

Layout = Literal["auto", "head-dependent", "dependent-head", "root-diagonal"]
Values = Literal["auto", "log", "probability"]

CHOICES = """
  "head-dependent"  scores[head, dependent], the root at index 0: the paper, SynJax, spanningtrees
  "dependent-head"  scores[dependent, head], the root at index 0: SuPar, Stanza, hopsparser, AllenNLP
  "root-diagonal"   scores[head, dependent], n x n, the root's arcs on the diagonal: torch-struct"""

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

# What it shows of its values. A sentence of one word shows little, since one log score may well be 1.
_LONE_ONE, LOG_SCORES, _ALMOST_PROBABILITIES, _PROBABILITIES = range(1, 5)
_SUM_TOLERANCE = 0.02

_SIGNS_TO_GO_BY = 5
_LAYOUTS, _VALUES = get_args(Layout), get_args(Values)


class Meaning(NamedTuple):
    """The settings that give a matrix's numbers their meaning. Once they are settled, none is "auto"."""

    layout: Layout = "auto"
    values: Values = "auto"
    forbidden_below: float | None = None
    no_root_row: bool = False
    named_axes: bool = False
    """Whether the matrices come from a long table, which says that their rows are heads."""


def checked_meaning(layout: Layout, values: Values, forbidden_below: float | None) -> Meaning:
    if layout not in _LAYOUTS:
        raise InputError(f'layout must be "auto", or one of{CHOICES}')
    if values not in _VALUES:
        raise InputError(f'values must be "auto", "log" or "probability", not {values!r}')
    if forbidden_below is not None and not (
        isinstance(forbidden_below, int | float) and forbidden_below < np.inf
    ):
        raise InputError(f"forbidden_below must be a number or -inf, not {forbidden_below!r}")
    return Meaning(layout, values, forbidden_below)


def are_enough(checks: Sequence[np.ndarray]) -> bool:
    """Whether the rows of a file's first matrices will do to start reading it by."""
    last, recent = checks[-1], np.array(checks[-100:])
    if last[VALUES_SIGN] == LOG_SCORES and last[LAYOUT_SIGN] >= _COLUMN:
        return True
    return bool(
        ((recent[:, LAYOUT_SIGN] > _DEAD) & (recent[:, VALUES_SIGN] > _LONE_ONE)).sum() >= _SIGNS_TO_GO_BY
    )


def settle(stated: Meaning, checks: np.ndarray, ids: Sequence[str] | None, place: str) -> Meaning:
    """The meaning that some matrices' signs call for. Raises InputError if they leave it open.

    Args:
        stated: The user's settings.
        checks: A row for each matrix.
        ids: The matrices' names in messages, unless there is just one.
        place: The start of a message.
    """
    values = stated.values
    if values == "auto":
        values = _settle_values(checks[:, VALUES_SIGN].tolist(), place)
    signs = checks[:, LAYOUT_SIGN_OF_PROBABILITIES if values == "probability" else LAYOUT_SIGN].tolist()
    layout, no_root_row = _settle_layout(stated, signs, ids, place)
    return Meaning(layout, values, stated.forbidden_below, no_root_row, stated.named_axes)


def _settle_values(signs: list[float], place: str) -> Values:
    sure, almost, others = map(signs.count, (_PROBABILITIES, _ALMOST_PROBABILITIES, LOG_SCORES))
    if sure + almost <= others:
        return "probability" if not others and _LONE_ONE in signs else "log"
    if others or almost >= sure:
        raise InputError(
            f"{place}the scores look like probabilities, but not every word's add up to 1. "
            'Set `values` (or --values) to "probability" or to "log"'
        )
    return "probability"


def _settle_layout(
    stated: Meaning, signs: list[float], ids: Sequence[str] | None, place: str
) -> tuple[Layout, bool]:
    """Also says whether the root's row is left out."""
    seen, layout = signs.count, stated.layout

    def shown(sign: int) -> str:
        return f"in sentence {ids[signs.index(sign)]!r}, {_IN_WORDS[sign]}" if ids else _IN_WORDS[sign]

    def contradiction(sign: int) -> InputError:
        return InputError(
            f'{place}the data contradicts layout = "{layout}": {shown(sign)}. The layouts are{CHOICES}'
        )

    if stated.named_axes:
        return _settle_table(layout, bool(seen(_OPEN) or seen(_WORD_ONE) or seen(_ROW)), place), False
    if not seen(_COLUMN) + seen(_ROW) and 2 * seen(_NO_ROOT_ROW) > len(signs) - seen(NO_SIGN):
        if layout not in ("auto", "dependent-head"):
            raise contradiction(_NO_ROOT_ROW)
        return "dependent-head", True
    if layout != "auto":
        # Where most matrices mask nothing, the odd masked row is a sentence that has no tree.
        for sign in _AGAINST[layout]:
            if seen(sign) and seen(sign) >= seen(_OPEN) + seen(_WORD_ONE):
                raise contradiction(sign)
        return layout, False
    doubts = [sign for sign in (_OPEN, _WORD_ONE) if seen(sign)][:1]
    if doubts or (seen(_COLUMN) and seen(_ROW)):
        raise InputError(
            f"{place}the data does not settle the layout: "
            f"{', but '.join(map(shown, doubts or [_COLUMN, _ROW]))}. "
            f"Set `layout` (or --layout) to one of{CHOICES}"
        )
    return "dependent-head" if seen(_ROW) else "head-dependent", False


def _settle_table(layout: Layout, has_arcs_to_0: bool, place: str) -> Layout:
    if layout == "dependent-head":
        raise InputError(f'{place}a long table names its heads, which contradicts layout = "{layout}"')
    if layout == "auto" and has_arcs_to_0:
        raise InputError(
            f"{place}some rows have the dependent 0, so the table does not settle its layout. If 0 is the "
            'root, set layout = "head-dependent", and those rows are ignored. If words count from 0, and the '
            "root's child is its own head, set layout = "
            '"root-diagonal"'
        )
    return "head-dependent" if layout == "auto" else layout


@kernel
def note_signs(values: np.ndarray, root_diagonal: bool, checks: np.ndarray) -> float:
    """Write a matrix's signs into its row, taking -inf and NaN for masks. Returns its lowest finite value."""
    lowest, highest, has_gaps, are_whole = np.inf, -np.inf, False, True
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value = values[row, column]
            has_gaps |= not value > -np.inf
            if np.isfinite(value):
                lowest, highest = min(lowest, value), max(highest, value)
                are_whole &= value == 0 or value == 1
    checks[LAYOUT_SIGN] = checks[LAYOUT_SIGN_OF_PROBABILITIES] = checks[VALUES_SIGN] = NO_SIGN
    if lowest < np.inf:
        checks[LAYOUT_SIGN] = _layout_sign(values, root_diagonal, -np.inf)
        checks[LAYOUT_SIGN_OF_PROBABILITIES] = _layout_sign(values, root_diagonal, 0.0)
        # Scores of 0 and 1 beside -inf, as the tight graph of two words has them, are log scores.
        are_logs = lowest < 0 or highest > 1 + _SUM_TOLERANCE or (has_gaps and are_whole and values.size > 4)
        checks[VALUES_SIGN] = (
            LOG_SCORES if are_logs else _sign_of_sums(values, root_diagonal, has_gaps, highest)
        )
    return lowest


@inner
def _sign_of_sums(values: np.ndarray, root_diagonal: bool, has_gaps: bool, highest: float) -> int:
    """Of a matrix whose values lie between 0 and 1, going by whichever of its axes fits better."""
    rows, columns = values.shape
    n_words, sign = columns if root_diagonal else columns - 1, LOG_SCORES
    for by_row in (True, False):
        n_lines, n_cells = (rows, columns) if by_row else (columns, rows)
        least, most = np.inf, -np.inf
        for line in range(max(n_lines - n_words, 0), n_lines):
            total = 0.0
            for cell in range(n_cells):
                value = values[line, cell] if by_row else values[cell, line]
                total += value if value > 0 else 0.0
            least, most = min(least, total), max(most, total)
        if 1 - _SUM_TOLERANCE <= least <= most <= 1 + _SUM_TOLERANCE:
            return _PROBABILITIES if n_words > 1 else NO_SIGN if has_gaps else _LONE_ONE
        if n_words > 2 and 0.5 < least <= most < 1.1:
            # Pruned probabilities have peaks. Flat scores beside -inf may as well be an untrained model's
            # logits.
            sign = NO_SIGN if has_gaps and highest < 0.5 else _ALMOST_PROBABILITIES
    return sign if n_words > 1 else NO_SIGN


@inner
def _layout_sign(values: np.ndarray, root_diagonal: bool, mask: float) -> int:
    """A value of at most `mask` is masked, as NaN is. A matrix that no layout can use gives NO_SIGN."""
    rows, columns = values.shape
    if columns == rows + 1 > 1:
        # With a masked first row or column, it is more likely a square matrix that lost its last row.
        is_dead = _is_masked(values, 0, columns, rows, mask) or _is_masked(values, 0, 1, columns, mask)
        return _DEAD if is_dead else _NO_ROOT_ROW
    if rows != columns or rows < 2:
        return NO_SIGN
    if root_diagonal and _is_masked(values, 0, rows + 1, rows, mask):
        return _DIAGONAL
    column, row = _is_masked(values, rows, rows, rows - 1, mask), _is_masked(values, 1, 1, rows - 1, mask)
    if not column and not row:
        return _OPEN
    if values[0, 0] > mask and not _is_masked(values, rows + 1, rows + 1, rows - 1, mask):
        return _WORD_ONE
    return _DEAD if column and row else _COLUMN if column else _ROW


@inner
def _is_masked(values: np.ndarray, first: int, step: int, n_cells: int, mask: float) -> bool:
    """Whether all of some evenly spaced cells of the flattened matrix are masked."""
    cell = 0
    while cell < n_cells:
        row, column = divmod(first + cell * step, values.shape[1])
        if values[row, column] > mask:
            return False
        cell += 1
    return True


def is_settled_by_masks(sign: float) -> bool:
    return sign >= _COLUMN
