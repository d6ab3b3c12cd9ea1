"""A sentence as the measures get it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from localopt.datasets.conll import Annotated
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.problem import Problem, Rules


@dataclass(slots=True)
class Sentence:
    position: int
    sentence_id: str
    n_words: int | None
    matrix: np.ndarray | None = None
    """Its arcs, as `as_matrix` returns them. None if it cannot be counted, and then `error` says why."""
    gold: np.ndarray | None = None
    annotated: Annotated | None = None
    error: str | None = None
    findings: np.ndarray | None = None
    """What checking it found, as numbers that only its dataset understands."""
    parts: Any = None
    """Any scores beyond its arcs, in the form that `problem_class` takes."""
    problem_class: type[Problem] = FirstOrderProblem
    _problems: dict[Rules, Problem] = field(default_factory=dict)

    @property
    def scores(self) -> np.ndarray:
        assert self.matrix is not None
        return self.matrix

    def problem(self, rules: Rules) -> Problem:
        """The sentence under a trial's rules. Measures share it, and so whatever it has worked out."""
        problem = self._problems.get(rules)
        if problem is None:
            problem = self._problems[rules] = self.problem_class(self.scores, rules, self.parts)
        return problem

    def best_tree(self, one_root_child: bool) -> np.ndarray | None:
        """For measures that were written against localopt 0.2. New ones ask `problem`."""
        return self.problem(Rules(one_root_child)).best_tree
