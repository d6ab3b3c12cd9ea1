"""Drawing first-order local optima uniformly at random.

The cheapest exact method that fits the budget is used: rejection sampling of random walks, or drawing from a
stored count. If neither fits, weighted walks are resampled, which is only approximately uniform. A *walk*
reaches an optimum by breaking each cycle of best heads at a random word.
"""

import numpy as np

from localopt.trees.first_order.optima.descent import at, has_dead_ends, top
from localopt.trees.first_order.optima.stored_count import TOO_MANY, StoredCount, draw_from_count, store_count
from localopt.trees.first_order.optima.walks import accept_walks, uniforms, weighted_walks
from localopt.trees.first_order.ranking import Ranking

_PILOT_WALKS = 200
"""How many random optima are proposed in the first test of whether rejection sampling is affordable."""
_COMMON = 4
"""How many proposals a test of rejection sampling must accept for that method to be chosen.

If this many are accepted in the first, short test, rejection is cheaper than a large exact count.
"""
_RARE_PILOT_WALKS = 20_000
"""The most proposals in a second, longer test of rejection sampling, made if an exact count is too large."""
_STATES_PER_BUDGET = 3
"""How many times the budget `max_states` the exact count that is used for sampling may take.

This one count covers the whole sentence, whereas `count_optima` gives each top-level branch its own budget.
"""
_MOST_CELLS = 2**27
"""The limit on words times contracted graphs in the count stored for sampling, which caps its memory."""
_WEIGHTED_WALKS_PER_TREE = 100
"""How many weighted random optima the approximate sampler aims to draw for each tree that it returns."""
_CELLS_PER_CALL = 10**7
"""The limit on random walks times words squared in one compiled call, so that Ctrl-C stays responsive."""
_IN_ORDER = np.zeros(0, np.uint64)
"""An empty generator state, which makes `draw_from_count` list the optima in order and not at random."""


class Sampler:
    """A source of random local optima for one sentence with first-order scores, which must have a tree.

    The sampling method is chosen by test runs whose trees are discarded, so the choice biases no sample.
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
        """Return `size` random local optima, and whether they were drawn exactly uniformly."""
        if self._accepts(_PILOT_WALKS):
            return self.by_rejection(size), True
        stored = self.count(self._budget // 100) or self.count(self._budget)
        if stored:
            return self.from_count(stored, size, self._stream), True
        if self._accepts(min(_RARE_PILOT_WALKS, 10 * self._walks_per_call)):
            return self.by_rejection(size), True
        return self.by_resampling(size), False

    def count(self, max_states: int) -> StoredCount | None:
        """Count the optima in a form that can be sampled, or return None if that exceeds `max_states`."""
        budget = min(max_states, _MOST_CELLS // self._ranking.n_words)
        stored = store_count(
            self._ranking, at(self._start.groups, self._start.heads), budget, self._dead_ends
        )
        return None if stored.top == TOO_MANY else stored

    def from_count(self, stored: StoredCount, size: int, stream: np.ndarray) -> np.ndarray:
        """Return `size` optima drawn uniformly from a stored count, or in order if `stream` is empty."""
        trees = self._room(size)
        draw_from_count(self._ranking, stored, self._start, self._descent, stream, trees)
        return trees

    def by_rejection(self, size: int) -> np.ndarray:
        """Return `size` exactly uniform optima, by rejection sampling."""
        trees, found = self._room(size), 0
        while found < size:
            found += self._accept(trees[found:], self._walks_per_call)
        return trees

    def by_resampling(self, size: int) -> np.ndarray:
        """Return `size` approximately uniform optima, by importance resampling.

        Each tree is chosen by weight from among many optima that were reached by breaking cycles at random
        words. Those are generated in blocks, to save memory.
        """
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
        """Return whether rejection sampling accepts enough of `walks` test proposals to be affordable."""
        return self._accept(self._room(_COMMON), walks) == _COMMON

    def _accept(self, trees: np.ndarray, walks: int) -> int:
        """Fill `trees` by rejection sampling from at most `walks` proposals. Return how many it accepted."""
        return accept_walks(self._ranking, self._start, self._descent, self._stream, trees, walks)

    def _room(self, size: int) -> np.ndarray:
        """Return an uninitialised array for `size` trees."""
        return np.empty((size, self._ranking.n_words + 1), np.int64)
