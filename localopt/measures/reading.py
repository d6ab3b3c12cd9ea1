"""A sentence's id, length, text and annotation, and the reason if its scores cannot be used."""

import zlib
from collections.abc import Iterable, Sequence
from typing import ClassVar

from localopt.datasets.sentence import Sentence, without_subtype
from localopt.measures.base import FLAG, TEXT, WHOLE, Columns, Measure, Setup, Types

HEADS_CHECKSUM, RELATIONS_CHECKSUM = "gold_heads_checksum", "gold_relations_checksum"
"""They tell a comparison whether two trials have the same annotation of a sentence."""


class ReadingMeasure(Measure):
    """Unlike the others, it is keyed by the input as it is read, and also gets refused sentences."""

    name = "reading"
    version = 4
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
        gold = [None if sentence.gold is None else sentence.annotated for sentence in sentences]
        return {
            "sentence_id": [sentence.sentence_id for sentence in sentences],
            "n_words": [sentence.n_words for sentence in sentences],
            "refused": [sentence.error is not None for sentence in sentences],
            "error": [sentence.error for sentence in sentences],
            "text": [sentence.annotated and sentence.annotated.text for sentence in sentences],
            HEADS_CHECKSUM: [words and _checksum(map(str, words.heads)) for words in gold],
            # LAS ignores subtypes, so relations that differ only in those are the same annotation.
            RELATIONS_CHECKSUM: [
                words and _checksum(map(without_subtype, words.relations)) for words in gold
            ],
        }


def _checksum(cells: Iterable[str]) -> int:
    return zlib.crc32("\t".join(cells).encode(errors="replace"))
