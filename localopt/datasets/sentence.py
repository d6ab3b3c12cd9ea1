"""A sentence as the measures get it: an id and named arrays."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from localopt.datasets.arcs import ScoreFormat, as_arcs
from localopt.datasets.conll import Annotated, Block, parse_block, relation_code
from localopt.errors import BadSentence
from localopt.trees.answers import UNKNOWN, Gold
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

    def are_right(self, gold: np.ndarray, gold_relations: np.ndarray) -> np.ndarray:
        """Say for the root and each word whether its gold arc gets its gold relation, a `relation_code`."""
        numbers = self.numbers[gold, np.arange(len(gold))]
        return np.asarray(_relation_codes(tuple(self.names))[numbers] == gold_relations)


@functools.lru_cache(maxsize=8)
def _relation_codes(names: tuple[str, ...]) -> np.ndarray:
    """Give each name's `relation_code`, and last that of an arc which has no relation."""
    return np.array([relation_code(name) for name in (*names, "_")])


@dataclass
class Sentence:
    position: int
    sentence_id: str
    n_words: int | None = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """By name. The arcs are a checked `[head, dependent]` matrix. It is empty if there is an `error`."""
    gold: np.ndarray | None = None
    gold_relations: np.ndarray = field(default_factory=lambda: UNKNOWN.heads)
    """For the root and each word, the `relation_code` of its gold relation. Empty with no treebank."""
    is_judged: np.ndarray | None = None
    """For the root and each word, whether the treebank shows it to be a word and not punctuation."""
    block: Block | None = None
    """Its lines in its treebank."""
    text: str | None = None
    checksums: Sequence[int | None] = (None, None)
    """Of its gold heads and of their relations, if it has a gold tree from a treebank."""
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

    @functools.cached_property
    def annotated(self) -> Annotated | None:
        """Its words and tags, if it has a treebank. They are parsed only for the measures that need them."""
        return self.block and parse_block(self.block)

    @functools.cached_property
    def annotation(self) -> Gold:
        """The arrays against which a decoder's answers are judged."""
        if self.gold is None:
            return UNKNOWN
        are_right = UNKNOWN.has_right_relation
        if self.relations and (self.gold_relations[1:] != relation_code("_")).any():
            are_right = self.relations.are_right(self.gold, self.gold_relations)
        return Gold(self.gold, are_right, UNKNOWN.is_judged if self.is_judged is None else self.is_judged)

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
