"""Second-order scores as a problem."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from localopt.errors import InputError
from localopt.trees.climbs import Climbs, tally_climbs
from localopt.trees.counts import BranchCount, at_least, exact_count
from localopt.trees.first_order.counting.branches import has_tree
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.first_order.ranking import Ranking, rank
from localopt.trees.first_order.search.starts import new_sampler
from localopt.trees.problem import Problem, Rules, SeenOptima
from localopt.trees.second_order.climb import climb, climb_from_random_trees, new_climber
from localopt.trees.second_order.node import MAX_SEARCHED_WORDS
from localopt.trees.second_order.parts import Parts
from localopt.trees.second_order.probe import Probe, probe
from localopt.trees.second_order.scores import Scores, best_of, by_falling_score, prepared, reaching, terms_of
from localopt.trees.second_order.search import FIRST_WORD, BranchSearch

CLIMBS_PAST_THE_BUDGET = 1000
"""The optima that so many climbs find are the lower bound, and the best of them stands for the best tree."""
_CLIMBS_BEFORE_A_SEARCH = 30
_COSTLY_NODES = 30_000
"""A search of this size takes about half a second."""
_UNLIMITED = 2**62


class SecondOrderProblem(Problem):
    """A tree is an optimum unless a change of one head strictly raises its score, so ties are not broken."""

    name = "second_order"
    order = 2
    bound_is_proved = False
    best_depends_on = ("count.max_states", "seed")

    def __init__(self, arcs: np.ndarray, rules: Rules, parts: Parts) -> None:
        if parts.fault_with_several_roots and not rules.single_root:
            raise InputError(f"{parts.fault_with_several_roots}, or allow only a single root")
        super().__init__(np.ascontiguousarray(arcs, np.float64), rules, parts)

    @functools.cached_property
    def scores(self) -> Scores:
        return prepared(self.arcs, self.parts.siblings, self.parts.grandparents, bool(self.rules.single_root))

    @functools.cached_property
    def _ranking(self) -> Ranking:
        """Of the arcs alone. It says which trees there are."""
        return rank(self.arcs, self.rules.single_root)

    @functools.cached_property
    def _has_tree(self) -> bool:
        return has_tree(self._ranking, np.arange(self.n_words + 1, dtype=np.int16))

    def has_ties(self) -> bool:
        return bool(self._ranking.has_ties)

    # Single trees.

    def score(self, tree: np.ndarray) -> float:
        return math.fsum(terms_of(self.scores, tree[None])[0])

    def gap(self, best: np.ndarray, tree: np.ndarray) -> float:
        of_best, of_tree = terms_of(self.scores, np.array([best, tree]))
        return math.fsum([*of_best, *-of_tree])

    def is_optimum(self, tree: np.ndarray) -> bool:
        has_too_many_roots = self.rules.single_root and np.count_nonzero(tree == 0) > 1
        if has_too_many_roots or self.score(tree) == -math.inf:
            return False
        return np.array_equal(self.climb(tree), tree)

    def climb(self, start: np.ndarray) -> np.ndarray:
        tree = start.astype(np.int64)
        climb(self.scores, new_climber(len(tree)), tree)
        return tree

    # Climbs.

    def _climb_from_random_trees(self, restarts: int) -> Climbs | None:
        if not self._has_tree:
            return None
        sampler, stream = new_sampler(self._ranking), self._ranking.stream("search", self.rules.budget.seed)
        fill = functools.partial(climb_from_random_trees, self.scores, sampler, stream)
        return tally_climbs(self.n_words, restarts, fill)

    def success_rate(self, best: np.ndarray, climbs: Climbs) -> float:
        return int(climbs.times[reaching(self.scores, climbs.ends, best)].sum()) / int(climbs.times.sum())

    def best_among(self, trees: np.ndarray) -> np.ndarray:
        return best_of(self.scores, trees)

    def _climbed_optima(self, restarts: int = CLIMBS_PAST_THE_BUDGET) -> np.ndarray:
        """Of a sentence that has a tree. If no random one can be drawn, the arcs' best tree is the start."""
        climbs = self.climbs(restarts)
        if climbs:
            return climbs.ends
        start = FirstOrderProblem(self.arcs, self.rules).best_tree
        assert start is not None
        return self.climb(start)[None]

    # The exact search.

    @functools.cached_property
    def _probe(self) -> Probe:
        return probe(self.scores, self.rules.budget.max_states)

    @property
    def _is_hopeless(self) -> bool:
        return self._probe.least_budget > self.rules.budget.max_states

    @property
    def _first_heads(self) -> list[int]:
        return [int(head) for head in np.flatnonzero(self.arcs[:, FIRST_WORD] > -np.inf)]

    def _searches(self, max_nodes: int | None = None) -> Iterator[BranchSearch]:
        for head in self._first_heads:
            yield BranchSearch(self.scores, head, min(max_nodes or self.rules.budget.max_states, _UNLIMITED))

    def is_costly(self) -> bool:
        return self._has_tree and not self._is_hopeless and self._probe.nodes > _COSTLY_NODES

    def branches(self) -> dict[int, Callable[[], BranchCount]]:
        if not self._has_tree:
            return {
                head: functools.partial(BranchCount, exact_count(0), {}, 0)
                for head in self._first_heads or [0]
            }
        if self._is_hopeless:
            found = np.bincount(self._climbed_optima()[:, FIRST_WORD], minlength=self.n_words + 1).tolist()
            return {
                head: functools.partial(BranchCount, at_least(found[head]), {}, 0)
                for head in self._first_heads
            }
        least_budget = int(self._probe.least_budget)
        return {head: functools.partial(self._count_branch, head, least_budget) for head in self._first_heads}

    def __reduce__(self) -> tuple[object, ...]:
        """A branch's task carries the scores, and none of what has been worked out from them."""
        return type(self), (self.arcs, self.rules, self.parts)

    def _count_branch(self, head: int, least_budget: int) -> BranchCount:
        """`least_budget` is the probe's. Under less, the count would not have been started."""
        search = BranchSearch(self.scores, head, min(self.rules.budget.max_states, _UNLIMITED))
        seen = [optima.astype(np.uint8) for optima in search.steps()]
        states = max(search.nodes, least_budget)
        if search.is_complete:
            return BranchCount(exact_count(sum(map(len, seen))), {}, states)
        climbed = self._climbed_optima()
        seen.append(climbed[climbed[:, FIRST_WORD] == head].astype(np.uint8))
        return BranchCount(at_least(len(np.unique(np.concatenate(seen), axis=0))), {}, states)

    # The optima themselves.

    @functools.cached_property
    def _best(self) -> tuple[np.ndarray | None, bool]:
        """The best tree that is known, and whether it is certain.

        This search skips whatever cannot score as much as the best tree so far. Its nodes are among those
        of the count, so it is complete wherever the count is exact.
        """
        if not self._has_tree:
            return None, True
        if self._is_hopeless:
            return self.best_among(self._climbed_optima()), False
        best, is_certain = self.best_among(self._climbed_optima(_CLIMBS_BEFORE_A_SEARCH)), True
        for search in self._searches():
            search.least_score = self.score(best)
            for optima in search.steps():
                if len(optima):
                    best = self.best_among(np.vstack([best, optima]))
                    search.least_score = self.score(best)
            is_certain &= search.is_complete
        return best if is_certain else self.best_among(np.vstack([best, self._climbed_optima()])), is_certain

    @functools.cached_property
    def best_tree(self) -> np.ndarray | None:
        return self._best[0]

    @property
    def best_is_certain(self) -> bool:
        return self._best[1]

    @functools.cached_property
    def _known_optima(self) -> tuple[np.ndarray, bool]:
        """The optima that the budget shows, by falling score, and whether they are all."""
        if not self._has_tree:
            return np.empty((0, self.n_words + 1), np.int64), True
        found: list[np.ndarray] = []
        are_all = not self._is_hopeless
        if are_all:
            for search in self._searches():
                found += search.steps()
                are_all &= search.is_complete
        if not are_all:
            found += [self._climbed_optima(), np.array([self.best_tree])]
        return by_falling_score(self.scores, np.unique(np.concatenate(found), axis=0)), are_all

    @property
    def knows_every_optimum(self) -> bool:
        return self._known_optima[1]

    def ranked_optima(self) -> Iterator[np.ndarray]:
        return (tree.copy() for tree in self._known_optima[0])

    def all_optima(self) -> Iterator[np.ndarray]:
        """This search has no budget, since its caller can leave it at any time."""
        if self.n_words > MAX_SEARCHED_WORDS:
            raise InputError(
                f"the sentence has {self.n_words} words, and second-order optima can be listed for up to "
                f"{MAX_SEARCHED_WORDS}. Use decode, which climbs"
            )
        return (tree for search in self._searches(_UNLIMITED) for optima in search.steps() for tree in optima)

    def optima_seen(self, samples: int) -> SeenOptima:
        trees, are_all = self._known_optima
        if len(trees) <= samples:
            return SeenOptima(trees, "all" if are_all else "found")
        stream = self._ranking.stream("sample", self.rules.budget.seed)
        # Unlike NumPy's generators, this one never changes its numbers from one version to the next.
        chosen = np.random.RandomState(int(stream[0]) % 2**32).permutation(len(trees))[:samples]
        return SeenOptima(trees[chosen], "uniform" if are_all else "found")
