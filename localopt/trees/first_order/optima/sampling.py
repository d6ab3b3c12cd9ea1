"""Drawing the local optima of a first-order model uniformly at random.

Two methods are exactly uniform: rejection sampling, and sampling from a table of exact counts of optima. If
both would take too long, importance resampling is used, which is only approximately uniform.
"""

import numpy as np

from localopt.trees.first_order.optima.descent import at, has_dead_ends, top
from localopt.trees.first_order.optima.stored_count import TOO_MANY, StoredCount, draw_from_count, store_count
from localopt.trees.first_order.optima.walks import accept_walks, uniforms, weighted_walks
from localopt.trees.first_order.ranking import Ranking

_PILOT_WALKS = 200
"""The number of proposals in a quick test of whether rejection sampling of local optima is fast enough."""
# If a short test run accepts this many, rejection sampling is cheaper than first counting all the optima.
_COMMON = 4
"""The threshold for deciding whether rejection sampling is fast enough for drawing local optima.

The method is tried on a batch of random proposals, and is used only if it accepts at least this many.
"""
_RARE_PILOT_WALKS = 20_000
"""The most proposals to try before deciding that rejection sampling of local optima is too slow.

If too few of them are accepted, the optima are drawn by a method that is only approximately uniform.
"""
# `max_states` is meant for counting one subset of a sentence's optima. The sampler has to count all the
# subsets at once, and so needs more.
_STATES_PER_BUDGET = 3
"""The work limit for sampling local optima, as a multiple of the user's limit for counting them.

Work is measured in subproblems stored, and the user's limit is the setting `max_states`.
"""
_MOST_CELLS = 2**27
"""A memory limit for sampling local optima: the most array elements that the memo table's keys may use.

A key has about one element per word, so a longer sentence gets a table with fewer entries.
"""
_WEIGHTED_WALKS_PER_TREE = 100
"""How many candidate optima importance resampling aims to generate for each optimum that it returns."""
_CELLS_PER_CALL = 10**7
"""A limit that keeps each call to the compiled sampling code short, so that Ctrl-C is noticed quickly.

For a sentence of n words, one call proposes at most `_CELLS_PER_CALL // n**2` trees.
"""
_IN_ORDER = np.zeros(0, np.uint64)
"""An empty array, passed in place of a random generator's state to turn randomness off.

The sampler then lists the local optima in a fixed order.
"""


class Sampler:
    """A source of random local optima for one sentence with first-order scores and at least one tree.

    It has several sampling methods, and makes short test runs to choose one. The trees from the test runs are
    discarded, so the choice does not bias the sample.
    """

    def __init__(self, ranking: Ranking, seed: int, max_states: int) -> None:
        self._ranking, self._stream = ranking, ranking.stream("sample", seed)
        self._start, self._dead_ends = top(ranking), has_dead_ends(ranking)
        self._descent = at(self._start.groups, self._start.heads)
        self._budget = _STATES_PER_BUDGET * max_states
        self._walks_per_call = max(_CELLS_PER_CALL // ranking.n_words**2, 1)

    def all_up_to(self, most: int) -> np.ndarray | None:
        """Return every local optimum if there are at most `most` of them, and otherwise None."""
        # Without dead ends every state has at least two children, so there are fewer states than optima.
        stored = self.count(most * (self._ranking.n_words if self._dead_ends else 1) + self._ranking.n_words)
        if stored is None or stored.optima[stored.top] > most:
            return None
        return self.from_count(stored, int(stored.optima[stored.top]), _IN_ORDER)

    def draw(self, size: int) -> tuple[np.ndarray, bool]:
        """Return `size` random local optima, and a flag that is True if the sampling was exactly uniform."""
        if self._accepts(_PILOT_WALKS):
            return self.by_rejection(size), True
        stored = self.count(self._budget // 100) or self.count(self._budget)
        if stored:
            return self.from_count(stored, size, self._stream), True
        if self._accepts(min(_RARE_PILOT_WALKS, 10 * self._walks_per_call)):
            return self.by_rejection(size), True
        return self.by_resampling(size), False

    def count(self, max_states: int) -> StoredCount | None:
        """Count the local optima by a memoized recursion, and return the memo table, for use in sampling.

        Return None if the table would need more than `max_states` entries, or too much memory.
        """
        budget = min(max_states, _MOST_CELLS // self._ranking.n_words)
        stored = store_count(
            self._ranking, at(self._start.groups, self._start.heads), budget, self._dead_ends
        )
        return None if stored.top == TOO_MANY else stored

    def from_count(self, stored: StoredCount, size: int, stream: np.ndarray) -> np.ndarray:
        """Return `size` local optima, sampled uniformly with the help of the precomputed counts in `stored`.

        `stream` is the random generator's state. If it is an empty array, nothing is random: the first `size`
        optima in a fixed order are returned.
        """
        trees = self._room(size)
        draw_from_count(self._ranking, stored, self._start, self._descent, stream, trees)
        return trees

    def by_rejection(self, size: int) -> np.ndarray:
        """Draw `size` local optima by rejection sampling, which gives all optima exactly equal chances."""
        trees, found = self._room(size), 0
        while found < size:
            found += self._accept(trees[found:], self._walks_per_call)
        return trees

    def by_resampling(self, size: int) -> np.ndarray:
        """Draw `size` local optima by importance resampling, which gives all optima roughly equal chances."""
        # Candidates are built by breaking the cycles among the words' best heads at random words. They are
        # generated in blocks, to save memory.
        trees, total = self._room(size), 0.0
        walks = self._room(min(self._walks_per_call, 4096))
        for _ in range(min(-(-size * _WEIGHTED_WALKS_PER_TREE // len(walks)), max(size, 10))):
            arguments = self._ranking, self._start, self._descent, self._stream, walks, self._dead_ends
            cumulative = np.cumsum(weighted_walks(*arguments))
            total += cumulative[-1]
            lots = uniforms(self._stream, size) * total
            replaced = lots < cumulative[-1]
            trees[replaced] = walks[np.searchsorted(cumulative, lots[replaced], side="right")]
        return trees

    def _accepts(self, walks: int) -> bool:
        """Test whether rejection sampling of local optima is fast enough to use.

        Make up to `walks` proposals, and return whether enough of them were accepted.
        """
        return self._accept(self._room(_COMMON), walks) == _COMMON

    def _accept(self, trees: np.ndarray, walks: int) -> int:
        """Draw local optima by rejection sampling into the rows of `trees`, and return how many were drawn.

        Every optimum has the same chance. Sampling stops when `trees` is full, or after `walks` proposals.
        """
        return accept_walks(self._ranking, self._start, self._descent, self._stream, trees, walks)

    def _room(self, size: int) -> np.ndarray:
        """Return an uninitialised array for `size` trees."""
        return np.empty((size, self._ranking.n_words + 1), np.int64)
