"""A problem: one sentence's scores under one trial's rules.

Measures, analysis and reports ask a problem for whatever they need. So they work unchanged for any kind of
scores, and none of them has to know whether the root may have several children. A tree is always an integer
array of shape (n + 1,): -1, and then each word's head.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from localopt.errors import InputError
from localopt.trees.climbs import Climbs
from localopt.trees.counts import BranchCount, Budget, QuickCounts, SentenceCount, total
from localopt.trees.heads import as_tree
from localopt.trees.matrix import MAX_WORDS

MAX_SAMPLES = 100_000_000

Join = Callable[[Mapping[int, BranchCount]], SentenceCount]


class Rules(NamedTuple):
    """Which trees are allowed, and how much effort a count gets."""

    single_root: bool = False
    budget: Budget = Budget()


@dataclass(frozen=True)
class Sample:
    """Some local optima, drawn with replacement."""

    trees: np.ndarray
    """Of shape (size, n + 1). Each row is -1, and then each word's head."""
    uniform: bool
    """False if no exact method fitted the budget, so that some optima may be drawn too often."""


class SeenOptima(NamedTuple):
    """The optima that the shares of a sentence's heads are taken from."""

    trees: np.ndarray
    sampling: str
    """Either "all", a "uniform" or "approximate" sample, or those "found" by a search that missed some."""


class Problem(ABC):
    """What a kind of scores provides. `problems.py` lists the kinds."""

    name: ClassVar[str]
    order: ClassVar[int]
    """The most arcs that one part of the score looks at."""
    bound_is_proved: ClassVar[bool]
    """If it is not, the bound is only a reference line, and a count above it is a finding."""
    best_depends_on: ClassVar[tuple[str, ...]] = ()
    """The config's keys, beyond those that say which trees are allowed, that `best_tree` depends on."""

    def __init__(self, arcs: np.ndarray, rules: Rules, parts: Any = None) -> None:
        """`arcs` is a matrix that `as_matrix` has checked, and `parts` any further scores."""
        self.arcs, self.rules, self.parts = arcs, rules, parts
        self.n_words = len(arcs) - 1
        self._climbs: dict[int, Climbs | None] = {}

    @classmethod
    def log2_bounds(cls, n_words: np.ndarray) -> np.ndarray:
        """For each length, the logarithm of the bound on the count. NaN where no sentence can be so long."""
        return np.where((n_words >= 1) & (n_words <= MAX_WORDS), n_words - 1, np.nan)

    @property
    def bound(self) -> float:
        return float(np.exp2(self.log2_bounds(np.array(self.n_words))))

    # Single trees.

    def checked_tree(self, heads: Any) -> np.ndarray:
        """A copy of a user's tree. Raises InputError if it is no tree that the rules allow."""
        return as_tree(heads, self.n_words, self.rules.single_root)

    @abstractmethod
    def score(self, tree: np.ndarray) -> float: ...

    def gap(self, best: np.ndarray, tree: np.ndarray) -> float:
        """How much less `tree` scores than `best`."""
        return self.score(best) - self.score(tree)

    @abstractmethod
    def is_optimum(self, tree: np.ndarray) -> bool:
        """False also for a tree that the rules or the forbidden arcs exclude."""

    @abstractmethod
    def climb(self, start: np.ndarray) -> np.ndarray:
        """The optimum that hill climbing reaches from a tree over allowed arcs."""

    # Search.

    @functools.cached_property
    def best_tree(self) -> np.ndarray | None:
        """The best optimum that is known, or None if there is no tree."""
        return next(self.ranked_optima(), None)

    @property
    def best_is_certain(self) -> bool:
        return True

    def climbs(self, restarts: int) -> Climbs | None:
        """Where climbs from random trees end. None if there is no tree, or none could be drawn."""
        if restarts not in self._climbs:
            self._climbs[restarts] = self._climb_from_random_trees(restarts)
        return self._climbs[restarts]

    @abstractmethod
    def _climb_from_random_trees(self, restarts: int) -> Climbs | None: ...

    def success_rate(self, best: np.ndarray, climbs: Climbs) -> float:
        """The share of the climbs that score at least as much as `best`."""
        as_good = np.array([self.gap(best, end) <= 0 for end in climbs.ends])
        return int(climbs.times[as_good].sum()) / int(climbs.times.sum())

    def best_among(self, trees: np.ndarray) -> np.ndarray:
        """The row with the highest score."""
        best = trees[0]
        for tree in trees[1:]:
            if self.gap(best, tree) < 0:
                best = tree
        return np.array(best)

    # Counting.

    @classmethod
    def count_quickly(cls, problems: Sequence["Problem"]) -> QuickCounts | None:
        """Count in one call those of some problems with equal rules that are quick, if there is a way."""
        return None

    @abstractmethod
    def branches(self) -> dict[int, Callable[[], BranchCount]]:
        """A way to count each top-level branch, by its number. These may be pickled, and run elsewhere."""

    def join(self) -> Join:
        """A way to add up the branches' counts. It goes to the client, so it must not hold the scores."""
        return add_branches

    def count(self) -> SentenceCount:
        return self.join()({number: count() for number, count in self.branches().items()})

    def is_costly(self) -> bool:
        """Whether each branch is worth a task of its own."""
        return False

    # The optima themselves.

    @property
    def knows_every_optimum(self) -> bool:
        """Whether `ranked_optima` gives them all."""
        return True

    @abstractmethod
    def ranked_optima(self) -> Iterator[np.ndarray]:
        """The optima that are known, by falling score."""

    def all_optima(self) -> Iterator[np.ndarray]:
        """Every optimum once, in any order."""
        return self.ranked_optima()

    def optima_seen(self, samples: int) -> SeenOptima:
        """All optima of a sentence that has a tree, or so many drawn from them if there are more."""
        trees = np.array(list(self.all_optima()))
        if len(trees) <= samples:
            return SeenOptima(trees, "all")
        return SeenOptima(np.random.default_rng(self.rules.budget.seed).choice(trees, samples), "uniform")

    # What makes a sentence easy or hard.

    def has_ties(self) -> bool:
        """Whether the scores of two allowed heads of some word are equal."""
        return False

    def prefers_root(self) -> bool:
        """Whether some word's best arc comes from the root. A tie goes to the root."""
        return bool(((self.arcs.argmax(axis=0) == 0) & (self.arcs[0] > -np.inf)).any())

    def cycles(self) -> list[list[int]]:
        """The cycles that the words' best heads form, if a word has a best head whatever the others do."""
        return []


def add_branches(branches: Mapping[int, BranchCount]) -> SentenceCount:
    counts = {number: branches[number].total for number in sorted(branches)}
    return SentenceCount(**vars(total(counts.values())), branches=counts)


def no_tree(single_root: bool) -> InputError:
    return InputError(f"the allowed arcs hold no tree{' with a single root' if single_root else ''}")
