"""First-order scores as a problem."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from localopt.trees.climbs import Climbs
from localopt.trees.counts import (
    DEFAULT_MAX_STATES,
    BranchCount,
    QuickCounts,
    SentenceCount,
    exact_count,
)
from localopt.trees.exact_sums import exact_arcs, score_gap
from localopt.trees.first_order.best import best_optimum
from localopt.trees.first_order.counting import count
from localopt.trees.first_order.counting.branches import has_tree, top_level_branches
from localopt.trees.first_order.counting.quick import count_quickly
from localopt.trees.first_order.optima.descent import top
from localopt.trees.first_order.optima.enumeration import all_optima
from localopt.trees.first_order.optima.ranked import by_falling_score
from localopt.trees.first_order.optima.sampling import Sampler
from localopt.trees.first_order.ranking import Ranking, comparable, prefers_root, rank
from localopt.trees.first_order.search import restarts as search
from localopt.trees.first_order.search.climb import climbed, is_optimum
from localopt.trees.heads import all_cycles
from localopt.trees.problem import Join, Problem, Sample, SeenOptima

_COSTLY_WORDS = 40
"""With so many unsettled words, a branch that is not quick takes a tenth of a second or more."""


class FirstOrderProblem(Problem):
    """A tree scores the sum of its arcs, so all that matters is how each word ranks its heads."""

    name = "first_order"
    order = 1
    bound_is_proved = True

    @functools.cached_property
    def ranking(self) -> Ranking:
        return rank(self.arcs, self.rules.single_root)

    def score(self, tree: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(self.arcs[tree[1:], np.arange(1, len(tree))].sum())

    def gap(self, best: np.ndarray, tree: np.ndarray) -> float:
        return score_gap(self.arcs, best, tree)

    def is_optimum(self, tree: np.ndarray) -> bool:
        return bool(is_optimum(self.ranking, tree))

    def climb(self, start: np.ndarray) -> np.ndarray:
        return climbed(self.ranking.order, start, self.ranking.single_root)

    @functools.cached_property
    def best_tree(self) -> np.ndarray | None:
        tree = best_optimum(exact_arcs(self.arcs), self.ranking)
        return tree if len(tree) else None

    def _climb_from_random_trees(self, restarts: int) -> Climbs | None:
        if not has_tree(self.ranking, np.arange(self.n_words + 1, dtype=np.int16)):
            return None
        return search.climb_repeatedly(self.ranking, restarts, self.rules.budget.seed)

    def success_rate(self, best: np.ndarray, climbs: Climbs) -> float:
        return search.success_rate(self.arcs, best, climbs)

    @classmethod
    def count_quickly(cls, problems: Sequence[Problem]) -> QuickCounts:
        single_root, budget = problems[0].rules
        return count_quickly([problem.arcs for problem in problems], single_root, budget.max_states)

    def branches(self) -> dict[int, Callable[[], BranchCount]]:
        return {
            branch.entry_word: functools.partial(count.count_branch, self.ranking, branch, self.rules.budget)
            for branch in top_level_branches(self.ranking)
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

    def is_costly(self) -> bool:
        return bool(np.count_nonzero(top(self.ranking).groups) >= _COSTLY_WORDS)

    def ranked_optima(self) -> Iterator[np.ndarray]:
        return by_falling_score(exact_arcs(self.arcs), self.ranking)

    def all_optima(self) -> Iterator[np.ndarray]:
        return all_optima(self.ranking)

    def sample(self, size: int) -> Sample:
        """Draw optima independently and uniformly, within the rules' budget."""
        return Sampler(self.ranking, self.rules.budget.seed, self.rules.budget.max_states).draw(size)

    def optima_seen(self, samples: int) -> SeenOptima:
        """The sampler always gets the default budget, so that no share depends on the count's."""
        sampler = Sampler(self.ranking, self.rules.budget.seed, DEFAULT_MAX_STATES)
        every_optimum = sampler.all_up_to(samples)
        if every_optimum is not None:
            return SeenOptima(every_optimum, "all")
        sample = sampler.draw(samples)
        return SeenOptima(sample.trees, "uniform" if sample.uniform else "approximate")

    def has_ties(self) -> bool:
        return bool(self.ranking.has_ties)

    def prefers_root(self) -> bool:
        return bool(prefers_root(comparable(self.arcs)))

    def cycles(self) -> list[list[int]]:
        """With a single root, the root is left out of each word's choice."""
        return all_cycles(self.ranking.order[:, 0].tolist())
