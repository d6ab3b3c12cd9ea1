"""This module describes an input that has been validated, and splits its sentences among Dask tasks."""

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
"""The trained weights of the built-in parser, as arrays by name."""

UNKNOWN_LENGTH = -1


class Source(ABC):
    """An object that loads or generates one kind of data for sentences, such as gold trees or arc scores."""

    def take(self, indices: np.ndarray) -> "Source":
        """Return a copy that holds only the data of the sentences at `indices`, to be sent to a Dask worker.

        An object that holds no per-sentence data, such as a generator of random scores, returns itself.
        """
        return self

    @abstractmethod
    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        """Load or generate one kind of data, such as gold trees or arc scores, and set it on each sentence.

        A sentence whose data is unusable is marked with an error instead. `seed` is for generating random
        scores, and `model` is the weights of the built-in parser.

        Raises:
            UnseenInput: If this process cannot access the input files.
        """


@dataclass(frozen=True)
class Chunk:
    """A description of some sentences of one input, from which a task can read or generate them."""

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
        """Read or generate the sentences that this object describes, and return them.

        `model` is the trained weights of the built-in parser. If that parser is to score the sentences and
        `model` is None, they are returned without scores.
        """
        sentences = list(map(Sentence, self.positions.tolist(), self.ids))
        for source in self.sources:
            source.fill(sentences, self.seed, model)
        return sentences

    def read_here(self, model: Model | None) -> "Chunk":
        """Read this object's sentences in this process, and return a copy that carries them in memory.

        The copy can be sent to a worker that cannot see the input files.
        """
        return Chunk(self.positions, self.ids, (_AlreadyRead(self.sentences(model)),), self.seed)


@dataclass(frozen=True)
class _AlreadyRead(Source):
    """A source of sentences that were read in advance, for a worker that cannot see the input files."""

    sentences: list[Sentence]

    def take(self, indices: np.ndarray) -> Source:
        return _AlreadyRead([self.sentences[index] for index in indices.tolist()])

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        for sentence, read in zip(sentences, self.sentences, strict=True):
            vars(sentence).update(vars(read))


class Training(NamedTuple):
    """The description of a parser that must be trained before a dataset's sentences can be scored."""

    identity: dict[str, Any]
    """A cache key for the trained parser: everything that determines its weights, except the random seed."""
    fit: Callable[[int], Model]
    """A function that takes a random seed, trains the parser, and returns its weights.

    The function contains its own training data, so it can be sent to a Dask worker. It reports its progress
    as it trains.
    """


@dataclass(frozen=True, eq=False)
class CheckedInput:
    """A validated dataset: its sentences' ids and lengths, and where to load their scores and gold trees.

    Dask tasks load sentences only through this class, so they never see data that has not been validated.
    """

    lengths: np.ndarray
    """The number of words in each sentence, or UNKNOWN_LENGTH if the sentence's scores are not a matrix.

    For generated sentences, the array has a row for each distinct length, which saves memory. So look up a
    sentence as `lengths.flat[position]`.
    """
    sources: tuple[Source, ...]
    ids: pa.Array | None = None
    """The ids that the sentences have in the result tables, or None if their positions serve as ids."""
    given_ids: pa.Array | None = None
    """The sentences' ids as they stand in the score files, with null for a sentence that has none."""
    score_format: ScoreFormat = field(default=ScoreFormat("head-dependent", "log"))
    checks: np.ndarray = field(default_factory=lambda: np.zeros(0, CHECK))
    """The results of validating the score matrices, as a structured array with one record per sentence.

    A record says, for example, whether the matrix allows a tree. The array is empty if the scores do not come
    from files.
    """
    warnings: Sequence[str] = ()
    training: Training | None = None
    unmatched_gold: Sequence[tuple[Block, int | None]] = ()
    """The sentences of the gold treebank for which the parser's files have no scores.

    Each entry is (CoNLL lines, position). The position is normally None. But if the treebank has the sentence
    twice and the other copy has scores, it is that copy's position in the dataset.
    """
    n_cubes: int = 0
    """The number of second-order score arrays that localopt itself computes for each sentence.

    Each has (n+1)^3 entries for n words, so this number is needed to estimate memory use.
    """
    extra_bytes: np.ndarray | None = None
    """For each sentence, the bytes taken by its arrays other than the arc scores, such as sibling scores.

    Only arrays that are read from files count. The field is None if there are no such arrays.
    """

    def __len__(self) -> int:
        return self.lengths.size

    def ids_at(self, positions: np.ndarray | Sequence[int]) -> list[str]:
        return list(map(str, positions)) if self.ids is None else self.ids.take(positions).to_pylist()

    def id_at(self, position: int) -> str:
        return self.ids_at([position])[0]

    def all_ids(self) -> list[str]:
        return self.ids_at(np.arange(len(self)))

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        """Return roughly how many bytes each sentence at `positions` takes in memory once it is read."""
        size = self.lengths.flat[positions] + 1.0
        from_files = 0 if self.extra_bytes is None else self.extra_bytes[positions]
        return np.asarray(8 * size**2 * (1 + self.n_cubes * size) + from_files)

    def chunk(self, positions: np.ndarray, seed: int) -> Chunk:
        """Return a small object with which a Dask task can read or generate the sentences at `positions`."""
        sources = tuple(source.take(positions) for source in self.sources)
        return Chunk(positions, self.ids_at(positions), sources, seed)
