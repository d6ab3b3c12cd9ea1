"""The public functions on one sentence. `count_optima` describes the arguments that they share.

A tree is an integer array of shape (n + 1,) that holds -1 for the root, and then each word's head.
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
    """Count a sentence's local optima: the trees that cannot be improved by changing one word's head.

    Args:
        scores: A matrix of arc scores, a `SecondOrder` or a `TreeScorer`. An arc is forbidden if its score is
            -inf, or a masking value such as -1e9. If two heads give a word the same score, the head with the
            lower index counts as the better one.
        max_states: The limit on the work of counting exactly. The optima are split into disjoint sets
            (branches), and counting one set may visit at most this many subproblems (states). If a sentence
            needs more, the result is an estimate. With `projective`, or with scores that are not first-order,
            the work is measured in other ways, and the result is then a lower bound instead.
        single_root: Whether the root may have only one child.
        seed: The seed for the random numbers behind an estimate or a lower bound. Exact counts do not depend
            on it.
        precision: The precision that an estimate aims at: half the width of its 95% interval, as a share of
            the estimate.
        projective: Whether to allow only projective trees, and only changes of head that keep a tree
            projective.
        layout: How the matrix is arranged: "head-dependent" for `scores[head, dependent]` with the root at
            index 0, "dependent-head" for its transpose, or "root-diagonal" for an n x n matrix with the
            root's arcs on its diagonal. "auto" infers the layout from the masked entries or the shape, and
            raises InputError, asking you to state it, if they do not show it.
        values: "log" for log scores, or "probability" for probabilities. A probability of 0 forbids an arc.
            "auto" takes the scores as probabilities if each word's scores sum to 1. Smaller sums are
            ambiguous, so "auto" then raises InputError and asks you to choose "log" or "probability". No
            error is raised if the choice cannot affect the result. For first-order scores, both choices give
            the same number of optima unless some arc scores exactly 0.
        forbidden_below: Arcs that score less than this are forbidden. If it is -inf, no finite score is taken
            for a masking value.
        nan: What NaN as an arc's score means. With "error", it makes the scores invalid. With "forbidden", it
            forbids the arc.

    Returns:
        A `SentenceCount` with the number of local optima. Its `status` is "exact", "estimated" or "at_least"
        (a lower bound). `value` is the number as a float, and `exact` is the number as an int, or None if it
        is not exact. `low` and `high` are the ends of its interval, and `high` is infinite for a lower bound.
        `branches` has the same fields for each of the disjoint sets into which the optima were split.

    Raises:
        InputError: If the scores or the settings are invalid.
        RunError: If the exact count needs more memory than there is. The message suggests a `max_states` that
            fits.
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
    """Yield every local optimum of a sentence once, lazily and in no particular order.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: The sentence's scores, which
            trees are allowed, and how to read the matrix, as for `count_optima`.

    Yields:
        Trees of shape (n + 1,), each holding -1 for the root and then each word's head.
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
    """Yield every local optimum of a sentence once, from the highest score to the lowest.

    With first-order scores and without `projective`, each optimum takes at most O(n^3) time, however many
    there are. Otherwise all the optima are counted first. InputError is raised if they cannot be counted
    exactly within the default limit on work (`max_states` of `count_optima`).

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: The sentence's scores, which
            trees are allowed, and how to read the matrix, as for `count_optima`.

    Yields:
        Trees of shape (n + 1,). The first is the tree that `best_tree` returns. Nothing is yielded if no tree
        can be built from the allowed arcs.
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
    """Draw local optima of a sentence independently and uniformly at random.

    With first-order scores, this works however many optima the sentence has.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: The sentence's scores, which
            trees are allowed, and how to read the matrix, as for `count_optima`.
        size: How many optima to draw.
        seed: The seed for the random draws. The same seed gives the same sample.
        max_states: Limits the work of counting the optima exactly, as for `count_optima`. An exactly uniform
            sample needs that count if n words have far fewer than 2^(n-1) optima. It also needs it with
            `projective`, or with scores that are not first-order.

    Returns:
        A `Sample`. Its `trees` have the shape (size, n + 1), and its `uniform` is False if the sample is only
        approximately uniform.

    Raises:
        InputError: If no tree can be built from the allowed arcs.
    """
    size = whole_number("size", size, least=0, most=MAX_SAMPLES)
    rules = Rules(bool(single_root), checked_budget(max_states, DEFAULT_PRECISION, seed), bool(projective))
    stated = checked_format(layout, values, forbidden_below, nan)
    # Past the budget, a projective sample is drawn from optima that include the best tree. Finding that tree
    # adds up scores, so the ranking of heads is not enough.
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
    """Return a tree that is proved to have the highest score. That tree is also a local optimum.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: The sentence's scores, which
            trees are allowed, and how to read the matrix, as for `count_optima`.
        max_rounds: With second-order scores, the most rounds of dual decomposition to spend on proving that a
            tree is the best.

    Returns:
        A tree of shape (n + 1,), holding -1 for the root and then each word's head.

    Raises:
        InputError: If no tree can be built from the allowed arcs, or if no tree is proved to be the best
            within the limit on work. In the second case, use `decode`, which returns the best tree that hill
            climbing finds.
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
            f"within the budget. {advice} decode, which returns the best tree that hill climbing finds"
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
    """Climb from a tree to a local optimum, and return that optimum.

    Each pass visits the words bottom-up, and gives each word the best head that leaves a valid tree.

    Args:
        scores, projective, layout, values, forbidden_below, nan: The sentence's scores, which trees are
            allowed, and how to read the matrix, as for `count_optima`.
        start: The tree to start from, of shape (n + 1,), holding -1 for the root and then each word's head.
            It may use only allowed arcs.
        single_root: Whether the root may have only one child. If so, the climb keeps the child that the root
            has in `start`.

    Returns:
        The local optimum that the climb ends in, as a tree of shape (n + 1,).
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
    """Return whether a tree is a local optimum: whether each word has its best head outside its own subtree.

    If two heads give a word the same score, the head with the lower index counts as the better one.

    Args:
        scores, single_root, projective, layout, values, forbidden_below, nan: The sentence's scores, which
            trees are allowed, and how to read the matrix, as for `count_optima`.
        heads: The tree to test, of shape (n + 1,), holding -1 for the root and then each word's head. A tree
            that uses a forbidden arc is not an optimum. An array that is not a tree raises InputError.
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
    """Return n + 1 trees that lead from `start` to `goal` by changing one word's head at a time.

    The words are taken in bottom-up order of `start`. Each step gives the next word the head that it has in
    `goal`, which may be the head that it already has. The root may have several children on the way, even if
    it has only one in both `start` and `goal`.

    This path is Lemma 1 in the proof that n words have at most 2^(n-1) local optima.

    Args:
        start, goal: Two trees of the same sentence. Each has the shape (n + 1,), and holds -1 for the root
            and then each word's head.

    Returns:
        The list of trees, beginning with `start` and ending with `goal`. Consecutive trees differ in at most
        one head.
    """
    tree = as_tree(as_numpy(start))
    return path_between(tree, as_tree(as_numpy(goal), len(tree) - 1))


def bound(n: int) -> int:
    """Return 2^(n-1), the largest number of local optima that first-order scores of n words can have.

    This is Theorem 1(a) of Tao Lei's proof. The limit also holds if the root may have only one child. To see
    why, make the root every word's worst head: each single-root optimum is then an ordinary optimum.

    Args:
        n: The number of words, not counting the root.
    """
    return theorem.bound(whole_number("n", n, least=1))


def tight_scores(n: int) -> np.ndarray:
    """Return arc scores for n words that have exactly 2^(n-1) local optima, the most that is possible.

    This is the example of Theorem 1(b) in Tao Lei's proof of that limit.

    Returns:
        A `[head, dependent]` array of shape (n + 1, n + 1). The arc between words i and j scores min(i, j).
    """
    n = whole_number("n", n, least=1)
    check_length(n)
    return theorem.tight_scores(n)
