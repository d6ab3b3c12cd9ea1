"""Climbing, decoding and counting for first-order models, in which a tree scores the sum of its arcs."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from localopt.trees import exact_sums
from localopt.trees.counts import DEFAULT_MAX_STATES, BranchCount, QuickCounts, SentenceCount, exact_count
from localopt.trees.exact_sums import exact_arcs
from localopt.trees.first_order.best import best_tree_without_ties
from localopt.trees.first_order.climb import climb_all
from localopt.trees.first_order.counting import count
from localopt.trees.first_order.counting.branches import top_level_branches
from localopt.trees.first_order.counting.quick import count_quickly
from localopt.trees.first_order.optima.enumeration import all_optima
from localopt.trees.first_order.optima.ranked import by_falling_score
from localopt.trees.first_order.optima.sampling import Sampler
from localopt.trees.first_order.ranking import comparable, prefers_root
from localopt.trees.heads import all_cycles, best_heads
from localopt.trees.problem import Best, Join, Problem, Sample, SeenOptima
from localopt.trees.rules import Rules
from localopt.trees.tolerance import NO_TOLERANCE


class ArcScores(Problem):
    """The base class for sentences in which a tree scores just the sum of its arcs.

    A climb then depends only on how each word ranks its heads.
    """

    order = 1
    has_bound = True
    tolerance = NO_TOLERANCE

    def extra_scores(self, trees: np.ndarray) -> np.ndarray:
        return np.zeros(len(trees))

    def terms(self, trees: np.ndarray) -> np.ndarray:
        return self.arc_terms(trees)

    def gaps(self, best: np.ndarray, trees: np.ndarray) -> np.ndarray:
        return exact_sums.gaps(self.arc_terms(best[None])[0], self.arc_terms(trees))

    def is_optimum(self, tree: np.ndarray) -> bool:
        return self.space.holds(tree) and self.climb(tree).tolist() == tree.tolist()

    def climb_all(self, trees: np.ndarray) -> None:
        climb_all(self.space.ranking, self.rules.projective, trees)

    def _find_best(self) -> Best:
        """Return a highest-scoring tree that is also a local optimum."""
        # A climb moves a word to an equally good head with a lower index, so not every best tree is an
        # optimum. Climbing from any best tree reaches one that is.
        return Best(self.climb(self.space.best_by_arcs()))

    @property
    def best_is_certain(self) -> bool:
        return True

    def prefers_root(self) -> bool:
        return bool(prefers_root(comparable(self.arcs)))


class FirstOrderProblem(ArcScores):
    """A sentence with first-order scores whose trees need not be projective.

    For this kind of model, it is proved that n words have at most 2^(n-1) local optima.
    """

    name = "first_order"
    bound_is_proved = True

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return not (arrays or has_function or rules.projective)

    def _find_best(self) -> Best:
        if self.arcs.dtype == np.float64:
            tree = best_tree_without_ties(self.arcs, self.rules.single_root)
            if len(tree):
                return Best(tree)
        return super()._find_best()

    @classmethod
    def count_quickly(cls, problems: Sequence[Problem]) -> QuickCounts:
        rules = problems[0].rules
        return count_quickly(
            [problem.arcs for problem in problems], rules.single_root, rules.budget.max_states
        )

    def branches(self) -> dict[int, Callable[[], BranchCount]]:
        ranking = self.space.ranking
        return {
            branch.entry_word: functools.partial(count.count_branch, ranking, branch, self.rules.budget)
            for branch in top_level_branches(ranking)
        }

    def join(self) -> Join:
        return functools.partial(count.joined, n_words=self.n_words, single_root=self.rules.single_root)

    def count(self) -> SentenceCount:
        quick = self.count_quickly([self])
        if np.isnan(quick.totals[0]):
            return super().count()
        rows = zip(quick.entry_words.tolist(), quick.counts.tolist(), strict=True)
        branches = {word: exact_count(int(optima)) for word, optima in rows}
        return SentenceCount(**vars(exact_count(int(quick.totals[0]))), branches=branches)

    @property
    def knows_every_optimum(self) -> bool:
        return True

    def ranked_optima(self) -> Iterator[np.ndarray]:
        return by_falling_score(exact_arcs(self.arcs), self.space.ranking)

    def all_optima(self) -> Iterator[np.ndarray]:
        return all_optima(self.space.ranking)

    def sample(self, size: int) -> Sample:
        budget = self.rules.budget
        return Sample(*Sampler(self.space.ranking, budget.seed, budget.max_states).draw(size))

    def optima_seen(self, samples: int) -> SeenOptima:
        """Return all the local optima if there are at most `samples`, and otherwise that many random ones."""
        # The sampler always uses the default limit on work, so that changing the setting `max_states` does
        # not change the sample.
        sampler = Sampler(self.space.ranking, self.rules.budget.seed, DEFAULT_MAX_STATES)
        every_optimum = sampler.all_up_to(samples)
        if every_optimum is not None:
            return SeenOptima(every_optimum, "all")
        trees, are_uniform = sampler.draw(samples)
        return SeenOptima(trees, "uniform" if are_uniform else "approximate")

    def cycles(self) -> list[list[int]]:
        return all_cycles(best_heads(self.arcs).tolist())
