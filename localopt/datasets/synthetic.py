"""Datasets whose matrices are made on the workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from localopt.datasets.base import Dataset, Model, Recipe, Sentence
from localopt.trees.matrix import length_fault


@dataclass(kw_only=True)
class SyntheticDataset(Dataset):
    lengths: list[int]
    recipe_for_seed: Callable[[int], Recipe]

    def sentences(self, seed: int, model: Model | None) -> Iterator[Sentence]:
        per_length = self.n_sentences // len(self.lengths)
        for place, n_words in enumerate(self.lengths):
            error = length_fault(n_words)
            recipe = None if error else self.recipe_for_seed(seed)
            for position in range(place * per_length, (place + 1) * per_length):
                yield Sentence(position, str(position), n_words, recipe, None, error)
