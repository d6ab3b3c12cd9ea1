"""A problem: one sentence's scores under one trial's rules.

This is the only place where a kind of model meets the rest of the package. Measures ask a problem for its
count, its best tree and its climbs, and reports ask its class what to say of it.

A new problem has to give only `extra_scores`. It then climbs, counts by listing every tree where the budget
allows that, and otherwise bounds its count from below. It overrides whatever it can do better.

A tree is always an integer array of shape (n + 1,): -1, and then each word's head.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from localopt.errors import BadSentence
from localopt.jit.decorators import for_type_of, kernel
from localopt.trees import exact_sums
from localopt.trees.climbs import Climbs, Terrain, climb_together, tally_climbs
from localopt.trees.counts import BranchCount, Count, QuickCounts, SentenceCount, at_least, exact_count, total
from localopt.trees.matrix import MAX_WORDS, in_float64
from localopt.trees.projective import eisner
from localopt.trees.random_numbers import new_stream
from localopt.trees.root_moves import climb_on_by_root_moves
from localopt.trees.rules import Rules
from localopt.trees.scoring_function import ScoringFunction, in_batches
from localopt.trees.space import TreeSpace, trees_per_block
from localopt.trees.tolerance import NO_TOLERANCE, Tolerance, tolerance_of

ARCS = "arcs"
"""The name of the one array that every sentence has."""

FIRST_WORD = 1
"""Unless a problem has a better way to divide its optima, this word's heads are the top-level branches."""

MAX_SAMPLES = 100_000_000

CLIMBS_PAST_THE_BUDGET = 1000
"""The optima that so many climbs find are the lower bound, and the best of them stands for the best tree."""


_MOST_CLIMBS_AT_ONCE = 1024
_TREES_THAT_SHOW_ROUNDING = 32

Join = Callable[[Mapping[int, BranchCount]], SentenceCount]


class Axes(NamedTuple):
    """What the axes of one of a problem's arrays stand for. Each has a place for the root and every word."""

    names: tuple[str, ...]
    """In a long table, these are the columns between `sentence_id` and `score`."""
    rising: tuple[str, str] | None = None
    """Two axes of which the first has the lower word, in every entry that a tree can use."""


class Best(NamedTuple):
    """The best tree that is known."""

    tree: np.ndarray | None
    """A local optimum, or None if there is no tree."""
    upper_bound: float | None = None
    """No tree scores more than this. None if `tree` is proved to be the best."""


@dataclass(frozen=True)
class Sample:
    """Some local optima, drawn with replacement.

    Attributes:
        trees: Of shape (size, n + 1). Each row is -1, and then each word's head.
        uniform: False if no exact method fitted the budget, so that some optima may be drawn too often.
    """

    trees: np.ndarray
    uniform: bool


class SeenOptima(NamedTuple):
    """The optima that the shares of a sentence's heads are taken from."""

    trees: np.ndarray
    sampling: str
    """Either "all", a "uniform" or "approximate" sample, or those "found" by a search that missed some."""


class Problem(ABC):
    """What a kind of model provides. `problems.py` lists the kinds, and chooses among them."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when a change alters any result of this kind of problem."""
    order: ClassVar[int | None] = None
    """The most arcs that one part of the score looks at, if that is known."""
    axes: ClassVar[Mapping[str, Axes]] = {}
    """By name, the arrays that it needs beside the arcs."""
    max_words: ClassVar[int] = MAX_WORDS
    has_bound: ClassVar[bool] = False
    """Whether its counts are set against the theorem's 2^(n-1)."""
    bound_is_proved: ClassVar[bool] = False
    """If it is not, that number is only a line of reference, and a count above it is a finding."""

    def __init__(
        self, arrays: Mapping[str, np.ndarray], rules: Rules, function: ScoringFunction | None = None
    ) -> None:
        """Raises BadSentence if this kind of problem cannot take the sentence.

        Args:
            arrays: The arcs, as a checked `[head, dependent]` matrix, and the arrays of `axes`.
            rules: Those of the trial.
            function: A user's own scores of whole trees.
        """
        self.arrays, self.arcs, self.rules, self.function = arrays, arrays[ARCS], rules, function
        self.n_words = len(self.arcs) - 1
        self._climbs: dict[tuple[int, bool], Climbs | None] = {}
        self._gaps: dict[tuple[bytes, bytes], list[float]] = {}
        self._ranked_climbs: dict[int, Climbs | None] = {}
        limit = min(self.max_words, eisner.MAX_WORDS) if rules.projective else self.max_words
        if self.n_words > limit:
            raise BadSentence(
                f"the sentence has {self.n_words:,} words, and the limit for its model is {limit:,}"
            )

    def __reduce__(self) -> tuple[object, ...]:
        """A branch's task carries the scores, and none of what has been worked out from them."""
        return type(self), (self.arrays, self.rules, self.function)

    # What the class declares.

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        """Whether this is the problem of sentences that have these arrays beside their arcs."""
        return not has_function and set(arrays) == set(cls.axes)

    @classmethod
    def log2_bounds(cls, n_words: np.ndarray) -> np.ndarray:
        """For each length, the logarithm of the bound on the count, or NaN if there is none."""
        return np.where(cls.has_bound & (n_words >= 1) & (n_words <= MAX_WORDS), n_words - 1, np.nan)

    @property
    def is_first_order(self) -> bool:
        return self.order == 1

    @property
    def bound(self) -> float:
        return float(np.exp2(self.log2_bounds(np.array(self.n_words))))

    # Scores and moves.

    @abstractmethod
    def extra_scores(self, trees: np.ndarray) -> np.ndarray:
        """For each row of an array of trees, what it scores beyond the sum of its arcs, in float64."""

    @functools.cached_property
    def tolerance(self) -> Tolerance:
        """How much the extra scores of a sentence that has a tree may differ by rounding alone.

        Built-in models add up exactly, and have no tolerance.
        """
        trees = np.empty((_TREES_THAT_SHOW_ROUNDING, self.n_words + 1), np.int64)
        if not self.space.draw(new_stream("tolerance"), trees):
            trees[:] = self.space.best_by_arcs()
        function = self.function or ScoringFunction(functools.partial(in_batches, self.extra_scores))
        return tolerance_of(function, trees)

    @functools.cached_property
    def space(self) -> TreeSpace:
        return TreeSpace(self.arcs, self.rules)

    def legal_heads(self, trees: np.ndarray, words: np.ndarray) -> np.ndarray:
        """For each tree, a flag for every head that its word could have, the present one included."""
        return self.space.legal_heads(trees, words)

    def terms(self, trees: np.ndarray) -> np.ndarray:
        """For each tree, a row of numbers whose exact sum is its score."""
        return np.column_stack([self.arc_terms(trees), self.extra_scores(trees)])

    def arc_terms(self, trees: np.ndarray) -> np.ndarray:
        return for_type_of(self.arcs, _arc_terms)(self.arcs, trees)

    def score(self, tree: np.ndarray) -> float:
        return exact_sums.rounded_sum(self.terms(tree[None])[0])

    def score_if_allowed(self, tree: np.ndarray) -> float:
        """Give a tree's score, or -inf if the rules or the forbidden arcs exclude it."""
        return self.score(tree) if self.space.holds(tree) else -math.inf

    def gap(self, best: np.ndarray, tree: np.ndarray) -> float:
        """How much less `tree` scores than `best`, rounded only once."""
        if np.array_equal(best, tree):
            return 0.0
        terms = self.terms(np.array([best, tree]))
        return float(self._tolerant_gaps(terms, exact_sums.gaps_rounded_once)[0])

    def gaps(self, best: np.ndarray, trees: np.ndarray) -> np.ndarray:
        """The same for many trees.

        A gap is 0 where only the rounding of scores such as 0.1 would make one.
        """
        gaps = self._tolerant_gaps(self.terms(np.concatenate([best[None], trees])), exact_sums.gaps)
        return np.where((trees == best).all(axis=1), 0.0, gaps)

    def gaps_if_allowed(self, tree: np.ndarray, others: np.ndarray) -> list[float]:
        """Say how far each of the others scores below a tree, or give NaN if that tree is not allowed."""
        key = tree.tobytes(), others.tobytes()
        if key not in self._gaps:
            is_allowed = self.space.holds(tree)
            self._gaps[key] = self.gaps(tree, others).tolist() if is_allowed else [math.nan] * len(others)
        return self._gaps[key]

    def _tolerant_gaps(
        self, terms: np.ndarray, subtract: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """How much less each later row of terms adds up to than the first does.

        Between extra scores within the tolerance, the arcs decide. Otherwise a gap within it is a tie.
        """
        best, others = terms[0], terms[1:]
        if self.tolerance == NO_TOLERANCE:
            return subtract(best, others)
        margins = self.tolerance.between(best[-1], others[:, -1])
        arcs_decide = np.abs(others[:, -1] - best[-1]) <= margins
        others = np.column_stack([others[:, :-1], np.where(arcs_decide, best[-1], others[:, -1])])
        gaps = subtract(best, others)
        return np.where(~arcs_decide & (np.abs(gaps) <= margins), 0.0, gaps)

    def by_falling_score(self, trees: np.ndarray) -> np.ndarray:
        """The rows' numbers in order. A tie goes to the lower head, at the first word where two differ."""
        # With the high byte first, the order of two rows' bytes is that of their heads.
        by_heads = trees.astype(">u2").view(f"S{2 * trees.shape[1]}").ravel().argsort(kind="stable")
        return by_heads[self._falling_order(trees[by_heads])]

    def _falling_order(self, trees: np.ndarray) -> np.ndarray:
        """The rows' numbers by falling score. Trees that tie keep their order, however they were rounded."""
        terms = self.terms(trees)
        order = exact_sums.falling_order(terms)
        if self.tolerance == NO_TOLERANCE:
            return order
        # Each tree joins the group of the best one that is within its tolerance, and is compared with that.
        leaders, gaps = np.zeros(len(order), np.int64), np.zeros(len(order))
        for place in range(1, len(order)):
            pair = terms[order[[leaders[place - 1], place]]]
            if exact_sums.gaps_rounded_once(pair[0], pair[1:])[0] <= self.tolerance.between(*pair[:, -1]):
                leaders[place] = leaders[place - 1]
                gaps[place] = self._tolerant_gaps(pair, exact_sums.gaps)[0]
            else:
                leaders[place] = place
        return order[np.lexsort((order, gaps, leaders))]

    def best_among(self, trees: np.ndarray) -> np.ndarray:
        return np.array(trees[self.by_falling_score(trees)[0]])

    # Climbing.

    @functools.cached_property
    def _terrain(self) -> Terrain:
        return Terrain(in_float64(self.arcs, "the arcs"), self.extra_scores, self.legal_heads, self.tolerance)

    def climb_all(self, trees: np.ndarray) -> None:
        """Replace each row by the optimum that changes of one head lead to."""
        climb_together(self._terrain, trees)

    def optima_among(self, trees: np.ndarray) -> np.ndarray:
        """Those of some allowed trees that are local optima, which is to say that no climb leaves them."""
        ends = trees.copy()
        self.climb_all(ends)
        return np.asarray(trees[(ends == trees).all(axis=1)])

    def climb(self, start: np.ndarray) -> np.ndarray:
        trees = start.astype(np.int64)[None]
        self.climb_all(trees)
        return np.asarray(trees[0])

    def is_optimum(self, tree: np.ndarray) -> bool:
        """False also for a tree that the rules or the forbidden arcs exclude."""
        return self.space.holds(tree) and len(self.optima_among(tree[None])) == 1

    def climbs(self, restarts: int) -> Climbs | None:
        """Where climbs from uniformly random trees end. None if there is no tree, or none could be drawn."""
        return self._climbs_with(restarts, self.rules.moves_the_root)

    def ranked_climbs(self, restarts: int) -> Climbs | None:
        """Make so many climbs, and give the trees that they end in by falling score."""
        if restarts not in self._ranked_climbs:
            climbs = self.climbs(restarts)
            if climbs and len(climbs.ends) > 1:
                order = self.by_falling_score(climbs.ends)
                climbs = Climbs(climbs.ends.take(order, axis=0), climbs.times[order])
            self._ranked_climbs[restarts] = climbs
        return self._ranked_climbs[restarts]

    def search_from(self, trees: np.ndarray, root_moves: bool) -> None:
        """Replace each row by the end of a climb from it, which may also move a single root."""
        self.climb_all(trees)
        if root_moves:
            extra_scores = None if self.order == 1 else self.extra_scores
            climb_on_by_root_moves(
                trees, self.space, self.arcs, extra_scores, self.tolerance, self.gap, self.climb_all
            )

    @functools.cached_property
    def climbed_from_the_arcs(self) -> np.ndarray:
        """Where a climb from the best tree by the arcs ends, in a sentence that has a tree."""
        trees = self.space.best_by_arcs().astype(np.int64)[None]
        self.search_from(trees, self.rules.moves_the_root)
        return np.asarray(trees[0])

    def _climbs_with(self, restarts: int, root_moves: bool) -> Climbs | None:
        def fill(trees: np.ndarray) -> bool:
            if not self.space.draw(stream, trees):
                return False
            self.search_from(trees, root_moves)
            return True

        if self.space.has_tree and (restarts, root_moves) not in self._climbs:
            stream = self.space.ranking.stream("search", self.rules.budget.seed)
            block = min(trees_per_block(self.n_words), _MOST_CLIMBS_AT_ONCE)
            self._climbs[restarts, root_moves] = tally_climbs(self.n_words, restarts, block, fill)
        return self._climbs.get((restarts, root_moves))

    def success_rate(self, best: np.ndarray, climbs: Climbs) -> float:
        """The share of the climbs that score at least as much as `best`."""
        return int(climbs.times[self.gaps(best, climbs.ends) <= 0].sum()) / int(climbs.times.sum())

    def climbed_optima(self, root_moves: bool = False) -> np.ndarray:
        """Of a sentence that has a tree. If no random one can be drawn, the arcs' best tree is the start."""
        climbs = self._climbs_with(CLIMBS_PAST_THE_BUDGET, root_moves and self.rules.single_root)
        return climbs.ends if climbs else self.climb(self.space.best_by_arcs())[None]

    # The best tree.

    @functools.cached_property
    def best(self) -> Best:
        return self._find_best() if self.space.has_tree else Best(None)

    def _find_best(self) -> Best:
        """Of a sentence that has a tree."""
        if self._can_be_listed:
            return Best(self.best_among(self._listed_optima))
        return Best(self.best_of_climbs(), math.inf)

    def best_of_climbs(self, *others: np.ndarray) -> np.ndarray:
        """What stands for the best tree where none is proved."""
        climbed = self.climbed_optima(), self.climbed_optima(self.rules.root_moves)
        return self.best_among(np.vstack([*climbed, *others]))

    @property
    def best_tree(self) -> np.ndarray | None:
        """The best optimum that is known, or None if there is no tree."""
        return self.best.tree

    @property
    def best_is_certain(self) -> bool:
        return self.best.upper_bound is None

    # Counting.

    @classmethod
    def count_quickly(cls, problems: Sequence["Problem"]) -> QuickCounts | None:
        """Count in one call those of some problems with equal rules that are quick, if there is a way."""
        return None

    def branches(self) -> dict[int, Callable[[], BranchCount]]:
        """The count, cut into pieces that may be pickled and run elsewhere. By default there is one."""
        return {0: self._count_whole}

    def join(self) -> Join:
        """A way to add up the pieces. It goes to the client, so it must not hold the scores."""
        return add_branches

    def count(self) -> SentenceCount:
        return self.join()({number: count() for number, count in self.branches().items()})

    @property
    def _states_for_listing(self) -> float:
        """A listed tree is one state, and the n branches pool their budgets."""
        return self.space.n_trees / self.n_words if self.space.has_tree else 0

    @property
    def _can_be_listed(self) -> bool:
        return self._states_for_listing <= self.rules.budget.max_states

    @functools.cached_property
    def _listed_optima(self) -> np.ndarray:
        blocks = map(self.optima_among, self.space.listed())
        return np.concatenate([np.empty((0, self.n_words + 1), np.int64), *blocks])

    def _count_whole(self) -> BranchCount:
        optima = self._listed_optima if self._can_be_listed else self.climbed_optima()
        as_count = exact_count if self._can_be_listed else at_least
        by_head = np.bincount(optima[:, FIRST_WORD], minlength=self.n_words + 1).tolist()
        rows = {head: as_count(by_head[head]) for head in self.heads_of_the_first_word()}
        states = math.ceil(self._states_for_listing) if self._can_be_listed else 0
        return BranchCount(as_count(len(optima)), rows, states)

    def heads_of_the_first_word(self) -> list[int]:
        return np.flatnonzero(self.space.allowed[:, FIRST_WORD]).tolist() or [0]

    # The optima themselves.

    def _find_optima(self) -> tuple[np.ndarray, bool]:
        """The optima that the budget shows, and whether they are all."""
        return (self._listed_optima, True) if self._can_be_listed else (self.climbed_optima(), False)

    @functools.cached_property
    def _found_optima(self) -> tuple[np.ndarray, bool]:
        return self._find_optima()

    @functools.cached_property
    def _known_optima(self) -> tuple[np.ndarray, bool]:
        """The same by falling score. Among trees that tie, the best tree comes first."""
        best = self.best_tree
        if best is None:
            return np.empty((0, self.n_words + 1), np.int64), True
        found, are_all = self._found_optima
        trees = np.vstack([best, np.unique(found[(found != best).any(axis=1)], axis=0)])
        return trees[self._falling_order(trees)], are_all

    @property
    def knows_every_optimum(self) -> bool:
        """Whether `ranked_optima` gives them all."""
        return not self.space.has_tree or self._found_optima[1]

    def ranked_optima(self) -> Iterator[np.ndarray]:
        """The optima that are known, by falling score."""
        return (tree.copy() for tree in self._known_optima[0])

    def all_optima(self) -> Iterator[np.ndarray]:
        """Every optimum once, in any order. There is no budget, since the caller can leave at any time."""
        return (tree for trees in self.space.listed() for tree in self.optima_among(trees))

    def sample(self, size: int) -> Sample:
        """Draw optima independently, from a sentence that has a tree."""
        trees, are_all = self._known_optima
        return Sample(trees[self._random_state().randint(len(trees), size=size)], are_all)

    def optima_seen(self, samples: int) -> SeenOptima:
        """All optima of a sentence that has a tree, or so many drawn from them if there are more."""
        trees, are_all = self._known_optima
        if len(trees) <= samples:
            return SeenOptima(trees, "all" if are_all else "found")
        chosen = self._random_state().permutation(len(trees))[:samples]
        return SeenOptima(trees[chosen], "uniform" if are_all else "found")

    def _random_state(self) -> np.random.RandomState:
        """Unlike NumPy's other generators, this one gives the same numbers in every version."""
        stream = self.space.ranking.stream("sample", self.rules.budget.seed)
        return np.random.RandomState(int(stream[0]) % 2**32)

    # What makes a sentence easy or hard.

    def has_ties(self) -> bool:
        """Whether two allowed arcs to some word have equal scores."""
        return bool(self.space.ranking.has_ties)

    def prefers_root(self) -> bool:
        """Whether some word's best arc comes from the root. A tie goes to the root."""
        return bool(((self.arcs.argmax(axis=0) == 0) & (self.arcs[0] > -np.inf)).any())

    def cycles(self) -> list[list[int]]:
        """The cycles that the words' best heads form, where those are what makes several optima."""
        return []


@kernel
def _arc_terms(arcs: np.ndarray, trees: np.ndarray) -> np.ndarray:
    terms = np.empty((len(trees), len(arcs) - 1), arcs.dtype)
    for row in range(len(trees)):
        for word in range(1, len(arcs)):
            terms[row, word - 1] = arcs[trees[row, word], word]
    return terms


def add_branches(pieces: Mapping[int, BranchCount]) -> SentenceCount:
    """A piece is one top-level branch, unless it has rows of its own."""
    rows: dict[int, Count] = {}
    for number, piece in sorted(pieces.items()):
        rows |= piece.rows or {number: piece.total}
    return SentenceCount(**vars(total([piece.total for piece in pieces.values()])), branches=rows)
