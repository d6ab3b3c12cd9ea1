"""Datasets whose matrices are made on the workers."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from localopt.config.settings import PRESENTATION_KEYS, Lengths
from localopt.datasets.base import Chunk, Dataset, Kind, Model
from localopt.datasets.extra_arrays import EXTENDING_KEYS
from localopt.datasets.inputs import Inputs
from localopt.datasets.sentence import Sentence
from localopt.trees.first_order.theorem import tight_scores
from localopt.trees.matrix import length_fault
from localopt.trees.problem import ARCS
from localopt.trees.second_order import parts

Stack = tuple[np.ndarray, np.ndarray | None]
"""The matrices of several sentences of one length, along a first axis, and their gold trees if any."""
Recipe = Callable[[int, np.ndarray, int], Stack]
"""Makes them from the seed, their positions and their length."""
AddParts = Callable[[int, Sentence], None]
"""Gives a sentence its second-order parts, given the seed."""


class _Numbers(Sequence[str]):
    """Positions as ids, of which there may be too many to spell out."""

    def __init__(self, size: int) -> None:
        self._positions = range(size)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, position: Any) -> Any:
        return str(self._positions[position])


@dataclass(eq=False)
class SyntheticDataset(Dataset):
    settings: Kind
    distinct_lengths: list[int]
    per_length: int
    recipe: Recipe
    is_seeded: bool = False
    has_gold: bool = False
    add_parts: AddParts | None = None

    def __post_init__(self) -> None:
        if self.add_parts:
            self.array_names = parts.KINDS

    @property
    def reading_identity(self) -> object:
        """Second-order scores refuse other lengths than first-order ones."""
        sizes = self.distinct_lengths, self.per_length
        return *sizes, self.array_names

    def scores_identity(self, seed: int) -> object:
        return self.settings.model_dump(
            exclude={*PRESENTATION_KEYS, *EXTENDING_KEYS}, exclude_defaults=True
        ), seed if self.is_seeded else 0

    def ids(self) -> Sequence[str]:
        return _Numbers(len(self.distinct_lengths) * self.per_length)

    def lengths(self, positions: np.ndarray) -> np.ndarray:
        return np.take(self.distinct_lengths, positions // self.per_length)

    def chunk(self, positions: np.ndarray, seed: int) -> Chunk:
        reader = functools.partial(_read, self.recipe, self.add_parts, seed)
        return Chunk(positions, self.lengths(positions).tolist(), reader)


def _read(
    recipe: Recipe,
    add_parts: AddParts | None,
    seed: int,
    positions: list[int],
    lengths: list[Any],
    model: Model | None,
) -> list[Sentence]:
    sentences = []
    for n_words, pairs in itertools.groupby(zip(lengths, positions, strict=True), operator.itemgetter(0)):
        sentences += _generate(
            recipe, add_parts, seed, n_words, np.array([position for _, position in pairs])
        )
    return sentences


def _generate(
    recipe: Recipe, add_parts: AddParts | None, seed: int, n_words: int, positions: np.ndarray
) -> list[Sentence]:
    fault = length_fault(n_words) or (parts.length_fault(n_words) if add_parts else None)
    if fault:
        return [Sentence(position, str(position), n_words, error=fault) for position in positions.tolist()]
    matrices, golds = recipe(seed, positions, n_words)
    made = zip(positions.tolist(), matrices, [None] * len(positions) if golds is None else golds, strict=True)
    sentences = [
        Sentence(position, str(position), n_words, {ARCS: matrix}, gold) for position, matrix, gold in made
    ]
    if add_parts:
        for sentence in sentences:
            add_parts(seed, sentence)
    return sentences


class TightSettings(Kind):
    lengths: Lengths

    def open(self, inputs: Inputs) -> Dataset:
        return SyntheticDataset(self, self.lengths, 1, _stack)


def _stack(seed: int, positions: np.ndarray, n_words: int) -> Stack:
    return np.array([tight_scores(n_words) for _ in positions]), None
