"""The list of the subclasses of `Problem`, one for each kind of model, and the choice among them.

To add a kind of model, write its module and add one line here.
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
    """Return the subclass of `Problem` that implements the kind of model that the arguments describe.

    `arrays` names the model's higher-order score arrays, such as "siblings". `has_function` says whether the
    user gave a function that scores whole trees. `rules` has settings such as `projective`.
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
