"""The kinds of problem, and the choice among them. A new kind is one module and one line here."""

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
    """The problem of sentences that have these arrays beside their arcs, and perhaps a scoring function."""
    for kind in PROBLEMS:
        if kind.takes(arrays, has_function, rules):
            return kind
    raise InputError(
        f"no built-in model uses the arrays {', '.join(sorted(arrays))}. Name the function that does as "
        "`tree_scorer`"
    )


def problem_named(name: str) -> type[Problem]:
    for kind in PROBLEMS:
        if kind.name == name:
            return kind
    raise InputError(f"the run has a kind of problem, {name!r}, that this copy of localopt does not know")


def axes_of(array: str) -> Axes | None:
    """What the axes of an array stand for, if some kind of problem declares it."""
    return next((kind.axes[array] for kind in PROBLEMS if array in kind.axes), None)


def declared_arrays() -> tuple[str, ...]:
    """The names of the arrays that some kind of problem declares."""
    return tuple(dict.fromkeys(name for kind in PROBLEMS for name in kind.axes))
