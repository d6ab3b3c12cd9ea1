"""From the arguments of the public functions to a problem."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from localopt.api.models import SecondOrder, TreeScorer
from localopt.datasets.arcs import as_arcs, head_first, inspected, note_gold
from localopt.datasets.batch import check_log_scores
from localopt.datasets.checks import new_checks, refuse_what_is_wrong
from localopt.datasets.decoding import further_array
from localopt.datasets.signs import Layout, Meaning, Values, checked_meaning, settle
from localopt.trees.heads import as_tree
from localopt.trees.matrix import as_numpy
from localopt.trees.problem import ARCS, Problem
from localopt.trees.problems import axes_of, choose_problem
from localopt.trees.rules import Rules
from localopt.trees.second_order.parts import SIBLINGS, in_our_convention, settle_sibling_layout
from localopt.trees.tree_scorer import checked_answer

Scores = ArrayLike | SecondOrder | TreeScorer


def problem_of(
    scores: Any, rules: Rules, layout: Layout, values: Values, forbidden_below: float | None, gold: Any = None
) -> Problem:
    """Check a user's scores as those of a file are checked. They are copied, and never modified."""
    stated, checks = checked_meaning(layout, values, forbidden_below), new_checks(0)
    matrix = inspected(
        scores.arcs if isinstance(scores, SecondOrder | TreeScorer) else as_numpy(scores), stated, checks
    )
    meaning = settle(stated, checks[None], None, "")
    matrix = head_first(matrix, meaning)
    if gold is not None:
        note_gold(matrix, meaning, gold_tree(gold, len(matrix) - 1), checks)
    arcs = as_arcs(matrix, meaning, checks)
    refuse_what_is_wrong(checks[None], layout, rules, "")
    parts = _parts_of(scores, meaning, len(arcs) - 1) if isinstance(scores, SecondOrder) else {}
    function = None
    if isinstance(scores, TreeScorer):
        function = functools.partial(checked_answer, "the TreeScorer's function", scores.score)
    if parts or function:
        check_log_scores(meaning)
    return choose_problem(parts, function is not None, rules)({ARCS: arcs, **parts}, rules, function)


def _parts_of(scores: SecondOrder, meaning: Meaning, n_words: int) -> dict[str, np.ndarray]:
    cubes = {kind: further_array(kind, own, axes_of(kind), n_words) for kind, own in scores.parts.items()}
    layout = settle_sibling_layout(scores.sibling_layout, meaning.layout) if SIBLINGS in cubes else ""
    return in_our_convention(cubes, layout)


def gold_tree(gold: Any, n_words: int) -> np.ndarray:
    """From each word's head, with or without -1 in front."""
    heads = as_numpy(gold)
    lacks_root = heads.shape == (n_words,) and heads[0] != -1
    return as_tree(np.array([-1, *heads.tolist()]) if lacks_root else heads, n_words)
