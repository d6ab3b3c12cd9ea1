"""A user's own function of whole trees as a problem."""

import functools
from collections.abc import Collection

import numpy as np

from localopt.trees.climbs import find_optima
from localopt.trees.problem import CLIMBS_PAST_THE_BUDGET, Problem
from localopt.trees.rules import Rules


class TreeScorerProblem(Problem):
    name = "tree_scorer"
    version = 3
    has_bound = True

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return has_function

    def extra_scores(self, trees: np.ndarray) -> np.ndarray:
        assert self.function
        return self.function(trees)

    def optima_among(self, trees: np.ndarray) -> np.ndarray:
        """A tree is given up at its first better neighbour, which spares the function most of its calls."""
        return np.asarray(trees[find_optima(self._terrain, trees)])

    # A user's function may be costly. So with no count, it gets only the climbs that were asked for.

    @property
    def _can_be_listed(self) -> bool:
        return (self.rules.counts or not self.space.has_tree) and super()._can_be_listed

    def climbed_optima(self, root_moves: bool = False) -> np.ndarray:
        """Return the ends of every climb that a trial makes, with root moves or without."""
        return self._ends_of_all_climbs

    @functools.cached_property
    def _ends_of_all_climbs(self) -> np.ndarray:
        """The lower bound and the best tree both come from these, so no measure finds more or better ones."""
        made = [self.climbs(self.rules.restarts)] if self.rules.restarts else []
        if self.rules.counts:
            made += [self._climbs_with(CLIMBS_PAST_THE_BUDGET, False), self.climbs(CLIMBS_PAST_THE_BUDGET)]
        ends = [climbs.ends for climbs in made if climbs]
        return np.unique(np.vstack([self.climbed_from_the_arcs, *ends]), axis=0)

    def best_of_climbs(self, *others: np.ndarray) -> np.ndarray:
        return self.best_among(np.vstack([self._ends_of_all_climbs, *others]))
