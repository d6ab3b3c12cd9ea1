"""Signs that scores do not mean what the settings say. Workers count them, and the client warns."""

from collections.abc import Iterator, Sequence

import numpy as np

from localopt.datasets.layout import FINITE_MASK
from localopt.jit.decorators import inner, kernel
from localopt.trees.matrix import MAX_WORDS

# The places in a sentence's findings. Its dataset fills the first five.
POSITION, SIGN, HAS_TREE, ARCS_TO_ROOT, WORDS_WITHOUT_ROW = range(5)
_NAN, _MASKED, _HIGHEST_MASK, _ZERO, _AT_FLOOR, _LIKE_PROBABILITIES, _DEGENERATE, N_FINDINGS = range(5, 13)
_YES, _NO = 1, -1

_TINY = float(np.finfo(np.float32).tiny)
_MOSTLY_TIED = 0.7
_FEW_TIED = 0.1
_MANY_SENTENCES = 0.25


@kernel
def find_warning_signs(values: np.ndarray, probabilities: bool, findings: np.ndarray) -> bool:
    """Look at a `[head, dependent]` matrix of the file's own values, after `forbidden_below`.

    Returns whether the matrix is already as `tidied` would leave it, as most are.
    """
    n_arcs = n_masked = at_floor = n_pairs = n_tied = 0
    lowest, highest, highest_mask, largest, total, is_whole = np.inf, -np.inf, -np.inf, 0.0, 0.0, True
    for word in range(1, len(values)):
        before = np.nan
        for head in range(len(values)):
            score = values[head, word]
            if head == word or not np.isfinite(score) or (probabilities and score == 0):
                findings[_NAN] += head != word and np.isnan(score)
                findings[_ZERO] += head != word and score == 0
                continue
            at_floor = 1 if score < lowest else at_floor + (score == lowest)
            n_arcs, total, lowest, highest = (
                n_arcs + 1,
                total + score,
                min(lowest, score),
                max(highest, score),
            )
            if score <= FINITE_MASK:
                n_masked, highest_mask = n_masked + 1, max(highest_mask, score)
            else:
                largest, is_whole = max(largest, abs(score)), is_whole and score == np.floor(score)
            n_pairs, n_tied, before = n_pairs + (not np.isnan(before)), n_tied + (score == before), score
    if probabilities:
        findings[_AT_FLOOR] = at_floor if at_floor > 1 and lowest < _TINY else 0
    elif 0 < n_masked < n_arcs and largest < -FINITE_MASK / 10:
        findings[_MASKED], findings[_HIGHEST_MASK] = n_masked, highest_mask
    elif at_floor > 2 and not is_whole and n_tied - at_floor < _FEW_TIED * (n_arcs - at_floor):
        findings[_AT_FLOOR] = at_floor  # Where scores tie everywhere, they are merely coarse.
    if len(values) > 2 and n_arcs and not probabilities:
        sums_to_one = lowest >= 0 and highest <= 1 and 0.5 < total / (len(values) - 1) < 1.01
        findings[_LIKE_PROBABILITIES] = _YES if sums_to_one else _NO
    if len(values) > 3 and n_pairs and not findings[_MASKED]:
        findings[_DEGENERATE] = _YES if n_tied >= _MOSTLY_TIED * n_pairs else _NO
    return _is_tidy(values)


@inner
def _is_tidy(values: np.ndarray) -> bool:
    is_tidy = 2 <= len(values) <= MAX_WORDS + 1
    for head in range(len(values)):
        is_tidy &= values[head, 0] == -np.inf and values[head, head] == -np.inf
        for word in range(len(values)):
            is_tidy &= values[head, word] < np.inf
    return is_tidy


@kernel
def find_missing_rows(values: np.ndarray, findings: np.ndarray) -> None:
    """Look at the `[head, dependent]` matrix of a long table, in which an arc with no row is forbidden."""
    for word in range(len(values)):
        n_heads = 0
        for head in range(len(values)):
            n_heads += values[head, word] > -np.inf
        if word == 0:
            findings[ARCS_TO_ROOT] = n_heads
        else:
            findings[WORDS_WITHOUT_ROW] += n_heads == 0


def missing_rows(findings: np.ndarray, ids: Sequence[str]) -> Iterator[str]:
    """A warning for long tables. `ids` has an id per position."""
    holed = findings[findings[:, WORDS_WITHOUT_ROW] > 0]
    if len(holed):
        yield (
            f"sentence {ids[int(holed[0, POSITION])]!r} has words with no allowed head, and so no tree "
            f"({len(holed):,} such in all). A row of totals, a misspelt id or a missing part does that"
        )


def warnings_of(findings: np.ndarray) -> Iterator[str]:
    """`findings` has a row per sentence."""
    mask = findings[findings[:, _MASKED] > 0, _HIGHEST_MASK].max(initial=-np.inf)
    rounded = " (bfloat16 rounds -1e4 to that)" if mask == FINITE_MASK else ""
    messages = {
        ARCS_TO_ROOT: "rows have dependent 0 and are ignored, since 0 is the root. If your words count "
        "from 0, the counts are wrong: add 1 to each head and dependent, and give the root's arcs the head 0",
        _NAN: "arcs are NaN, outside the diagonal and the root's column, and count as forbidden",
        _MASKED: f"arcs score {mask:g} or less{rounded}, which looks like a mask, but they count as allowed. "
        f"To forbid them, set forbidden_below = {mask / 2:g}",
        _ZERO: "arcs have probability 0, and count as forbidden. If that is underflow, export logits",
        _AT_FLOOR: "arcs tie at the very bottom of the scale, which looks like underflow or clipping. "
        "Ties go to the lower head, so export unclipped log scores if you can",
    }
    for place, message in messages.items():
        number = int(findings[:, place].sum())
        if number:
            yield f"{number:,} {message}"
    like_probabilities, degenerate = findings[:, _LIKE_PROBABILITIES], findings[:, _DEGENERATE]
    if like_probabilities.any() and not (like_probabilities == _NO).any():
        yield 'the scores look like probabilities. If they are, set values = "probability"'
    tied = int((degenerate == _YES).sum())
    if tied > _MANY_SENTENCES * np.count_nonzero(degenerate):
        yield (
            f"in {tied:,} sentences nearly all arcs tie, as a collapsed or untrained checkpoint's do. "
            "Ties go to the "
            "lower head, so their counts show the tie rule, and not an easy landscape"
        )
