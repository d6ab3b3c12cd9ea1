"""A sentence as the measures get it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from localopt.datasets.conll import Annotated
from localopt.trees.best import best_optimum
from localopt.trees.digits import exact_arcs
from localopt.trees.ranking import Ranking, rank
from localopt.trees.search.restarts import Climbs, climb_repeatedly


@dataclass(slots=True)
class Sentence:
    position: int
    sentence_id: str
    n_words: int | None
    matrix: np.ndarray | None = None
    """As `as_matrix` returns it. None if the sentence cannot be counted, and then `error` says why."""
    gold: np.ndarray | None = None
    annotated: Annotated | None = None
    error: str | None = None
    findings: np.ndarray | None = None
    """What checking it found, as numbers that only its dataset understands."""
    _worked_out: dict[Any, Any] = field(default_factory=dict)

    @property
    def scores(self) -> np.ndarray:
        assert self.matrix is not None
        return self.matrix

    def ranking(self, single_root: bool) -> Ranking:
        """Like the methods below, this works once however many measures ask."""
        if single_root not in self._worked_out:
            self._worked_out[single_root] = rank(self.scores, single_root)
        return self._worked_out[single_root]

    def best_tree(self, single_root: bool) -> np.ndarray | None:
        if (key := ("best", single_root)) not in self._worked_out:
            tree = best_optimum(exact_arcs(self.scores), self.ranking(single_root))
            self._worked_out[key] = tree if len(tree) else None
        return self._worked_out[key]

    def climbs(self, single_root: bool, restarts: int, seed: int) -> Climbs | None:
        """None if there is no tree, or none could be drawn."""
        if (key := (single_root, restarts, seed)) not in self._worked_out:
            has_tree = self.best_tree(single_root) is not None
            self._worked_out[key] = (
                climb_repeatedly(self.ranking(single_root), restarts, seed) if has_tree else None
            )
        return self._worked_out[key]
