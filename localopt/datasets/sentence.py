"""This module defines a sentence as the rest of localopt sees it: an id, arrays of scores, and gold data."""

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
    """The relation that the parser scores highest on each possible arc of one sentence."""

    numbers: np.ndarray
    """A `[head, dependent]` matrix of each arc's best relation, as an index into the list of relation names.

    An arc with no relation has -1.
    """
    names: Sequence[str]

    def on(self, tree: np.ndarray) -> list[str]:
        """Return each word's predicted relation in a tree, or "_" if its arc is forbidden and has none."""
        numbers = self.numbers[tree[1:], np.arange(1, len(tree))].tolist()
        return [self.names[number] if number >= 0 else "_" for number in numbers]

    def are_right(self, gold: np.ndarray, gold_relations: np.ndarray) -> np.ndarray:
        """Return for each word whether the relation predicted on its gold arc is the gold relation.

        `gold` holds the gold heads, and `gold_relations` holds hashes of the gold relations' names. Both
        arrays and the result begin with an entry for the root.
        """
        numbers = self.numbers[gold, np.arange(len(gold))]
        return np.asarray(_relation_codes(tuple(self.names))[numbers] == gold_relations)


@functools.lru_cache(maxsize=8)
def _relation_codes(names: tuple[str, ...]) -> np.ndarray:
    """Return an array of the hashes of the relation names, followed by the hash of "_".

    Index -1, which stands for "no relation", thus selects the hash of "_".
    """
    return np.array([relation_code(name) for name in (*names, "_")])


@dataclass
class Sentence:
    """One sentence of a dataset, with its scores and any gold annotation, or why it is unusable."""

    position: int
    sentence_id: str
    n_words: int | None = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """The sentence's arrays of scores by name. It is empty if the sentence's data proved unusable.

    The arc scores are among them, as a checked `[head, dependent]` matrix.
    """
    gold: np.ndarray | None = None
    gold_relations: np.ndarray = field(default_factory=lambda: UNKNOWN.heads)
    """A 0 for the root, followed by a hash of each word's gold relation. It is empty if those are unknown."""
    is_judged: np.ndarray | None = None
    """A boolean array that is true for the words that the treebank shows not to be punctuation.

    Index 0 is the root. The array is used to compute accuracy without punctuation.
    """
    block: Block | None = None
    """The sentence's unparsed CoNLL lines, or None if it has no treebank."""
    text: str | None = None
    checksums: Sequence[int | None] = (None, None)
    """A pair of checksums: of the gold heads, and of the gold relations.

    Both are None if the sentence has no gold tree from a treebank.
    """
    error: str | None = None
    relations: BestRelations | None = None
    has_root_penalty: bool = False
    """Whether all arcs from the root carry a huge penalty, with which some parsers force a single root."""
    function: ScoringFunction | None = None
    """The user's function that scores whole trees of this sentence, or None if there is none."""
    function_error: str | None = None
    """The error message if a user's own scoring function has failed on this sentence, and otherwise None.

    After a failure, the function is not called for this sentence again, since each crash may take a long
    time.
    """
    _problems: dict[Rules, Problem] = field(default_factory=dict)

    @property
    def arcs(self) -> np.ndarray:
        return self.arrays[ARCS]

    @functools.cached_property
    def annotated(self) -> Annotated | None:
        """The sentence's words, tags and gold annotation, parsed on first use, or None with no treebank."""
        return self.block and parse_block(self.block)

    @functools.cached_property
    def annotation(self) -> Gold:
        """The per-word arrays that are needed to compute the accuracy of a tree for this sentence.

        They are the gold heads, flags for the words that are not punctuation, and flags for correctly
        predicted relations. All are empty if the sentence has no gold tree.
        """
        if self.gold is None:
            return UNKNOWN
        are_right = UNKNOWN.has_right_relation
        if self.relations and (self.gold_relations[1:] != relation_code("_")).any():
            are_right = self.relations.are_right(self.gold, self.gold_relations)
        return Gold(self.gold, are_right, UNKNOWN.is_judged if self.is_judged is None else self.is_judged)

    def read_arcs(self, matrix: np.ndarray, score_format: ScoreFormat) -> None:
        """Convert a parser's matrix, and store it as the arc scores. Raise BadSentence if it is unusable."""
        self.arrays[ARCS], self.has_root_penalty = as_arcs(matrix, score_format)

    def fail(self, reason: str) -> None:
        """Drop the sentence's scores, so that it gets the error `reason` in place of results."""
        self.arrays, self.error = {}, reason

    def problem(self, kind: type[Problem], rules: Rules) -> Problem:
        """Return the object that counts this sentence's local optima and finds its best tree.

        `kind` is the object's class. `rules` says which trees are allowed, such as only those with a single
        root. One object is cached for each value of `rules`, so that its intermediate results are reused.
        """
        if self.function_error:
            raise BadSentence(self.function_error)
        problem = self._problems.get(rules)
        if problem is None:
            if self.has_root_penalty:
                rules.check_penalty_on_the_root()
            problem = self._problems[rules] = kind(self.arrays, rules, self.function)
        return problem
