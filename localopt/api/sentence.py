"""The public functions on one sentence. `count_optima` describes the arguments that they share.

A tree is an integer array of shape (n + 1,): -1, and then each word's head.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from localopt.api.arguments import Scores, problem_of
from localopt.datasets.arcs import Layout, Nan, Values, checked_format
from localopt.errors import InputError
from localopt.report.descriptions import describe
from localopt.signals import interruptible, interruptibly
from localopt.trees.counts import DEFAULT_MAX_STATES, DEFAULT_PRECISION, SentenceCount, checked_budget
from localopt.trees.first_order import theorem
from localopt.trees.heads import as_tree, path_between
from localopt.trees.matrix import as_numpy, check_length, whole_number
from localopt.trees.problem import MAX_SAMPLES, Sample
from localopt.trees.rules import DEFAULT_MAX_ROUNDS, Rules
from localopt.trees.second_order.problem import SecondOrderProblem


@interruptible
def count_optima(
    scores: Scores,
    max_states: int = DEFAULT_MAX_STATES,
    single_root: bool = False,
    seed: int = 0,
    *,
    precision: float = DEFAULT_PRECISION,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> SentenceCount:
    """Count the trees that no change of one head improves.

    Args:
        scores: A matrix of arcs, a `SecondOrder` or a `TreeScorer`. An arc is forbidden by -inf, or by a
            mask such as -1e9. Where two heads give the same score, the lower one is the better.
        max_states: The budget. Past it, a first-order count is estimated, and any other is a lower bound.
        single_root: Whether the root may have only one child.
        seed: Exact counts do not depend on it.
        precision: The relative half-width that an estimate's 95% interval aims at.
        projective: Whether only projective trees are allowed, and only moves that keep a tree projective.
        layout: "head-dependent" for `scores[head, dependent]` with the root at 0, "dependent-head" for its
            transpose, or "root-diagonal" for an n x n matrix with the root's arcs on its diagonal. "auto"
            takes what the masks or the shape settle, and otherwise asks.
        values: "log", or "probability", where 0 forbids an arc. "auto" takes scores whose sum is 1 for each
            word as probabilities, and asks where the sums are smaller. It does not ask where the result is
            the same either way, as a first-order count is unless an arc is exactly 0.
        forbidden_below: Forbids the arcs that score less. With -inf, no finite score is taken for a mask.
        nan: With "error", NaN on an arc is a fault of the scores. With "forbidden", it forbids the arc.

    Returns:
        A `SentenceCount`. It has `status`, `exact` (an int, or None if it is not exact), `value`, and the
        interval `low` to `high`. `branches` has the same for each top-level branch. A lower bound has the
        status "at_least", and its `high` is infinite.

    Raises:
        InputError: For bad scores or settings.
        RunError: If the exact count outgrows the memory. The message gives a budget that fits.
    """
    rules = Rules(bool(single_root), checked_budget(max_states, precision, seed), bool(projective))
    stated = checked_format(layout, values, forbidden_below, nan)
    return problem_of(scores, rules, stated, only_ranks=True).count()


@interruptible
def enumerate_optima(
    scores: Scores,
    single_root: bool = False,
    *,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> Iterator[np.ndarray]:
    """Give every local optimum once, lazily and in no useful order.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: As for `count_optima`.

    Yields:
        Trees of shape (n + 1,): -1, and then each word's head.
    """
    return interruptibly(
        problem_of(
            scores,
            Rules(bool(single_root), projective=bool(projective)),
            checked_format(layout, values, forbidden_below, nan),
            only_ranks=True,
        ).all_optima()
    )


@interruptible
def best_optima(
    scores: Scores,
    single_root: bool = False,
    *,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> Iterator[np.ndarray]:
    """Give every local optimum once, by falling score.

    With first-order scores each takes O(n^3) at most, however many there are. Other optima are counted first,
    and a sentence that is past the default budget raises InputError.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: As for `count_optima`.

    Yields:
        Trees of shape (n + 1,). The first is `best_tree`'s. There is none if the allowed arcs hold no tree.
    """
    problem = problem_of(
        scores,
        Rules(bool(single_root), projective=bool(projective)),
        checked_format(layout, values, forbidden_below, nan),
    )
    if not problem.knows_every_optimum:
        raise InputError(
            f"with {describe(type(problem), problem.rules).subject}, this sentence is too long to find the "
            "order of its optima for certain. Use landscape, which ranks those that hill climbing finds"
        )
    return interruptibly(problem.ranked_optima())


@interruptible
def sample_optima(
    scores: Scores,
    size: int,
    single_root: bool = False,
    seed: int = 0,
    *,
    max_states: int = DEFAULT_MAX_STATES,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> Sample:
    """Draw local optima independently and uniformly.

    With first-order scores, there may be any number of them.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: As for `count_optima`.
        size: How many to draw.
        seed: The same seed gives the same sample.
        max_states: The budget for an exact count, which is needed where the optima lie far below the bound.

    Returns:
        `trees`, of shape (size, n + 1), and `uniform`, which is False if the sample is approximate.

    Raises:
        InputError: If the allowed arcs hold no tree.
    """
    size = whole_number("size", size, least=0, most=MAX_SAMPLES)
    rules = Rules(bool(single_root), checked_budget(max_states, DEFAULT_PRECISION, seed), bool(projective))
    stated = checked_format(layout, values, forbidden_below, nan)
    # Past the budget, a projective sample is drawn from optima that include the best tree, which takes sums.
    problem = problem_of(scores, rules, stated, only_ranks=not rules.projective)
    if not problem.space.has_tree:
        raise rules.no_tree()
    return problem.sample(size)


@interruptible
def best_tree(
    scores: Scores,
    single_root: bool = False,
    *,
    max_rounds: int = DEFAULT_MAX_ROUNDS,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> np.ndarray:
    """Find a tree that is proved to have the highest score. It is also a local optimum.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: As for `count_optima`.
        max_rounds: The budget for the proof, with second-order scores.

    Returns:
        A tree of shape (n + 1,): -1, and then each word's head.

    Raises:
        InputError: If the allowed arcs hold no tree, or if no tree is proved to be the best within the
            budget. `decode` then gives the best tree that climbs find.
    """
    max_rounds = whole_number("max_rounds", max_rounds, least=1)
    rules = Rules(bool(single_root), projective=bool(projective), max_rounds=max_rounds)
    problem = problem_of(scores, rules, checked_format(layout, values, forbidden_below, nan))
    if problem.best_tree is None:
        raise rules.no_tree()
    if not problem.best_is_certain:
        advice = "Raise max_rounds, or use" if isinstance(problem, SecondOrderProblem) else "Use"
        raise InputError(
            f"with {describe(type(problem), rules).subject}, no tree of this sentence is proved to be the "
            "best "
            f"within the budget. {advice} decode, which gives the best tree that hill climbing finds"
        )
    return problem.best_tree


@interruptible
def hill_climb(
    scores: Scores,
    start: ArrayLike,
    single_root: bool = False,
    *,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> np.ndarray:
    """Climb from a tree to a local optimum, in bottom-up passes that give each word its best valid head.

    Args:
        scores, projective, layout, values, forbidden_below, nan: As for `count_optima`.
        start: A tree of shape (n + 1,) over allowed arcs: -1, and then each word's head.
        single_root: Whether the root has only one child, which then stays.

    Returns:
        The optimum, of shape (n + 1,).
    """
    problem = problem_of(
        scores,
        Rules(bool(single_root), projective=bool(projective)),
        checked_format(layout, values, forbidden_below, nan),
        only_ranks=True,
    )
    tree = problem.space.checked(as_numpy(start))
    for word in range(1, len(tree)):
        if problem.arcs[tree[word], word] == -np.inf:
            raise InputError(f"word {word} starts with head {tree[word]}, but that arc is forbidden")
    return problem.climb(tree)


@interruptible
def is_local_optimum(
    scores: Scores,
    heads: ArrayLike,
    single_root: bool = False,
    *,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> bool:
    """Say whether every word has its best head outside its own subtree.

    A tie goes to the lower head.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: As for `count_optima`.
        heads: A tree of shape (n + 1,): -1, and then each word's head. One that uses a forbidden arc is
            no optimum, and an array that is no tree raises InputError.
    """
    problem = problem_of(
        scores,
        Rules(bool(single_root), projective=bool(projective)),
        checked_format(layout, values, forbidden_below, nan),
        only_ranks=True,
    )
    return problem.is_optimum(problem.space.checked(as_numpy(heads)))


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
    tree = as_tree(as_numpy(start))
    return path_between(tree, as_tree(as_numpy(goal), len(tree) - 1))


def bound(n: int) -> int:
    """Give the most local optima that first-order scores can have: 2^(n-1), by Theorem 1(a).

    It holds with a single root too, since those optima are optima of the same scores with the root ranked
    last.

    Args:
        n: The number of words, the root not counted.
    """
    return theorem.bound(whole_number("n", n, least=1))


def tight_scores(n: int) -> np.ndarray:
    """Give the scores of Theorem 1(b), whose n words have 2^(n-1) local optima.

    Returns:
        A `[head, dependent]` array of shape (n + 1, n + 1). The arc between words i and j scores min(i, j).
    """
    n = whole_number("n", n, least=1)
    check_length(n)
    return theorem.tight_scores(n)
