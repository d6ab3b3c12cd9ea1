"""Datasets whose matrices are made on the workers."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from localopt.config.settings import PRESENTATION_KEYS
from localopt.datasets.base import Chunk, Dataset, HeldChunk, Kind, Model
from localopt.datasets.extensible import EXTENDING_KEYS
from localopt.datasets.sentence import Sentence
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
    lengths: list[int]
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
        sizes = self.lengths, self.per_length
        return *sizes, self.array_names

    def scores_identity(self, seed: int) -> object:
        return self.settings.model_dump(
            exclude={*PRESENTATION_KEYS, *EXTENDING_KEYS}, exclude_defaults=True
        ), seed if self.is_seeded else 0

    def ids(self) -> Sequence[str]:
        return _Numbers(len(self.lengths) * self.per_length)

    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        for place, n_words in enumerate(self.lengths):
            first = place * self.per_length
            left = first + np.flatnonzero(wanted[first : first + self.per_length])
            decode = functools.partial(_generate, self.recipe, self.add_parts, seed, n_words)
            while len(left):
                positions, left = np.split(left, [size()])
                yield HeldChunk(positions, 8 * n_words**2, [], decode, one_at_a_time=bool(self.add_parts))


def _generate(
    recipe: Recipe,
    add_parts: AddParts | None,
    seed: int,
    n_words: int,
    positions: np.ndarray,
    records: list[Any],
    model: Model | None,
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
