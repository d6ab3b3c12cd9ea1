"""From an array, as a parser gave it, to a checked `[head, dependent]` matrix of log scores.

Files, batches and single matrices all take these steps: `inspected`, then `signs.settle`, then `as_arcs`.
"""

from typing import Any

import numpy as np

from localopt import portable_math
from localopt.datasets import checks as places
from localopt.datasets.checks import note_right_heads, note_ties_and_gaps
from localopt.datasets.masks import HIGHEST_MASK, highest_mask, is_meant_by
from localopt.datasets.signs import Meaning, is_settled_by_masks, note_signs
from localopt.errors import BadSentence, InputError
from localopt.jit.decorators import kernel
from localopt.trees.matrix import MAX_WORDS, as_floats, check_length, forbid_non_arcs, tidied

# What `_look_over` can find.
_TIDY, _UNTIDY, _HAS_LOW_ARCS, _NO_FINITE_ARC, _ENDS_IN_PADDING = range(5)

_MASKED_AGAIN = 1.5
"""Under a penalty on all the root's arcs, one that lies so many times lower has a mask as well."""

REDUCE_THE_LABELS = (
    "If it has a score for each label, reduce it to one for each arc first, as the parser does when it "
    "decodes. That is mostly the best label's score, scores.max(axis=-1)"
)


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a shape that no layout could use."""
    if len(shape) == 3 and shape[0] == shape[1]:
        raise BadSentence(f"the matrix is not square: its shape is {shape}. {REDUCE_THE_LABELS}")
    if len(shape) != 2 or shape[1] - shape[0] not in (0, 1):
        raise BadSentence(f"the matrix is not square: its shape is {shape}")
    if shape[1] > MAX_WORDS + 1:
        check_length(shape[1] - 1)


def inspected(array: Any, stated: Meaning, checks: np.ndarray) -> np.ndarray:
    """A copy of the array in floats. Its signs are written into its row of checks."""
    values = as_floats(array)
    check_shape(values.shape)
    root_diagonal = stated.layout == "root-diagonal"
    lowest = note_signs(np.asarray(values, np.float64), root_diagonal, checks)
    if lowest <= HIGHEST_MASK or (stated.forbidden_below is not None and lowest < stated.forbidden_below):
        sign_of_infinities = checks[places.LAYOUT_SIGN]
        masked = _forbidden(values, max(highest_mask(values), _last_forbidden(stated)))
        if np.isfinite(masked).any():
            note_signs(np.asarray(masked, np.float64), root_diagonal, checks)
        if is_settled_by_masks(sign_of_infinities):
            checks[places.LAYOUT_SIGN] = sign_of_infinities
    return values


def _last_forbidden(meaning: Meaning) -> Any:
    """The highest value that `forbidden_below` forbids."""
    limit = meaning.forbidden_below
    return -np.inf if limit is None else np.nextafter(np.longdouble(limit), -np.inf)


def _forbidden(values: np.ndarray, highest: Any) -> np.ndarray:
    return np.where(values <= highest, -np.inf, values)


def head_first(values: np.ndarray, meaning: Meaning) -> np.ndarray:
    """An inspected matrix as `[head, dependent]`, with the root at 0. It may be `values` itself."""
    rows, columns = values.shape
    if meaning.no_root_row and columns != rows + 1:
        raise BadSentence(f"the matrix has shape {values.shape}, and the others are n x (n+1)")
    if not meaning.no_root_row and rows != columns:
        raise BadSentence(f"the matrix is not square: its shape is {values.shape}")
    if meaning.no_root_row:
        values = np.vstack([np.full(columns, -np.inf), values])
    if meaning.layout == "root-diagonal":
        matrix = np.full((rows + 1, rows + 1), -np.inf, values.dtype)
        matrix[1:, 1:], matrix[0, 1:] = values, values.diagonal()
        return matrix
    return np.ascontiguousarray(values.T) if meaning.layout == "dependent-head" else values


def note_gold(values: np.ndarray, meaning: Meaning, gold: np.ndarray, checks: np.ndarray) -> None:
    """Hold a matrix that `head_first` gave against its gold tree, unless its masks have shown its layout."""
    checks[places.HAS_GOLD_TREE] = True
    if not (is_settled_by_masks(checks[places.LAYOUT_SIGN]) or meaning.no_root_row):
        note_right_heads(np.asarray(values, np.float64), gold, checks)


def as_arcs(values: np.ndarray, meaning: Meaning, checks: np.ndarray) -> np.ndarray:
    """The checked log scores of a matrix that `head_first` gave, which is used up.

    Raises:
        BadSentence: For a fault of this matrix.
        InputError: If it contradicts the settings.
    """
    checks[places.N_WORDS] = len(values) - 1
    check_length(len(values) - 1)
    forbid_non_arcs(values)
    found = _look_over(np.asarray(values, np.float64))
    if found == _NO_FINITE_ARC:
        raise BadSentence("no arc has a finite score. If they are NaN, the model may have overflowed")
    if found == _ENDS_IN_PADDING:
        raise BadSentence(
            "the last word has the same score on all its arcs, as padding does. Cut the matrix to the "
            "sentence's length, or give it with a `mask`"
        )
    if found == _HAS_LOW_ARCS:
        _forbid_the_mask(values, meaning, checks)
    if found != _TIDY:
        _check_for_lost_scores(values)
    if meaning.forbidden_below is not None:
        values[values < meaning.forbidden_below] = -np.inf
    are_probabilities = meaning.values == "probability"
    note_ties_and_gaps(np.asarray(values, np.float64), are_probabilities, checks)
    matrix = values if found == _TIDY and values.dtype == np.float64 else tidied(values)
    checks[places.ARE_PROBABILITIES] = are_probabilities
    return _logarithms(matrix) if are_probabilities else matrix


@kernel
def _look_over(values: np.ndarray) -> int:
    """Say what a `[head, dependent]` matrix needs before it can be counted."""
    last = len(values) - 1
    lowest, is_tidy, has_infinity, last_is_even, n_coarse = np.inf, True, False, True, 0
    for head in range(last + 1):
        for word in range(1, last + 1):
            score = values[head, word]
            if head == word:
                continue
            is_tidy &= score < np.inf
            has_infinity |= score == np.inf
            lowest = min(lowest, score) if np.isfinite(score) else lowest
            if last in (head, word):
                last_is_even &= score == values[0, last]
            else:
                n_coarse += score == values[0, last] or score == np.floor(score)
    if lowest == np.inf:
        return _UNTIDY if has_infinity else _NO_FINITE_ARC
    if last > 2 and last_is_even and values[0, last] > HIGHEST_MASK and 2 * n_coarse < (last - 1) ** 2:
        return _ENDS_IN_PADDING
    return _HAS_LOW_ARCS if lowest <= HIGHEST_MASK else _TIDY if is_tidy else _UNTIDY


def _forbid_the_mask(values: np.ndarray, meaning: Meaning, checks: np.ndarray) -> None:
    """In place. If all the root's arcs lie that low they are left, and the trial's rules decide on them."""
    mask, limit = highest_mask(values), meaning.forbidden_below
    if limit is not None and not is_meant_by(limit, mask):
        return
    finite = values[np.isfinite(values)]
    if len(finite) > 1 and (finite == finite[0]).all():
        raise BadSentence(f"every arc has the score {finite[0]:g}, which is a mask, so none is left")
    is_masked = np.isfinite(values) & (values <= mask)
    if limit is None and is_masked[0].any() and not (values[0] > mask).any():
        checks[places.ROOT_IS_MASKED] = True
        is_masked[0] &= values[0] < _MASKED_AGAIN * values[0][is_masked[0]].max()
    values[is_masked], checks[places.HAS_MASK] = -np.inf, is_masked.any()


def _check_for_lost_scores(values: np.ndarray) -> None:
    """NaN may forbid an arc. But where it cuts a word off from the root, scores were lost."""
    is_nan = np.isnan(values)
    if not is_nan.any():
        return
    is_reached = _reached_from_the_root(values > -np.inf)
    cut_off = np.flatnonzero(is_nan[is_reached].any(axis=0) & ~is_reached)
    if len(cut_off):
        raise BadSentence(
            f"word {cut_off[0]} is cut off from the root, since the arcs that would attach it are NaN or "
            "missing. The model may have overflowed. If they are meant to be forbidden, give them the score "
            "-inf"
        )


def _reached_from_the_root(is_allowed: np.ndarray) -> np.ndarray:
    is_reached = np.arange(len(is_allowed)) == 0
    is_new = is_reached.copy()
    while is_new.any():
        is_new = is_allowed[is_new].any(axis=0) & ~is_reached
        is_reached |= is_new
    return is_reached


def _logarithms(probabilities: np.ndarray) -> np.ndarray:
    negative = probabilities[(probabilities < 0) & (probabilities > -np.inf)]
    if len(negative):
        raise InputError(
            f'the score {negative[0]:g} contradicts values = "probability". For logits or '
            'log-probabilities, set values = "log"'
        )
    probabilities = np.maximum(probabilities, 0)
    logs = portable_math.log(probabilities)
    if len(np.unique(logs)) == len(np.unique(probabilities)):
        return logs
    # Close probabilities share a rounded logarithm here, and a false tie could change the count.
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities.astype(np.longdouble)))
