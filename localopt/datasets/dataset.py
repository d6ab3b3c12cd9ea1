"""This module defines a dataset: its files and their hashes, and the settings that its results depend on.

Creating a dataset parses no scores or treebanks. They are parsed and checked only if some result still has to
be computed from them.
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
"""The config keys with which a dataset adds extra arrays or a user's scoring function to its arc scores."""


class ReadFiles(NamedTuple):
    """The score files and treebanks of some datasets, after they have been read and parsed."""

    catalogs: Mapping[ScoreFiles, Catalog]
    treebanks: Mapping[InputFile, Treebank]
    are_trusted: bool
    """Whether to skip the checks for likely user mistakes, because a finished run has already used the files.

    Otherwise, a check added in a later release of localopt could reject the inputs of an earlier run.
    """


class Arcs(ABC):
    """The base class for the origin of a dataset's arc scores, such as score files or a random generator.

    Each kind of dataset has its own subclass. Instances that compare equal are validated only once per run.

    Members named `..._identity` are cache keys, which decide whether an earlier run's results can be reused.
    A key depends on file contents and non-default settings, never on the dataset's name or location.
    """

    name = "the dataset"
    """What error messages call this dataset."""
    has_text = has_gold = False
    gold_identity: object = None
    """A cache key that identifies the dataset's gold trees and words.

    Cached results that use them, such as UAS, are recomputed when this key changes. They are also recomputed
    when the arc scores change, so this key may omit whatever determines those scores.
    """
    part_names: tuple[str, ...] = ()
    """The names of the second-order arrays, such as "siblings", that this dataset computes itself."""
    score_files: Mapping[ScoreFiles, ScoreFormat] = {}
    """The score files that the dataset reads, each with the user's settings for reading its matrices."""
    treebanks: Sequence[InputFile] = ()

    @abstractmethod
    def reading_identity(self) -> object:
        """Return a cache key for the sentences' ids, lengths and text, and for any errors in reading them."""

    @abstractmethod
    def scores_identity(self, seed: int, root_bias: float) -> object:
        """Return a cache key that changes whenever the arc scores or the second-order scores change."""

    @abstractmethod
    def check(self, files: ReadFiles) -> CheckedInput:
        """Validate the parsed files, and return an object from which Dask tasks can load the sentences.

        Raises InputError if the data is faulty, or if it is ambiguous and only the user can say what is
        meant.
        """


@dataclass(frozen=True, eq=False)
class Dataset:
    """A set of sentences to analyse, with everything that is needed to score their trees.

    It always has arc scores. It may also have a constant that is added to the root's arcs, other arrays such
    as sibling scores, and a user's function that scores whole trees.
    """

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
        """The names of the arrays, other than the arc scores, on which the scores of trees depend."""
        return (*self.arcs.part_names, *(array.name for array in self.arrays if array.affects_scores))

    @property
    def gold_identity(self) -> object:
        """A cache key that changes if the gold trees, the words or the predicted relations change."""
        relations = self._arrays_identity(affects_scores=False)
        return (self.arcs.gold_identity, relations) if relations else self.arcs.gold_identity

    def reading_identity(self) -> object:
        """Return a cache key for the sentences' ids, lengths and text, and for any errors in reading them."""
        if not self.arrays and not self.function:
            return self.arcs.reading_identity()
        return self.arcs.reading_identity(), self._arrays_identity(True), self._arrays_identity(False)

    def scores_identity(self, seed: int) -> object:
        """Return a cache key that changes whenever the score of any tree of any sentence would change."""
        of_arcs, of_arrays = self.arcs.scores_identity(seed, self.root_bias), self._arrays_identity(True)
        # A user's function sees the sentences' ids and words, so its scores depend on those too.
        of_function = self.function and (self.function.identity, self.arcs.reading_identity())
        return (of_arcs, of_arrays, of_function) if of_arrays or of_function else of_arcs

    def _arrays_identity(self, affects_scores: bool) -> object:
        """Return a cache key for some of the arrays that the sentences have besides their arc scores.

        If `affects_scores` is true, the key covers the arrays on which a tree's score depends, such as
        sibling scores. Otherwise it covers the rest, such as predicted relations.
        """
        arrays = [array for array in self.arrays if array.affects_scores == affects_scores]
        return arrays and (
            {array.name: (array.files.identity, array.identity) for array in arrays},
            self.match_by,
        )

    def check(self, arcs: CheckedInput, files: ReadFiles) -> CheckedInput:
        """Validate this dataset's additions to the arc scores, such as sibling scores, and attach them.

        The other possible additions are a constant on the root's arcs, and a user's function that scores
        trees. `arcs` is the already validated dataset with arc scores only, and `files` holds the parsed
        input files.

        Returns a copy of `arcs` with the additions. Raises InputError if one does not fit the arc scores.
        """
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
    """A step in reading sentences that adds a constant to the score of every arc from the root."""

    bias: float

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        for sentence in sentences:
            if ARCS in sentence.arrays:
                sentence.arcs[0] += self.bias


class Kind(DatasetSettings, ABC):
    """The base class for the config settings of a kind of dataset, such as "scores" or "treebank"."""

    @abstractmethod
    def open(self, inputs: Inputs) -> Dataset:
        """Return the dataset that these settings describe, with its files hashed but not yet parsed."""


class ExtensibleKind(Kind):
    """The base class for the config settings of datasets in which users can plug in their own scoring model.

    The setting `tree_scorer` names a user's Python function that scores whole trees. The setting `arrays`
    names files of per-sentence arrays that are passed to that function.
    """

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
                raise ValueError(
                    f"arrays.{name}: the built-in models use that name, and read that array from a setting "
                    "of its own, not from `arrays`"
                )
        return self

    @property
    def has_parts(self) -> bool:
        """Whether the dataset has sibling or grandparent scores for localopt's built-in second-order model.

        Arrays that are only passed on to a user's own scoring function do not count.
        """
        return False

    def dataset(
        self, inputs: Inputs, arcs: Arcs, root_bias: float = 0.0, own_arrays: Sequence[ExtraArray] = ()
    ) -> Dataset:
        """Build a Dataset from the arc scores `arcs`, plus any arrays and scoring function in the config.

        `inputs` finds the files that the config names. `root_bias` is added to every arc from the root.
        `own_arrays` lists further arrays to include, such as sibling scores.
        """
        arrays = [*own_arrays, *(ExtraArray(inputs, name, pattern) for name, pattern in self.arrays.items())]
        function = None
        if self.tree_scorer:
            function = UserFunction.named(self.tree_scorer, self.batch_size, self.tolerance, inputs)
        return Dataset(arcs, root_bias, arrays, function, self.match)
