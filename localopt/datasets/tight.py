"""`kind = "tight"`: the graph of Theorem 1(b), once per length."""

import numpy as np

from localopt.config.settings import Lengths
from localopt.datasets.base import Dataset, Kind
from localopt.datasets.inputs import Inputs
from localopt.datasets.synthetic import Stack, SyntheticDataset
from localopt.trees.first_order.theorem import tight_scores


class TightSettings(Kind):
    lengths: Lengths

    def open(self, inputs: Inputs) -> Dataset:
        return SyntheticDataset(self, self.lengths, 1, _stack)


def _stack(seed: int, positions: np.ndarray, n_words: int) -> Stack:
    return np.array([tight_scores(n_words) for _ in positions]), None
