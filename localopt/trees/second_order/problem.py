"""The classes that find one sentence's best tree and count its local optima, under second-order scores."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import ClassVar

import numpy as np

from localopt.errors import InputError
from localopt.trees.counts import BranchCount, at_least, exact_count
from localopt.trees.problem import FIRST_WORD, Axes, Best, Problem
from localopt.trees.random_numbers import new_stream
from localopt.trees.rules import Rules
from localopt.trees.scoring_function import ScoringFunction
from localopt.trees.second_order.climb import climb_all
from localopt.trees.second_order.node import MAX_SEARCHED_WORDS
from localopt.trees.second_order.parts import GRANDPARENTS, MAX_WORDS, SIBLINGS, usable_parts
from localopt.trees.second_order.probe import Probe, probe
from localopt.trees.second_order.proof import prove_best
from localopt.trees.second_order.scores import Scores, prepared, terms_of
from localopt.trees.second_order.search import BranchSearch
from localopt.trees.tolerance import NO_TOLERANCE

_CELLS_PER_CALL = 10**8
"""The size of one batch of hill climbs, in rough operations: n^3 per climb for a sentence of n words.

Climbs run in batches because Ctrl-C cannot interrupt compiled code.
"""
_CLIMBS_BEFORE_A_PROOF = 10
"""How many climbs from random trees are made to find a good initial tree for dual decomposition."""


_UNLIMITED = 2**62
"""A stand-in for "no limit" on the number of search nodes to visit. Unlike inf, it fits in an int64."""


class PartScores(Problem):
    """The base class for a sentence in which a tree's score is a sum of arc, sibling and grandparent scores.

    Only consecutive siblings are scored. Either the sibling or the grandparent scores may be absent.
    """

    version = 3
    order = 2
    has_bound = True
    max_words = MAX_WORDS
    tolerance = NO_TOLERANCE
    axes: ClassVar[Mapping[str, Axes]] = {
        SIBLINGS: Axes(("head", "left", "right"), rising=("left", "right")),
        GRANDPARENTS: Axes(("grandparent", "head", "dependent")),
    }

    def __init__(
        self, arrays: Mapping[str, np.ndarray], rules: Rules, function: ScoringFunction | None = None
    ) -> None:
        super().__init__(arrays, rules, function)
        siblings, grandparents = usable_parts(self.arcs, arrays, rules.single_root)
        self.arcs = np.ascontiguousarray(self.arcs, np.float64)
        self.scores: Scores = prepared(self.arcs, siblings, grandparents, rules.single_root, rules.projective)

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return bool(arrays) and set(arrays) <= set(cls.axes) and not has_function

    def extra_scores(self, trees: np.ndarray) -> np.ndarray:
        return np.asarray(self.terms(trees)[:, self.n_words :].sum(axis=1))

    def terms(self, trees: np.ndarray) -> np.ndarray:
        return terms_of(self.scores, trees)

    def climb_all(self, trees: np.ndarray) -> None:
        per_call = max(_CELLS_PER_CALL // self.n_words**3, 1)  # So that Ctrl-C gets through.
        for start in range(0, len(trees), per_call):
            climb_all(self.scores, trees[start : start + per_call])


class SecondOrderProblem(PartScores):
    """One sentence with second-order scores, whose trees need not be projective.

    Its local optima are counted by a backtracking search. Its best tree is found by dual decomposition, which
    also tries to certify that no tree is better.
    """

    name = "second_order"

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        return super().takes(arrays, has_function, rules) and not rules.projective

    def _find_best(self) -> Best:
        """Find the highest-scoring tree by dual decomposition.

        If the iterations run out first, return the best tree found, with an upper bound on every tree's
        score.
        """
        # The search starts from the best of a few hill climbs. They use a fixed seed, so a tree that is
        # proved to be the best does not depend on the run's seed.
        starts = np.tile(self.space.best_by_arcs(), (1 + _CLIMBS_BEFORE_A_PROOF, 1))
        if not self.space.draw(new_stream("proof"), starts[1:]):
            starts = starts[:1]
        self.climb_all(starts)
        gaps = self.gaps(starts[0], starts)
        tree, upper_bound = prove_best(self.scores, starts[gaps.argmin()], self.rules.max_rounds)
        return Best(tree) if upper_bound is None else Best(self.best_of_climbs(tree), upper_bound)

    # The exact search.

    @functools.cached_property
    def _probe(self) -> Probe:
        """An estimate of how many nodes the exhaustive search for local optima would have to visit."""
        return probe(self.scores, self.rules.budget.max_states)

    @property
    def _is_hopeless(self) -> bool:
        """Whether to skip the exhaustive search for optima, because it is predicted to be far too large."""
        return self._probe.least_budget > self.rules.budget.max_states

    def _search(self, head: int, max_nodes: int) -> BranchSearch:
        """Set up the search for the local optima in which the first word has this head."""
        return BranchSearch(self.scores, head, min(max_nodes, _UNLIMITED))

    def branches(self) -> dict[int, Callable[[], BranchCount]]:
        """Split the counting of local optima into tasks, one for each possible head of the first word.

        Return a dict from the head to its task, a function that returns the count. If an exact count would
        cost too much, the task returns a lower bound.
        """
        # If exhaustive search is predicted to be far too large, the bound is the number of optima that hill
        # climbs found.
        heads = self.heads_of_the_first_word()
        if not self.space.has_tree:
            return {head: functools.partial(BranchCount, exact_count(0), {}, 0) for head in heads}
        if self._is_hopeless:
            found = np.bincount(self.climbed_optima()[:, FIRST_WORD], minlength=self.n_words + 1).tolist()
            return {head: functools.partial(BranchCount, at_least(found[head]), {}, 0) for head in heads}
        least_budget = int(self._probe.least_budget)
        return {head: functools.partial(self._count_branch, head, least_budget) for head in heads}

    def _count_branch(self, head: int, least_budget: int) -> BranchCount:
        """Count the local optima in which the first word has this head, by an exhaustive search.

        If the search reaches the user's limit on nodes, the count is only a lower bound. `least_budget` does
        not affect the count. It is the smallest number of visited nodes that the result will report.
        """
        # The lower bound is the number of distinct optima found by the search or by hill climbs.
        # Under a limit below `least_budget`, the search would have been skipped as too large.
        search = self._search(head, self.rules.budget.max_states)
        seen = [optima.astype(np.uint8) for optima in search.steps()]
        states = max(search.nodes, least_budget)
        if search.is_complete:
            return BranchCount(exact_count(sum(map(len, seen))), {}, states)
        climbed = self.climbed_optima()
        seen.append(climbed[climbed[:, FIRST_WORD] == head].astype(np.uint8))
        return BranchCount(at_least(len(np.unique(np.concatenate(seen), axis=0))), {}, states)

    def _find_optima(self) -> tuple[np.ndarray, bool]:
        found: list[np.ndarray] = []
        are_all = not self._is_hopeless
        for head in self.heads_of_the_first_word() if are_all else ():
            search = self._search(head, self.rules.budget.max_states)
            found += search.steps()
            are_all &= search.is_complete
        if not are_all:
            found.append(self.climbed_optima())
        return np.concatenate(found), are_all

    def all_optima(self) -> Iterator[np.ndarray]:
        if self.n_words > MAX_SEARCHED_WORDS:
            raise InputError(
                f"the sentence has {self.n_words} words, and second-order optima can be listed for up to "
                f"{MAX_SEARCHED_WORDS}. Use decode, which climbs"
            )
        heads = self.heads_of_the_first_word() if self.space.has_tree else []
        return (
            tree for head in heads for optima in self._search(head, _UNLIMITED).steps() for tree in optima
        )
