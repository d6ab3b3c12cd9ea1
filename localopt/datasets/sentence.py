"""A sentence as the measures get it: an id and named arrays."""

from dataclasses import dataclass, field

import numpy as np

from localopt.datasets.conll import Annotated
from localopt.trees.climbs import TreeFunction
from localopt.trees.problem import ARCS, Problem
from localopt.trees.rules import Rules


@dataclass(slots=True)
class Sentence:
    position: int
    sentence_id: str
    n_words: int | None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """By name. The arcs are a checked `[head, dependent]` matrix. It is empty if there is an `error`."""
    gold: np.ndarray | None = None
    annotated: Annotated | None = None
    error: str | None = None
    checks: np.ndarray | None = None
    """What reading it showed, at the places that `checks.py` names."""
    function: TreeFunction | None = None
    """A user's own scores of its trees."""
    _problems: dict[Rules, Problem] = field(default_factory=dict)

    @property
    def arcs(self) -> np.ndarray:
        return self.arrays[ARCS]

    def fail(self, reason: str) -> None:
        self.arrays, self.error = {}, reason

    def problem(self, kind: type[Problem], rules: Rules) -> Problem:
        """The sentence under a trial's rules. Measures share it, and so whatever it has worked out."""
        problem = self._problems.get(rules)
        if problem is None:
            problem = self._problems[rules] = kind(self.arrays, rules, self.function)
        return problem
