"""The classes that find one sentence's best tree and count its local optima, among projective trees.

One class takes first-order scores, and the other takes second-order scores.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterator

import numpy as np

from localopt.trees.counts import BranchCount, at_least, exact_count
from localopt.trees.first_order.problem import ArcScores
from localopt.trees.problem import Best, Sample, SeenOptima
from localopt.trees.projective import optima, regions, subtrees
from localopt.trees.rules import Rules
from localopt.trees.second_order.problem import PartScores

# The limit is the setting `max_states`.
_POOLED_BUDGETS = 4
"""The work limit for counting projective local optima, as a multiple of the limit that the user set.

The user's limit is meant for each of the many tasks into which a non-projective count is split. A projective
count is a single task, so it is allowed more.
"""

_UNLIMITED = 2**62
"""A huge integer that means "no limit" on the work of counting optima, and still fits in an int64."""


class ProjectiveProblem(ArcScores):
    """A sentence with first-order scores, with methods to count, list and sample its projective optima."""

    # The number of local optima is also reported separately for each choice of the root's rightmost child.
    # These subtotals share nearly all their work, so one task computes them all.

    name = "projective"
    version = 2

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return rules.projective and not (arrays or has_function)

    @functools.cached_property
    def _graph(self) -> regions.Graph:
        """The packed forest of the sentence's local optima.

        It may lack some optima, if the search that builds it needs more nodes than it is allowed.
        """
        budget = self.rules.budget.max_states * _POOLED_BUDGETS
        return regions.explore(self.space.ranking, min(budget, _UNLIMITED))

    def _count_whole(self) -> BranchCount:
        """Count the local optima, in total and for each choice of the root's rightmost child.

        If an exact count would take too much work, the numbers are lower bounds.
        """
        # The bound for each child is the larger of the unfinished count and the number of distinct optima
        # that hill climbs find.
        graph, counts = self._graph, optima.counts_by_branch(self._graph)
        is_exact = graph.is_complete or not self.space.has_tree
        if not is_exact:
            last_children = self.n_words - (self.climbed_optima()[:, ::-1] == 0).argmax(axis=1)
            for child, found in zip(*np.unique(last_children, return_counts=True), strict=True):
                counts[int(child)] = max(counts.get(child, 0), int(found))
        as_count = exact_count if is_exact else at_least
        children = np.flatnonzero(self.space.allowed[0]).tolist() or [0]
        rows = {child: as_count(counts.get(child, 0)) for child in children}
        return BranchCount(as_count(sum(counts.values())), rows, math.ceil(graph.n_states / _POOLED_BUDGETS))

    def _find_optima(self) -> tuple[np.ndarray, bool]:
        """Return the local optima that hill climbs find, as the pair `(trees, False)`.

        False means that the list may be incomplete. This is the fallback for a sentence whose optima are too
        much work to list exactly.
        """
        return self.climbed_optima(), False

    @property
    def knows_every_optimum(self) -> bool:
        return self._graph.is_complete or not self.space.has_tree

    def ranked_optima(self) -> Iterator[np.ndarray]:
        best = self.best_tree
        if best is None or not self._graph.is_complete:
            return super().ranked_optima()
        ranked = optima.by_falling_score(self._graph, self.arcs, self.rules.single_root)
        others = (tree for tree in ranked if (tree != best).any())
        return itertools.chain([best.copy()], others)

    def all_optima(self) -> Iterator[np.ndarray]:
        graph = regions.explore(self.space.ranking, _UNLIMITED)
        return optima.by_falling_score(graph, self.arcs, self.rules.single_root)

    def sample(self, size: int) -> Sample:
        if not self._graph.is_complete:
            return super().sample(size)
        trees = np.empty((size, self.n_words + 1), np.int64)
        optima.draw_optima(self._graph, self.space.ranking.stream("sample", self.rules.budget.seed), trees)
        return Sample(trees, True)

    def optima_seen(self, samples: int) -> SeenOptima:
        if not self._graph.is_complete:
            return super().optima_seen(samples)
        if self._graph.ways[-1] <= samples:
            return SeenOptima(np.array(list(self.ranked_optima())), "all")
        return SeenOptima(self.sample(samples).trees, "uniform")


class ProjectiveSecondOrderProblem(PartScores):
    """One sentence with second-order scores, whose trees must be projective.

    The best tree comes from dynamic programming, or from hill climbs if the sentence is too long for that.
    Local optima are counted by checking every projective tree, if there are few enough trees.
    """

    name = "projective_second_order"

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return super().takes(arrays, has_function, rules) and rules.projective

    def _find_best(self) -> Best:
        if subtrees.can_be_solved(self.scores):
            return Best(self.climb(subtrees.best_tree(self.scores)))
        return Best(self.best_of_climbs(), math.inf)
