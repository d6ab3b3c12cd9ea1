"""What every kind of dataset provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from localopt.datasets.files import InputFile
from localopt.trees.matrix import MAX_WORDS


class Settings(BaseModel):
    """A table of the config."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def _without_repeats(lengths: list[int]) -> list[int]:
    if len(set(lengths)) < len(lengths):
        raise ValueError("each length may be listed only once")
    return lengths


def _int_if_whole(value: Any) -> Any:
    """People write a budget as 3e6."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_int_if_whole)]
Positive = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_int_if_whole)]
Lengths = Annotated[
    list[Annotated[int, Field(ge=1, le=100 * MAX_WORDS)]],
    Field(min_length=1),
    AfterValidator(_without_repeats),
]
FilePath = Annotated[str, Field(min_length=1)]

Scored = tuple[np.ndarray, np.ndarray | None]
"""A matrix as `as_matrix` returns it, and the gold tree if there is one."""
Stack = tuple[np.ndarray, np.ndarray | None]
"""The same for several sentences of one length, along a first axis."""
Recipe = Callable[[Sequence[int], int], Stack]
"""Makes synthetic sentences from their positions and their length, so that no matrix need travel."""
Model = dict[str, np.ndarray]


class Sentence(NamedTuple):
    position: int
    sentence_id: str
    n_words: int | None
    source: Scored | Recipe | None
    """None if the sentence cannot be counted, and then `error` says why."""
    text: str | None = None
    error: str | None = None

    def scored(self) -> Scored:
        assert self.source is not None and self.n_words is not None
        if not callable(self.source):
            return self.source
        matrices, golds = self.source([self.position], self.n_words)
        return matrices[0], None if golds is None else golds[0]


class Training(NamedTuple):
    """A model that a dataset needs before it has scores."""

    identity: dict[str, Any]
    """Everything that the model depends on."""
    job: Callable[[], Callable[[], Model]]
    """Reads the training data, and returns what a worker must call, since workers cannot see the files."""


@dataclass(kw_only=True)
class Dataset(ABC):
    """An input that has been read through once and found sound."""

    n_sentences: int
    identity: dict[str, Any]
    """Everything that the sentences depend on, but for the seed. Contents, never names or paths."""
    files: list[InputFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    has_text: bool = False
    has_gold: bool = False

    def training(self, seed: int) -> Training | None:
        return None

    @abstractmethod
    def sentences(self, seed: int, model: Model | None) -> Iterator[Sentence]:
        """The sentences in order. `model` is what `training` gave, or None if that failed."""


class DatasetSettings(Settings, ABC):
    """One `[datasets.NAME]` table."""

    kind: str

    @abstractmethod
    def open(self, folder: Path) -> Dataset:
        """Check the input, whose relative paths start from `folder`."""
