"""A dataset that has been opened: its files with their digests, and what its results depend on.

Opening parses no input. If a trial has work to do, its dataset is checked, which gives a `CheckedInput`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pydantic import Field, field_validator, model_validator

from localopt.config.settings import DatasetSettings, FilePath, Positive
from localopt.datasets.arcs import ScoreFormat, check_log_scores
from localopt.datasets.checked import CheckedInput, Model, Source
from localopt.datasets.conll import Treebank
from localopt.datasets.extra_arrays import ExtraArray, check_array, with_array
from localopt.datasets.inputs import Inputs
from localopt.datasets.matching import MatchBy
from localopt.datasets.score_files import Catalog, ScoreFiles
from localopt.datasets.sentence import Sentence
from localopt.datasets.user_function import FunctionSource, UserFunction, split_reference
from localopt.errors import naming
from localopt.files.inputs import InputFile
from localopt.trees.problem import ARCS
from localopt.trees.scoring_function import DEFAULT_BATCH_SIZE

EXTENDING_KEYS = {"tree_scorer", "batch_size", "tolerance", "arrays", "match"}


class ReadFiles(NamedTuple):
    """What reading some datasets' files through has given."""

    catalogs: Mapping[ScoreFiles, Catalog]
    treebanks: Mapping[InputFile, Treebank]
    are_trusted: bool
    """Whether a finished run has accepted them. Doubts that later releases raise are then not raised."""


class Arcs(ABC):
    """Where a dataset's sentences and their arcs come from. Each kind of dataset has its own.

    Trials whose `Arcs` are equal share one check. Its identities are made of contents and settings, never of
    names or paths, and they leave out defaults.
    """

    name = "the dataset"
    """For messages."""
    has_text = has_gold = False
    gold_identity: object = None
    """What the gold trees and words depend on, beyond the scores."""
    part_names: tuple[str, ...] = ()
    """The second-order parts that it makes itself."""
    score_files: Mapping[ScoreFiles, ScoreFormat] = {}
    """The score files that it reads, with what the user has stated of their numbers."""
    treebanks: Sequence[InputFile] = ()

    @abstractmethod
    def reading_identity(self) -> object:
        """Give what the sentences' ids, lengths, text and faults depend on."""

    @abstractmethod
    def scores_identity(self, seed: int, root_bias: float) -> object:
        """Give what the arcs and the parts depend on."""

    @abstractmethod
    def check(self, files: ReadFiles) -> CheckedInput:
        """Raise InputError for a fault of the input, or for a doubt that only the user can settle."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """The arcs of one input, with whatever is added to them: a bias, extra arrays, and a user's function."""

    arcs: Arcs
    root_bias: float = 0.0
    arrays: Sequence[ExtraArray] = ()
    function: UserFunction | None = None
    match_by: MatchBy = "auto"

    @property
    def files(self) -> list[InputFile]:
        of_arcs = [file for files in self.arcs.score_files for file in files.files]
        of_arrays = [file for array in self.arrays for file in array.input_files]
        return [*of_arcs, *self.arcs.treebanks, *of_arrays, *([self.function.file] if self.function else [])]

    @property
    def array_names(self) -> tuple[str, ...]:
        """The arrays beside the arcs that its sentences' scores depend on."""
        return (*self.arcs.part_names, *(array.name for array in self.arrays if array.affects_scores))

    @property
    def gold_identity(self) -> object:
        relations = self._arrays_identity(affects_scores=False)
        return (self.arcs.gold_identity, relations) if relations else self.arcs.gold_identity

    def reading_identity(self) -> object:
        if not self.arrays and not self.function:
            return self.arcs.reading_identity()
        return self.arcs.reading_identity(), self._arrays_identity(True), self._arrays_identity(False)

    def scores_identity(self, seed: int) -> object:
        of_arcs, of_arrays = self.arcs.scores_identity(seed, self.root_bias), self._arrays_identity(True)
        # A user's function sees the sentences' ids and words, so its scores depend on those too.
        of_function = self.function and (self.function.identity, self.arcs.reading_identity())
        return (of_arcs, of_arrays, of_function) if of_arrays or of_function else of_arcs

    def _arrays_identity(self, affects_scores: bool) -> object:
        arrays = [array for array in self.arrays if array.affects_scores == affects_scores]
        return arrays and (
            {array.name: (array.files.identity, array.identity) for array in arrays},
            self.match_by,
        )

    def check(self, arcs: CheckedInput, files: ReadFiles) -> CheckedInput:
        """Check what the dataset adds to its arcs, given those as `Arcs.check` gave them."""
        part_names = [*self.arcs.part_names, *(array.name for array in self.arrays if array.is_a_model_part)]
        if part_names or self.function:
            with naming(self.arcs.name):
                check_log_scores(arcs.score_format)
        checked = (
            replace(arcs, sources=(*arcs.sources, _RootBias(self.root_bias))) if self.root_bias else arcs
        )
        own_files = {file.path for of_arcs in self.arcs.score_files for file in of_arcs.files}
        for array in self.arrays:
            catalog = files.catalogs[array.files]
            numbers, by_position = array.match(arcs, self.arcs.name, catalog, self.match_by)
            if not files.are_trusted:
                check_array(array, arcs, catalog, numbers)
                # Arrays that lie in the arcs' own files are in the arcs' order.
                if (
                    by_position
                    and self.match_by == "auto"
                    and not own_files >= {f.path for f in catalog.files}
                ):
                    array.check_order(arcs, self.arcs.name, catalog)
            checked = with_array(checked, array, catalog, numbers)
        if self.function:
            checked = replace(checked, sources=(*checked.sources, FunctionSource(self.function, part_names)))
        return checked


@dataclass(frozen=True)
class _RootBias(Source):
    bias: float

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        for sentence in sentences:
            if ARCS in sentence.arrays:
                sentence.arcs[0] += self.bias


class Kind(DatasetSettings, ABC):
    """The settings of one kind of dataset."""

    @abstractmethod
    def open(self, inputs: Inputs) -> Dataset:
        """Take the digests of the files, and parse none of the scores or treebanks."""


class ExtensibleKind(Kind):
    """The settings with which a kind of dataset takes extra arrays and a function."""

    tree_scorer: FilePath | None = None
    batch_size: Positive = DEFAULT_BATCH_SIZE
    tolerance: float | None = Field(default=None, ge=0)
    arrays: dict[str, FilePath] = Field(default_factory=dict)
    match: MatchBy = "auto"

    @field_validator("tree_scorer")
    @classmethod
    def _check_reference(cls, reference: str | None) -> str | None:
        if reference:
            split_reference(reference)
        return reference

    @model_validator(mode="after")
    def _check_names(self) -> "ExtensibleKind":
        is_free = self.tree_scorer and not self.has_parts
        for name in self.arrays:
            if name == ARCS or (name in ("siblings", "grandparents") and not is_free):
                raise ValueError(f"arrays.{name}: the built-in models use that name, under a key of its own")
        return self

    @property
    def has_parts(self) -> bool:
        """Whether its own settings give it second-order parts."""
        return False

    def dataset(
        self, inputs: Inputs, arcs: Arcs, root_bias: float = 0.0, own_arrays: Sequence[ExtraArray] = ()
    ) -> Dataset:
        """Add what these settings name to a kind's arcs, and to the arrays that have keys of their own."""
        arrays = [*own_arrays, *(ExtraArray(inputs, name, pattern) for name, pattern in self.arrays.items())]
        function = None
        if self.tree_scorer:
            function = UserFunction.named(self.tree_scorer, self.batch_size, self.tolerance, inputs)
        return Dataset(arcs, root_bias, arrays, function, self.match)
