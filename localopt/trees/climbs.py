"""Hill climbing that needs only the scores of whole trees, and statistics of climbs from random starts.

This works for any model that can score a tree. Scoring many trees in one call is cheapest, so all the climbs
of a sentence advance together, one word at a time.
"""

import functools
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import scipy

from localopt import portable_math
from localopt.errors import BadSentence
from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.heads import fill_bottom_up
from localopt.trees.scoring_function import TreeFunction
from localopt.trees.tolerance import Tolerance, two_scores

# A tree's score is the sum of its arcs plus an *extra* score, which comes from a function that scores many
# trees in one call.

MAX_RESTARTS = 1_000_000_000


class Climbs(NamedTuple):
    """The distinct local optima that a sentence's climbs reached, and how many climbs reached each."""

    # They are in the order first reached. `Problem.ranked_climbs` sorts them from the highest score down.
    ends: np.ndarray
    """The distinct local optima that the climbs ended in, with one tree in each row."""
    times: np.ndarray
    """For each distinct local optimum that was reached, the number of climbs that ended there."""

    @property
    def shares(self) -> np.ndarray:
        return np.asarray(self.times / self.times.sum())


def tally_climbs(
    n_words: int, restarts: int, block: int, fill: Callable[[np.ndarray], bool]
) -> Climbs | None:
    """Make `restarts` climbs, and return the distinct optima reached and how often each was reached.

    The climbs are made in blocks, so that memory stays small and Ctrl-C can interrupt them.

    Args:
        n_words: The length of the sentence.
        restarts: How many climbs to make.
        block: How many climbs to make at once.
        fill: Fills each row of an array with the end of one climb. It returns False if it cannot draw a tree
            to start from, and the result is then None.
    """
    reached: dict[bytes, int] = {}
    for done in range(0, restarts, block):
        ends = np.empty((min(block, restarts - done), n_words + 1), np.int64)
        if not fill(ends):
            return None
        times = np.empty(len(ends), np.int64)
        n_distinct = _gather_distinct_rows(ends, times)
        if restarts <= block:
            return Climbs(ends[:n_distinct].copy(), times[:n_distinct])
        for row, end in enumerate(rows_as_bytes(ends[:n_distinct])):
            reached[end] = reached.get(end, 0) + int(times[row])
    return Climbs(trees_from_bytes(reached), np.array(list(reached.values())))


@hot_kernel
def _gather_distinct_rows(trees: np.ndarray, times: np.ndarray) -> int:
    """Move the distinct rows of `trees` to the front, keeping their order, and return their number.

    How often each distinct row occurred is written into `times`.
    """
    n_distinct = 0
    for row in range(len(trees)):
        same = 0
        while same < n_distinct and _rows_differ(trees, same, row):
            same += 1
        if same == n_distinct:
            for vertex in range(trees.shape[1]):
                trees[same, vertex] = trees[row, vertex]
            times[same] = 0
            n_distinct += 1
        times[same] += 1
    return n_distinct


@inner
def _rows_differ(trees: np.ndarray, row: int, other: int) -> bool:
    vertex = 0
    while vertex < trees.shape[1] and trees[row, vertex] == trees[other, vertex]:
        vertex += 1
    return vertex < trees.shape[1]


def rows_as_bytes(trees: np.ndarray) -> list[bytes]:
    """Return each row of an array of trees as bytes, which can be the key of a dict."""
    return trees.view(_as_one_item(trees.shape[1])).ravel().tolist()


@functools.cache
def _as_one_item(size: int) -> np.dtype:
    """Return a dtype that views a whole row of `size` int64 values as one item."""
    return np.dtype((np.void, size * np.dtype(np.int64).itemsize))


def trees_from_bytes(rows: Collection[bytes]) -> np.ndarray:
    """Return an array of trees, from rows that `rows_as_bytes` has turned into bytes."""
    return np.frombuffer(bytearray().join(rows), np.int64).reshape(len(rows), -1)


class Terrain(NamedTuple):
    """What hill climbing needs for one sentence: how to score its trees, and which heads a word can take."""

    arcs: np.ndarray
    extra_scores: TreeFunction
    """A function that returns the part of each tree's score beyond its arcs, such as higher-order scores."""
    legal_heads: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """A function `(trees, words)` that says which heads word `words[i]` could take in tree `trees[i]`.

    It returns a boolean array indexed by `[i, head]`.
    """
    tolerance: Tolerance
    """How much two trees' higher-order scores may differ by rounding alone, and still count as equal."""


class CircleGuard:
    """A check that raises an error if hill climbing goes round in a circle.

    Scores that differ by less than the tolerance for rounding count as ties. So a series of moves can lead
    back to the tree where it began, and the climb would never end.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def check(self, trees: np.ndarray) -> None:
        """Remember the array `trees`, and raise BadSentence if an earlier call was given an equal array.

        A repeat means that the climbs are going round in a circle. Call this once in each pass over the
        words, with the trees whose climbs have not ended.
        """
        state = hash(trees.tobytes())
        if state in self._seen:
            raise BadSentence(
                "a climb goes round in a circle, since the scores of its trees differ by about the "
                "`tolerance`. State a lower one if the differences are real, and a higher one if they are "
                "rounding"
            )
        self._seen.add(state)


def climb_together(terrain: Terrain, trees: np.ndarray) -> None:
    """Replace each row of `trees` by the local optimum that hill climbing from it reaches."""
    # Each pass visits a tree's words bottom-up, and gives each word its best legal head.
    climbing, extras = np.arange(len(trees)), np.full(len(trees), np.nan)
    guard = CircleGuard()
    while len(climbing):
        current = trees[climbing]
        guard.check(current)
        for words in _bottom_up_steps(current):
            _give_best_heads(terrain, current, extras, words)
        has_moved = (current != trees[climbing]).any(axis=1)
        trees[climbing] = current
        climbing, extras = climbing[has_moved], extras[has_moved]


def find_optima(terrain: Terrain, trees: np.ndarray) -> np.ndarray:
    """Return the indices of the rows of `trees` that are local optima: no word can take a better head."""
    unmoved, extras = np.arange(len(trees)), np.full(len(trees), np.nan)
    for word in range(1, trees.shape[1]):
        if len(unmoved):
            current = trees[unmoved]
            _give_best_heads(terrain, current, extras, np.full(len(current), word))
            stays = current[:, word] == trees[unmoved, word]
            unmoved, extras = unmoved[stays], extras[stays]
    return unmoved


def _give_best_heads(terrain: Terrain, trees: np.ndarray, extras: np.ndarray, words: np.ndarray) -> None:
    """Make one hill-climbing step in each tree, in place: word `words[i]` of `trees[i]` gets its best head.

    Raise BadSentence if the scoring function turns out to score the same tree inconsistently.
    """
    # `extras[i]` remembers the score of tree i minus the sum of its arcs, or is NaN if that is not yet known.
    # It is compared with the new score of the same tree, and then updated.
    legal = terrain.legal_heads(trees, words)
    scores = terrain.extra_scores(_neighbours(trees, words, legal))
    margins, limits = terrain.tolerance.of(scores), terrain.tolerance.between_calls(scores)
    row, second_score = _choose_heads(terrain.arcs, trees, extras, words, legal, scores, margins, limits)
    if row >= 0:
        raise two_scores(trees[row], extras[row], second_score)


@kernel
def _bottom_up_steps(trees: np.ndarray) -> np.ndarray:
    """Return an array in which column i lists the words of tree i, each word after its children."""
    size = trees.shape[1]
    steps = np.empty((size - 1, len(trees)), np.int64)
    words, children_left = np.empty(size, np.int64), np.empty(size, np.int64)
    for row in range(len(trees)):
        fill_bottom_up(trees[row], words, children_left)
        for step in range(size - 1):
            steps[step, row] = words[step]
    return steps


@kernel
def _neighbours(trees: np.ndarray, words: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """Return a copy of `trees[i]` for each True `legal[i, h]`, with h as the head of word `words[i]`."""
    # The legal heads include the word's present head, so the unchanged trees are in the result too.
    size, filled = trees.shape[1], 0
    neighbours = np.empty((np.count_nonzero(legal), size), np.int64)
    for row in range(len(trees)):
        for head in range(size):
            if legal[row, head]:
                for vertex in range(size):
                    neighbours[filled, vertex] = trees[row, vertex]
                neighbours[filled, words[row]] = head
                filled += 1
    return neighbours


@kernel
def _choose_heads(
    arcs: np.ndarray,
    trees: np.ndarray,
    extras: np.ndarray,
    words: np.ndarray,
    legal: np.ndarray,
    scores: np.ndarray,
    margins: np.ndarray,
    limits: np.ndarray,
) -> tuple[int, float]:
    """Attach one word of each tree to its highest-scoring legal head, in place.

    In `trees[i]`, the word is `words[i]`, and head h is legal if `legal[i, h]` is True.

    Normally return `(-1, 0.0)`. If tree i turns out to have been scored differently before, stop early and
    return `(i, its new higher-order score)`.
    """
    # A tie goes to the lower head.
    # A tree's extra score is its score minus the sum of its arcs. `extras` has it for each tree, or NaN if it
    # is not yet known, and is updated. The candidates are the legal pairs (row, head), in row-major order.
    # For each candidate, `scores` has the extra score, `margins` the difference that still counts as a tie,
    # and `limits` how much the score may change when the same tree is scored again.
    index = -1
    for row in range(len(trees)):
        word, best_head, best_extra, best_margin = words[row], -1, 0.0, 0.0
        for head in range(trees.shape[1]):
            if not legal[row, head]:
                continue
            index += 1
            extra, margin = scores[index], margins[index]
            if head == trees[row, word] and not np.isnan(extras[row]):
                if abs(extra - extras[row]) > limits[index]:
                    return row, extra
                extra = extras[row]
            if best_head < 0 or _is_better(
                arcs[head, word], extra, arcs[best_head, word], best_extra, max(margin, best_margin)
            ):
                best_head, best_extra, best_margin = head, extra, margin
        trees[row, word], extras[row] = best_head, best_extra
    return -1, 0.0


@inner
def _is_better(arc: float, extra: float, other_arc: float, other_extra: float, tolerance: float) -> bool:
    """Return whether `arc + extra` beats `other_arc + other_extra`, allowing for rounding errors.

    Each sum is an arc's score plus a tree's higher-order score. Only the higher-order scores may be inexact,
    by up to `tolerance`.
    """
    # If the higher-order scores are within `tolerance` of each other, only the arcs are compared. Otherwise
    # the first sum must win by more than `tolerance`.
    if abs(extra - other_extra) <= tolerance:
        return arc > other_arc
    total, rest = _sum_and_rest(arc, extra)
    other_total, other_rest = _sum_and_rest(other_arc, other_extra)
    return (total - other_total) + (rest - other_rest) > tolerance


@inner
def _sum_and_rest(first: float, second: float) -> tuple[float, float]:
    """Return the rounded sum of two floats, and the remainder that the rounding lost."""
    total = first + second
    second_share = total - first
    return total, (first - (total - second_share)) + (second - second_share)


def restart_steps(restarts: int) -> list[int]:
    """Return the numbers of restarts at which to report results: 1, 2, 5, 10, 20, ..., and `restarts`."""
    rounded = (digit * 10**power for power in range(len(str(restarts))) for digit in (1, 2, 5))
    return [*(number for number in rounded if number < restarts), restarts]


def chance_to_miss(n_climbs: int, n_wanted: np.ndarray, restarts: np.ndarray | int) -> np.ndarray:
    """Return the chance that `restarts` climbs, picked at random from `n_climbs`, include no success.

    `n_wanted` of the `n_climbs` climbs are successes, for example because they found the best tree. The
    climbs are picked without replacement.
    """
    gammaln = scipy.special.gammaln
    others = n_climbs - np.asarray(n_wanted, float)
    of_others = gammaln(others + 1) - gammaln(np.maximum(others - restarts + 1, 0))
    return portable_math.exp(of_others - (gammaln(n_climbs + 1) - gammaln(n_climbs - restarts + 1)))
