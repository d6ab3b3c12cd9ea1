"""This module validates score matrices, and infers how to read them.

It infers which axis is the head, and whether the values are probabilities. A setting that the user has stated
is never overridden. If the data is unclear, an error asks the user for the setting.

A matrix that could be read either way may follow the other matrices of its dataset. A matrix that can be read
only one way is never overruled by the others. docs/inputs.md gives the rules.
"""

from collections.abc import Sequence

import numpy as np

from localopt.datasets.arcs import (
    AUTO,
    DEPENDENT_HEAD,
    HEAD_DEPENDENT,
    LAYOUT_CHOICES,
    LAYOUTS,
    ROOT_DIAGONAL,
    ROOT_PENALTY,
    SOUND,
    Layout,
    ScoreFormat,
    Values,
    fits,
    forbid_arcs,
    head_first,
    score_of,
)
from localopt.datasets.masks import HIGHEST_MASK, find_masks
from localopt.errors import InputError, naming
from localopt.jit.decorators import inner, kernel
from localopt.trees.rules import Rules

CHECK = np.dtype(
    [
        ("n_words", np.int16),
        ("layout_sign", np.int8),
        ("values_sign", np.int8),
        ("is_sound", np.bool_),
        ("has_tree", np.bool_),
        ("other_layout", np.int8),  # A layout that yields a tree, if the stated one does not.
        ("has_root_penalty", np.bool_),
        ("has_zeros", np.bool_),
        ("mostly_ties", np.bool_),
        ("has_gold", np.bool_),
        ("right_heads", np.int16),
        ("right_if_transposed", np.int16),
    ]
)
"""The dtype of a record of facts about one sentence's score matrix, such as whether it allows a tree.

The record is all zeros if the sentence's scores are not a matrix.
"""

_SUM_TOLERANCE = 0.02
"""How far the sum of a word's head probabilities may be from 1, to allow for rounding as in bfloat16."""

_FEW_WORDS = 7
"""Sentences of at most this many words are ignored when looking for tied scores or transposed matrices.

In such short sentences, arcs may tie and an untrained model may fit the gold tree by chance.
"""

# The codes for the evidence, or sign, that one matrix gives of its layout. "Only masked" means that the first
# row or column is masked along with other cells, but not the diagonal. That agrees with a layout that has the
# root at index 0, but the matrix could also be a pruned one in the layout "root-diagonal".
_NO_SIGN = 0
_ROOT_COLUMN, _ROOT_ROW, _NO_ROOT_ROW = 1, 2, 3
_COLUMN_ONLY_MASKED, _ROW_ONLY_MASKED, _BOTH_MASKED, _NEITHER_MASKED = 4, 5, 6, 7
_LOST_A_ROW, _ONE_CELL, _ARCS_TO_WORD_0 = 8, 9, 10
_LAYOUT_SIGNS_IN_WORDS = {
    _ROOT_COLUMN: "its first column is masked",
    _ROOT_ROW: "its first row is masked",
    _NO_ROOT_ROW: "its shape is n x (n+1)",
    _COLUMN_ONLY_MASKED: "its first column and other cells are masked, but not its diagonal",
    _ROW_ONLY_MASKED: "its first row and other cells are masked, but not its diagonal",
    _BOTH_MASKED: "both its first row and its first column are masked",
    _NEITHER_MASKED: "neither its first row nor its first column is masked",
    _LOST_A_ROW: "its shape is n x (n+1), but it is masked like a square matrix that has lost a row",
    _ONE_CELL: "it is a single score, as a word alone is in the layout root-diagonal",
}

# The codes for the evidence that one matrix gives of whether it holds log scores or probabilities.
_NEGATIVE, _LOG_SCORES, _MAYBE_PROBABILITIES, _PROBABILITIES = 1, 2, 3, 4


# Checking one matrix.


def check_matrix(
    matrix: np.ndarray, stated: ScoreFormat, checks: np.ndarray, index: int, is_a_table: bool = False
) -> None:
    """Record facts about one score matrix in `checks[index]`, such as which axis seems to be the head.

    `matrix` must hold floats, and be n x n or n x (n+1). `stated` is the user's settings for reading it.
    `is_a_table` says that it was built from a table with one row per arc, whose columns already name the
    heads and the dependents.
    """
    if is_a_table and stated.layout == "dependent-head":
        raise InputError('a long table names its heads, which contradicts layout = "dependent-head"')
    if is_a_table and stated.layout == "auto":
        has_arcs_to_0 = (matrix[:, 0] > HIGHEST_MASK).any()
        checks["layout_sign"][index] = _ARCS_TO_WORD_0 if has_arcs_to_0 else _ROOT_COLUMN
        stated = stated._replace(layout="head-dependent")
    are_logs, are_probabilities = stated.values == "log", stated.values == "probability"
    floats = np.asarray(matrix, np.float64)
    note_signs(floats, *stated.for_kernels(), are_logs, are_probabilities, checks, index)


def check_gold_tree(
    matrix: np.ndarray, stated: ScoreFormat, gold: np.ndarray, checks: np.ndarray, index: int
) -> None:
    """Record how well a score matrix and its transpose predict the gold heads, to help detect swapped axes.

    For each of the two, the number of words whose top-scoring head is correct is written to `checks[index]`.
    Nothing is recorded unless the user's settings, `stated`, say which axis is the head. The matrix must also
    be square, and of the same size as the tree `gold`.
    """
    layout = LAYOUTS.index(stated.layout)
    size = len(matrix) + (layout == ROOT_DIAGONAL)
    if layout != AUTO and matrix.shape[0] == matrix.shape[1] and size == len(gold):
        floats = np.asarray(matrix, np.float64)
        checks["right_heads"][index] = _n_right_heads(floats, layout, gold)
        checks["right_if_transposed"][index] = _n_right_heads(floats.T.copy(), layout, gold)


@kernel
def _n_right_heads(matrix: np.ndarray, layout: int, gold: np.ndarray) -> int:
    """Return the number of words whose gold head scores strictly higher than all their other heads."""
    n_right = 0
    for word in range(1, len(gold)):
        of_gold = score_of(matrix, layout, gold[word], word)
        is_best = of_gold > -np.inf
        for head in range(len(gold)):
            if head != word and head != gold[word] and score_of(matrix, layout, head, word) >= of_gold:
                is_best = False
        n_right += is_best
    return n_right


@kernel
def note_signs(
    matrix: np.ndarray,
    stated_layout: int,
    forbidden_below: float,
    nan_forbids: bool,
    are_logs: bool,
    are_probabilities: bool,
    checks: np.ndarray,
    index: int,
) -> None:
    """Examine one sentence's score matrix, and write the findings to `checks[index]`.

    The findings include whether the matrix is usable, which axis seems to be the head, and whether the values
    look like probabilities. If `stated_layout` is AUTO, the head's axis is guessed from the shape and from
    whether the first row or the first column is masked.
    """
    check, layout = checks[index], stated_layout
    n_rows, n_columns = matrix.shape
    if n_columns < 2 and layout != ROOT_DIAGONAL:  # Only that layout has a word in a single cell.
        if layout == AUTO and matrix[0, 0] > HIGHEST_MASK:
            check["layout_sign"] = _ONE_CELL
        return
    if layout == AUTO:
        check["layout_sign"] = sign = _layout_sign(matrix, forbidden_below, are_logs)
        has_root_row = sign in (_ROOT_ROW, _ROW_ONLY_MASKED)
        layout = DEPENDENT_HEAD if has_root_row or n_columns > n_rows else HEAD_DEPENDENT

    zero_forbids = are_probabilities
    if fits(n_rows, n_columns, layout):
        arcs = head_first(matrix, layout)
        found = forbid_arcs(arcs, forbidden_below, nan_forbids)
        check["n_words"] = len(arcs) - 1
        if found != SOUND and found != ROOT_PENALTY:
            return
        check["is_sound"], check["has_root_penalty"] = True, found == ROOT_PENALTY
        may_be_transposed = stated_layout == AUTO and check["layout_sign"] in (_NO_SIGN, _BOTH_MASKED)
        check["values_sign"] = values_sign = _values_sign(matrix, layout, arcs, may_be_transposed)
        zero_forbids |= values_sign >= _MAYBE_PROBABILITIES and not are_logs
        check["has_tree"] = _has_tree(arcs, zero_forbids)
        check["has_zeros"] = _times_of(arcs, 0.0) > 0
        check["mostly_ties"] = len(arcs) - 1 > _FEW_WORDS and _mostly_ties(arcs, zero_forbids)

    if stated_layout != AUTO and not check["has_tree"]:
        for other in (ROOT_DIAGONAL, DEPENDENT_HEAD, HEAD_DEPENDENT):
            if other != layout and fits(n_rows, n_columns, other):
                arcs = head_first(matrix, other)
                if forbid_arcs(arcs, forbidden_below, nan_forbids) == SOUND and _has_tree(arcs, zero_forbids):
                    check["other_layout"] = other


@inner
def note_decoded(arcs: np.ndarray, checks: np.ndarray, index: int) -> None:
    """Mark a score matrix as valid after its best tree has been found, so that it need not be checked again.

    The mark is written to `checks[index]`, and also says that `arcs` holds log scores. If no allowed arc has
    a negative score, the values might be probabilities, so nothing is marked. Call this only once it is
    known which axis is the head.
    """
    for head in range(len(arcs)):
        for word in range(1, len(arcs)):
            if -np.inf < arcs[head, word] < 0:
                check = checks[index]
                check["n_words"], check["values_sign"] = len(arcs) - 1, _NEGATIVE
                check["is_sound"] = check["has_tree"] = True
                return


@kernel
def _layout_sign(matrix: np.ndarray, forbidden_below: float, are_logs: bool) -> int:
    """Return a code for which part of a score matrix is masked, such as its first row or its first column.

    That shows which axis is the head, since no arc enters the root.
    """
    # At first only -inf and NaN count as masked. If that shows nothing, very low scores such as -1e9 count
    # too, as do zeros among probabilities. They come second because a parser may put very low scores on the
    # root's arcs to force a single root.
    n_rows, n_columns = matrix.shape
    is_masked = np.empty(matrix.shape, np.bool_)
    for row in range(n_rows):
        for column in range(n_columns):
            is_masked[row, column] = not matrix[row, column] > -np.inf
    sign = _sign_of_masks(is_masked)
    if sign in (_ROOT_COLUMN, _ROOT_ROW):
        return sign
    if sign == _BOTH_MASKED:  # No layout leaves it a tree, so it needs none.
        return _NO_SIGN

    is_finite_mask, zero_masks = find_masks(matrix, forbidden_below), not are_logs
    for row in range(n_rows):
        for column in range(n_columns):
            is_masked[row, column] |= is_finite_mask[row, column]
            zero_masks &= is_masked[row, column] or 0 <= matrix[row, column] <= 1 + _SUM_TOLERANCE
    for row in range(n_rows):
        for column in range(n_columns):
            is_masked[row, column] |= zero_masks and matrix[row, column] == 0
    return _sign_of_masks(is_masked)


@inner
def _sign_of_masks(is_masked: np.ndarray) -> int:
    """Return a code for the pattern of masked cells in a score matrix, such as "the first row is masked".

    The pattern is evidence of which axis is the head, since no arc enters the root.
    """
    n_rows, n_columns = is_masked.shape
    n_masked = in_first_row = in_first_column = on_diagonal = 0
    for row in range(n_rows):
        in_first_column += is_masked[row, 0]
        on_diagonal += is_masked[row, row]
        for column in range(n_columns):
            n_masked += is_masked[row, column]
            in_first_row += row == 0 and is_masked[row, column]
    first_row, first_column = in_first_row == n_columns, in_first_column == n_rows
    if n_columns > n_rows:
        return _LOST_A_ROW if first_row or first_column else _NO_ROOT_ROW
    if first_row == first_column:
        return _BOTH_MASKED if first_row else _NEITHER_MASKED
    if on_diagonal == n_rows or n_masked == n_rows:
        return _ROOT_ROW if first_row else _ROOT_COLUMN
    return _ROW_ONLY_MASKED if first_row else _COLUMN_ONLY_MASKED


@inner
def _values_sign(matrix: np.ndarray, layout: int, arcs: np.ndarray, may_be_transposed: bool) -> int:
    """Return the code for what a matrix's values seem to be: log scores, probabilities, or either."""
    size, highest, is_like_the_tight_graph = len(arcs), 0.0, True
    for head in range(size):
        for word in range(1, size):
            score = arcs[head, word]
            if -np.inf < score < 0:
                return _NEGATIVE
            highest = max(highest, score)
            is_like_the_tight_graph &= score <= 0 or (score == 1 and head > 0)
    if highest > 1 + _SUM_TOLERANCE:
        return _LOG_SCORES
    if size == 2:  # One word has the same tree, whatever its score is.
        return _NO_SIGN
    if is_like_the_tight_graph and _times_of(matrix, -np.inf) > 0:
        return _LOG_SCORES
    if may_be_transposed:  # With the heads' axis unknown, sums over the heads would prove nothing.
        return _MAYBE_PROBABILITIES
    sign = _sign_of_sums(matrix, layout, size)
    if sign == _LOG_SCORES and layout != ROOT_DIAGONAL and matrix.shape[0] == size:
        transposed = HEAD_DEPENDENT if layout == DEPENDENT_HEAD else DEPENDENT_HEAD
        if _sign_of_sums(matrix, transposed, size) == _PROBABILITIES:
            return _MAYBE_PROBABILITIES
    return sign


@inner
def _sign_of_sums(matrix: np.ndarray, layout: int, size: int) -> int:
    """Return a code for whether a matrix holds probabilities, judging by each word's sum over its heads.

    The code is _PROBABILITIES if every word's scores sum to 1, and _LOG_SCORES if some word's sum exceeds 1.
    Otherwise it is _MAYBE_PROBABILITIES.
    """
    # A sum may reach 1 with or without the word's arc to itself, since a softmax may have included that arc.
    sign = _PROBABILITIES
    for word in range(1, size):
        total = to_itself = 0.0
        for head in range(size):
            score = score_of(matrix, layout, head, word)
            if score > 0 and head != word:
                total += score
            elif score > 0 and layout != ROOT_DIAGONAL:
                to_itself = score
        if total > 1 + _SUM_TOLERANCE:
            return _LOG_SCORES
        if total < 1 - _SUM_TOLERANCE and abs(total + to_itself - 1) > _SUM_TOLERANCE:
            sign = _MAYBE_PROBABILITIES
    return sign


@kernel
def _has_tree(arcs: np.ndarray, zero_forbids: bool) -> bool:
    """Return whether the allowed arcs contain a tree, so that they lead from the root to every word."""
    is_reached, reached = np.zeros(len(arcs), np.bool_), np.zeros(len(arcs), np.int64)
    n_reached, n_visited = 1, 0
    while n_visited < n_reached < len(arcs):
        head = reached[n_visited]
        n_visited += 1
        for word in range(1, len(arcs)):
            is_allowed = arcs[head, word] > -np.inf and not (zero_forbids and arcs[head, word] == 0)
            if is_allowed and not is_reached[word]:
                is_reached[word], reached[n_reached] = True, word
                n_reached += 1
    return n_reached == len(arcs)


@inner
def _times_of(scores: np.ndarray, wanted: float) -> int:
    """Return the number of cells that equal `wanted`."""
    times = 0
    for row in range(scores.shape[0]):
        for column in range(scores.shape[1]):
            times += scores[row, column] == wanted
    return times


@inner
def _mostly_ties(arcs: np.ndarray, zero_forbids: bool) -> bool:
    """Return whether more than half of the allowed arcs have the same score.

    Boyer and Moore's majority vote finds the only score for which that can be true.
    """
    candidate, lead, n_allowed = 0.0, 0, 0
    for head in range(len(arcs)):
        for word in range(1, len(arcs)):
            score = arcs[head, word]
            if score > -np.inf and not (zero_forbids and score == 0):
                candidate = candidate if lead else score
                lead += 1 if score == candidate else -1
                n_allowed += 1
    return lead > 0 and 2 * _times_of(arcs, candidate) > n_allowed


# Deciding from all the matrices of an input.


def settle(stated: ScoreFormat, checks: np.ndarray, ids: Sequence[str] | None = None) -> ScoreFormat:
    """Return the settings for reading an input's score matrices, with each "auto" decided from the data.

    The settings that may be "auto" are the layout (which axis is the head) and the kind of values (log scores
    or probabilities). Raises InputError if the data is ambiguous, or contradicts a stated setting.

    Args:
        stated: The user's settings.
        checks: One record per sentence of the evidence that its matrix gives on those two settings.
        ids: The sentences' ids for messages, or None if there is just one sentence.
    """
    if stated.layout == "auto":
        layout = _layout_shown(checks, ids)
    else:
        layout = stated.layout
        _refuse_layout_without_trees(layout, checks)
        refuse_layout_against_gold(layout, checks)
    values = _values_shown(checks, ids) if stated.values == "auto" else stated.values
    if values == "probability":
        signs = checks["values_sign"][checks["is_sound"]]
        if len(signs) and (signs == _NEGATIVE).all():
            raise InputError(
                'a negative score in every sentence contradicts values = "probability". For logits or '
                'log-probabilities, set values = "log"'
            )
    return ScoreFormat(layout, values, stated.forbidden_below, stated.nan)


def _layout_shown(checks: np.ndarray, ids: Sequence[str] | None) -> Layout:
    """Infer which axis of an input's score matrices is the head. Raise InputError if that is unclear.

    `checks` records, for each matrix, evidence such as a masked first column. At least one matrix must give
    clear evidence, and the others must not contradict it. `ids` names the sentences in the error.
    """
    all_signs = checks["layout_sign"]
    every_sign = set(all_signs.tolist()) - {_NO_SIGN}
    if every_sign <= {_ROOT_COLUMN}:
        return "head-dependent"
    # An unusable matrix counts against a layout only if its root row or column is clearly masked. A matrix of
    # n x (n+1) among square ones does not count against their layout.
    signs = set(all_signs[checks["is_sound"]].tolist()) | (every_sign & {_ROOT_COLUMN, _ROOT_ROW})
    if not checks["has_tree"].any():  # Single cells may then be the only sound sentences, as "root-diagonal".
        signs |= every_sign & {_ONE_CELL}
    signs -= {_NO_SIGN, _BOTH_MASKED, _NO_ROOT_ROW, _LOST_A_ROW}
    if _ROOT_COLUMN in every_sign and signs <= {_ROOT_COLUMN, _COLUMN_ONLY_MASKED}:
        return "head-dependent"
    if every_sign & {_ROOT_ROW, _NO_ROOT_ROW} and signs <= {_ROOT_ROW, _ROW_ONLY_MASKED}:
        return "dependent-head"

    if _ARCS_TO_WORD_0 in every_sign:
        raise InputError(
            "some rows have the dependent 0, so the table does not settle its layout. If 0 is the root, set "
            'layout = "head-dependent", and those rows are ignored. If words count from 0, and the root\'s '
            'child is its own head, set layout = "root-diagonal"'
        )
    examples = [
        _example(all_signs, sign, ids) + _LAYOUT_SIGNS_IN_WORDS[sign]
        for sign in sorted(signs or every_sign, reverse=True)[:2]
    ]
    raise InputError(
        f"the data does not settle the layout: {', and '.join(examples)}. "
        f"Set `layout` (or --layout) to one of{LAYOUT_CHOICES}"
    )


def _example(signs: np.ndarray, sign: int, ids: Sequence[str] | None) -> str:
    """Return text such as "in sentence 's12', ", with which an error message points to an example.

    `signs` has an integer code per sentence, for what its scores look like (probabilities, say). The example
    is the first sentence whose code is `sign`. The text is empty if there are no sentence `ids`.
    """
    return f"in sentence {str(ids[int(np.argmax(signs == sign))])!r}, " if ids else ""


def _refuse_layout_without_trees(layout: Layout, checks: np.ndarray) -> None:
    """Raise InputError if `layout`, the user's setting for which axis is the head, is evidently wrong.

    It is wrong if it leaves no sentence with a possible tree, while another layout would allow some trees.
    `checks` holds those findings, with one record per score matrix.
    """
    other = checks["other_layout"]
    if other.any() and not checks["has_tree"].any():
        raise InputError(
            f'the data contradicts layout = "{layout}", which leaves no sentence with a tree, while '
            f'"{LAYOUTS[other[other > 0].min()]}" would. The layouts are{LAYOUT_CHOICES}'
        )


def refuse_layout_against_gold(layout: Layout, checks: np.ndarray) -> None:
    """Raise InputError if the score matrices predict the gold heads far better when they are transposed."""
    if not checks["right_if_transposed"].any():
        return
    judged = checks[checks["has_gold"] & checks["is_sound"] & (checks["n_words"] > _FEW_WORDS)]
    n_words, right, if_transposed = (
        int(judged[name].sum()) for name in ("n_words", "right_heads", "right_if_transposed")
    )
    if 2 * if_transposed > n_words and if_transposed >= 2 * right:
        other = {"head-dependent": "dependent-head", "dependent-head": "head-dependent"}.get(layout)
        raise InputError(
            f'the gold trees contradict layout = "{layout}". In that layout, {right / n_words:.1%} of the '
            f"words score their gold head highest, and in the transpose {if_transposed / n_words:.1%} do. "
            + (f'Set layout = "{other}"' if other else "Transpose the scores")
        )


def _values_shown(checks: np.ndarray, ids: Sequence[str] | None) -> Values:
    """Infer whether a dataset's scores are "log" or "probability". Raise InputError if that is unclear.

    `checks` says for each sentence whether its scores are clearly log scores, clearly probabilities, or
    unclear. The clear sentences decide for the whole dataset. They must all agree, and must have more words
    in total than the unclear ones.
    """
    signs = checks["values_sign"]
    seen = set(signs.tolist())
    if not seen & {_MAYBE_PROBABILITIES, _PROBABILITIES}:
        return "log"
    n_words = np.bincount(signs, checks["n_words"], minlength=_PROBABILITIES + 1)
    in_logs, in_doubt = n_words[_NEGATIVE] + n_words[_LOG_SCORES], n_words[_MAYBE_PROBABILITIES]
    if in_logs > in_doubt and not n_words[_PROBABILITIES]:
        return "log"
    if n_words[_PROBABILITIES] > in_doubt and not in_logs:
        return "probability"
    if in_logs and n_words[_PROBABILITIES]:
        doubt = (
            f"{_example(signs, _PROBABILITIES, ids)}each word's scores add up to 1, while in other sentences "
            "they do not"
        )
    else:
        doubt = f"{_example(signs, _MAYBE_PROBABILITIES, ids)}not every word's scores add up to 1"
    raise InputError(
        f"the scores look like probabilities, yet {doubt}. "
        'Set `values` (or --values) to "probability" or to "log"'
    )


def refuse_root_penalty(checks: np.ndarray, rules: Rules, place: str) -> None:
    """Raise an error if the parser's scores force a single root, but `rules` allow the root several children.

    Some parsers force a single root with a huge penalty on all the root's arcs. `checks` records which
    sentences have that penalty. `place` names the dataset in the message.
    """
    # The whole dataset is refused only if every sentence with a tree has the penalty. If only some have it,
    # those sentences get errors of their own later.
    has_penalty = checks["has_root_penalty"]
    if has_penalty.any() and not (checks["has_tree"] & ~has_penalty).any():
        with naming(place):
            rules.check_penalty_on_the_root()


def warnings_of(checks: np.ndarray, score_format: ScoreFormat) -> list[str]:
    """Return warnings about scores that are usable but suspect: probabilities of 0, and mostly tied arcs."""
    warnings = []
    with_zeros, with_ties = int(checks["has_zeros"].sum()), int(checks["mostly_ties"].sum())
    if with_zeros and score_format.values == "probability":
        warnings.append(
            f"in {with_zeros:,} sentences some arcs have probability 0, and count as forbidden. If that is "
            "underflow, export logits"
        )
    if with_ties:
        warnings.append(
            f"in {with_ties:,} sentences most arcs tie, as those of a collapsed checkpoint or of clipped "
            "scores do. Ties go to the lower head, so their counts mostly show the tie rule"
        )
    return warnings
