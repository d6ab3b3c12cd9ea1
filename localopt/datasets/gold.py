"""This module supplies sentences with their words and gold trees from a treebank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from localopt.datasets.checked import Model, Source
from localopt.datasets.conll import Treebank
from localopt.datasets.sentence import Sentence


@dataclass(frozen=True)
class GoldTrees(Source):
    """Supplies each sentence with its words, gold heads and gold relations from a treebank."""

    treebank: Treebank
    numbers: np.ndarray
    """For each sentence of the dataset, the index of its gold sentence in `treebank`."""

    def take(self, indices: np.ndarray) -> Source:
        return GoldTrees(self.treebank.take(self.numbers[indices]), np.arange(len(indices)))

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        treebank, starts = self.treebank, self.treebank.starts.tolist()
        for sentence, number in zip(sentences, self.numbers.tolist(), strict=True):
            cells = slice(starts[number], starts[number + 1])
            sentence.block, sentence.text = treebank.blocks[number], treebank.texts[number]
            if treebank.has_tree[number]:
                sentence.checksums = treebank.checksums[number].tolist()
                sentence.gold, sentence.is_judged = treebank.heads[cells], treebank.is_judged[cells]
                sentence.gold_relations = treebank.relations[cells]
