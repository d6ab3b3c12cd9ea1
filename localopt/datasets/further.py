"""What any dataset may have beside its arcs: files of further arrays, and a function of whole trees."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from localopt.datasets.base import Chunk, Dataset, Model, Training
from localopt.datasets.batch import check_log_scores
from localopt.datasets.catalog import Catalog, ScoreFiles, StoredRecords
from localopt.datasets.decoding import further_array
from localopt.datasets.formats.records import Entries, Wanted
from localopt.datasets.inputs import FileWork, Inputs
from localopt.datasets.matching import ABSENT, MatchBy, Side, lengths_show_the_order, match, unsure_order
from localopt.datasets.sentence import Sentence
from localopt.datasets.user_function import UserFunction
from localopt.errors import BadSentence, InputError, naming
from localopt.trees.problems import axes_of
from localopt.trees.rules import Rules
from localopt.trees.second_order.parts import SIBLINGS, in_our_convention, settle_sibling_layout


class PartSettings(NamedTuple):
    """Which of the further arrays are second-order parts, and what their numbers mean."""

    kinds: tuple[str, ...] = ()
    sibling_layout: str | None = None
    weight: float = 1.0


class _Matched(NamedTuple):
    """The files of one further array, matched to the sentences."""

    wanted: Wanted
    pattern: str
    catalog: Catalog
    numbers: np.ndarray
    """For each position, the number of its record in the catalog, or ABSENT if a long table has no row."""
    by_position: bool


@dataclass(frozen=True)
class _StoredArrays:
    """One further array of some sentences, as places in files."""

    wanted: Wanted
    pattern: str
    records: StoredRecords
    numbers: np.ndarray
    """Each sentence's record, or ABSENT."""

    def take(self, places: Sequence[int]) -> "_StoredArrays":
        numbers = self.numbers[places]
        records = self.records.take(numbers[numbers != ABSENT].tolist())
        return replace(self, records=records, numbers=_renumbered(numbers))

    def array_of(self, place: int, sentence: Sentence) -> np.ndarray:
        name, axes, n_words = self.wanted.name, self.wanted.axes, sentence.n_words or 0
        if self.numbers[place] != ABSENT:
            ((source, record),) = self.records.take([self.numbers[place]]).read([sentence.sentence_id])
            with naming(f"{source.path}, sentence {sentence.sentence_id!r}"):
                return further_array(name, record, axes, n_words)
        if n_words > 1 or axes is None:
            raise InputError(
                f"{self.pattern}: the table has no row for sentence {sentence.sentence_id!r}. It may be cut "
                f"short. If all that sentence's {name} are 0, write one such row"
            )
        return further_array(name, Entries(np.empty((len(axes.names), 0)), np.empty(0)), axes, n_words)


def _renumbered(numbers: np.ndarray) -> np.ndarray:
    """The same choice of records, once only the chosen ones are kept."""
    return np.where(numbers != ABSENT, np.cumsum(numbers != ABSENT) - 1, ABSENT)


@dataclass(frozen=True)
class _ExtendedChunk(Chunk):
    inner: Chunk
    stored: list[_StoredArrays]
    parts: PartSettings
    function: UserFunction | None
    adds_parts: bool

    def take(self, places: Sequence[int]) -> Chunk:
        inner, stored = self.inner.take(places), [own.take(places) for own in self.stored]
        return replace(self, positions=inner.positions, inner=inner, stored=stored)

    def sentences(self, model: Model | None = None) -> list[Sentence]:
        sentences = self.inner.sentences(model)
        for place, sentence in enumerate(sentences):
            try:
                if not sentence.error:
                    self._extend(place, sentence)
            except BadSentence as error:
                sentence.fail(str(error))
        return sentences

    def _extend(self, place: int, sentence: Sentence) -> None:
        arrays = {own.wanted.name: own.array_of(place, sentence) for own in self.stored}
        if not sentence.arrays:  # It is only being read, before its model is trained.
            return
        parts = {kind: arrays[kind] for kind in self.parts.kinds}
        sentence.arrays |= arrays | in_our_convention(
            parts, str(self.parts.sibling_layout), self.parts.weight
        )
        if self.function:
            sentence.function = self.function.of(sentence, self.adds_parts)


class ExtendedDataset(Dataset):
    """Another dataset, with further arrays from files, a function of whole trees, or both."""

    def __init__(
        self,
        base: Dataset,
        inputs: Inputs,
        patterns: Mapping[str, str],
        function: UserFunction | None,
        match_by: MatchBy,
        parts: PartSettings,
    ) -> None:
        """`patterns` has the path of each further array, by its name."""
        self._base, self._inputs, self._function = base, inputs, function
        self._match_by, self._parts = match_by, parts
        self._files = {
            name: ScoreFiles.of(inputs, pattern, Wanted(name, axes_of(name)))
            for name, pattern in patterns.items()
        }
        self.files = [*base.files, *(file for own in self._files.values() for file in own.files)]
        self.files += [inputs.file(function.path)] if function else []
        self.has_text, self.has_gold, self.gold_identity = base.has_text, base.has_gold, base.gold_identity
        self.has_checks = base.has_checks
        self.array_names, self.has_function = (*base.array_names, *patterns), function is not None

    @property
    def _arrays_identity(self) -> object:
        return {name: own.identity() for name, own in self._files.items()}, self._match_by

    @property
    def reading_identity(self) -> object:
        return self._base.reading_identity, self._arrays_identity

    def scores_identity(self, seed: int) -> object:
        # A user's function sees the sentences' ids and words, so its scores depend on those too.
        function = self._function and (self._function.identity, self._base.reading_identity)
        return self._base.scores_identity(seed), self._arrays_identity, self._parts, function

    def listing_work(self) -> Sequence[FileWork]:
        own = (work for files in self._files.values() for work in files.listing_work(None))
        return [*self._base.listing_work(), *own]

    def ids(self) -> Sequence[str]:
        _ = self._matched, self._settled_parts  # Arrays under other ids are refused here, before any work.
        return self._base.ids()

    def training(self, seed: int) -> Training | None:
        return self._base.training(seed)

    def refuse_doubts(self) -> None:
        self._base.refuse_doubts()
        if self._parts.kinds or self._function:
            with naming(self._base.name):
                check_log_scores(self._base.score_format())

    @functools.cached_property
    def _matched(self) -> list[_Matched]:
        return list(map(self._match, self._files.values()))

    def _match(self, files: ScoreFiles) -> _Matched:
        catalog = files.catalog(None)
        others = Side(files.pattern, catalog.keys.to_pylist())
        known = set(others.ids)
        # The files may use the ids of the arcs' own files, or those of the tables, which may be a treebank's.
        choices = [Side(self._base.name, ids) for ids in (self._base.given_ids(), list(self._base.ids()))]
        sentences = max(choices, key=lambda side: len(known.intersection(side.ids) - {None}))
        if catalog.is_table and self._match_by == "auto" and None in sentences.ids:
            sentences = choices[1]
        by_id_alone = catalog.is_table and self._match_by == "auto"
        numbers, by_position = match(sentences, others, self._match_by, may_lack=by_id_alone)
        spare = np.setdiff1d(np.arange(len(others.ids)), numbers)
        if len(spare):
            raise InputError(
                f"{files.pattern}: it has the id {others.ids[spare[0]]!r}, which {sentences.name} lacks "
                f"({len(spare):,} such in all). Both must hold the same sentences, under the same ids"
            )
        has_other_ids = None not in known and None not in sentences.ids
        if by_position and self._match_by == "auto" and (has_other_ids or not self.has_checks):
            raise unsure_order(sentences.name, files.pattern)
        return _Matched(files.wanted, files.pattern, catalog, numbers, by_position)

    @functools.cached_property
    def _settled_parts(self) -> PartSettings:
        stated = self._parts.sibling_layout
        if SIBLINGS not in self._parts.kinds:
            return self._parts
        siblings = self._files[SIBLINGS]
        with naming(siblings.pattern):
            if not siblings.catalog(None).is_table:
                layout = settle_sibling_layout(stated, self._base.score_format().layout)
                return self._parts._replace(sibling_layout=layout)
            if stated not in (None, "head-left-right"):
                raise InputError(
                    f'a long table names its columns, which contradicts sibling_layout = "{stated}"'
                )
        return self._parts

    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        adds_parts = bool(self._parts.kinds or self._base.array_names)
        for whole in self._base.chunks(wanted, seed, size):
            sizes = whole.weight + sum(self._sizes(own, whole.positions) for own in self._matched)
            for inner, weight in whole.cut_by_size(np.broadcast_to(sizes, len(whole))):
                stored = [self._stored(own, inner.positions) for own in self._matched]
                extras = stored, self._settled_parts, self._function, adds_parts
                yield _ExtendedChunk(inner.positions, weight, inner, *extras, one_at_a_time=True)

    @staticmethod
    def _sizes(matched: _Matched, positions: np.ndarray) -> np.ndarray:
        numbers, sizes = matched.numbers[positions], np.zeros(len(positions), np.int64)
        sizes[numbers != ABSENT] = matched.catalog.sizes(numbers[numbers != ABSENT])
        return sizes

    @staticmethod
    def _stored(matched: _Matched, positions: np.ndarray) -> _StoredArrays:
        numbers = matched.numbers[positions]
        records = matched.catalog.records(numbers[numbers != ABSENT])
        return _StoredArrays(matched.wanted, matched.pattern, records, _renumbered(numbers))

    def conclude(self, checks: np.ndarray, rules: Rules) -> list[str]:
        own_files: set[Path] = {file.path for file in self._base.files}
        for own in self._matched:
            is_in_the_arcs_files = all(listed.source.path in own_files for listed in own.catalog.files)
            if own.by_position and self._match_by == "auto" and not is_in_the_arcs_files:
                # Only an array whose shape is held against the arcs' could have shown another order.
                has_lengths = own.wanted.axes and not any(listed.stays_padded for listed in own.catalog.files)
                lengths = checks["n_words"] if has_lengths else np.zeros(len(checks))
                if len(checks) == len(own.numbers) and not lengths_show_the_order(lengths):
                    raise unsure_order(self._base.name, own.pattern)
        return self._base.conclude(checks, rules)
