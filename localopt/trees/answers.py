"""Computing UAS and other metrics of the trees that a decoder returns, for many sentences at once.

A randomised decoder, such as hill climbing, may return several different trees for one sentence. The metrics
need only those trees, the gold annotation, and how far each tree scores below the best tree and the gold
tree. So the same code serves every kind of model.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner
from localopt.trees.climbs import chance_to_miss
from localopt.trees.heads import NO_HEAD
from localopt.trees.problem import Problem

# The different trees that a decoder returns for one sentence are called its *answers*.

VERDICTS = (
    "is_tree",
    "uas",
    "las",
    "uas_without_punctuation",
    "found_global",
    "score_gap",
    "search_errors",
    "model_errors",
)
"""The names of the metrics that are computed for each tree that a decoder returns.

"score_gap" is how far the tree scores below the best known tree, and "found_global" is whether that gap is 0.
A search error means that the gold tree outscores the tree. Any other wrong tree is a model error.
"""
_IS_TREE, _UAS, _LAS, _UAS_WITHOUT_PUNCTUATION, _FOUND_GLOBAL, _GAP, _SEARCH_ERROR, _MODEL_ERROR = range(8)

_ONCE = np.ones(1, np.int64)


class Answers(NamedTuple):
    """The distinct outputs that a decoder produced for one sentence, and how often it produced each."""

    heads: np.ndarray
    """The decoder's distinct outputs, as one row of heads each, from the highest score to the lowest."""
    times: np.ndarray = _ONCE
    """How often the decoder produced each distinct output, such as the number of climbs that ended there."""
    are_trees: bool = True
    """Whether a decoder's outputs are valid trees. Greedily chosen heads, for example, may form a cycle."""


# The sentence's metrics, such as UAS, are NaN.
NOT_DECODED = Answers(np.empty((0, 0), np.int64), np.empty(0, np.int64), False)
"""The placeholder result for a sentence that a decoder could not be run on. It holds no trees."""


class Gold(NamedTuple):
    """A sentence's gold annotation, as the arrays against which a decoder's trees are evaluated.

    Each array has an entry for the root and for every word, or is empty if that annotation is unknown.
    """

    heads: np.ndarray
    has_right_relation: np.ndarray
    """For each word, whether the relation label that the parser predicts for its gold arc is correct."""
    is_judged: np.ndarray
    """For each word, True if it is known not to be punctuation. UAS without punctuation uses these words."""


UNKNOWN = Gold(np.empty(0, np.int64), np.empty(0, bool), np.empty(0, bool))
"""The annotation of a sentence that has no gold tree."""


def one_answer(problem: Problem, tree: np.ndarray | None) -> Answers:
    """Return a record which says that a decoder produced just one output, `tree`, for a sentence.

    If `tree` is None, the record holds a row of -1s instead, meaning that no word got a head. `problem` is
    used only for the sentence's length.
    """
    if tree is None:
        return Answers(np.full((1, problem.n_words + 1), NO_HEAD), are_trees=False)
    return Answers(tree[None])


def answers_of_climbs(problem: Problem, restarts: int) -> Answers:
    """Hill-climb from `restarts` random trees. Return the optima, best first, with their frequencies."""
    if problem.best_tree is None:
        return one_answer(problem, None)
    climbs = problem.ranked_climbs(restarts)
    return Answers(*climbs) if climbs else NOT_DECODED


def gaps_below(
    trees: Sequence[np.ndarray | None], answers: Sequence[Answers], problems: Sequence[Problem]
) -> np.ndarray:
    """Return the score of a reference tree, such as the gold tree, minus that of each decoded tree.

    Args:
        trees: Each sentence's reference tree, or None if it has none.
        answers: Each sentence's decoded trees.
        problems: For each sentence, the object that scores its trees.

    Returns:
        One difference per decoded tree, sentence after sentence, in a flat array. It is NaN if the decoder's
        output is not a tree, or if the reference tree is None or invalid (say, it has an arc scored -inf).
    """
    gaps: list[float] = []
    for tree, (heads, _, are_trees), problem in zip(trees, answers, problems, strict=True):
        if tree is None or not are_trees:
            gaps += [math.nan] * len(heads)
        elif heads.tobytes() == tree.tobytes():  # This is the common case, and needs no sums.
            gaps.append(0.0)
        else:
            gaps += problem.gaps_if_allowed(tree, heads)
    return np.array(gaps, float)


def judge(
    answers: Sequence[Answers],
    golds: Sequence[Gold],
    below_best: np.ndarray | None = None,
    below_gold: np.ndarray | None = None,
    steps: Sequence[int] = (1,),
) -> dict[str, np.ndarray]:
    """Return each sentence's expected metrics, such as UAS, if a decoder keeps the best of k tries.

    A try is one run of the decoder, such as one climb. Each value is a mean over all subsets of k of the
    tries that were made, and so is unbiased.

    Args:
        answers: The decoder's outputs for each sentence.
        golds: Each sentence's gold annotation.
        below_best: How far each output scores below its sentence's best tree, in one flat array. Without it,
            the metrics "found_global" and "score_gap" are left out.
        below_gold: How far each output scores below the gold tree. Without it, "search_errors" and
            "model_errors" are left out.
        steps: The values of k: either (1,), or a series that rises from 1 to the number of tries made.

    Returns:
        A dict from each metric's name to an array indexed by `[index in steps, sentence]`. A value is NaN if
        it needs gold annotation that is missing.
    """
    heads, times, are_trees = zip(*answers, strict=True)
    n_answers, all_times = np.fromiter(map(len, times), np.int64), np.concatenate(times)
    gold, has_right_relation, is_judged = map(_joined, zip(*golds, strict=True))
    unknown = np.full(len(all_times), np.nan)
    means = np.zeros((len(VERDICTS), len(steps), len(answers)))
    _take_means(
        _joined([some.ravel() for some in heads]),
        n_answers,
        np.array(are_trees, bool),
        gold,
        has_right_relation,
        is_judged,
        unknown if below_best is None else below_best,
        unknown if below_gold is None else below_gold,
        _weights(all_times, n_answers, steps),
        np.empty(len(VERDICTS)),
        means,
    )
    verdicts = dict(zip(VERDICTS, means, strict=True))
    if below_best is None:
        del verdicts["found_global"], verdicts["score_gap"]
    if below_gold is None:
        del verdicts["search_errors"], verdicts["model_errors"]
    return verdicts


def _weights(times: np.ndarray, n_answers: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    """Return weights proportional to each decoded tree's chance of being the best of k random restarts.

    The k restarts are picked at random from those that were made. With k = 1, a tree that was reached 7 times
    gets the weight 7.

    Args:
        times: How many restarts reached each tree. The first sentence's trees come first, from best to worst,
            then the second sentence's, and so on.
        n_answers: How many distinct trees each sentence has.
        steps: The values of k, rising from 1 to the number of restarts made.

    Returns:
        An array with a row for each k and a column for each tree.
    """
    weights = np.empty((len(steps), len(times)))
    weights[0] = times
    if len(steps) > 1:
        totals = np.append(0, np.cumsum(times))
        n_better = totals[:-1] - np.repeat(totals[np.cumsum(n_answers) - n_answers], n_answers)
        numbers, places = np.unique(np.append(n_better, n_better + times), return_inverse=True)
        missed = chance_to_miss(steps[-1], numbers, np.array(steps[1:])[:, None])[:, places]
        # An answer is the best of the tries if they miss all the better ones, but do not miss it too.
        weights[1:] = missed[:, : len(times)] - missed[:, len(times) :]
    return weights


class _Joined(NamedTuple):
    """Several sentences' arrays, joined end to end, with the position where each begins.

    For example, [7, 8] and [9] become `cells = [7, 8, 9]` and `starts = [0, 2, 3]`. The last entry of
    `starts` is the total length.
    """

    cells: np.ndarray
    starts: np.ndarray


def _joined(arrays: Sequence[np.ndarray]) -> _Joined:
    return _Joined(
        np.concatenate(arrays), np.fromiter(itertools.accumulate(map(len, arrays), initial=0), np.int64)
    )


@hot_kernel
def _take_means(
    heads: _Joined,
    n_answers: np.ndarray,
    are_trees: np.ndarray,
    gold: _Joined,
    has_right_relation: _Joined,
    is_judged: _Joined,
    below_best: np.ndarray,
    below_gold: np.ndarray,
    weights: np.ndarray,
    verdicts: np.ndarray,
    means: np.ndarray,
) -> None:
    """Average each metric, such as UAS, over the trees that a decoder returned for each sentence.

    The averages are weighted, and are written into `means`, which must start as zeros.
    """
    # Each row of `weights` is one way to weight the trees, and has one weight per tree. The averages for row
    # k go to `means[metric, k, sentence]`.
    # `below_best` and `below_gold` say how far each tree scores below the best tree and the gold tree.
    # `verdicts` is scratch space for one tree's metrics.
    last = 0
    for sentence in range(len(n_answers)):
        first, last = last, last + n_answers[sentence]
        # Where the best tree is not proved, an answer may beat it. Gaps are then measured from that answer.
        least_gap = 0.0
        for answer in range(first, last):
            if below_best[answer] < least_gap:
                least_gap = below_best[answer]
        for answer in range(first, last):
            _note_accuracies(heads, answer - first, gold, has_right_relation, is_judged, sentence, verdicts)
            verdicts[_IS_TREE] = are_trees[sentence]
            verdicts[_FOUND_GLOBAL] = below_best[answer] <= 0
            verdicts[_GAP] = below_best[answer] - least_gap
            verdicts[_SEARCH_ERROR] = verdicts[_MODEL_ERROR] = math.nan
            if not math.isnan(verdicts[_UAS]):
                verdicts[_SEARCH_ERROR] = below_gold[answer] > 0
                verdicts[_MODEL_ERROR] = verdicts[_UAS] < 1 and not below_gold[answer] > 0
            for step in range(len(weights)):
                for verdict in range(len(verdicts)):
                    means[verdict, step, sentence] += weights[step, answer] * verdicts[verdict]
        for step in range(len(weights)):
            total = 0.0
            for answer in range(first, last):
                total += weights[step, answer]
            for verdict in range(len(verdicts)):
                means[verdict, step, sentence] /= total


@inner
def _note_accuracies(
    heads: _Joined,
    row: int,
    gold: _Joined,
    has_right_relation: _Joined,
    is_judged: _Joined,
    sentence: int,
    verdicts: np.ndarray,
) -> None:
    """Compute one decoded tree's UAS, LAS and UAS without punctuation.

    The three numbers are written into the array `verdicts`. A number is NaN if the gold annotation that it
    needs is missing.
    """
    # `heads` holds the decoded trees of all sentences. `sentence` picks a sentence, and `row` one of its
    # trees.
    size = _size(gold, sentence)
    has_relations, has_tags = _size(has_right_relation, sentence) > 0, _size(is_judged, sentence) > 0
    n_right = n_right_with_relation = n_judged = n_judged_right = 0
    for word in range(1, size):
        is_right = _cell(heads, sentence, row * size + word) == _cell(gold, sentence, word)
        n_right += is_right
        if has_relations and _cell(has_right_relation, sentence, word):
            n_right_with_relation += is_right
        if has_tags and _cell(is_judged, sentence, word):
            n_judged += 1
            n_judged_right += is_right
    verdicts[_UAS] = n_right / (size - 1) if size else math.nan
    verdicts[_LAS] = n_right_with_relation / (size - 1) if has_relations else math.nan
    verdicts[_UAS_WITHOUT_PUNCTUATION] = n_judged_right / n_judged if n_judged else math.nan


@inner
def _size(joined: _Joined, sentence: int) -> int:
    return joined.starts[sentence + 1] - joined.starts[sentence]


@inner
def _cell(joined: _Joined, sentence: int, index: int) -> int:
    return joined.cells[joined.starts[sentence] + index]
