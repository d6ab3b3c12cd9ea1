"""The settings with which a kind of dataset takes further arrays and a function of whole trees."""

from abc import abstractmethod
from pathlib import Path

from pydantic import Field, field_validator, model_validator

from localopt.config.settings import FilePath, Positive
from localopt.datasets.base import Dataset, Kind
from localopt.datasets.catalog import find_score_files
from localopt.datasets.further import ExtendedDataset, PartSettings
from localopt.datasets.inputs import Inputs
from localopt.datasets.matching import MatchBy
from localopt.datasets.user_function import UserFunction, split_reference
from localopt.files.inputs import locate
from localopt.trees.problem import ARCS
from localopt.trees.scoring_function import DEFAULT_BATCH_SIZE, DEFAULT_TOLERANCE
from localopt.trees.second_order.parts import KINDS

EXTENDING_KEYS = {"tree_scorer", "batch_size", "tolerance", "arrays", "match"}


class ExtensibleKind(Kind):
    tree_scorer: FilePath | None = None
    batch_size: Positive = DEFAULT_BATCH_SIZE
    tolerance: float = Field(default=DEFAULT_TOLERANCE, ge=0)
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
        taken = [ARCS] if self.tree_scorer and not self.has_parts else [ARCS, *KINDS]
        for name in self.arrays:
            if name in taken:
                raise ValueError(f"arrays.{name}: the built-in models use that name, under a key of its own")
        return self

    @property
    def has_parts(self) -> bool:
        """Whether its own settings give it second-order parts."""
        return False

    @property
    def part_patterns(self) -> dict[str, str]:
        """By kind, the paths of those that come from files."""
        return {}

    @property
    def part_settings(self) -> PartSettings:
        return PartSettings()

    def own_paths(self, inputs: Inputs) -> list[Path]:
        """The files that `open_arcs` needs the digests of."""
        return []

    @abstractmethod
    def open_arcs(self, inputs: Inputs) -> Dataset:
        """The dataset without what these settings add."""

    def paths(self, inputs: Inputs) -> list[Path]:
        patterns = (self.part_patterns | self.arrays).values()
        paths = [
            *self.own_paths(inputs),
            *(path for own in patterns for path in find_score_files(inputs, own)[0]),
        ]
        if self.tree_scorer:
            paths.append(locate(inputs.folder, split_reference(self.tree_scorer)[0]))
        return paths

    def open(self, inputs: Inputs) -> Dataset:
        dataset, patterns = self.open_arcs(inputs), self.part_patterns | self.arrays
        if not (patterns or self.tree_scorer):
            return dataset
        function = None
        if self.tree_scorer:
            function = UserFunction.named(self.tree_scorer, self.batch_size, self.tolerance, inputs)
        return ExtendedDataset(dataset, inputs, patterns, function, self.match, self.part_settings)
