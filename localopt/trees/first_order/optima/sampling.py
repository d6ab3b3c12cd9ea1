"""Uniform optima, by the cheapest exact method that fits, and otherwise by resampling weighted walks."""

import numpy as np

from localopt.trees.first_order.optima.descent import at, has_dead_ends, top
from localopt.trees.first_order.optima.stored_count import TOO_MANY, StoredCount, draw_from_count, store_count
from localopt.trees.first_order.optima.walks import accept_walks, uniforms, weighted_walks
from localopt.trees.first_order.ranking import Ranking

_PILOT_WALKS = 200
_COMMON = 4
"""With so many of the pilot's walks accepted, walks are cheaper than a large count."""
_RARE_PILOT_WALKS = 20_000
_STATES_PER_BUDGET = 3
"""One stored count covers all top-level branches, where each has a budget of its own in `count_optima`."""
_MOST_CELLS = 2**27
"""Caps a stored count's states times words, and so its memory."""
_WEIGHTED_WALKS_PER_TREE = 100
_CELLS_PER_CALL = 10**7
"""Walks times words squared, which keeps a call short enough for Ctrl-C."""
_IN_ORDER = np.zeros(0, np.uint64)


class Sampler:
    """The methods for a ranking that has a tree. Only pilots decide among them, so no sample is biased."""

    def __init__(self, ranking: Ranking, seed: int, max_states: int) -> None:
        self._ranking, self._stream = ranking, ranking.stream("sample", seed)
        self._start, self._dead_ends = top(ranking), has_dead_ends(ranking)
        self._descent = at(self._start.groups, self._start.heads)
        self._budget = _STATES_PER_BUDGET * max_states
        self._walks_per_call = max(_CELLS_PER_CALL // ranking.n_words**2, 1)

    def all_up_to(self, most: int) -> np.ndarray | None:
        """Every optimum, if there are no more than `most`."""
        # A state has at least two children, unless some lead nowhere.
        stored = self.count(most * (self._ranking.n_words if self._dead_ends else 1) + self._ranking.n_words)
        if stored is None or stored.optima[stored.top] > most:
            return None
        return self.from_count(stored, int(stored.optima[stored.top]), _IN_ORDER)

    def draw(self, size: int) -> tuple[np.ndarray, bool]:
        """The optima, and whether they are exactly uniform."""
        if self._accepts(_PILOT_WALKS):
            return self.by_rejection(size), True
        stored = self.count(self._budget // 100) or self.count(self._budget)
        if stored:
            return self.from_count(stored, size, self._stream), True
        if self._accepts(min(_RARE_PILOT_WALKS, 10 * self._walks_per_call)):
            return self.by_rejection(size), True
        return self.by_resampling(size), False

    def count(self, max_states: int) -> StoredCount | None:
        budget = min(max_states, _MOST_CELLS // self._ranking.n_words)
        stored = store_count(
            self._ranking, at(self._start.groups, self._start.heads), budget, self._dead_ends
        )
        return None if stored.top == TOO_MANY else stored

    def from_count(self, stored: StoredCount, size: int, stream: np.ndarray) -> np.ndarray:
        trees = self._room(size)
        draw_from_count(self._ranking, stored, self._start, self._descent, stream, trees)
        return trees

    def by_rejection(self, size: int) -> np.ndarray:
        trees, found = self._room(size), 0
        while found < size:
            found += self._accept(trees[found:], self._walks_per_call)
        return trees

    def by_resampling(self, size: int) -> np.ndarray:
        """Each tree is one of many walks, chosen by weight. The walks come in blocks, to save memory."""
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
        return self._accept(self._room(_COMMON), walks) == _COMMON

    def _accept(self, trees: np.ndarray, walks: int) -> int:
        return accept_walks(self._ranking, self._start, self._descent, self._stream, trees, walks)

    def _room(self, size: int) -> np.ndarray:
        return np.empty((size, self._ranking.n_words + 1), np.int64)
