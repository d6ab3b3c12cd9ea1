"""`kind = "scores"`: the scores that a parser exported."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from localopt.config.settings import FileDatasetSettings, FilePath, Shift
from localopt.datasets.arcs import Layout, Nan, ScoreFormat, Values, n_words_in
from localopt.datasets.base import UNKNOWN_LENGTH, Chunk, Dataset, Model, distinct_ids
from localopt.datasets.checks import check_gold_tree, refuse_root_penalty, settle, warnings_of
from localopt.datasets.conll import Block, Treebank, TreebankCheck, parse_block
from localopt.datasets.conversion import read_records
from localopt.datasets.extra_arrays import ExtensibleKind, ExtraArray
from localopt.datasets.formats.records import ArraySpec, matrix_of, shape_of
from localopt.datasets.inputs import FileCheck, Inputs
from localopt.datasets.matching import SORTING_HINT, IdList, lengths_show_the_order, match, unsure_order
from localopt.datasets.padding import UNCONFIRMED_LENGTHS
from localopt.datasets.relation_names import checked_names, read_names
from localopt.datasets.relations import Relations
from localopt.datasets.score_files import ScoreFiles, find_score_files
from localopt.datasets.second_order import Parts, unused_parts
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence, InputError, naming
from localopt.files.inputs import locate
from localopt.trees.problems import declared_arrays
from localopt.trees.rules import Rules
from localopt.wording import plural

_READING_VERSION = 4
"""Raise it when the same file and settings come to give other sentences or other matrices."""


class ScoresSettings(FileDatasetSettings, ExtensibleKind):
    layout: Layout = "auto"
    values: Values = "auto"
    forbidden_below: float | None = Field(default=None, lt=np.inf, allow_inf_nan=True)
    nan: Nan = "error"
    gold: FilePath | None = None
    siblings: FilePath | None = None
    grandparents: FilePath | None = None
    sibling_layout: Literal["head-left-right", "dependent-head-inner"] | None = None
    second_order_weight: Shift = 1.0
    relations: FilePath | None = None
    relation_names: FilePath | list[str] | None = None

    @model_validator(mode="after")
    def _check_relations(self) -> "ScoresSettings":
        if (self.relations is None) != (self.relation_names is None):
            raise ValueError("`relations` and `relation_names` go together, so give both")
        if isinstance(self.relation_names, list):
            checked_names(self.relation_names, "relation_names: item")
        return self

    @model_validator(mode="after")
    def _check_second_order(self) -> "ScoresSettings":
        if self.sibling_layout == "dependent-head-inner" and not self.siblings:
            raise ValueError("sibling_layout needs the file of `siblings`")
        if self.second_order_weight not in (0, 1) and not self.has_parts:
            raise ValueError("second_order_weight needs `siblings` or `grandparents`")
        if self.values == "probability" and self.has_parts:
            raise ValueError("second-order parts are added to the arcs, so these must be log scores")
        return self

    @property
    def has_parts(self) -> bool:
        """With a weight of 0 there are none."""
        return bool(self.second_order_weight and (self.siblings or self.grandparents))

    def extra_arrays(self) -> list[ExtraArray]:
        patterns = {"siblings": self.siblings, "grandparents": self.grandparents} if self.has_parts else {}
        parts = [
            Parts(name, pattern, self.sibling_layout, self.second_order_weight)
            for name, pattern in patterns.items()
            if pattern
        ]
        return [
            *parts,
            *super().extra_arrays(),
            *([Relations(self.relations, self.layout)] if self.relations else []),
        ]

    def opened_arrays(self, inputs: Inputs) -> list[ExtraArray]:
        if not self.relations or not self.relation_names:
            return self.extra_arrays()
        names = self.relation_names
        if isinstance(names, str):
            names = read_names(inputs.file(locate(inputs.folder, names)))
        return [*self.extra_arrays()[:-1], Relations(self.relations, self.layout, names)]

    def text_files(self) -> list[str]:
        """The treebank and the names of the relations, where they are given as files."""
        return [name for name in (self.gold, self.relation_names) if isinstance(name, str)]

    def paths_of_arcs(self, inputs: Inputs) -> list[Path]:
        return [
            *find_score_files(inputs, self.path)[0],
            *(locate(inputs.folder, name) for name in self.text_files()),
        ]

    def open_arcs(self, inputs: Inputs) -> Dataset:
        return _ScoresDataset(self, inputs)


class _Ids(Sequence[str]):
    """Ids in an Arrow array, which takes a fifth of the memory of a list."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return _Ids(self.array[index]) if isinstance(index, slice) else self.array[index].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.array.to_pylist())


class _Gold(NamedTuple):
    """A treebank, matched to the scores."""

    treebank: Treebank
    numbers: np.ndarray
    """For each position, the number of its sentence in the treebank."""
    by_position: bool


class _ScoresDataset(Dataset):
    def __init__(self, settings: ScoresSettings, inputs: Inputs) -> None:
        self._settings, self._inputs, self.name = settings, inputs, settings.path
        self._stated = ScoreFormat(settings.layout, settings.values, settings.forbidden_below, settings.nan)
        self._arcs = ScoreFiles.of(inputs, settings.path, ArraySpec(), self._stated)
        gold_file = inputs.file(locate(inputs.folder, settings.gold)) if settings.gold else None
        self._gold_check = gold_file and TreebankCheck(gold_file)
        self.files = [
            *self._arcs.files,
            *(inputs.file(locate(inputs.folder, name)) for name in settings.text_files()),
        ]
        self.has_text = self.has_gold = gold_file is not None
        self.gold_identity = gold_file and (gold_file.sha256, settings.match)

    @functools.cached_property
    def _numbers_identity(self) -> object:
        return "scores", _READING_VERSION, self._arcs.identity(), self._stated

    @property
    def reading_identity(self) -> object:
        return self._numbers_identity, self.gold_identity

    def scores_identity(self, seed: int) -> object:
        return self._numbers_identity, self._settings.root_bias

    def file_checks(self) -> Sequence[FileCheck]:
        return [*self._arcs.conversions(), *([self._gold_check] if self._gold_check else [])]

    def _shared(self, name: str, make: Any) -> Any:
        """Trials that differ only in other settings, such as `root_bias`, work this out once."""
        return self._inputs.once((name, self._arcs, self._gold_check, self._settings.match), make)

    # What the files hold.

    @functools.cached_property
    def _gold(self) -> _Gold | None:
        def matched() -> _Gold:
            assert self._gold_check
            treebank = self._inputs.result(self._gold_check)
            sent_ids = [block.sent_id for block in treebank.blocks]
            others = IdList(str(treebank.path), sent_ids, treebank.first_copies())
            return _Gold(treebank, *match(IdList(self.name, self.given_ids()), others, self._settings.match))

        return self._shared("gold", matched) if self._gold_check else None

    def given_ids(self) -> Sequence[str | None]:
        return list(self._arcs.catalog().keys.to_pylist())

    @functools.cached_property
    def _names(self) -> tuple[_Ids, list[str]]:
        """The sentences' ids, and a warning if some had to be renamed."""

        def named() -> tuple[_Ids, list[str]]:
            catalog = self._arcs.catalog()
            keys = catalog.keys
            if self._gold:
                blocks = self._gold.treebank.blocks
                sent_ids = [blocks[number].sent_id for number in self._gold.numbers.tolist()]
                keys = pc.coalesce(pa.array(sent_ids, pa.string()), keys)
            if keys.null_count:
                keys = pc.coalesce(keys, pa.array(np.arange(len(keys))).cast(pa.string()))
            may_repeat = self._gold or catalog.has_repeated_keys or catalog.keys.null_count
            if not may_repeat or len(pc.unique(keys)) == len(keys):
                return _Ids(keys), []
            given = keys.to_pylist()
            ids = distinct_ids(given)
            renamed = [(old, new) for old, new in zip(given, ids, strict=True) if old != new]
            warning = (
                f"{plural(len(renamed), 'id')} came again with other scores, and so as another sentence, "
                f"such as {renamed[0][0]!r}, whose repeat is called {renamed[0][1]!r}"
            )
            return _Ids(pa.array(ids, pa.string())), [warning]

        names: tuple[_Ids, list[str]] = self._shared("names", named)
        return names

    def ids(self) -> _Ids:
        return self._names[0]

    def unmatched_gold(self) -> list[tuple[Block, int | None]]:
        if not self._gold:
            return []
        treebank, numbers, _ = self._gold
        originals = treebank.first_copies()
        position_of = {originals[number]: position for position, number in enumerate(numbers.tolist())}
        unmatched = np.setdiff1d(np.arange(len(originals)), numbers).tolist()
        return [(treebank.blocks[number], position_of.get(originals[number])) for number in unmatched]

    def score_format(self) -> ScoreFormat:
        def settled() -> ScoreFormat:
            checks = self._checks_beside_gold()
            with naming(self.name):
                return settle(self._stated, checks, self.ids())

        score_format: ScoreFormat = self._shared("format", settled)
        return score_format

    def _checks_beside_gold(self) -> np.ndarray:
        """What each matrix shows. A stated layout is also checked against the gold trees."""
        catalog, gold = self._arcs.catalog(), self._gold
        if not gold or self._stated.layout == "auto":
            return catalog.checks
        checks = catalog.checks.copy()
        checks["has_gold"] = gold.treebank.has_tree[gold.numbers]
        positions = np.flatnonzero(checks["has_gold"] & checks["is_sound"])
        for position, record in zip(positions.tolist(), catalog.records(positions), strict=True):
            with contextlib.suppress(BadSentence):
                tree = gold.treebank.tree(gold.numbers[position])
                check_gold_tree(matrix_of(record), self._stated, tree, checks, position)
        return checks

    def lengths(self, positions: np.ndarray) -> np.ndarray:
        rows, layout = self._arcs.catalog().rows[positions], self.score_format().layout
        n_spare_columns = rows["longest_axis"] - rows["shortest_axis"]
        fits = (rows["rank"] == 2) & (n_spare_columns <= (layout == "dependent-head"))
        return np.where(fits, (rows["longest_axis"] - (layout != "root-diagonal")).clip(0), UNKNOWN_LENGTH)

    # Checking.

    def check(self, rules: Rules) -> list[str]:
        catalog, score_format = self._arcs.catalog(), self.score_format()
        if self._gold:
            self._check_gold(self._gold)
        for file in catalog.files:
            if not (file.lengths_are_sure or self._gold):
                raise InputError(f"{file.path}: {UNCONFIRMED_LENGTHS}")
        if self._settings.second_order_weight:
            self._refuse_unused_parts()
        refuse_root_penalty(catalog.checks, rules, self.name)
        return [*self._names[1], *self._what_was_left_out(), *warnings_of(catalog.checks, score_format)]

    def _check_gold(self, gold: _Gold) -> None:
        self._refuse_shared_trees(gold)
        of_gold = gold.treebank.lengths[gold.numbers]
        if gold.by_position and self._settings.match == "auto" and not lengths_show_the_order(of_gold):
            raise unsure_order(self.name, str(self._settings.gold))
        of_scores = self.lengths(np.arange(len(of_gold)))
        for position in np.flatnonzero((of_scores != of_gold) & (of_scores != UNKNOWN_LENGTH))[:1].tolist():
            hints = [SORTING_HINT] if gold.by_position else []
            if of_scores[position] == of_gold[position] + 1:
                hints.append(
                    "If a batch's `lengths` count the root, subtract 1, or save `mask` in their place"
                )
            line = parse_block(gold.treebank.blocks[gold.numbers[position]]).lines[0]
            raise InputError(
                f"{gold.treebank.path}, line {line}: sentence {self.ids()[position]!r} has "
                f"{of_gold[position]} words, but its scores in {self._arcs.catalog().path_of(position)} (at "
                f"position {position}) are for {of_scores[position]}" + "".join(f". {hint}" for hint in hints)
            )

    def _refuse_shared_trees(self, gold: _Gold) -> None:
        """A gold tree that judged two sentences would count twice in every accuracy."""
        for number in np.flatnonzero(np.bincount(gold.numbers) > 1)[:1].tolist():
            first, second = map(self._arcs.catalog().place_of, np.flatnonzero(gold.numbers == number)[:2])
            raise InputError(
                f"the id {gold.treebank.blocks[number].sent_id!r} has two sets of scores, at {first} and at "
                f"{second}, and both would be judged against one tree of {gold.treebank.path}. Keep only one"
            )

    def _refuse_unused_parts(self) -> None:
        arrays = self._settings.extra_arrays()
        named = {array.name.lower() for array in arrays}
        read_again = {path for array in arrays for path in find_score_files(self._inputs, array.pattern)[0]}
        for file in self._arcs.catalog().files:
            for name in unused_parts(file.other_arrays, named, file.path in read_again):
                key = name.lower() if name.lower() in declared_arrays() else "siblings` or `grandparents"
                raise InputError(
                    f"{file.path}: it also holds `{name}`, without which the counts would be another "
                    f"model's. Name this file as `{key}` too or, for the arcs alone, set "
                    "second_order_weight = 0"
                )

    def _what_was_left_out(self) -> Iterator[str]:
        named = {*declared_arrays(), *(array.name.lower() for array in self._settings.extra_arrays())}
        others = (array.name for file in self._arcs.catalog().files for array in file.other_arrays)
        ignored = [name for name in dict.fromkeys(others) if name.lower() not in named]
        if ignored and not self._settings.has_parts:
            yield f"a batch has scores, mask, lengths and ids, so these are ignored: {', '.join(ignored)}"
        if self._arcs.skipped:
            yield (
                f"{len(self._arcs.skipped):,} entries are not score files and are skipped, "
                f"such as {self._arcs.skipped[0].name}"
            )
        if self._gold:
            spare = [block for block, position in self.unmatched_gold() if position is None]
            if spare:
                yield (
                    f"{len(spare):,} gold sentences have no scores and are left out, "
                    f"such as {spare[0].sent_id!r}"
                )
            yield from self._gold.treebank.missing_heads(self._gold.numbers)

    # Reading.

    def chunk(self, positions: np.ndarray, seed: int) -> Chunk:
        catalog, absent = self._arcs.catalog(), [None] * len(positions)
        blocks: Sequence[Any] = absent
        if self._gold:
            blocks = [self._gold.treebank.blocks[number] for number in self._gold.numbers[positions].tolist()]
        file_names: Sequence[Any] = absent
        if len(self._arcs.files) > 1 and not catalog.is_table:  # A sentence's fault then has to say which.
            file_names = [catalog.files[file].path.name for file in catalog.file_numbers[positions].tolist()]
        ids = self.ids().array.take(positions).to_pylist()
        sources = list(zip(ids, catalog.locations(positions), blocks, file_names, strict=True))
        return Chunk(
            positions, sources, functools.partial(_read, self.score_format(), self._settings.root_bias)
        )


def _read(
    score_format: ScoreFormat, root_bias: float, positions: list[int], sources: list[Any], model: Model | None
) -> list[Sentence]:
    records, sentences = read_records([location for _, location, _, _ in sources]), []
    for position, (name, _, block, file_name), record in zip(positions, sources, records, strict=True):
        sentence = Sentence(position, name, n_words_in(shape_of(record), score_format.layout))
        if block:
            sentence.annotated = parse_block(block)
            sentence.gold = sentence.annotated.tree()
        try:
            sentence.read_arcs(matrix_of(record), score_format)
            if root_bias:
                sentence.arcs[0] += root_bias
        except BadSentence as error:
            sentence.fail(f"{file_name}: {error}" if file_name else str(error))
        sentences.append(sentence)
    return sentences
