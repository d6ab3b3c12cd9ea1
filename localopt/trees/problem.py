"""The base class `Problem`, which holds one sentence's scores and searches its trees.

Each kind of model, such as first-order or second-order, is a subclass. The rest of the package uses a model
only through this class, to count local optima, find the best tree and hill-climb.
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

# A subclass has to implement only `extra_scores`, a tree's score minus the sum of its arcs. The base class
# then counts the optima by testing every tree. If there are too many trees, it gets a lower bound by climbing
# from random trees. A subclass overrides any method for which it has a better algorithm.
#
# A tree is always an integer array of shape (n + 1,): -1, and then each word's head.

ARCS = "arcs"
"""The key of the arc scores in a sentence's dict of score arrays. Every sentence has this array."""

# By default, a count of local optima has one subtotal for each head of this word.
FIRST_WORD = 1
"""The index of a sentence's first word. Index 0 is the root."""

MAX_SAMPLES = 100_000_000
"""The largest sample size that a user may ask for when sampling a sentence's local optima."""

CLIMBS_PAST_THE_BUDGET = 1000
"""How many climbs from random trees are made when a sentence is too large to search exactly.

The number of distinct local optima that these climbs reach is reported as a lower bound on the true number.
The highest-scoring one stands in for the best tree.
"""


_MOST_CLIMBS_AT_ONCE = 1024
_TREES_THAT_SHOW_ROUNDING = 32
"""How many random trees are scored repeatedly, to measure a scoring function's rounding error."""

Join = Callable[[Mapping[int, BranchCount]], SentenceCount]
"""The type of a function that adds up partial counts to get a sentence's number of local optima.

The optima are split into disjoint sets, which are counted separately. The function takes a dict from each
set's id to its number of optima.
"""


class Axes(NamedTuple):
    """A description of the axes of an array of higher-order scores, such as (grandparent, head, dependent).

    Each axis has length n + 1: an index for the root, and one for each word.
    """

    names: tuple[str, ...]
    """The name of each axis of a score array, such as "head".

    If the scores come as a table with one score in each row, these names are the columns that hold the
    indices.
    """
    rising: tuple[str, str] | None = None
    """The names of two axes of a score array whose indices must increase, or None if there are none.

    For example, ("left", "right") says that `siblings[head, left, right]` is used only if left < right.
    """


class Best(NamedTuple):
    """The highest-scoring tree that was found for a sentence, and whether it is proved to be the best."""

    tree: np.ndarray | None
    """The highest-scoring tree found, or None if every tree would need an arc scored -inf.

    The tree is always a local optimum.
    """
    upper_bound: float | None = None
    """A score that no tree exceeds, or None if the tree that was found is proved to be the best."""


@dataclass(frozen=True)
class Sample:
    """A random sample of one sentence's local optima, drawn with replacement by `sample_optima`.

    Attributes:
        trees: An integer array of shape (size, n + 1), with one optimum in each row. A row holds -1, and then
            each word's head.
        uniform: Whether every local optimum had exactly the same chance of being drawn. It is False if exact
            sampling was too costly. Some optima may then be drawn too often, and others too rarely.
    """

    trees: np.ndarray
    uniform: bool


class SeenOptima(NamedTuple):
    """All or some of a sentence's local optima, used to compute how often each word has each head."""

    trees: np.ndarray
    sampling: str
    """Which of a sentence's local optima this record holds, as one of four labels.

    "all" means every optimum. "uniform" means a uniform random sample, and "approximate" a nearly uniform
    one. "found" means that they come from a search that may have missed some.
    """


class Problem(ABC):
    """One sentence's scores, with methods to climb, count the local optima and find the best tree.

    It also holds settings, such as whether trees must be projective or have a single root. Each kind of
    model, such as first-order or second-order, is a subclass.
    """

    name: ClassVar[str]
    """The name of this kind of model, such as "first_order", as it is stored with a run's results."""
    version: ClassVar[int] = 1
    """The version number of this class's algorithms. Increase it when a code change alters their results."""
    order: ClassVar[int | None] = None
    """The model's order: 1 if it scores single arcs, 2 if it also scores pairs of arcs, None if unknown."""
    axes: ClassVar[Mapping[str, Axes]] = {}
    """A dict that describes the axes of each higher-order score array of this model, keyed by array name.

    In a second-order model, for example, the array "siblings" has the axes (head, left, right).
    """
    max_words: ClassVar[int] = MAX_WORDS
    has_bound: ClassVar[bool] = False
    """Whether reports should show 2^(n-1) beside the number of local optima of an n-word sentence.

    2^(n-1) is the most optima that a first-order, non-projective model can have. For other kinds of model, it
    is only a point of comparison.
    """
    bound_is_proved: ClassVar[bool] = False
    """Whether it is proved that this model has at most 2^(n-1) local optima for n words.

    If not, 2^(n-1) is only a point of comparison, and finding more optima than that does not indicate a bug.
    """

    def __init__(
        self, arrays: Mapping[str, np.ndarray], rules: Rules, function: ScoringFunction | None = None
    ) -> None:
        """Store one sentence's scores, and the settings under which its trees are searched.

        Args:
            arrays: The score arrays by name. "arcs" is a validated `[head, dependent]` matrix. Any other
                arrays that this model needs, such as sibling scores, must be there too.
            rules: Settings such as projectivity, a single root, and when to give up on exact counting.
            function: A user's function that scores whole trees, if there is one.

        Raises:
            BadSentence: If this kind of model cannot handle the sentence, such as when it is too long.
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
        """Pickle only the constructor's arguments, so that cached results are not sent to Dask's workers."""
        return type(self), (self.arrays, self.rules, self.function)

    # What the class declares.

    @classmethod
    def takes(cls, arrays: Collection[str], has_function: bool, rules: Rules) -> bool:
        """Return whether this class implements the kind of model that the arguments describe.

        `arrays` names the model's higher-order score arrays, such as "siblings". `has_function` says whether
        the user gave a function that scores whole trees. `rules` has settings such as `projective`.
        """
        return not has_function and set(arrays) == set(cls.axes)

    @classmethod
    def log2_bounds(cls, n_words: np.ndarray) -> np.ndarray:
        """Return n - 1 for each sentence length n: the log2 of 2^(n-1).

        A first-order, non-projective model has at most 2^(n-1) local optima. The result is NaN for an empty
        or overlong sentence, and for kinds of model whose counts are not compared with that bound.
        """
        return np.where(cls.has_bound & (n_words >= 1) & (n_words <= MAX_WORDS), n_words - 1, np.nan)

    @property
    def is_first_order(self) -> bool:
        return self.order == 1

    @property
    def bound(self) -> float:
        """The number 2^(n-1) for this n-word sentence, or NaN if this class does not report it.

        A first-order, non-projective model has at most that many local optima.
        """
        return float(np.exp2(self.log2_bounds(np.array(self.n_words))))

    # Scores and moves.

    @abstractmethod
    def extra_scores(self, trees: np.ndarray) -> np.ndarray:
        """Return, for each row of `trees`, the tree's score minus the sum of its arcs, in float64."""

    @functools.cached_property
    def tolerance(self) -> Tolerance:
        """How much two trees' higher-order scores may differ by rounding alone, and still count as equal.

        It is 0 for the built-in models, which add their scores exactly. The sentence must have at least one
        possible tree.
        """
        trees = np.empty((_TREES_THAT_SHOW_ROUNDING, self.n_words + 1), np.int64)
        if not self.space.draw(new_stream("tolerance"), trees):
            trees[:] = self.space.best_by_arcs()
        function = self.function or ScoringFunction(functools.partial(in_batches, self.extra_scores))
        return tolerance_of(function, trees)

    @functools.cached_property
    def space(self) -> TreeSpace:
        """The set of this sentence's possible trees.

        They use no arc scored -inf. They are projective or have a single root, if that is required.
        """
        return TreeSpace(self.arcs, self.rules)

    def legal_heads(self, trees: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Return a boolean array whose entry `[i, h]` says if word `words[i]` of `trees[i]` can take head h.

        The new arc must not score -inf or make a cycle. It must also keep the tree projective or
        single-rooted, if that is required. The word's present head is always marked True.
        """
        return self.space.legal_heads(trees, words)

    def terms(self, trees: np.ndarray) -> np.ndarray:
        """Return, for each tree, a row of numbers whose exact sum is the tree's score."""
        return np.column_stack([self.arc_terms(trees), self.extra_scores(trees)])

    def arc_terms(self, trees: np.ndarray) -> np.ndarray:
        """Return, for each tree, a row with the score of the arc into each word."""
        return for_type_of(self.arcs, _arc_terms)(self.arcs, trees)

    def score(self, tree: np.ndarray) -> float:
        return exact_sums.rounded_sum(self.terms(tree[None])[0])

    def score_if_allowed(self, tree: np.ndarray) -> float:
        """Return a tree's score, or -inf if the tree is invalid.

        A tree is invalid if it has a cycle or an arc scored -inf. It is also invalid if it lacks projectivity
        or a single root when that is required.
        """
        return self.score(tree) if self.space.holds(tree) else -math.inf

    def gap(self, best: np.ndarray, tree: np.ndarray) -> float:
        """Return the score of the tree `best` minus the score of `tree`."""
        # The difference is computed exactly and rounded once. Within the tolerance for rounding, it is 0.
        if np.array_equal(best, tree):
            return 0.0
        terms = self.terms(np.array([best, tree]))
        return float(self._tolerant_gaps(terms, exact_sums.gaps_rounded_once)[0])

    def gaps(self, best: np.ndarray, trees: np.ndarray) -> np.ndarray:
        """Return the score of `best` minus the score of each row of `trees`.

        A difference small enough to be a rounding error, as between 0.1 + 0.2 and 0.3, is returned as 0.
        """
        gaps = self._tolerant_gaps(self.terms(np.concatenate([best[None], trees])), exact_sums.gaps)
        return np.where((trees == best).all(axis=1), 0.0, gaps)

    def gaps_if_allowed(self, tree: np.ndarray, others: np.ndarray) -> list[float]:
        """Return the score of `tree` minus the score of each tree in `others`.

        All results are NaN if `tree` has a cycle or an arc scored -inf. They are also NaN if it lacks
        projectivity or a single root when that is required.
        """
        key = tree.tobytes(), others.tobytes()
        if key not in self._gaps:
            is_allowed = self.space.holds(tree)
            self._gaps[key] = self.gaps(tree, others).tolist() if is_allowed else [math.nan] * len(others)
        return self._gaps[key]

    def _tolerant_gaps(
        self, terms: np.ndarray, subtract: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return the first tree's score minus each other tree's score, with 0 for a mere rounding error.

        Each row of `terms` holds the numbers that add up to one tree's score. `subtract(row, rows)` must
        return the sum of `row` minus the sum of each of `rows`.
        """
        # A row has the tree's arc scores, and in the last column the rest of its score. That rest may have
        # rounding errors, so it is ignored where two trees agree on it within the tolerance. Otherwise a gap
        # within the tolerance becomes 0.
        best, others = terms[0], terms[1:]
        if self.tolerance == NO_TOLERANCE:
            return subtract(best, others)
        margins = self.tolerance.between(best[-1], others[:, -1])
        arcs_decide = np.abs(others[:, -1] - best[-1]) <= margins
        others = np.column_stack([others[:, :-1], np.where(arcs_decide, best[-1], others[:, -1])])
        gaps = subtract(best, others)
        return np.where(~arcs_decide & (np.abs(gaps) <= margins), 0.0, gaps)

    def by_falling_score(self, trees: np.ndarray) -> np.ndarray:
        """Return the row indices that sort `trees` from the highest score to the lowest.

        Trees with equal scores are put in lexicographic order of their heads.
        """
        # With the high byte first, the order of two rows' bytes is that of their heads.
        by_heads = trees.astype(">u2").view(f"S{2 * trees.shape[1]}").ravel().argsort(kind="stable")
        return by_heads[self._falling_order(trees[by_heads])]

    def _falling_order(self, trees: np.ndarray) -> np.ndarray:
        """Return the row indices that sort `trees` from the highest score to the lowest.

        Trees that tie keep their given order, even if rounding has made their scores differ slightly.
        """
        terms = self.terms(trees)
        order = exact_sums.falling_order(terms)
        if self.tolerance == NO_TOLERANCE:
            return order
        # A tree's leader is the best tree whose score is within the tolerance of its own. Trees that share
        # a leader are ordered by their gaps to it.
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
        """Return a copy of the highest-scoring row of `trees`."""
        return np.array(trees[self.by_falling_score(trees)[0]])

    # Climbing.

    @functools.cached_property
    def _terrain(self) -> Terrain:
        return Terrain(in_float64(self.arcs, "the arcs"), self.extra_scores, self.legal_heads, self.tolerance)

    def climb_all(self, trees: np.ndarray) -> None:
        """Replace each row of `trees` by the local optimum that a climb from it reaches."""
        climb_together(self._terrain, trees)

    def optima_among(self, trees: np.ndarray) -> np.ndarray:
        """Return the rows of `trees` that are local optima.

        The caller must pass only valid trees: no arc scored -inf, and projective or single-rooted if that is
        required.
        """
        ends = trees.copy()
        self.climb_all(ends)
        return np.asarray(trees[(ends == trees).all(axis=1)])

    def climb(self, start: np.ndarray) -> np.ndarray:
        """Hill-climb from the tree `start`, changing one head at a time, and return the optimum reached."""
        trees = start.astype(np.int64)[None]
        self.climb_all(trees)
        return np.asarray(trees[0])

    def is_optimum(self, tree: np.ndarray) -> bool:
        """Return whether `tree` is a local optimum: hill climbing would change none of its heads.

        The result is False if it has a cycle or an arc scored -inf. It is also False if the tree lacks
        projectivity or a single root when that is required.
        """
        return self.space.holds(tree) and len(self.optima_among(tree[None])) == 1

    def climbs(self, restarts: int) -> Climbs | None:
        """Hill-climb from `restarts` uniformly random trees. Return each optimum reached and its frequency.

        Return None if the sentence has no possible tree, or if drawing a random tree took too long.
        """
        return self._climbs_with(restarts, self.rules.moves_the_root)

    def ranked_climbs(self, restarts: int) -> Climbs | None:
        """Climb from `restarts` random trees, and return the optima reached, the highest-scoring first.

        The result is None if the sentence has no tree, or if drawing a random tree took too long.
        """
        if restarts not in self._ranked_climbs:
            climbs = self.climbs(restarts)
            if climbs and len(climbs.ends) > 1:
                order = self.by_falling_score(climbs.ends)
                climbs = Climbs(climbs.ends.take(order, axis=0), climbs.times[order])
            self._ranked_climbs[restarts] = climbs
        return self._ranked_climbs[restarts]

    def search_from(self, trees: np.ndarray, root_moves: bool) -> None:
        """Replace each row of `trees` by the local optimum that a climb from it reaches.

        With `root_moves`, a climb may also make another word the root's only child.
        """
        self.climb_all(trees)
        if root_moves:
            extra_scores = None if self.order == 1 else self.extra_scores
            climb_on_by_root_moves(
                trees, self.space, self.arcs, extra_scores, self.tolerance, self.gap, self.climb_all
            )

    @functools.cached_property
    def climbed_from_the_arcs(self) -> np.ndarray:
        """The local optimum reached by climbing from the tree with the highest sum of arc scores.

        The sentence must have at least one possible tree.
        """
        trees = self.space.best_by_arcs().astype(np.int64)[None]
        self.search_from(trees, self.rules.moves_the_root)
        return np.asarray(trees[0])

    def _climbs_with(self, restarts: int, root_moves: bool) -> Climbs | None:
        """Climb from `restarts` random trees, and return the local optima reached. The result is cached.

        With `root_moves`, a climb may also make another word the root's only child. The result is None if no
        random tree could be drawn.
        """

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
        """Return the share of the climbs that end in a tree which scores at least as much as `best`."""
        return int(climbs.times[self.gaps(best, climbs.ends) <= 0].sum()) / int(climbs.times.sum())

    def climbed_optima(self, root_moves: bool = False) -> np.ndarray:
        """Hill-climb from 1,000 random trees, and return the distinct local optima reached.

        With `root_moves`, a climb may also replace the root's only child by another word. The sentence must
        have at least one possible tree.
        """
        # If no random tree can be sampled, make just one climb, from the tree with the best sum of arcs.
        climbs = self._climbs_with(CLIMBS_PAST_THE_BUDGET, root_moves and self.rules.single_root)
        return climbs.ends if climbs else self.climb(self.space.best_by_arcs())[None]

    # The best tree.

    @functools.cached_property
    def best(self) -> Best:
        """The highest-scoring tree found and, if a better one may exist, an upper bound on the score."""
        return self._find_best() if self.space.has_tree else Best(None)

    def _find_best(self) -> Best:
        """Search for the highest-scoring tree. The sentence must have at least one possible tree."""
        if self._can_be_listed:
            return Best(self.best_among(self._listed_optima))
        return Best(self.best_of_climbs(), math.inf)

    def best_of_climbs(self, *others: np.ndarray) -> np.ndarray:
        """Hill-climb from random trees, and return the highest-scoring tree reached.

        Any trees passed as `others` compete too. This is the fallback when exact search would take too long.
        """
        climbed = self.climbed_optima(), self.climbed_optima(self.rules.root_moves)
        return self.best_among(np.vstack([*climbed, *others]))

    @property
    def best_tree(self) -> np.ndarray | None:
        """The highest-scoring tree found, or None if every tree would need an arc scored -inf."""
        return self.best.tree

    @property
    def best_is_certain(self) -> bool:
        return self.best.upper_bound is None

    # Counting.

    @classmethod
    def count_quickly(cls, problems: Sequence["Problem"]) -> QuickCounts | None:
        """Count the local optima of many sentences in one call. Return None if this class cannot do that.

        A sentence that would be slow to count is skipped, and gets NaN. All `problems` must have the same
        settings, such as `projective` and `single_root`.
        """
        return None

    def branches(self) -> dict[int, Callable[[], BranchCount]]:
        """Split the job of counting the sentence's local optima into tasks that can run on separate workers.

        Return a dict from task id to a picklable function. Each function counts a disjoint subset of the
        optima. By default there is one task, which counts them all.
        """
        return {0: self._count_whole}

    def join(self) -> Join:
        """Return a function that adds up partial counts of this sentence's local optima.

        The function takes a dict from each counting task's id to its result, and returns the total.
        """
        # The function is sent between processes, so it must not hold on to the sentence's scores.
        return add_branches

    def count(self) -> SentenceCount:
        """Count the sentence's local optima, without handing any of the work to other processes."""
        return self.join()({number: count() for number, count in self.branches().items()})

    @property
    def _states_for_listing(self) -> float:
        """The cost of testing every tree for being a local optimum, measured as the number of trees per word.

        For example, 64 possible trees of 4 words cost 16. Every tree is tested only if this cost is within
        the user's limit on work, `max_states`.
        """
        # The limit applies separately to each of n sets of trees, one for each head of the first word.
        return self.space.n_trees / self.n_words if self.space.has_tree else 0

    @property
    def _can_be_listed(self) -> bool:
        """Whether the sentence has few enough trees to find its local optima by testing every tree."""
        # The limit is `max_states` times the number of words.
        return self._states_for_listing <= self.rules.budget.max_states

    @functools.cached_property
    def _listed_optima(self) -> np.ndarray:
        blocks = map(self.optima_among, self.space.listed())
        return np.concatenate([np.empty((0, self.n_words + 1), np.int64), *blocks])

    def _count_whole(self) -> BranchCount:
        """Count all the sentence's local optima, in total and for each head of the first word.

        The numbers are exact if there are few enough trees to test them all. Otherwise they are lower bounds:
        the numbers of distinct optima that climbs from random trees reach.
        """
        optima = self._listed_optima if self._can_be_listed else self.climbed_optima()
        as_count = exact_count if self._can_be_listed else at_least
        by_head = np.bincount(optima[:, FIRST_WORD], minlength=self.n_words + 1).tolist()
        rows = {head: as_count(by_head[head]) for head in self.heads_of_the_first_word()}
        states = math.ceil(self._states_for_listing) if self._can_be_listed else 0
        return BranchCount(as_count(len(optima)), rows, states)

    def heads_of_the_first_word(self) -> list[int]:
        """Return every head whose arc to word 1 scores above -inf, or [0] if there is no such head."""
        return np.flatnonzero(self.space.allowed[:, FIRST_WORD]).tolist() or [0]

    # The optima themselves.

    def _find_optima(self) -> tuple[np.ndarray, bool]:
        """Return an array of local optima, and whether it is sure to hold all of them.

        Every tree is tested if there are few enough. Otherwise the optima come from climbs from random trees.
        """
        return (self._listed_optima, True) if self._can_be_listed else (self.climbed_optima(), False)

    @functools.cached_property
    def _found_optima(self) -> tuple[np.ndarray, bool]:
        return self._find_optima()

    @functools.cached_property
    def _known_optima(self) -> tuple[np.ndarray, bool]:
        """A pair: the local optima found, sorted best first, and whether they are sure to be all of them."""
        # If several tie for the highest score, `self.best_tree` comes first.
        best = self.best_tree
        if best is None:
            return np.empty((0, self.n_words + 1), np.int64), True
        found, are_all = self._found_optima
        trees = np.vstack([best, np.unique(found[(found != best).any(axis=1)], axis=0)])
        return trees[self._falling_order(trees)], are_all

    @property
    def knows_every_optimum(self) -> bool:
        """Whether the search for this sentence's local optima is sure to have found all of them."""
        return not self.space.has_tree or self._found_optima[1]

    def ranked_optima(self) -> Iterator[np.ndarray]:
        """Yield the sentence's local optima, from the highest score to the lowest.

        Some may be missing if the sentence is too large to search exhaustively.
        """
        return (tree.copy() for tree in self._known_optima[0])

    def all_optima(self) -> Iterator[np.ndarray]:
        """Yield every local optimum once, in any order. This can take very long for a long sentence."""
        # `max_states` does not limit the work, since the caller can stop iterating at any time.
        return (tree for trees in self.space.listed() for tree in self.optima_among(trees))

    def sample(self, size: int) -> Sample:
        """Draw `size` local optima independently, with replacement. The sentence must have a tree."""
        trees, are_all = self._known_optima
        return Sample(trees[self._random_state().randint(len(trees), size=size)], are_all)

    def optima_seen(self, samples: int) -> SeenOptima:
        """Return the sentence's local optima, or a random `samples` of them if there are more than that.

        The result also says whether the search may have missed some. The sentence must have at least one
        possible tree.
        """
        trees, are_all = self._known_optima
        if len(trees) <= samples:
            return SeenOptima(trees, "all" if are_all else "found")
        chosen = self._random_state().permutation(len(trees))[:samples]
        return SeenOptima(trees[chosen], "uniform" if are_all else "found")

    def _random_state(self) -> np.random.RandomState:
        """Return a generator for sampling local optima, seeded by the user's seed and this sentence.

        Unlike NumPy's other generators, `RandomState` produces the same numbers in every version.
        """
        stream = self.space.ranking.stream("sample", self.rules.budget.seed)
        return np.random.RandomState(int(stream[0]) % 2**32)

    # What makes a sentence easy or hard.

    def has_ties(self) -> bool:
        """Return whether two arcs into the same word have the same finite score.

        If trees must have a single root, arcs from the root are ignored.
        """
        return bool(self.space.ranking.has_ties)

    def prefers_root(self) -> bool:
        """Return whether the root is the highest-scoring head of some word, alone or in a tie."""
        return bool(((self.arcs.argmax(axis=0) == 0) & (self.arcs[0] > -np.inf)).any())

    def cycles(self) -> list[list[int]]:
        """Return the cycles that form when each word takes its highest-scoring head, as lists of words.

        Only first-order, non-projective models report cycles. All others return an empty list.
        """
        # In those models, the local optima are the different ways to break such cycles.
        return []


@kernel
def _arc_terms(arcs: np.ndarray, trees: np.ndarray) -> np.ndarray:
    terms = np.empty((len(trees), len(arcs) - 1), arcs.dtype)
    for row in range(len(trees)):
        for word in range(1, len(arcs)):
            terms[row, word - 1] = arcs[trees[row, word], word]
    return terms


def add_branches(pieces: Mapping[int, BranchCount]) -> SentenceCount:
    """Add up counts of disjoint subsets of a sentence's local optima. Return the total with subtotals.

    `pieces` maps each subset's id to its count.
    """
    # Each count becomes one subtotal. If a count has subtotals of its own, those are used in its place.
    rows: dict[int, Count] = {}
    for number, piece in sorted(pieces.items()):
        rows |= piece.rows or {number: piece.total}
    return SentenceCount(**vars(total([piece.total for piece in pieces.values()])), branches=rows)
