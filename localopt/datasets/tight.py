"""`kind = "tight"`: the graph of Theorem 1(b), once per length."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from localopt.datasets.base import Dataset, DatasetSettings, Lengths, Stack
from localopt.datasets.synthetic import SyntheticDataset
from localopt.trees.theorem import tight_scores


class TightSettings(DatasetSettings):
    lengths: Lengths

    def open(self, folder: Path) -> Dataset:
        return SyntheticDataset(
            n_sentences=len(self.lengths),
            identity=self.model_dump(),
            lengths=self.lengths,
            recipe_for_seed=lambda seed: _tight_stack,
        )


def _tight_stack(positions: Sequence[int], n_words: int) -> Stack:
    return np.array([tight_scores(n_words) for _ in positions]), None
