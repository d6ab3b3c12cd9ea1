"""This module converts a parser's matrix to `[head, dependent]` log scores, with -inf for forbidden arcs.

Every matrix is converted in the same way, whether it comes from a file or from memory. Before that,
`checks.py` decides which axis is the head, and whether the values are probabilities.
"""

import math
import numbers
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from localopt.datasets.masks import HIGHEST_MASK, find_masks, is_near
from localopt.errors import BadSentence, InputError
from localopt.jit.decorators import inner, kernel, uncompiled
from localopt.trees.matrix import MAX_WORDS, as_floats, check_length

Layout = Literal["auto", "head-dependent", "dependent-head", "root-diagonal"]
Values = Literal["auto", "log", "probability"]
Nan = Literal["error", "forbidden"]

LAYOUTS = get_args(Layout)
AUTO, HEAD_DEPENDENT, DEPENDENT_HEAD, ROOT_DIAGONAL = range(4)
"""Integer codes that tell compiled code which axis of a score matrix is the head, and where the root is.

Each code is the index of the corresponding name, such as "head-dependent", in `LAYOUTS`.
"""

LAYOUT_CHOICES = """
  "head-dependent"  scores[head, dependent], the root at index 0: the paper, SynJax, spanningtrees
  "dependent-head"  scores[dependent, head], the root at index 0: SuPar, Stanza, hopsparser, AllenNLP
  "root-diagonal"   scores[head, dependent], n x n, the root's arcs on the diagonal: torch-struct"""

REDUCE_THE_LABELS = (
    "If it has a score for each label, reduce it to one for each arc first, as the parser does when it "
    "decodes. That is mostly the best label's score, scores.max(axis=-1)"
)

SOUND, ROOT_PENALTY, _NAN, _INFINITY, _NO_ARC, _PADDING = range(6)
"""The status codes that result from checking one sentence's score matrix.

A usable matrix gets SOUND, or ROOT_PENALTY if all arcs from the root carry a huge penalty. The other four
codes are faults: a score is NaN, a score is +inf, no arc is allowed, or padding was not cut off.
"""


class ScoreFormat(NamedTuple):
    """The settings for reading a parser's score matrix, such as which axis is the head.

    They also say whether the values are log scores or probabilities, and which values forbid an arc. Any
    setting that is "auto" is later inferred from the data.
    """

    layout: Layout = "auto"
    values: Values = "auto"
    forbidden_below: float | None = None
    nan: Nan = "error"

    def for_kernels(self) -> tuple[int, float, bool]:
        """Return the settings for reading a matrix as plain values, which Numba-compiled functions can take.

        The values are the layout's integer code, the score below which arcs are forbidden (NaN if none is
        set), and whether a NaN score forbids an arc.
        """
        limit = np.nan if self.forbidden_below is None else float(self.forbidden_below)
        return LAYOUTS.index(self.layout), limit, self.nan == "forbidden"


def checked_format(layout: Layout, values: Values, forbidden_below: float | None, nan: Nan) -> ScoreFormat:
    """Validate and bundle the settings for reading a score matrix. Raise InputError if one is invalid."""
    if layout not in LAYOUTS:
        raise InputError(f'layout must be "auto", or one of{LAYOUT_CHOICES}')
    if values not in ("auto", "log", "probability"):
        raise InputError(f'values must be "auto", "log" or "probability", not {values!r}')
    if nan not in ("error", "forbidden"):
        raise InputError(f'nan must be "error" or "forbidden", not {nan!r}')
    return ScoreFormat(layout, values, None if forbidden_below is None else _as_limit(forbidden_below), nan)


def _as_limit(given: Any) -> float:
    """Convert the user's threshold below which arcs are forbidden, a number or a tensor, to a float."""
    number = given.item() if getattr(given, "shape", None) == () else given
    if not (isinstance(number, numbers.Real) and float(number) < np.inf):
        raise InputError(f"forbidden_below must be a number or -inf, not {given!r}")
    return float(number)


def check_log_scores(score_format: ScoreFormat) -> None:
    """Raise InputError if `score_format` says that the arc scores are probabilities.

    Call this before adding other scores, such as sibling scores, to arc scores. Only log scores can be added.
    """
    if score_format.values == "probability":
        raise InputError(
            "the arcs are probabilities, but other scores are added to them, so they must be log scores. "
            'If they are, set values = "log"'
        )


def check_shape(shape: tuple[int, ...]) -> None:
    """Raise BadSentence unless a score matrix is n x n or n x (n+1), and of a size that is supported."""
    if len(shape) == 3 and shape[0] == shape[1]:
        raise BadSentence(f"the matrix is not square: its shape is {shape}. {REDUCE_THE_LABELS}")
    if len(shape) != 2 or shape[1] - shape[0] not in (0, 1):
        raise BadSentence(f"the matrix is not square: its shape is {shape}")
    if shape[1] > MAX_WORDS + 1 or shape[0] == 0:
        check_length(shape[1] - 1)


def as_float_matrix(array: Any) -> np.ndarray:
    """Return a copy of a score matrix in floats. Raise BadSentence if its type or shape is unusable."""
    matrix = as_floats(array)
    check_shape(matrix.shape)
    return matrix


def n_words_in(shape: tuple[int, ...], layout: Layout) -> int | None:
    """Return the number of words in a score matrix of this shape, or None if it does not fit the layout."""
    if len(shape) != 2 or not fits(shape[0], shape[1], LAYOUTS.index(layout)):
        return None
    return shape[1] if layout == "root-diagonal" else max(shape[1] - 1, 0)


def as_arcs(matrix: np.ndarray, score_format: ScoreFormat) -> tuple[np.ndarray, bool]:
    """Convert one sentence's matrix to `[head, dependent]` log scores, with -inf for forbidden arcs.

    The matrix must come from `as_float_matrix`. Raises BadSentence if it is unusable.

    Returns the scores, and whether all arcs from the root carry a huge penalty, with which some parsers force
    a single root.
    """
    n_words = n_words_in(matrix.shape, score_format.layout)
    if n_words is None:
        raise BadSentence(f"the matrix is not square: its shape is {matrix.shape}")
    check_length(n_words)
    layout, forbidden_below, nan_forbids = score_format.for_kernels()
    arcs = head_first(np.asarray(matrix, np.float64), layout)
    found = forbid_arcs(arcs, forbidden_below, nan_forbids)
    if found not in (SOUND, ROOT_PENALTY):
        raise BadSentence(_fault_in(arcs, found))
    if matrix.dtype != np.float64:  # Kernels cannot take the wider floats that hold large integers.
        arcs = np.where(arcs > -np.inf, uncompiled(head_first)(matrix, layout), -np.inf)
    if score_format.values == "probability":
        arcs = _logarithms(arcs)
    return arcs, found == ROOT_PENALTY


def _fault_in(arcs: np.ndarray, found: int) -> str:
    """Return an error message that says why the score matrix `arcs` is unusable, such as which arc is NaN.

    `found` is an integer code for the kind of fault, such as "a score is NaN" or "no arc is allowed".
    """
    if found == _NO_ARC:
        return "no arc has a finite score that is not a mask. If they are NaN, the model may have overflowed"
    if found == _PADDING:
        return (
            "the last word has the same score on all its arcs, as padding does. Cut the matrix to the "
            "sentence's length, or give it with a `mask`"
        )
    head, word = np.argwhere(np.isnan(arcs) if found == _NAN else arcs == np.inf)[0]
    if found == _INFINITY:
        return f"the arc from head {head} to word {word} has the score +inf"
    return (
        f"the arc from head {head} to word {word} is NaN, so the model may have overflowed. If NaN is meant "
        'to forbid an arc, set nan = "forbidden" (or --nan forbidden)'
    )


def _logarithms(probabilities: np.ndarray) -> np.ndarray:
    """Return the logarithms of the probabilities, as float64 if possible.

    Long doubles are used if two different probabilities would get the same logarithm in float64.
    """
    negative = probabilities[(probabilities < 0) & (probabilities > -np.inf)]
    if len(negative):
        raise BadSentence(
            f'the score {negative[0]:g} contradicts values = "probability". For logits or '
            'log-probabilities, set values = "log"'
        )
    probabilities = np.maximum(probabilities, 0)
    logs = _logs_of(np.asarray(probabilities, np.float64))
    if _n_distinct(logs) == _n_distinct(probabilities):
        return logs
    # Close probabilities share a rounded logarithm here, and a false tie could change the count.
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities.astype(np.longdouble)))


def _n_distinct(values: np.ndarray) -> int:
    ordered = np.sort(values, axis=None)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


@kernel
def _logs_of(probabilities: np.ndarray) -> np.ndarray:
    """Return the logarithm of each cell of a square matrix, with -inf for 0.

    This calls the C library, since NumPy's own logarithms round differently on different processors.
    """
    logs = np.empty(probabilities.shape)
    for head in range(len(logs)):
        for word in range(len(logs)):
            logs[head, word] = math.log(probabilities[head, word]) if probabilities[head, word] else -np.inf
    return logs


@inner
def fits(n_rows: int, n_columns: int, layout: int) -> bool:
    """Return whether a score matrix may have this shape. `layout` is a code for which axis is the head.

    A square matrix always fits. If the rows are the dependents, n x (n+1) fits too, since the root needs no
    row.
    """
    return n_rows == n_columns or (layout == DEPENDENT_HEAD and n_columns == n_rows + 1)


@inner
def score_of(matrix: np.ndarray, layout: int, head: int, word: int) -> float:
    """Return the score of the arc from `head` to `word` in a matrix that has the given layout."""
    if layout == HEAD_DEPENDENT:
        return matrix[head, word]
    if layout == DEPENDENT_HEAD:
        n_rows_left_out = matrix.shape[1] - matrix.shape[0]
        return matrix[word - n_rows_left_out, head]
    return matrix[(head or word) - 1, word - 1]


@kernel
def head_first(matrix: np.ndarray, layout: int) -> np.ndarray:
    """Return a copy of a score matrix that is indexed `[head, dependent]`, with the root at index 0.

    The diagonal and the first column hold no arcs, and are set to -inf.
    """
    size = matrix.shape[1] + (layout == ROOT_DIAGONAL)
    arcs = np.empty((size, size), matrix.dtype)
    for head in range(size):
        arcs[head, 0] = -np.inf
        for word in range(1, size):
            arcs[head, word] = -np.inf if head == word else score_of(matrix, layout, head, word)
    return arcs


@kernel
def forbid_arcs(arcs: np.ndarray, forbidden_below: float, nan_forbids: bool) -> int:
    """Set the forbidden arcs of a `[head, dependent]` matrix to -inf in place, and check the matrix.

    Returns SOUND if all is well, ROOT_PENALTY if all the root's arcs carry a huge penalty, or else the code
    of a fault: a NaN, +inf, no allowed arc, or padding that was not cut off.
    """
    found, lowest = SOUND, np.inf
    for head in range(len(arcs)):
        for word in range(1, len(arcs)):
            score = arcs[head, word]
            if np.isfinite(score):
                lowest = min(lowest, score)
            elif score == np.inf:
                found = _INFINITY
            elif np.isnan(score) and nan_forbids:
                arcs[head, word] = -np.inf
            elif np.isnan(score):
                found = _NAN
    if lowest == np.inf and found != _INFINITY:
        return _NO_ARC
    if found != SOUND:
        return found
    if lowest <= HIGHEST_MASK or lowest < forbidden_below:
        found = _forbid_masked(arcs, find_masks(arcs, forbidden_below), np.isnan(forbidden_below))
    return _PADDING if _ends_in_padding(arcs) else found


@inner
def _forbid_masked(arcs: np.ndarray, is_mask: np.ndarray, may_be_a_penalty: bool) -> int:
    """Forbid the arcs that a parser masked with a very low score, such as -1e9, by setting them to -inf.

    `is_mask` flags those arcs, and `arcs` is changed in place. Returns the status code SOUND, or _NO_ARC if
    every arc ends up forbidden.

    Some parsers give the very low score to just the root's arcs, to force a single root. If that is the case
    and `may_be_a_penalty` is true, the root's arcs stay allowed, and the code is ROOT_PENALTY.
    """
    best_from_root, is_penalty = -np.inf, may_be_a_penalty
    for word in range(1, len(arcs)):
        best_from_root = max(best_from_root, arcs[0, word])
        is_penalty &= is_mask[0, word] or arcs[0, word] == -np.inf
    is_penalty &= best_from_root > -np.inf
    for head in range(1, len(arcs)):
        for word in range(1, len(arcs)):
            is_penalty &= not (is_mask[head, word] and is_near(arcs[head, word], best_from_root))
    n_left = 0
    for head in range(len(arcs)):
        for word in range(1, len(arcs)):
            if is_mask[head, word] and not (is_penalty and is_near(arcs[head, word], best_from_root)):
                arcs[head, word] = -np.inf
            n_left += arcs[head, word] > -np.inf
    if is_penalty:
        return ROOT_PENALTY
    return SOUND if n_left else _NO_ARC


@inner
def _ends_in_padding(arcs: np.ndarray) -> bool:
    """Return whether a score matrix's last word seems to be padding, because all its arcs score the same."""
    # In a matrix of integer or constant scores, a real word can look like padding by chance. The arc from the
    # root to word 1 serves as a sample to rule out such matrices.
    last = len(arcs) - 1
    if last < 3 or arcs[0, last] == -np.inf:
        return False
    for word in range(1, last):
        if arcs[word, last] != arcs[0, last] or arcs[last, word] != arcs[0, last]:
            return False
    return arcs[0, 1] != arcs[0, last] and arcs[0, 1] != np.floor(arcs[0, 1])
