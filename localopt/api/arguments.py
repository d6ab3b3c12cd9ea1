"""From the arguments of the public functions to a problem."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from localopt.trees.counts import Budget
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.matrix import as_matrix
from localopt.trees.problem import Problem, Rules

Scores = ArrayLike

_CALLER = 4
"""A warning's stack level: past `problem_of`, the public function and its decorator."""
_DEFAULT_BUDGET = Budget()


def problem_of(scores: Any, layout: str, single_root: bool, budget: Budget = _DEFAULT_BUDGET) -> Problem:
    """Check a user's scores. They are copied, and never modified."""
    problem = FirstOrderProblem(as_matrix(scores, layout), Rules(bool(single_root), budget))
    if problem.arcs[0].max() == -np.inf:
        warnings.warn(
            f'read as layout="{layout}", no word may take the root, so there is no tree. '
            "The matrix may be transposed: pass the `layout` that it has",
            stacklevel=_CALLER,
        )
    return problem
