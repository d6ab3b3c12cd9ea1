"""An input that has been read through and checked, and the chunks into which it is cut for tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.checks import CHECK
from localopt.datasets.conll import Block
from localopt.datasets.sentence import Sentence

Model = dict[str, np.ndarray]

UNKNOWN_LENGTH = -1


class Source(ABC):
    """Where one part of some sentences comes from, such as their gold trees or their arcs."""

    def take(self, indices: np.ndarray) -> "Source":
        """Give the source of only some of its sentences, with nothing of the others, to send to a worker."""
        return self

    @abstractmethod
    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        """Give each of its sentences this part, or fail the sentence.

        Raises:
            UnseenInput: If this process does not see the files that are needed.
        """


@dataclass(frozen=True)
class Chunk:
    """Some sentences of one input, before they are read."""

    positions: np.ndarray
    ids: list[str]
    sources: tuple[Source, ...]
    seed: int

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> "Chunk":
        sources = tuple(source.take(np.arange(len(self))[part]) for source in self.sources)
        return Chunk(self.positions[part], self.ids[part], sources, self.seed)

    def sentences(self, model: Model | None = None) -> list[Sentence]:
        """Read the sentences. Those that need a trained model get no scores without it."""
        sentences = list(map(Sentence, self.positions.tolist(), self.ids))
        for source in self.sources:
            source.fill(sentences, self.seed, model)
        return sentences

    def read_here(self, model: Model | None) -> "Chunk":
        """Give a chunk that holds the sentences themselves, for a worker that does not see the files."""
        return Chunk(self.positions, self.ids, (_AlreadyRead(self.sentences(model)),), self.seed)


@dataclass(frozen=True)
class _AlreadyRead(Source):
    sentences: list[Sentence]

    def take(self, indices: np.ndarray) -> Source:
        return _AlreadyRead([self.sentences[index] for index in indices.tolist()])

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        for sentence, read in zip(sentences, self.sentences, strict=True):
            vars(sentence).update(vars(read))


class Training(NamedTuple):
    """A model that an input needs before it has scores."""

    identity: dict[str, Any]
    """Everything that the model depends on, but the seed."""
    fit: Callable[[int], Model]
    """Trains it under a seed. It carries the training data to a worker, and reports its progress."""


@dataclass(frozen=True, eq=False)
class CheckedInput:
    """All that checking has shown of one input. Only this can be cut into chunks."""

    lengths: np.ndarray
    """Each sentence's words, or UNKNOWN_LENGTH if its scores are no matrix. Index it through `flat`."""
    sources: tuple[Source, ...]
    ids: pa.Array | None = None
    """The sentences' ids in the tables, or None if those are their positions."""
    given_ids: pa.Array | None = None
    """The ids as the score files have them, with null where they have none."""
    score_format: ScoreFormat = field(default=ScoreFormat("head-dependent", "log"))
    checks: np.ndarray = field(default_factory=lambda: np.zeros(0, CHECK))
    """What each matrix of a score file has shown."""
    warnings: Sequence[str] = ()
    training: Training | None = None
    unmatched_gold: Sequence[tuple[Block, int | None]] = ()
    """The treebank's other sentences, each with the position of the one that it repeats, or else None."""
    n_cubes: int = 0
    """How many arrays of second-order parts its sources make for each sentence."""
    extra_bytes: np.ndarray | None = None
    """For each sentence, the size of the arrays that it gets from other files."""

    def __len__(self) -> int:
        return self.lengths.size

    def ids_at(self, positions: np.ndarray | Sequence[int]) -> list[str]:
        return list(map(str, positions)) if self.ids is None else self.ids.take(positions).to_pylist()

    def id_at(self, position: int) -> str:
        return self.ids_at([position])[0]

    def all_ids(self) -> list[str]:
        return self.ids_at(np.arange(len(self)))

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        """Give roughly the bytes that each of these sentences takes once it is read."""
        size = self.lengths.flat[positions] + 1.0
        from_files = 0 if self.extra_bytes is None else self.extra_bytes[positions]
        return np.asarray(8 * size**2 * (1 + self.n_cubes * size) + from_files)

    def chunk(self, positions: np.ndarray, seed: int) -> Chunk:
        sources = tuple(source.take(positions) for source in self.sources)
        return Chunk(positions, self.ids_at(positions), sources, seed)
