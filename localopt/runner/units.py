"""The unit of work: one top-level branch of a sentence, or all of them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from localopt.datasets.base import Sentence, Stack

_WIDTH = len(Sentence._fields)


class Unit(NamedTuple):
    sentence: Sentence
    entry_word: int | None = None
    """None stands for all of the sentence's branches."""

    @property
    def stack_key(self) -> object:
        """Equal for sentences whose matrices can be stacked."""
        source = self.sentence.source
        assert source is not None
        return self.sentence.n_words, source if callable(source) else source[1] is None


class Units:
    """A task's units, in flat lists. Thousands of tuples would be slow to pickle and to garbage-collect."""

    def __init__(self, units: Iterable[Unit] = ()) -> None:
        self._fields: list[Any] = []
        self._entry_words: list[int | None] = []
        for unit in units:
            self.add(*unit)

    def add(self, sentence: Sentence, entry_word: int | None = None) -> None:
        self._fields += sentence
        self._entry_words.append(entry_word)

    def __len__(self) -> int:
        return len(self._entry_words)

    def __iter__(self) -> Iterator[Unit]:
        return map(Unit, map(Sentence, *map(self.column, Sentence._fields)), self._entry_words)

    def column(self, field: str) -> list[Any]:
        return self._fields[Sentence._fields.index(field) :: _WIDTH]

    def stacked(self) -> Stack:
        """The scores of units that share a `stack_key`."""
        sources = self.column("source")
        if callable(sources[0]):
            return sources[0](self.column("position"), self.column("n_words")[0])
        matrices, golds = zip(*sources, strict=True)
        return np.array(matrices), None if golds[0] is None else np.array(golds)
