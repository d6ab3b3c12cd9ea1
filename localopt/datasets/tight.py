"""`kind = "tight"`: the graph of Theorem 1(b), once per length."""

from pathlib import Path

from localopt.datasets.base import Dataset, DatasetSettings, Lengths, Scored
from localopt.datasets.synthetic import SyntheticDataset
from localopt.trees.theorem import tight_scores


class TightSettings(DatasetSettings):
    lengths: Lengths

    def open(self, folder: Path) -> Dataset:
        return SyntheticDataset(
            n_sentences=len(self.lengths),
            identity=self.model_dump(),
            lengths=self.lengths,
            recipe_for_seed=lambda seed: _tight_sentence,
        )


def _tight_sentence(position: int, n_words: int) -> Scored:
    return tight_scores(n_words), None
