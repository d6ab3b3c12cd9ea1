"""A sentence's id, length and text, and the reason if its scores cannot be used."""

from collections.abc import Sequence
from typing import ClassVar

from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, TEXT, WHOLE, Columns, Measure, Setup, Types


class ReadingMeasure(Measure):
    """Unlike the others, it is keyed by the input as it is read, and also gets refused sentences."""

    name = "reading"
    version = 3
    columns: ClassVar[Types] = {"error": TEXT, "text": TEXT}
    index_columns = ("n_words", "refused")

    @property
    def stored(self) -> Types:
        return {
            "sentence_id": TEXT,
            "n_words": WHOLE,
            "refused": FLAG,
            **self.columns,
        }

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        return {
            "sentence_id": [sentence.sentence_id for sentence in sentences],
            "n_words": [sentence.n_words for sentence in sentences],
            "refused": [sentence.error is not None for sentence in sentences],
            "error": [sentence.error for sentence in sentences],
            "text": [sentence.annotated and sentence.annotated.text for sentence in sentences],
        }
