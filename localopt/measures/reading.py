"""A sentence's id, length, text and annotation, and the reason if its scores cannot be used."""

from collections.abc import Sequence
from typing import ClassVar

from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, TEXT, WHOLE, Columns, Measure, Setup, Types

HEADS_CHECKSUM, RELATIONS_CHECKSUM = "gold_heads_checksum", "gold_relations_checksum"
"""They tell a comparison whether two trials have the same annotation of a sentence."""


class ReadingMeasure(Measure):
    """Unlike the others, it is keyed by the input as it is read, and also gets refused sentences."""

    name = "reading"
    version = 5
    columns: ClassVar[Types] = {"error": TEXT, "text": TEXT}
    gold_columns: ClassVar[Types] = {HEADS_CHECKSUM: WHOLE, RELATIONS_CHECKSUM: WHOLE}
    index_columns = ("n_words", "refused")

    @property
    def stored(self) -> Types:
        return {
            "sentence_id": TEXT,
            "n_words": WHOLE,
            "refused": FLAG,
            **self.columns,
            **self.gold_columns,
        }

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        return {
            "sentence_id": [sentence.sentence_id for sentence in sentences],
            "n_words": [sentence.n_words for sentence in sentences],
            "refused": [sentence.error is not None for sentence in sentences],
            "error": [sentence.error for sentence in sentences],
            "text": [sentence.text for sentence in sentences],
            HEADS_CHECKSUM: [sentence.checksums[0] for sentence in sentences],
            RELATIONS_CHECKSUM: [sentence.checksums[1] for sentence in sentences],
        }
