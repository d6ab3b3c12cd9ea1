"""Choosing the class that searches a sentence's trees for a given kind of parsing model.

Each kind of model, such as first-order or second-order, has its own class. To add a kind, write its class and
add it to the list in this module.
"""

from collections.abc import Collection

from localopt.errors import InputError
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.problem import Axes, Problem
from localopt.trees.projective.problem import ProjectiveProblem, ProjectiveSecondOrderProblem
from localopt.trees.rules import Rules
from localopt.trees.second_order.problem import SecondOrderProblem
from localopt.trees.tree_scorer import TreeScorerProblem

PROBLEMS: list[type[Problem]] = [
    FirstOrderProblem,
    SecondOrderProblem,
    ProjectiveProblem,
    ProjectiveSecondOrderProblem,
    TreeScorerProblem,
]


def choose_problem(arrays: Collection[str], has_function: bool, rules: Rules) -> type[Problem]:
    """Return the class that climbs and counts local optima for a model, or raise InputError if none fits.

    Args:
        arrays: The names of the model's higher-order score arrays, such as "siblings".
        has_function: Whether the user supplied a function that scores whole trees.
        rules: The search settings, such as whether trees must be projective.
    """
    for kind in PROBLEMS:
        if kind.takes(arrays, has_function, rules):
            return kind
    raise InputError(
        f"no built-in model uses the arrays {', '.join(sorted(arrays))}. Set `tree_scorer` to the "
        "function that uses them"
    )


def problem_named(name: str) -> type[Problem]:
    """Return the class for the kind of model with this name, such as "first_order", or raise InputError."""
    for kind in PROBLEMS:
        if kind.name == name:
            return kind
    raise InputError(f"the run has a kind of problem, {name!r}, that this copy of localopt does not know")


def axes_of(array: str) -> Axes | None:
    """Describe the axes of the higher-order score array named `array`, or return None if no model uses it."""
    return next((kind.axes[array] for kind in PROBLEMS if array in kind.axes), None)


def declared_arrays() -> tuple[str, ...]:
    """Return the names of the score arrays, other than the arcs, that some kind of model uses."""
    return tuple(dict.fromkeys(name for kind in PROBLEMS for name in kind.axes))
