"""Climbing and counting local optima when a user's own function scores whole trees."""

import functools
from collections.abc import Collection

import numpy as np

from localopt.trees.climbs import find_optima
from localopt.trees.problem import CLIMBS_PAST_THE_BUDGET, Problem
from localopt.trees.rules import Rules


class TreeScorerProblem(Problem):
    """A sentence in which a tree's score is the sum of its arcs plus the result of a user's function."""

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
        """Return the rows of `trees` that are local optima.

        Testing a tree stops at the first word that has a better head, which saves most calls of the user's
        scoring function.
        """
        return np.asarray(trees[find_optima(self._terrain, trees)])

    # A user's function may be costly. So unless the optima are to be counted, the trees are not listed, and
    # the only climbs from random trees are those that the user asked for.

    @property
    def _can_be_listed(self) -> bool:
        return (self.rules.counts or not self.space.has_tree) and super()._can_be_listed

    def climbed_optima(self, root_moves: bool = False) -> np.ndarray:
        """Hill-climb from several starting trees, and return the distinct local optima reached.

        The argument `root_moves` is ignored.
        """
        return self._ends_of_all_climbs

    @functools.cached_property
    def _ends_of_all_climbs(self) -> np.ndarray:
        """The distinct local optima reached by any of the hill climbs on this sentence, one tree per row."""
        # When there are too many trees to test, this array supplies both the best tree and a lower bound on
        # the number of optima. Pooling all climbs keeps these two results consistent with every climb
        # reported.
        made = [self.climbs(self.rules.restarts)] if self.rules.restarts else []
        if self.rules.counts:
            made += [self._climbs_with(CLIMBS_PAST_THE_BUDGET, False), self.climbs(CLIMBS_PAST_THE_BUDGET)]
        ends = [climbs.ends for climbs in made if climbs]
        return np.unique(np.vstack([self.climbed_from_the_arcs, *ends]), axis=0)

    def best_of_climbs(self, *others: np.ndarray) -> np.ndarray:
        return self.best_among(np.vstack([self._ends_of_all_climbs, *others]))
