"""What reading one sentence shows, and what that amounts to for a whole input.

A worker fills in a row of numbers for each sentence. The client holds all the rows against each other.
"""

import math
from collections.abc import Iterator

import numpy as np

from localopt.errors import InputError
from localopt.jit.decorators import kernel
from localopt.trees.rules import Rules

# The places in a sentence's row.
POSITION, N_WORDS, HAS_GOLD_TREE = range(3)
LAYOUT_SIGN, LAYOUT_SIGN_OF_PROBABILITIES, VALUES_SIGN = range(3, 6)
HAS_MASK, ARE_PROBABILITIES, ROOT_IS_MASKED, RIGHT_HEADS, RIGHT_IF_TRANSPOSED = range(6, 11)
_NAN, _ZERO, _AT_FLOOR, _MOSTLY_TIES, N_CHECKS = range(11, 16)

_YES, _NO = 1, -1
_TINY = float(np.finfo(np.float32).tiny)
_MOSTLY_TIED = 0.7
_FEW_TIED = 0.1
_MANY_SENTENCES = 0.25

_FAR_BETTER = 0.2
"""By so much accuracy, and by `_SIGMAS` standard errors, a transpose must lead to show a wrong layout."""
_SIGMAS = 3.0


def new_checks(position: int) -> np.ndarray:
    row = np.zeros(N_CHECKS)
    row[POSITION] = position
    return row


@kernel
def note_ties_and_gaps(arcs: np.ndarray, probabilities: bool, checks: np.ndarray) -> None:
    """Look at a `[head, dependent]` matrix of the file's own values, in which masks are already -inf."""
    n_arcs = at_floor = n_pairs = n_tied = 0
    lowest, is_whole = np.inf, True
    for word in range(1, len(arcs)):
        before = np.nan
        for head in range(len(arcs)):
            score = arcs[head, word]
            if head == word or not np.isfinite(score) or (probabilities and score == 0):
                checks[_NAN] += head != word and np.isnan(score)
                checks[_ZERO] += head != word and score == 0
                continue
            at_floor = 1 if score < lowest else at_floor + (score == lowest)
            n_arcs, lowest, is_whole = n_arcs + 1, min(lowest, score), is_whole and score == np.floor(score)
            n_pairs, n_tied, before = n_pairs + (not np.isnan(before)), n_tied + (score == before), score
    if probabilities:
        checks[_AT_FLOOR] = at_floor if at_floor > 1 and lowest < _TINY else 0
    elif at_floor > 2 and not is_whole and n_tied - at_floor < _FEW_TIED * (n_arcs - at_floor):
        checks[_AT_FLOOR] = at_floor  # Where scores tie everywhere, they are merely coarse.
    if len(arcs) > 3 and n_pairs:
        checks[_MOSTLY_TIES] = _YES if n_tied >= _MOSTLY_TIED * n_pairs else _NO


@kernel
def note_right_heads(unmasked: np.ndarray, gold: np.ndarray, checks: np.ndarray) -> None:
    """Count the words whose highest score is the gold head's, in a matrix and in its transpose."""
    for word in range(1, len(gold)):
        is_best = is_best_if_transposed = True
        for head in range(len(gold)):
            if head != word and head != gold[word]:
                is_best &= not unmasked[head, word] >= unmasked[gold[word], word]
                is_best_if_transposed &= not unmasked[word, head] >= unmasked[word, gold[word]]
        checks[RIGHT_HEADS] += is_best and unmasked[gold[word], word] > -np.inf
        checks[RIGHT_IF_TRANSPOSED] += is_best_if_transposed and unmasked[word, gold[word]] > -np.inf


def refuse_what_is_wrong(checks: np.ndarray, layout: str, rules: Rules, place: str) -> None:
    """Raise InputError if the rows show that the scores do not mean what the settings say.

    Args:
        checks: A row for each sentence.
        layout: The one that was stated, or "auto".
        rules: Those of the trial.
        place: The start of a message.
    """
    if checks[:, ROOT_IS_MASKED].any():
        rules.check_penalty_on_the_root(place)
    right, if_transposed = checks[:, RIGHT_HEADS].sum(), checks[:, RIGHT_IF_TRANSPOSED].sum()
    n_words, lead = checks[:, N_WORDS] @ checks[:, HAS_GOLD_TREE], if_transposed - right
    if lead > max(right, _FAR_BETTER * n_words, _SIGMAS * math.sqrt(if_transposed + right)):
        other = {"head-dependent": "dependent-head", "dependent-head": "head-dependent"}.get(layout)
        raise InputError(
            f'{place}the gold trees contradict layout = "{layout}". Read so, {right / n_words:.1%} of the '
            f"words score their gold head highest, and in the transpose {if_transposed / n_words:.1%} do. "
            + (f'Set layout = "{other}"' if other else "Transpose the scores")
        )


def warnings_of(checks: np.ndarray) -> Iterator[str]:
    """What a reader should know of scores that were counted just as they are. There is a row per sentence."""
    messages = {
        _NAN: "arcs are NaN, outside the diagonal and the root's column, and count as forbidden",
        _ZERO: "arcs have probability 0, and count as forbidden. If that is underflow, export logits",
        _AT_FLOOR: "arcs tie at the very bottom of the scale, which looks like underflow or clipping. "
        "Ties go to the lower head, so export unclipped log scores if you can",
    }
    for place, message in messages.items():
        number = int(checks[:, place].sum())
        if number:
            yield f"{number:,} {message}"
    tied = int((checks[:, _MOSTLY_TIES] == _YES).sum())
    if tied > _MANY_SENTENCES * np.count_nonzero(checks[:, _MOSTLY_TIES]):
        yield (
            f"in {tied:,} sentences nearly all arcs tie, as a collapsed or untrained checkpoint's do. "
            "Ties go to the lower head, so their counts show the tie rule, and not an easy landscape"
        )
