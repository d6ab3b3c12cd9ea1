"""This module supports datasets whose scores are generated on the workers instead of being read from files.

It also defines the dataset `kind = "tight"`, whose sentences of n words have 2^(n-1) local optima, the most
possible.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from localopt.config.settings import PRESENTATION_KEYS, Lengths
from localopt.datasets.checked import CheckedInput, Model, Source
from localopt.datasets.dataset import EXTENDING_KEYS, Arcs, Dataset, Kind, ReadFiles
from localopt.datasets.inputs import Inputs
from localopt.datasets.sentence import Sentence
from localopt.trees.first_order.theorem import tight_scores
from localopt.trees.matrix import length_fault
from localopt.trees.problem import ARCS
from localopt.trees.second_order import parts

Stack = tuple[np.ndarray, np.ndarray | None]
"""The score matrices of several sentences of one length in one array, and their gold trees or None."""
Recipe = Callable[[int, np.ndarray, int], Stack]
"""A function of (seed, sentence positions, number of words) that generates score matrices and gold trees."""
AddParts = Callable[[int, Sentence], None]
"""A function that takes a seed and a sentence, and stores generated second-order scores on the sentence."""


@dataclass(eq=False)
class GeneratedArcs(Arcs, Source):
    """The arc scores of a synthetic dataset, which a function generates instead of reading them from files.

    The dataset has the same number of sentences for each of the requested lengths.
    """

    settings: Kind
    distinct_lengths: list[int]
    per_length: int
    recipe: Recipe
    is_seeded: bool = False
    has_gold: bool = False
    add_parts: AddParts | None = None

    def __post_init__(self) -> None:
        self.part_names = parts.KINDS if self.add_parts else ()

    def reading_identity(self) -> object:
        """Return a cache key for the sentences' ids and lengths, and for any errors in generating them."""
        # A sentence may be too long for second-order scores and get an error, so the key covers whether there
        # are any.
        return self.distinct_lengths, self.per_length, self.part_names

    def scores_identity(self, seed: int, root_bias: float) -> object:
        settings = self.settings.model_dump(
            exclude={*PRESENTATION_KEYS, *EXTENDING_KEYS}, exclude_defaults=True
        )
        return settings, seed if self.is_seeded else 0

    def check(self, files: ReadFiles) -> CheckedInput:
        # There may be a hundred million sentences, and this view of their lengths takes no memory.
        lengths = np.broadcast_to(np.c_[self.distinct_lengths], (len(self.distinct_lengths), self.per_length))
        return CheckedInput(lengths, (self,), n_cubes=len(self.part_names))

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        by_length: dict[int, list[Sentence]] = {}
        for sentence in sentences:
            sentence.n_words = n_words = self.distinct_lengths[sentence.position // self.per_length]
            sentence.error = length_fault(n_words) or (
                parts.length_fault(n_words) if self.add_parts else None
            )
            if not sentence.error:
                by_length.setdefault(n_words, []).append(sentence)
        for n_words, of_length in by_length.items():
            matrices, golds = self.recipe(
                seed, np.array([sentence.position for sentence in of_length]), n_words
            )
            for index, sentence in enumerate(of_length):
                sentence.arrays[ARCS], sentence.gold = (
                    matrices[index],
                    None if golds is None else golds[index],
                )
                if self.add_parts:
                    self.add_parts(seed, sentence)


class TightSettings(Kind):
    """The config settings of a dataset with `kind = "tight"`, which has one artificial sentence per length.

    A sentence of n words gets scores with 2^(n-1) local optima, the most possible.
    """

    lengths: Lengths

    def open(self, inputs: Inputs) -> Dataset:
        return Dataset(GeneratedArcs(self, self.lengths, 1, _stack))


def _stack(seed: int, positions: np.ndarray, n_words: int) -> Stack:
    """Build a score matrix with 2^(n_words-1) local optima, the most possible, and repeat it for a batch.

    Returns an array of `len(positions)` copies of the matrix, and None in place of gold trees. `seed` is
    unused.
    """
    return np.array([tight_scores(n_words) for _ in positions]), None
