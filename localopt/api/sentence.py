"""The public functions on one sentence.

They share these arguments:

    scores: An array of shape (n + 1, n + 1). -inf or NaN forbids an arc, and a tie goes to the lower head.
        Or a `SecondOrder`.
    layout: "head-dependent" for `scores[head, dependent]` with the root at 0, "dependent-head" for its
        transpose, or "root-diagonal" for an n x n matrix with the root's arcs on its diagonal.
    single_root: Whether the root may have only one child.

A tree is an integer array of shape (n + 1,): -1, and then each word's head.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from localopt.api.arguments import Scores, problem_of
from localopt.errors import InputError
from localopt.signals import interruptible, interruptibly
from localopt.trees.counts import DEFAULT_MAX_STATES, DEFAULT_PRECISION, SentenceCount, checked_budget
from localopt.trees.first_order import theorem
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.heads import as_tree, path_between
from localopt.trees.layouts import StatedLayout
from localopt.trees.matrix import check_length, whole_number
from localopt.trees.problem import MAX_SAMPLES, Sample, no_tree


@interruptible
def count_optima(
    scores: Scores,
    max_states: int = DEFAULT_MAX_STATES,
    single_root: bool = False,
    seed: int = 0,
    *,
    precision: float = DEFAULT_PRECISION,
    layout: StatedLayout = "head-dependent",
) -> SentenceCount:
    """Count the trees that no change of one head improves.

    Args:
        scores: Of shape (n + 1, n + 1). -inf or NaN forbids an arc, and a tie goes to the lower head.
            Or a `SecondOrder`, where two heads that tie both stay.
        max_states: A top-level branch that needs more states is estimated, or with second-order scores gets
            only a lower bound.
        single_root: Whether the root may have only one child.
        seed: Exact counts do not depend on it.
        precision: The relative half-width that an estimate's 95% interval aims at.
        layout: "head-dependent" for `scores[head, dependent]` with the root at 0, "dependent-head" for its
            transpose, or "root-diagonal" for an n x n matrix with the root's arcs on its diagonal.

    Returns:
        The count. It has `status`, `exact` (an int, or None if it is not exact), `value`, the interval `low`
        to `high`, and `ceiling`, which also allows for optima that an estimate may have missed. `branches`
        has the same by entry word, with a single root by the root's child, and with second-order scores by
        the first word's head. A lower bound has the status "at_least", and `high` is infinite.

    Raises:
        InputError: For bad scores or settings.
        RunError: If the exact count outgrows the memory. The message gives a budget that fits.
    """
    return problem_of(scores, layout, single_root, checked_budget(max_states, precision, seed)).count()


@interruptible
def enumerate_optima(
    scores: Scores, single_root: bool = False, *, layout: StatedLayout = "head-dependent"
) -> Iterator[np.ndarray]:
    """Give every local optimum once, lazily and in no useful order.

    Args:
        scores, single_root, layout: As for `count_optima`.

    Yields:
        Trees of shape (n + 1,): -1, and then each word's head.
    """
    return interruptibly(problem_of(scores, layout, single_root).all_optima())


@interruptible
def best_optima(
    scores: Scores, single_root: bool = False, *, layout: StatedLayout = "head-dependent"
) -> Iterator[np.ndarray]:
    """Give every local optimum once, by falling score.

    With first-order scores each takes O(n^3) at most, however many there are. Second-order ones are all found
    first, and a sentence that is past the default budget raises InputError.

    Args:
        scores, single_root, layout: As for `count_optima`.

    Yields:
        Trees of shape (n + 1,). The first is `best_tree`'s. There is none if the allowed arcs hold no tree.
    """
    problem = problem_of(scores, layout, single_root)
    if not problem.knows_every_optimum:
        raise _too_long_to_search("the order of its optima")
    return interruptibly(problem.ranked_optima())


@interruptible
def sample_optima(
    scores: ArrayLike,
    size: int,
    single_root: bool = False,
    seed: int = 0,
    *,
    max_states: int = DEFAULT_MAX_STATES,
    layout: StatedLayout = "head-dependent",
) -> Sample:
    """Draw local optima of first-order scores independently and uniformly, however many there are.

    Args:
        scores, single_root, layout: As for `count_optima`.
        size: How many to draw.
        seed: The same seed gives the same sample.
        max_states: The budget for an exact count, which is needed where the optima lie far below the bound.

    Returns:
        `trees`, of shape (size, n + 1), and `uniform`, which is False if the sample is approximate.

    Raises:
        InputError: If the allowed arcs hold no tree.
    """
    size = whole_number("size", size, least=0, most=MAX_SAMPLES)
    problem = problem_of(scores, layout, single_root, checked_budget(max_states, DEFAULT_PRECISION, seed))
    if not isinstance(problem, FirstOrderProblem):
        raise InputError("sample_optima takes first-order scores. For others, draw from enumerate_optima")
    return problem.sample(size)


@interruptible
def best_tree(
    scores: Scores, single_root: bool = False, *, layout: StatedLayout = "head-dependent"
) -> np.ndarray:
    """Find a tree with the highest score, which is also a local optimum. Sums are compared exactly.

    Args:
        scores, single_root, layout: As for `count_optima`.

    Returns:
        A tree of shape (n + 1,): -1, and then each word's head.

    Raises:
        InputError: If the allowed arcs hold no tree, or if a second-order sentence is past the default
            budget. `decode` then gives the best tree that climbs find.
    """
    problem = problem_of(scores, layout, single_root)
    if problem.best_tree is None:
        raise no_tree(single_root)
    if not problem.best_is_certain:
        raise _too_long_to_search("its best tree")
    return problem.best_tree


def _too_long_to_search(wanted: str) -> InputError:
    return InputError(
        f"with second-order scores, this sentence is too long to find {wanted} for certain. "
        "Use decode, which gives the best tree that hill climbing finds"
    )


@interruptible
def hill_climb(
    scores: Scores, start: ArrayLike, single_root: bool = False, *, layout: StatedLayout = "head-dependent"
) -> np.ndarray:
    """Climb from a tree to a local optimum, in bottom-up passes that give each word its best valid head.

    Args:
        scores, layout: As for `count_optima`.
        start: A tree of shape (n + 1,) over allowed arcs: -1, and then each word's head.
        single_root: Whether the root has only one child, which then stays.

    Returns:
        The optimum, of shape (n + 1,).
    """
    problem = problem_of(scores, layout, single_root)
    tree = problem.checked_tree(start)
    for word in range(1, len(tree)):
        if problem.arcs[tree[word], word] == -np.inf:
            raise InputError(f"word {word} starts with head {tree[word]}, but that arc is forbidden")
    return problem.climb(tree)


@interruptible
def is_local_optimum(
    scores: Scores, heads: ArrayLike, single_root: bool = False, *, layout: StatedLayout = "head-dependent"
) -> bool:
    """Say whether every word has its best head outside its own subtree.

    With first-order scores a tie goes to the lower head. With second-order ones a word keeps the head it has.

    Args:
        scores, single_root, layout: As for `count_optima`.
        heads: A tree of shape (n + 1,): -1, and then each word's head. One that uses a forbidden arc is
            no optimum, and an array that is no tree raises InputError.
    """
    problem = problem_of(scores, layout, single_root)
    return problem.is_optimum(problem.checked_tree(heads))


@interruptible
def reachability_path(start: ArrayLike, goal: ArrayLike) -> list[np.ndarray]:
    """Give the n + 1 trees of Lemma 1 that lead from `start` to `goal`.

    Step i gives the i-th word of `start`, bottom-up, its head in `goal`, which may be the head it has.
    The root may have several children on the way, even if it has one at both ends.

    Args:
        start, goal: Trees of one sentence, each of shape (n + 1,): -1, and then each word's head.

    Returns:
        The trees on the way, from `start` to `goal`. Neighbours differ in at most one head.
    """
    tree = as_tree(start)
    return path_between(tree, as_tree(goal, len(tree) - 1))


def bound(n: int, single_root: bool = False) -> int:
    """Give the most local optima that first-order scores can have: 2^(n-1), by Theorem 1(a).

    Args:
        n: The number of words, the root not counted.
        single_root: Changes nothing. The single-root optima are optima of the same scores with the root
            ranked last, so the theorem covers them, and the tight graph still meets it.
    """
    return theorem.bound(whole_number("n", n, least=1))


def tight_scores(n: int) -> np.ndarray:
    """Give the scores of Theorem 1(b), whose n words have 2^(n-1) local optima.

    Returns:
        A `[head, dependent]` array of shape (n + 1, n + 1). The arc between words i and j scores min(i, j).
    """
    check_length(whole_number("n", n, least=1))
    return theorem.tight_scores(n)
