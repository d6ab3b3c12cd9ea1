"""The kinds of problem. A new one is one module and one line here."""

from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.problem import Problem
from localopt.trees.second_order.problem import SecondOrderProblem

PROBLEMS: dict[str, type[Problem]] = {
    FirstOrderProblem.name: FirstOrderProblem,
    SecondOrderProblem.name: SecondOrderProblem,
}
