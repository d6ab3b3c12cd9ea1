"""What any dataset may have beside its arcs: files of extra arrays, and a function of whole trees."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, field_validator, model_validator

from localopt.config.settings import FilePath, Positive
from localopt.datasets.arcs import ScoreFormat, check_log_scores
from localopt.datasets.base import Chunk, Dataset, Kind, Model, Reader, Training
from localopt.datasets.conll import Block
from localopt.datasets.conversion import ENTRIES, PADDED, UNUSABLE, read_records
from localopt.datasets.formats.records import ArraySpec, Entries, Record, extra_array
from localopt.datasets.inputs import FileCheck, Inputs
from localopt.datasets.matching import ABSENT, IdList, MatchBy, lengths_show_the_order, match, unsure_order
from localopt.datasets.score_files import Catalog, ScoreFiles, find_score_files
from localopt.datasets.sentence import Sentence
from localopt.datasets.user_function import UserFunction, split_reference
from localopt.errors import BadSentence, InputError, naming
from localopt.files.inputs import locate
from localopt.trees.problem import ARCS
from localopt.trees.problems import axes_of, declared_arrays
from localopt.trees.rules import Rules
from localopt.trees.scoring_function import DEFAULT_BATCH_SIZE

EXTENDING_KEYS = {"tree_scorer", "batch_size", "tolerance", "arrays", "match"}

Preparation = Callable[[Sentence, Record], None]
"""Gives a sentence its array, from the record that its file has. It may raise BadSentence."""


class ExtraArray:
    """A named array that a file holds for each sentence. As it is, the sentence gets it unchanged."""

    is_a_model_part = False
    """Whether a built-in model adds it to the arcs, also beside a user's function."""
    affects_scores = True

    def __init__(self, name: str, pattern: str) -> None:
        self.name, self.pattern = name, pattern
        self.spec = ArraySpec(name, axes_of(name), declared_arrays())

    @property
    def identity(self) -> object:
        """The settings that `preparation` depends on."""
        return None

    def preparation(self, catalog: Catalog, arcs: ScoreFormat) -> Preparation:
        """Raises InputError if the settings do not say what the file's numbers mean."""
        return functools.partial(attach, self.spec, np.asarray)

    def check(self, dataset: Dataset, catalog: Catalog, numbers: np.ndarray) -> None:
        """Raise InputError if the arrays do not fit the dataset. `numbers` has each sentence's record."""


def attach(
    spec: ArraySpec, convert: Callable[[np.ndarray], np.ndarray], sentence: Sentence, record: Record
) -> None:
    sentence.arrays[spec.name] = convert(extra_array(spec, record, sentence.n_words or 0))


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

    def extra_arrays(self) -> list[ExtraArray]:
        return [ExtraArray(name, pattern) for name, pattern in self.arrays.items()]

    def opened_arrays(self, inputs: Inputs) -> list[ExtraArray]:
        """The same, with whatever else they need from files."""
        return self.extra_arrays()

    def paths_of_arcs(self, inputs: Inputs) -> list[Path]:
        """The files that `open_arcs` needs the digests of."""
        return []

    @abstractmethod
    def open_arcs(self, inputs: Inputs) -> Dataset:
        """The dataset without what these settings add."""

    def paths(self, inputs: Inputs) -> list[Path]:
        paths = self.paths_of_arcs(inputs)
        for array in self.extra_arrays():
            paths += find_score_files(inputs, array.pattern)[0]
        if self.tree_scorer:
            paths.append(locate(inputs.folder, split_reference(self.tree_scorer)[0]))
        return paths

    def open(self, inputs: Inputs) -> Dataset:
        dataset, arrays, function = self.open_arcs(inputs), self.opened_arrays(inputs), None
        if self.tree_scorer:
            function = UserFunction.named(self.tree_scorer, self.batch_size, self.tolerance, inputs)
        return (
            ExtendedDataset(dataset, inputs, arrays, function, self.match) if arrays or function else dataset
        )


class _MatchedArray(NamedTuple):
    """The files of one extra array, matched to the sentences."""

    array: ExtraArray
    catalog: Catalog
    numbers: np.ndarray
    """For each position, the number of its record in the catalog, or ABSENT if a long table has no row."""
    by_position: bool
    prepare: Preparation


class ExtendedDataset(Dataset):
    """Another dataset, with extra arrays from files, a function of whole trees, or both."""

    def __init__(
        self,
        base: Dataset,
        inputs: Inputs,
        arrays: Sequence[ExtraArray],
        function: UserFunction | None,
        match_by: MatchBy,
    ) -> None:
        self._base, self._function, self._match_by = base, function, match_by
        self._files = {array: ScoreFiles.of(inputs, array.pattern, array.spec, None) for array in arrays}
        self._part_names = [*base.array_names, *(array.name for array in arrays if array.is_a_model_part)]
        self.files = [*base.files, *(file for files in self._files.values() for file in files.files)]
        self.files += [inputs.file(function.path)] if function else []
        self.name, self.has_text = base.name, base.has_text
        self.has_gold, self.gold_identity = base.has_gold, base.gold_identity
        if not all(array.affects_scores for array in arrays):
            self.gold_identity = base.gold_identity, self._arrays_identity(affects_scores=False)
        self.array_names = (*base.array_names, *(array.name for array in arrays if array.affects_scores))
        self.has_function = function is not None

    def _arrays_identity(self, affects_scores: bool) -> object:
        files = {
            array.name: (files.identity(), array.identity)
            for array, files in self._files.items()
            if array.affects_scores == affects_scores
        }
        return files, self._match_by

    @property
    def reading_identity(self) -> object:
        return self._base.reading_identity, self._arrays_identity(True), self._arrays_identity(False)

    def scores_identity(self, seed: int) -> object:
        if not self._function and self.array_names == self._base.array_names:
            return self._base.scores_identity(seed)
        # A user's function sees the sentences' ids and words, so its scores depend on those too.
        function = self._function and (self._function.identity, self._base.reading_identity)
        return self._base.scores_identity(seed), self._arrays_identity(True), function

    def file_checks(self) -> Sequence[FileCheck]:
        conversions = (conversion for files in self._files.values() for conversion in files.conversions())
        return [*self._base.file_checks(), *conversions]

    def ids(self) -> Sequence[str]:
        return self._base.ids()

    def unmatched_gold(self) -> list[tuple[Block, int | None]]:
        return self._base.unmatched_gold()

    def lengths(self, positions: np.ndarray) -> np.ndarray:
        return self._base.lengths(positions)

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        sizes = self._base.sizes(positions)
        for matched in self._matched:
            is_present = matched.numbers[positions] != ABSENT
            rows = matched.catalog.rows[matched.numbers[positions][is_present]]
            # A long table's few rows become a whole array.
            in_full = 8.0 * (self.lengths(positions)[is_present] + 1.0) ** rows["rank"]
            sizes[is_present] += np.where(rows["kind"] == ENTRIES, in_full, rows["n_bytes"])
        return sizes

    def score_format(self) -> ScoreFormat:
        return self._base.score_format()

    def training(self, seed: int) -> Training | None:
        return self._base.training(seed)

    def check(self, rules: Rules) -> list[str]:
        warnings = self._base.check(rules)
        if self._part_names or self._function:
            with naming(self.name):
                check_log_scores(self.score_format())
        for matched in self._matched:
            lengths = self.lengths(np.arange(len(matched.numbers)))
            self._check_shapes(matched, lengths)
            matched.array.check(self._base, matched.catalog, matched.numbers)
            if matched.by_position and self._match_by == "auto":
                self._check_order(matched, lengths)
        return warnings

    @functools.cached_property
    def _matched(self) -> list[_MatchedArray]:
        return [self._match(array, files.catalog()) for array, files in self._files.items()]

    def _match(self, array: ExtraArray, catalog: Catalog) -> _MatchedArray:
        others = IdList(array.pattern, catalog.keys.to_pylist())
        known = set(others.ids)
        # The files may use the ids of the arcs' own files, or those of the tables, which may be a treebank's.
        choices = [IdList(self.name, ids) for ids in (self._base.given_ids(), list(self.ids()))]
        sentences = max(choices, key=lambda choice: len(known.intersection(choice.ids) - {None}))
        by_id_alone = catalog.is_table and self._match_by == "auto"
        if by_id_alone and None in sentences.ids:
            sentences = choices[1]
        numbers, by_position = match(sentences, others, self._match_by, may_lack=by_id_alone)
        spare = np.setdiff1d(np.arange(len(others.ids)), numbers)
        if len(spare):
            raise InputError(
                f"{array.pattern}: it has the id {others.ids[spare[0]]!r}, which {sentences.name} lacks "
                f"({len(spare):,} such in all). Both must hold the same sentences, under the same ids"
            )
        has_other_ids = None not in known and None not in sentences.ids
        is_generated = not self._base.files
        if by_position and self._match_by == "auto" and (has_other_ids or is_generated):
            raise unsure_order(sentences.name, array.pattern)
        with naming(array.pattern):
            prepare = array.preparation(catalog, self.score_format())
        return _MatchedArray(array, catalog, numbers, by_position, prepare)

    def _check_shapes(self, matched: _MatchedArray, lengths: np.ndarray) -> None:
        """Raise InputError if some array is missing, or is for a sentence of another length."""
        array, catalog, numbers = matched.array, matched.catalog, matched.numbers
        is_missing = (numbers == ABSENT) & ((lengths > 1) | (array.spec.axes is None))
        for position in np.flatnonzero(is_missing)[:1].tolist():
            raise InputError(
                f"{array.pattern}: the table has no row for sentence {self.ids()[position]!r}. It may be cut "
                f"short. If all that sentence's {array.name} are 0, write one such row"
            )
        # Only the arrays that are not plainly of the right size are read, for the reason.
        positions = np.flatnonzero((numbers != ABSENT) & (lengths > 0))
        rows, sizes = catalog.rows[numbers[positions]], lengths[positions] + 1
        is_plain = (rows["kind"] == UNUSABLE) | ((rows["kind"] == ENTRIES) & (rows["longest_axis"] <= sizes))
        if array.spec.axes is None:
            is_plain |= rows["kind"] != ENTRIES
        else:
            is_cube = (rows["rank"] == len(array.spec.axes.names)) & (rows["shortest_axis"] == sizes)
            is_plain |= is_cube & (rows["longest_axis"] == sizes)
        doubtful = positions[~is_plain]
        for position, record in zip(doubtful.tolist(), catalog.records(numbers[doubtful]), strict=True):
            try:
                extra_array(array.spec, record, int(lengths[position]))
            except BadSentence:
                continue  # That sentence fails when it is measured.
            except InputError as error:
                path = catalog.path_of(numbers[position])
                raise InputError(f"{path}, sentence {self.ids()[position]!r}: {error}") from None

    def _check_order(self, matched: _MatchedArray, lengths: np.ndarray) -> None:
        """Only an array whose shape was checked against the arcs' could have shown another order."""
        if {file.path for file in matched.catalog.files} <= {file.path for file in self._base.files}:
            return
        spec = matched.array.spec
        has_lengths = (spec.axes or spec.arcs_layout) and not (matched.catalog.rows["kind"] == PADDED).any()
        if not lengths_show_the_order(lengths if has_lengths else np.zeros(len(lengths))):
            raise unsure_order(self.name, matched.array.pattern)

    def chunk(self, positions: np.ndarray, seed: int) -> Chunk:
        base, columns = self._base.chunk(positions, seed), []
        for matched in self._matched:
            numbers = matched.numbers[positions]
            catalog, present = matched.catalog, numbers[numbers != ABSENT]
            names = (catalog.path_of(number).name for number in present.tolist())
            places = zip(catalog.locations(present), names, strict=True)
            columns.append([None if number == ABSENT else next(places) for number in numbers.tolist()])
        arrays = [(matched.array.spec, matched.prepare) for matched in self._matched]
        reader = functools.partial(_read, base.reader, arrays, self._function, self._part_names)
        return Chunk(positions, list(zip(base.sources, *columns, strict=True)), reader)


def _read(
    read_base: Reader,
    arrays: list[tuple[ArraySpec, Preparation]],
    function: UserFunction | None,
    part_names: list[str],
    positions: list[int],
    sources: list[Any],
    model: Model | None,
) -> list[Sentence]:
    """Each source has the base dataset's, and then each extra array's location and the name of its file."""
    base_sources, *columns = zip(*sources, strict=True)
    sentences = read_base(positions, list(base_sources), model)
    for (spec, prepare), places in zip(arrays, columns, strict=True):
        records = read_records([place[0] for place in places if place])
        for sentence, place in zip(sentences, places, strict=True):
            record = next(records) if place else Entries.none(spec)
            try:
                if not sentence.error:
                    prepare(sentence, record)
            except BadSentence as error:
                sentence.fail(f"{place[1]}: {error}" if place else str(error))
    for sentence in sentences:
        try:
            if function and ARCS in sentence.arrays:
                sentence.function = function.of(sentence, part_names)
        except BadSentence as error:
            sentence.fail(str(error))
    return sentences
