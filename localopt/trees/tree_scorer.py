"""A user's own function of whole trees as a problem."""

import functools
from collections.abc import Collection

import numpy as np

from localopt.trees.climbs import find_optima
from localopt.trees.problem import Problem
from localopt.trees.rules import Rules


class TreeScorerProblem(Problem):
    name = "tree_scorer"
    version = 2
    has_bound = True

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return has_function

    def extra_scores(self, trees: np.ndarray) -> np.ndarray:
        assert self.function
        return self.function(trees)

    @property
    def tolerance(self) -> float:
        assert self.function
        return self.function.tolerance

    def optima_among(self, trees: np.ndarray) -> np.ndarray:
        """A tree is given up at its first better neighbour, which spares the function most of its calls."""
        return np.asarray(trees[find_optima(self._terrain, trees)])

    # A user's function may be costly. So with no count, it gets only the climbs that were asked for.

    @property
    def _can_be_listed(self) -> bool:
        return self.rules.only_climbs is None and super()._can_be_listed

    def climbed_optima(self, root_moves: bool = False) -> np.ndarray:
        if self.rules.only_climbs is None:
            return super().climbed_optima(root_moves)
        return self._ends_of_the_climbs

    @functools.cached_property
    def _ends_of_the_climbs(self) -> np.ndarray:
        """If none was asked for, there is one from the arcs' best tree."""
        climbs = self.climbs(self.rules.only_climbs) if self.rules.only_climbs else None
        return climbs.ends if climbs else self.climb(self.space.best_by_arcs())[None]
