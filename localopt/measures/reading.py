"""This module records the facts about each sentence that come straight from the input.

They are its id, length and text, checksums of its gold annotation, and an error message if its scores are
invalid.
"""

from collections.abc import Sequence
from typing import ClassVar

from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, TEXT, WHOLE, Columns, Measure, Setup, Types

HEADS_CHECKSUM, RELATIONS_CHECKSUM = "gold_heads_checksum", "gold_relations_checksum"
"""The names of the columns that hold checksums of a sentence's gold heads and gold relations.

A comparison uses them to tell whether two trials have the same annotation of a sentence.
"""


class ReadingMeasure(Measure):
    """The step that records what the input says about each sentence, such as its id, length and text.

    Unlike the other per-sentence computations, it also runs on sentences whose scores are invalid, and
    records the error. Its results depend only on the input and how that is read, not on the settings for
    counting or search.
    """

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
