"""From the arguments of the public functions to a problem."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from localopt.api.second_order import SecondOrder
from localopt.trees.counts import Budget
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.matrix import as_matrix
from localopt.trees.problem import Problem, Rules
from localopt.trees.second_order.parts import checked_parts
from localopt.trees.second_order.problem import SecondOrderProblem

Scores = ArrayLike | SecondOrder

_CALLER = 4
"""A warning's stack level: past `problem_of`, the public function and its decorator."""
_DEFAULT_BUDGET = Budget()


def problem_of(scores: Any, layout: str, single_root: bool, budget: Budget = _DEFAULT_BUDGET) -> Problem:
    """Check a user's scores. They are copied, and never modified."""
    rules = Rules(bool(single_root), budget)
    given = scores if isinstance(scores, SecondOrder) else None
    arcs = as_matrix(given.arcs if given else scores, layout)
    problem: Problem
    if given and (given.siblings is not None or given.grandparents is not None):
        parts = checked_parts(arcs, given.siblings, given.grandparents, given.sibling_layout)
        problem = SecondOrderProblem(arcs, rules, parts)
    else:
        problem = FirstOrderProblem(arcs, rules)
    if problem.arcs[0].max() == -np.inf:
        warnings.warn(
            f'read as layout="{layout}", no word may take the root, so there is no tree. '
            "The matrix may be transposed: pass the `layout` that it has",
            stacklevel=_CALLER,
        )
    return problem
