"""`kind = "random"`: standard normal scores, with a bias on the root's arcs and a hidden gold tree."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from localopt.datasets.base import Dataset, DatasetSettings, Lengths, Positive, Stack
from localopt.datasets.synthetic import SyntheticDataset
from localopt.trees.noise import noisy_scores
from localopt.trees.streams import new_stream

_LARGEST_SHIFT = 1e9
"""Adding more would round the noise into ties."""


class RandomSettings(DatasetSettings):
    lengths: Lengths
    sentences: Positive = Field(100, le=100_000_000)
    root_bias: float = Field(0.0, ge=-_LARGEST_SHIFT, le=_LARGEST_SHIFT)
    signal: float = Field(0.0, ge=-_LARGEST_SHIFT, le=_LARGEST_SHIFT)

    def open(self, folder: Path) -> Dataset:
        return SyntheticDataset(
            n_sentences=len(self.lengths) * self.sentences,
            identity=self.model_dump(),
            has_gold=True,
            lengths=self.lengths,
            recipe_for_seed=lambda seed: functools.partial(self._stack, seed),
        )

    def _stack(self, seed: int, positions: Sequence[int], n_words: int) -> Stack:
        """The noise stays the same under any bias and signal, and beside any other lengths."""
        start, indices = new_stream("random", seed, n_words)[0], np.array(positions) % self.sentences
        return noisy_scores(n_words, self.root_bias, self.signal, start, indices)
