"""What every kind of dataset provides.

A dataset is opened with the digests of its files. If there is work to do, it is checked, which reads it
through. It can then be cut into chunks, and a task turns a chunk into sentences.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from localopt.config.settings import DatasetSettings
from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.conll import Block
from localopt.datasets.inputs import FileCheck, Inputs
from localopt.datasets.sentence import Sentence
from localopt.files.inputs import InputFile
from localopt.trees.rules import Rules

Model = dict[str, np.ndarray]

Reader = Callable[[list[int], list[Any], Model | None], list[Sentence]]
"""Makes sentences from their positions, their sources and any trained model.

With none, they get no scores.
"""

UNKNOWN_LENGTH = -1


@dataclass(frozen=True)
class Chunk:
    """Some sentences of one input, before they are read."""

    positions: np.ndarray
    sources: list[Any]
    """For each sentence, whatever `reader` needs, such as its row in a file."""
    reader: Reader

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> "Chunk":
        return replace(self, positions=self.positions[part], sources=self.sources[part])

    def sentences(self, model: Model | None = None) -> list[Sentence]:
        """Raises UnseenInput in a process that does not see the chunk's files."""
        return self.reader(self.positions.tolist(), self.sources, model)

    def read_here(self, model: Model | None) -> "Chunk":
        """A chunk that holds the sentences themselves, for a worker that does not see the files."""
        return Chunk(self.positions, self.sentences(model), _already_read)


def _already_read(positions: list[int], sentences: list[Any], model: Model | None) -> list[Sentence]:
    return sentences


class Training(NamedTuple):
    """A model that a dataset needs before it has scores."""

    identity: dict[str, Any]
    """Everything that the model depends on."""
    fit: Callable[[], Model]
    """For a worker to call. It carries the training data, and reports its progress."""


class Dataset(ABC):
    """One input of a run.

    Its identities are made of contents and settings, never of names or paths. They leave out defaults.
    """

    files: Sequence[InputFile] = ()
    has_text = has_gold = False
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

    def file_checks(self) -> Sequence[FileCheck]:
        """The reading of files that the members below rest on, so that tasks can do it side by side."""
        return ()

    def check(self, rules: Rules) -> list[str]:
        """Raise InputError for a fault of the input, or for a doubt that only the user can settle.

        Returns:
            The warnings.
        """
        return []

    @abstractmethod
    def ids(self) -> Sequence[str]:
        """Each sentence's id."""

    def given_ids(self) -> Sequence[str | None]:
        """The ids as the input itself has them, with None where it has none."""
        return list(self.ids())

    def unmatched_gold(self) -> list[tuple[Block, int | None]]:
        """Return the treebank's sentences that are not among the dataset's own.

        Each comes with the position of the dataset's sentence that it repeats, or None if it has no scores.
        """
        return []

    @abstractmethod
    def lengths(self, positions: np.ndarray) -> np.ndarray:
        """The number of words of each of these sentences, or UNKNOWN_LENGTH if its scores are no matrix."""

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        """Roughly the bytes that each of these sentences takes once it is read."""
        size = self.lengths(positions).astype(float) + 1
        return 8 * size**2 * (1 + len(self.array_names) * size)

    def score_format(self) -> ScoreFormat:
        """How its arcs are read."""
        return ScoreFormat("head-dependent", "log")

    @abstractmethod
    def chunk(self, positions: np.ndarray, seed: int) -> Chunk: ...

    def training(self, seed: int) -> Training | None:
        return None


class Kind(DatasetSettings, ABC):
    """The settings of one kind of dataset."""

    def paths(self, inputs: Inputs) -> list[Path]:
        """The files that `open` needs the digests of."""
        return []

    @abstractmethod
    def open(self, inputs: Inputs) -> Dataset:
        """Take the digests of the files, and read nothing else of them."""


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
