"""Functions that check and convert the scores and the gold tree that a user passes for one sentence."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from localopt.api.models import SecondOrder, TreeScorer
from localopt.datasets.arcs import ScoreFormat, as_arcs, as_float_matrix, check_log_scores
from localopt.datasets.checks import CHECK, check_gold_tree, check_matrix, settle
from localopt.datasets.formats.records import ArraySpec, extra_array
from localopt.trees.heads import as_tree
from localopt.trees.matrix import as_numpy
from localopt.trees.problem import ARCS, Problem
from localopt.trees.problems import axes_of, choose_problem
from localopt.trees.rules import Rules
from localopt.trees.scoring_function import ScoringFunction, checked_scores
from localopt.trees.second_order.parts import SIBLINGS, in_our_convention, settle_sibling_layout

Scores = ArrayLike | SecondOrder | TreeScorer


def problem_of(
    scores: Any, rules: Rules, stated: ScoreFormat, gold: Any = None, *, only_ranks: bool = False
) -> Problem:
    """Check a user's scores for one sentence, and return an object that finds their optima and best tree.

    The scores are copied, and never modified. `rules` says which trees are allowed. `stated` is the format
    that the user has declared for the matrix, such as which axis is the head. A `gold` tree helps to check
    the axes.

    Pass `only_ranks=True` if the order of each word's heads is all that you need from first-order scores. The
    user then need not declare whether they are log scores or probabilities, unless some arc scores 0.
    """
    matrix = as_float_matrix(
        scores.arcs if isinstance(scores, SecondOrder | TreeScorer) else as_numpy(scores)
    )
    checks = np.zeros(1, CHECK)
    check_matrix(matrix, stated, checks, 0)
    if gold is not None and checks["is_sound"][0]:
        checks["has_gold"] = True
        check_gold_tree(matrix, stated, gold_tree(gold, int(checks["n_words"][0])), checks, 0)
    # A logarithm keeps every ranking. But 0 forbids an arc as a probability, and allows it as a log score.
    if only_ranks and _is_first_order(scores) and stated.values == "auto" and not checks["has_zeros"][0]:
        stated = stated._replace(values="log")
    score_format = settle(stated, checks)
    arcs, has_root_penalty = as_arcs(matrix, score_format)
    if has_root_penalty:
        rules.check_penalty_on_the_root()

    parts = _parts_of(scores, score_format, len(arcs) - 1) if isinstance(scores, SecondOrder) else {}
    function = None
    if isinstance(scores, TreeScorer):
        score = functools.partial(checked_scores, "the TreeScorer's function", scores.score, ())
        function = ScoringFunction(score, scores.batch_size, scores.tolerance)
    if parts or function:
        check_log_scores(score_format)
    return choose_problem(parts, function is not None, rules)({ARCS: arcs, **parts}, rules, function)


def _is_first_order(scores: Any) -> bool:
    return not scores.parts if isinstance(scores, SecondOrder) else not isinstance(scores, TreeScorer)


def _parts_of(scores: SecondOrder, score_format: ScoreFormat, n_words: int) -> dict[str, np.ndarray]:
    """Check a user's sibling and grandparent scores, and return the arrays in a dict by name.

    The sibling array is rearranged, if need be, to be indexed by `[head, left child, right child]`.
    """
    cubes = {
        kind: extra_array(ArraySpec(kind, axes_of(kind)), cube, n_words)
        for kind, cube in scores.parts.items()
    }
    layout = settle_sibling_layout(scores.sibling_layout, score_format.layout) if SIBLINGS in cubes else ""
    return in_our_convention(cubes, layout)


def gold_tree(gold: Any, n_words: int) -> np.ndarray:
    """Return a user's gold heads as a checked tree of shape (n + 1,), adding the root's -1 if need be."""
    heads = as_numpy(gold)
    lacks_root = heads.shape == (n_words,) and heads[0] != -1
    return as_tree(np.array([-1, *heads.tolist()]) if lacks_root else heads, n_words)
