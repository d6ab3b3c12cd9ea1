"""This module reads the datasets of `kind = "scores"`, whose arc scores a parser has exported to files."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from localopt.config.settings import FileDatasetSettings, FilePath, Shift
from localopt.datasets.arcs import Layout, Nan, ScoreFormat, Values, n_words_in
from localopt.datasets.checked import UNKNOWN_LENGTH, CheckedInput
from localopt.datasets.checks import check_gold_tree, settle, warnings_of
from localopt.datasets.conll import Block, parse_block
from localopt.datasets.dataset import Arcs, Dataset, ExtensibleKind, ReadFiles
from localopt.datasets.extra_arrays import ExtraArray, StoredArrays
from localopt.datasets.formats.records import ArraySpec, Record, matrix_of, shape_of
from localopt.datasets.gold import GoldTrees
from localopt.datasets.inputs import Inputs
from localopt.datasets.matching import (
    SORTING_HINT,
    IdList,
    MatchBy,
    distinct_ids,
    lengths_show_the_order,
    match,
    unsure_order,
)
from localopt.datasets.padding import UNCONFIRMED_LENGTHS
from localopt.datasets.relation_names import checked_names
from localopt.datasets.relations import Relations
from localopt.datasets.score_files import Catalog, ScoreFiles
from localopt.datasets.second_order import Parts, unused_parts
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError, naming
from localopt.files.inputs import InputFile
from localopt.trees.problems import declared_arrays
from localopt.wording import plural

_READING_VERSION = 4
"""The version number of the logic that reads score files. It is part of the cache key of stored results.

Increase it when a code change makes the same file and settings yield different sentences or matrices.
"""


class ScoresSettings(FileDatasetSettings, ExtensibleKind):
    """The config settings of a dataset with `kind = "scores"`, which reads a parser's exported scores."""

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
        """Whether the config names a file of sibling or grandparent scores, with a nonzero weight."""
        return bool(self.second_order_weight and (self.siblings or self.grandparents))

    def open(self, inputs: Inputs) -> Dataset:
        # Of the stated layouts, only this one changes how padding is cut, and so needs a copy of its own.
        spec = ArraySpec(arcs_layout=self.layout if self.layout == "root-diagonal" else None)
        files, gold = inputs.score_files(self.path, spec), inputs.file(self.gold) if self.gold else None
        patterns = {"siblings": self.siblings, "grandparents": self.grandparents} if self.has_parts else {}
        arrays: list[ExtraArray] = [
            Parts(inputs, name, pattern, self.sibling_layout, self.second_order_weight)
            for name, pattern in patterns.items()
            if pattern
        ]
        if self.relations and self.relation_names:
            arrays.append(Relations(inputs, self.relations, self.layout, self.relation_names))
        stated = ScoreFormat(self.layout, self.values, self.forbidden_below, self.nan)
        arcs = _ExportedArcs(files, stated, gold, self.match, self.has_parts, bool(self.second_order_weight))
        dataset = self.dataset(inputs, arcs, self.root_bias, arrays)
        named = frozenset(array.name.lower() for array in dataset.arrays)
        read_again = frozenset(file.path for array in dataset.arrays for file in array.files.files)
        return replace(dataset, arcs=replace(arcs, named=named, read_again=read_again))


@dataclass(unsafe_hash=True)
class _ExportedArcs(Arcs):
    """The arc scores of a dataset that reads them from files, with its gold treebank if it has one."""

    files: ScoreFiles
    stated: ScoreFormat
    gold: InputFile | None
    match_by: MatchBy
    has_parts: bool
    refuses_unused_parts: bool
    named: frozenset[str] = frozenset()
    """The names, in lower case, of the arrays that the dataset reads besides its arc scores."""
    read_again: frozenset[Path] = frozenset()
    """The paths of the files from which the dataset reads arrays besides its arc scores."""

    def __post_init__(self) -> None:
        self.name, self.score_files = self.files.pattern, {self.files: self.stated}
        if self.gold:
            self.has_text = self.has_gold = True
            self.treebanks, self.gold_identity = [self.gold], (self.gold.sha256, self.match_by)

    def reading_identity(self) -> object:
        return self.scores_identity(0, 0.0), self.gold_identity

    def scores_identity(self, seed: int, root_bias: float) -> object:
        return "scores", _READING_VERSION, self.files.identity, self.stated, root_bias

    def check(self, files: ReadFiles) -> CheckedInput:
        catalog, gold, by_position = files.catalogs[self.files], None, False
        checks = catalog.checks(self.stated)
        if self.gold:
            treebank = files.treebanks[self.gold]
            others = IdList(
                str(treebank.path), [block.sent_id for block in treebank.blocks], treebank.originals
            )
            try:
                numbers, by_position = match(
                    IdList(self.name, catalog.keys.to_pylist()), others, self.match_by
                )
            except InputError as error:
                raise InputError(f"{error}{catalog.hint_on_repeated_ids()}") from None
            gold = GoldTrees(treebank, numbers)
            _note_right_heads(catalog, gold, self.stated, checks)
        ids, warnings = _ids_in_tables(catalog, gold)
        with naming(self.name):
            score_format = settle(self.stated, checks, ids)
        names_files = len(self.files.files) > 1 and not catalog.is_table
        stored = catalog.stored(np.arange(len(ids)))
        arcs = StoredArrays(stored, functools.partial(_read_arcs, score_format), names_files)
        unmatched = _unmatched_gold(gold) if gold else []
        checked = CheckedInput(
            _lengths(catalog.rows, score_format.layout),
            (gold, arcs) if gold else (arcs,),
            ids,
            catalog.keys,
            score_format,
            checks,
            [
                *warnings,
                *self._what_was_left_out(catalog, gold, unmatched),
                *warnings_of(checks, score_format),
            ],
            unmatched_gold=unmatched,
        )
        if not files.are_trusted:
            self._refuse_doubts(catalog, gold, by_position, checked)
        return checked

    def _refuse_doubts(
        self, catalog: Catalog, gold: GoldTrees | None, by_position: bool, checked: CheckedInput
    ) -> None:
        """Raise InputError for score files that can be read, but might give plausible yet wrong results.

        There are three such cases. The scores may be paired with the wrong gold trees. A padded batch's
        lengths may count the root as a word. Or the files hold second-order scores that the config does not
        use.
        """
        if gold:
            _refuse_shared_trees(catalog, gold)
            is_unsure = by_position and self.match_by == "auto"
            if is_unsure and not lengths_show_the_order(gold.treebank.lengths[gold.numbers]):
                raise unsure_order(self.name, str(gold.treebank.path))
            _refuse_other_lengths(catalog, gold, by_position, checked)
        for file in catalog.files:
            if not (file.lengths_are_sure or gold):
                raise InputError(f"{file.path}: {UNCONFIRMED_LENGTHS}")
            unused = unused_parts(file.other_arrays, self.named, file.path in self.read_again)
            for name in unused if self.refuses_unused_parts else ():
                key = name.lower() if name.lower() in declared_arrays() else "siblings` or `grandparents"
                raise InputError(
                    f"{file.path}: it also holds `{name}`, without which the counts would be another "
                    f"model's. Name this file as `{key}` too or, for the arcs alone, set "
                    "second_order_weight = 0"
                )

    def _what_was_left_out(
        self, catalog: Catalog, gold: GoldTrees | None, unmatched: list[tuple[Block, int | None]]
    ) -> Iterator[str]:
        """Yield warnings about input that goes unused, such as ignored arrays and skipped files.

        It also warns of treebank sentences that have no scores, or that lack gold heads.
        """
        others = (array.name for file in catalog.files for array in file.other_arrays)
        ignored = [
            name for name in dict.fromkeys(others) if name.lower() not in {*declared_arrays(), *self.named}
        ]
        if ignored and not self.has_parts:
            yield (
                "only scores, mask, lengths and ids are read from a batch, so these are ignored: "
                f"{', '.join(ignored)}"
            )
        if self.files.skipped:
            yield (
                f"{len(self.files.skipped):,} entries are not score files and are skipped, "
                f"such as {self.files.skipped[0].name}"
            )
        spare = [block.sent_id for block, position in unmatched if position is None]
        if spare:
            yield f"{len(spare):,} gold sentences have no scores and are left out, such as {spare[0]!r}"
        if gold:
            yield from gold.treebank.missing_heads(gold.numbers)


def _ids_in_tables(catalog: Catalog, gold: GoldTrees | None) -> tuple[pa.Array, list[str]]:
    """Return the unique ids that the sentences get in the result tables, and a list of warnings.

    A sentence's id is the treebank's `sent_id`, or else its id in the score file, or else its position. A
    repeated id gets a suffix such as "#2", which causes a warning.
    """
    keys = catalog.keys
    if gold:
        sent_ids = [gold.treebank.blocks[number].sent_id for number in gold.numbers.tolist()]
        keys = pc.coalesce(pa.array(sent_ids, pa.string()), keys)
    if keys.null_count:
        keys = pc.coalesce(keys, pa.array(np.arange(len(keys))).cast(pa.string()))
    may_repeat = gold or catalog.has_repeated_keys or catalog.keys.null_count
    if not may_repeat or len(pc.unique(keys)) == len(keys):
        return keys, []
    given = keys.to_pylist()
    ids = distinct_ids(given)
    renamed = [(old, new) for old, new in zip(given, ids, strict=True) if old != new]
    warning = (
        f"{plural(len(renamed), 'id')} came again with other scores. Each repeat counts as another "
        f"sentence: for example, the repeat of {renamed[0][0]!r} is called {renamed[0][1]!r}"
        f"{catalog.hint_on_repeated_ids()}"
    )
    return pa.array(ids, pa.string()), [warning]


def _lengths(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """Return each sentence's number of words, given `rows`, which records the shape of each score matrix.

    The number is -1 if the shape is impossible in this layout.
    """
    n_spare_columns = rows["longest_axis"] - rows["first_axis"]
    is_matrix = (rows["rank"] == 2) & (rows["first_axis"] == rows["shortest_axis"])
    fits = is_matrix & (n_spare_columns <= (layout == "dependent-head"))
    return np.where(fits, (rows["longest_axis"] - (layout != "root-diagonal")).clip(0), UNKNOWN_LENGTH)


def _note_right_heads(catalog: Catalog, gold: GoldTrees, stated: ScoreFormat, checks: np.ndarray) -> None:
    """Record in `checks`, for each sentence, how many words have their gold head as their top-scoring head.

    This is counted for each score matrix and for its transpose, so that swapped axes can be detected.
    `catalog` supplies the matrices, and `stated` is the user's settings for reading them.
    """
    treebank = gold.treebank
    checks["has_gold"] = treebank.has_tree[gold.numbers] & (stated.layout != "auto")
    positions = np.flatnonzero(checks["has_gold"] & checks["is_sound"])
    starts, numbers = treebank.starts.tolist(), gold.numbers.tolist()
    for position, record in zip(positions.tolist(), catalog.records(positions), strict=True):
        heads = treebank.heads[starts[numbers[position]] : starts[numbers[position] + 1]]
        check_gold_tree(matrix_of(record), stated, heads, checks, position)


def _unmatched_gold(gold: GoldTrees) -> list[tuple[Block, int | None]]:
    """Return the sentences of the gold treebank for which the parser's files have no scores.

    Each entry is (CoNLL lines, position). The position is normally None. But if the treebank has the sentence
    twice and the other copy has scores, it is that copy's position in the dataset.
    """
    originals = gold.treebank.originals
    position_of = {originals[number]: position for position, number in enumerate(gold.numbers.tolist())}
    unmatched = np.flatnonzero(np.bincount(gold.numbers, minlength=len(originals)) == 0).tolist()
    return [(gold.treebank.blocks[number], position_of.get(originals[number])) for number in unmatched]


def _refuse_shared_trees(catalog: Catalog, gold: GoldTrees) -> None:
    """Raise InputError if two score matrices are matched with the same gold sentence.

    That sentence would count twice in every accuracy.
    """
    for number in np.flatnonzero(np.bincount(gold.numbers) > 1)[:1].tolist():
        first, second = map(catalog.place_of, np.flatnonzero(gold.numbers == number)[:2])
        raise InputError(
            f"the id {gold.treebank.blocks[number].sent_id!r} has two sets of scores, at {first} and at "
            f"{second}, and both would be judged against one tree of {gold.treebank.path}. Keep only one"
            f"{catalog.hint_on_repeated_ids()}"
        )


def _refuse_other_lengths(
    catalog: Catalog, gold: GoldTrees, by_position: bool, checked: CheckedInput
) -> None:
    """Raise InputError if a sentence's scores and its gold tree have different numbers of words."""
    of_scores, of_gold = checked.lengths, gold.treebank.lengths[gold.numbers]
    for position in np.flatnonzero((of_scores != of_gold) & (of_scores != UNKNOWN_LENGTH))[:1].tolist():
        hints = [SORTING_HINT] if by_position else []
        if of_scores[position] == of_gold[position] + 1:
            hints.append("If a batch's `lengths` count the root, subtract 1, or save `mask` in their place")
        line = parse_block(gold.treebank.blocks[gold.numbers[position]]).lines[0]
        raise InputError(
            f"{gold.treebank.path}, line {line}: sentence {checked.id_at(position)!r} has "
            f"{of_gold[position]} words, but its scores in {catalog.path_of(position)} (at "
            f"position {position}) are for {of_scores[position]}" + "".join(f". {hint}" for hint in hints)
        )


def _read_arcs(score_format: ScoreFormat, sentence: Sentence, record: Record) -> None:
    sentence.n_words = n_words_in(shape_of(record), score_format.layout)
    sentence.read_arcs(matrix_of(record), score_format)
