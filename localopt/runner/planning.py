"""Dividing sentences into tasks. Costs are rough guesses in seconds, and no result depends on them."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from localopt.datasets.base import Sentence
from localopt.runner.compute import Counting
from localopt.runner.units import Unit, Units
from localopt.trees.branches import entry_words_of

_TASK_COST = 0.25
_FIRST_TASK_COST = 0.002
"""Batches start small and double, so that a small run still reaches every worker."""
_COSTLY_BRANCH = 0.1
"""A task costs about 0.01 in overhead."""
_ALWAYS_CHEAP_WORDS = 25
_TASK_CELLS = 400_000
"""Keeps a batch well under the size at which Dask warns."""


class Batch(NamedTuple):
    units: Units
    cost: float
    siblings: int = 0
    """For one branch, how many tasks its sentence has in all."""


class Planner:
    def __init__(self, always_split: bool) -> None:
        self._always_split = always_split
        self._target = _FIRST_TASK_COST

    def batches(
        self, sentences: Iterable[Sentence], counting: Counting, partly_done: Mapping[int, set[int]]
    ) -> Iterator[Batch]:
        """The work that is left. Cheap sentences share a task, and each costly branch gets its own."""
        units, cost, cells = Units(), 0.0, 0
        for sentence in sentences:
            n_words = sentence.n_words or 0
            unsettled = n_words
            if n_words > _ALWAYS_CHEAP_WORDS and not counting.single_root:
                unsettled = _unsettled_words(sentence.scored()[0])
            branch_cost = _branch_cost(unsettled)
            search_cost = 1e-8 * counting.restarts * n_words**2
            stored = partly_done.get(sentence.position, ())
            if self._always_split or stored or branch_cost > _COSTLY_BRANCH:
                words = entry_words_of(sentence.scored()[0], counting.single_root)
                branches = [Unit(sentence, word) for word in words if word not in stored]
                yield from (
                    Batch(Units([unit]), branch_cost + search_cost, len(branches)) for unit in branches
                )
                continue
            units.add(sentence)
            cost += branch_cost * (n_words if counting.single_root else 2.5) + search_cost
            cells += 0 if callable(sentence.source) else n_words**2
            if cost >= self._target or cells >= _TASK_CELLS:
                yield Batch(units, min(cost, _COSTLY_BRANCH))
                units, cost, cells = Units(), 0.0, 0
                self._target = min(2 * self._target, _TASK_COST)
        if units:
            yield Batch(units, min(cost, _COSTLY_BRANCH))


@functools.cache
def _branch_cost(unsettled: int) -> float:
    """Fitted to real parsers' scores: exponential, until the budget of states caps it."""
    return 3e-5 + min(5e-5 * 1.36 ** (unsettled - 17), unsettled / 200)


def _unsettled_words(matrix: np.ndarray) -> int:
    """The words whose best heads do not lead to the root. Only they take part in the count."""
    ancestors = matrix.argmax(axis=0)
    for _ in range(len(matrix).bit_length()):
        ancestors = ancestors[ancestors]
    return int(np.count_nonzero(ancestors))
