"""What every kind of dataset provides.

A dataset is opened with the digests of its files. If there is work to do, it lists its sentences, and cuts
them into chunks. A worker turns a chunk into sentences.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from localopt.config.settings import DatasetSettings
from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.inputs import FileWork, Inputs
from localopt.datasets.sentence import Sentence
from localopt.files.inputs import InputFile
from localopt.trees.rules import Rules

Model = dict[str, np.ndarray]
Decode = Callable[[np.ndarray, list[Any], Model | None], list[Sentence]]

CHUNK_BYTES = 8 * 2**20
"""The most bytes that a task should carry, since the client holds those of every task in flight."""
CHUNK_BYTES_IN_PLACE = 32 * 2**20
"""The most that a task should read from files. For a worker that does not see them, it is divided."""


@dataclass(frozen=True)
class Chunk(ABC):
    """Some sentences, not yet decoded."""

    positions: np.ndarray
    weight: int
    """Roughly the bytes of one sentence."""
    one_at_a_time: bool = field(default=False, kw_only=True)
    """Whether a decoded sentence may be so much larger than that, that only one should be held."""

    def __len__(self) -> int:
        return len(self.positions)

    @abstractmethod
    def take(self, places: Sequence[int]) -> "Chunk":
        """A chunk of some of these sentences."""

    @abstractmethod
    def sentences(self, model: Model | None = None) -> list[Sentence]: ...

    def cut_by_size(self, sizes: np.ndarray) -> Iterator[tuple["Chunk", int]]:
        """Chunks of about CHUNK_BYTES_IN_PLACE at most, each with its weight, given each sentence's bytes."""
        shares = (np.cumsum(sizes) - sizes) // CHUNK_BYTES_IN_PLACE
        for places in np.split(np.arange(len(self)), np.flatnonzero(np.diff(shares)) + 1):
            yield self.take(places.tolist()), int(sizes[places].mean())


@dataclass(frozen=True)
class HeldChunk(Chunk):
    """A chunk that needs no file."""

    records: list[Any]
    """One for each position, or none at all if the positions say everything."""
    decode: Decode

    def take(self, places: Sequence[int]) -> Chunk:
        records = [self.records[place] for place in places] if self.records else []
        return replace(self, positions=self.positions[places], records=records)

    def sentences(self, model: Model | None = None) -> list[Sentence]:
        return self.decode(self.positions, self.records, model)


class Training(NamedTuple):
    """A model that a dataset needs before it has scores."""

    identity: dict[str, Any]
    """Everything that the model depends on."""
    fit: Callable[[], Model]
    """For a worker to call. It carries the training data, and reports its progress."""
    check: Callable[[], object]
    """Raises what `fit` would raise for a fault in that data."""
    seconds: float
    """Roughly how long `fit` takes."""


class Dataset(ABC):
    """One input of a run.

    Its identities are made of contents and settings, never of names or paths. They leave out defaults.
    """

    files: Sequence[InputFile] = ()
    has_text = has_gold = False
    has_checks = False
    """Whether its sentences have checks, for `conclude`."""
    name = "the dataset"
    """For messages."""
    array_names: tuple[str, ...] = ()
    """The arrays that its sentences have beside their arcs."""
    has_function = False
    """Whether they have a user's own function of whole trees."""
    gold_identity: object = None
    """What the gold trees and words depend on, beyond the scores."""

    @property
    @abstractmethod
    def reading_identity(self) -> object:
        """What the sentences' ids, lengths, text and faults depend on."""

    @abstractmethod
    def scores_identity(self, seed: int) -> object:
        """What the arrays and the function depend on."""

    def listing_work(self) -> Sequence[FileWork]:
        """The work on files that `ids` needs, so that it can be done ahead and side by side."""
        return ()

    @abstractmethod
    def ids(self) -> Sequence[str]:
        """Each sentence's id. The first call lists the input, and makes the checks that are cheap."""

    @abstractmethod
    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        """The sentences at whose positions `wanted` is true. `size` says how many the next chunk may hold."""

    def given_ids(self) -> Sequence[str | None]:
        """The ids as the input itself has them, with None where it has none."""
        return list(self.ids())

    def score_format(self) -> ScoreFormat:
        """How its arcs are read."""
        return ScoreFormat("head-dependent", "log")

    def refuse_doubts(self) -> None:  # noqa: B027
        """Once it is listed, raise InputError for any doubt that only the user can settle."""

    def conclude(self, checks: np.ndarray, rules: Rules) -> list[str]:
        """The warnings, given a row of checks per sentence. A fault of a file raises InputError."""
        return []

    def training(self, seed: int) -> Training | None:
        return None


class Kind(DatasetSettings, ABC):
    """The settings of one kind of dataset."""

    def paths(self, inputs: Inputs) -> list[Path]:
        """The files that `open` needs the digests of."""
        return []

    @abstractmethod
    def open(self, inputs: Inputs) -> Dataset:
        """Take the digests of the files, and decode nothing."""


def in_chunks(
    records: Iterable[tuple[int, Any, int]],
    decode: Decode,
    size: Callable[[], int],
    one_at_a_time: bool = False,
) -> Iterator[Chunk]:
    """Gather records, each given with its position and its size in bytes."""
    positions, gathered, n_bytes, most = [], [], 0, size()
    for position, record, weight in records:
        positions.append(position)
        gathered.append(record)
        n_bytes += weight
        if len(gathered) >= most or n_bytes >= CHUNK_BYTES:
            yield HeldChunk(
                np.array(positions), n_bytes // len(gathered), gathered, decode, one_at_a_time=one_at_a_time
            )
            positions, gathered, n_bytes, most = [], [], 0, size()
    if gathered:
        yield HeldChunk(
            np.array(positions), n_bytes // len(gathered), gathered, decode, one_at_a_time=one_at_a_time
        )


def distinct_ids(ids: list[str]) -> list[str]:
    """A repeated id gets #2, #3 and so on, so that the tables can be joined on it."""
    taken = set(ids)
    if len(taken) == len(ids):
        return ids
    last_number: dict[str, int] = {}
    result = []
    for original in ids:
        name, number = original, last_number.get(original, 0) + 1
        if number > 1:
            while f"{original}#{number}" in taken:
                number += 1
            name = f"{original}#{number}"
            taken.add(name)
        last_number[original] = number
        result.append(name)
    return result
