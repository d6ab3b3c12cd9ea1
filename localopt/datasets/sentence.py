"""A sentence as the measures get it: an id and named arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from localopt.datasets.arcs import ScoreFormat, as_arcs
from localopt.datasets.conll import Annotated
from localopt.errors import BadSentence
from localopt.trees.problem import ARCS, Problem
from localopt.trees.rules import Rules
from localopt.trees.scoring_function import ScoringFunction


class BestRelations(NamedTuple):
    """The parser's best relation on each arc."""

    numbers: np.ndarray
    """As `[head, dependent]`, the index of its name."""
    names: Sequence[str]

    def on(self, tree: np.ndarray) -> list[str]:
        """Each word's relation in a tree. An arc that has none, being forbidden, gets "_"."""
        numbers = self.numbers[tree[1:], np.arange(1, len(tree))].tolist()
        return [self.names[number] if number >= 0 else "_" for number in numbers]

    def are_right(self, gold: np.ndarray, gold_relations: Sequence[str]) -> np.ndarray:
        """For each word, whether its gold arc gets the gold relation.

        The official scorer ignores subtypes.
        """
        pairs = zip(self.on(gold), gold_relations, strict=True)
        return np.array([without_subtype(name) == without_subtype(wanted) for name, wanted in pairs])


def without_subtype(relation: str) -> str:
    return relation.partition(":")[0]


@dataclass(slots=True)
class Sentence:
    position: int
    sentence_id: str
    n_words: int | None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """By name. The arcs are a checked `[head, dependent]` matrix. It is empty if there is an `error`."""
    gold: np.ndarray | None = None
    annotated: Annotated | None = None
    error: str | None = None
    relations: BestRelations | None = None
    has_root_penalty: bool = False
    """Whether all the root's arcs carry a penalty that stands for a single root."""
    function: ScoringFunction | None = None
    """A user's own scores of its trees."""
    function_error: str | None = None
    """How that function has failed on it.

    No later measure calls it again, since it may take long to crash.
    """
    _problems: dict[Rules, Problem] = field(default_factory=dict)

    @property
    def arcs(self) -> np.ndarray:
        return self.arrays[ARCS]

    def accuracies(self, trees: np.ndarray) -> dict[str, np.ndarray]:
        """Each tree's "uas" if there is a gold tree, and its "las" if there are relations too."""
        if self.gold is None:
            return {}
        has_right_head = (trees == self.gold)[:, 1:]
        accuracies = {"uas": has_right_head.mean(axis=1)}
        if self.relations and self.annotated and set(self.annotated.relations) != {"_"}:
            has_right_relation = self.relations.are_right(self.gold, self.annotated.relations)
            accuracies["las"] = (has_right_head & has_right_relation).mean(axis=1)
        return accuracies

    def read_arcs(self, matrix: np.ndarray, score_format: ScoreFormat) -> None:
        """Raises BadSentence if the matrix has a fault."""
        self.arrays[ARCS], self.has_root_penalty = as_arcs(matrix, score_format)

    def fail(self, reason: str) -> None:
        self.arrays, self.error = {}, reason

    def problem(self, kind: type[Problem], rules: Rules) -> Problem:
        """The sentence under a trial's rules. Measures share it, and so whatever it has worked out."""
        if self.function_error:
            raise BadSentence(self.function_error)
        problem = self._problems.get(rules)
        if problem is None:
            if self.has_root_penalty:
                rules.check_penalty_on_the_root()
            problem = self._problems[rules] = kind(self.arrays, rules, self.function)
        return problem
