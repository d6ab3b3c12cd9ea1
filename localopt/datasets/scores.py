"""`kind = "scores"`: the scores that a parser exported."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from localopt.config.settings import FileDatasetSettings, FilePath, Shift
from localopt.datasets.arcs import Layout, Nan, ScoreFormat, Values
from localopt.datasets.base import CHUNK_BYTES, CHUNK_BYTES_IN_PLACE, Chunk, Dataset, Model, distinct_ids
from localopt.datasets.catalog import Catalog, ScoreFiles, StoredRecords, find_score_files
from localopt.datasets.checks import (
    CHECK,
    check_gold_tree,
    check_matrix,
    refuse_layout_against_gold,
    refuse_root_penalty,
    settle,
    warnings_of,
)
from localopt.datasets.conll import Block, first_copies, missing_heads, parse_block
from localopt.datasets.decoding import length_of, matrix_of
from localopt.datasets.extensible import ExtensibleKind
from localopt.datasets.formats.records import Record, Wanted
from localopt.datasets.further import PartSettings
from localopt.datasets.inputs import FileWork, Inputs
from localopt.datasets.listing import Source
from localopt.datasets.matching import SORTING_HINT, Side, lengths_show_the_order, match, unsure_order
from localopt.datasets.padding import UNCONFIRMED_LENGTHS
from localopt.datasets.sentence import Sentence
from localopt.datasets.treebank import blocks_of
from localopt.errors import BadSentence, InputError, naming
from localopt.files.inputs import locate
from localopt.trees.rules import Rules
from localopt.trees.second_order.parts import GRANDPARENTS, KINDS, SIBLINGS, SiblingLayout
from localopt.wording import plural

_READING_VERSION = 3
"""Raise it when the same file and settings come to give other sentences or other matrices."""


class ScoresSettings(FileDatasetSettings, ExtensibleKind):
    layout: Layout = "auto"
    values: Values = "auto"
    forbidden_below: float | None = Field(default=None, lt=np.inf, allow_inf_nan=True)
    nan: Nan = "error"
    gold: FilePath | None = None
    siblings: FilePath | None = None
    grandparents: FilePath | None = None
    sibling_layout: SiblingLayout | None = None
    second_order_weight: Shift = 1.0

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
        return bool(self.part_patterns)

    @property
    def part_patterns(self) -> dict[str, str]:
        """With a weight of 0 there are none."""
        patterns = {SIBLINGS: self.siblings, GRANDPARENTS: self.grandparents}
        return {kind: pattern for kind, pattern in patterns.items() if pattern and self.second_order_weight}

    @property
    def part_settings(self) -> PartSettings:
        return PartSettings(tuple(self.part_patterns), self.sibling_layout, self.second_order_weight)

    def own_paths(self, inputs: Inputs) -> list[Path]:
        gold = [locate(inputs.folder, self.gold)] if self.gold else []
        return [*find_score_files(inputs, self.path)[0], *gold]

    def open_arcs(self, inputs: Inputs) -> Dataset:
        return _Scores(self, inputs)


class _Ids(Sequence[str]):
    """Ids in an Arrow array, which takes a fifth of the memory of a list."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        return _Ids(self.array[place]) if isinstance(place, slice) else self.array[place].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.array.to_pylist())


class _Contents(NamedTuple):
    """What the client learns of the files without decoding them."""

    catalog: Catalog
    ids: _Ids
    gold: list[Block] | None
    """In the order of the scores."""
    gold_by_position: bool
    warnings: list[str]
    score_format: ScoreFormat


@dataclass(frozen=True)
class _ScoresChunk(Chunk):
    ids: pa.Array
    records: StoredRecords
    gold: list[Block] | None
    gold_by_position: bool
    stated: ScoreFormat
    score_format: ScoreFormat
    root_bias: float
    names_its_file: bool
    """Whether the dataset has several files, so that a sentence's fault has to say which."""

    def take(self, places: Sequence[int]) -> Chunk:
        return replace(
            self,
            positions=self.positions[places],
            ids=self.ids.take(np.asarray(places)),
            records=self.records.take(places),
            gold=self.gold and [self.gold[place] for place in places],
        )

    def sentences(self, model: Model | None = None) -> list[Sentence]:
        names, sentences = self.ids.to_pylist(), list[Sentence]()
        stored = zip(self.positions.tolist(), names, self.records.read(names), strict=True)
        for place, (position, name, (source, record)) in enumerate(stored):
            n_words = length_of(record, self.score_format.layout)
            sentences.append(Sentence(position, name, n_words, checks=np.zeros(1, CHECK)))
            if self.gold:
                self._attach_gold(sentences[-1], self.gold[place], source.path)
            self._attach_arcs(sentences[-1], source, record)
        return sentences

    def _attach_arcs(self, sentence: Sentence, source: Source, record: Record) -> None:
        assert sentence.checks is not None
        try:
            matrix = matrix_of(record)
            check_matrix(matrix, self.score_format, sentence.checks, 0)
            if sentence.gold is not None:
                check_gold_tree(matrix, self.stated, sentence.gold, sentence.checks, 0)
            sentence.read_arcs(matrix, self.score_format)
        except BadSentence as error:
            _refuse_parts_among_arcs(source.path, sentence.sentence_id, getattr(record, "shape", ()))
            sentence.fail(f"{source.path.name}: {error}" if self.names_its_file else str(error))
        except InputError as error:
            raise InputError(f"{source.path}, sentence {sentence.sentence_id!r}: {error}") from None
        else:
            if self.root_bias:
                sentence.arcs[0] += self.root_bias

    def _attach_gold(self, sentence: Sentence, gold: Block, scores: Path) -> None:
        """Give a sentence its words and its gold tree. Raises InputError if their lengths differ."""
        sentence.annotated = annotated = parse_block(gold)
        sentence.gold, n_words = annotated.tree(), len(annotated.words)
        assert sentence.checks is not None
        sentence.checks["has_gold"] = sentence.gold is not None
        if sentence.n_words in (None, n_words):
            return
        hints = [SORTING_HINT] if self.gold_by_position else []
        if sentence.n_words == n_words + 1:
            hints.append("If a batch's `lengths` count the root, subtract 1, or save `mask` in their place")
        raise InputError(
            f"{gold.path}, line {annotated.lines[0]}: sentence {sentence.sentence_id!r} has {n_words} words, "
            f"but its scores in {scores} (at position {sentence.position}) are for {sentence.n_words}"
            + "".join(f". {hint}" for hint in hints)
        )


def _refuse_parts_among_arcs(path: Path, key: str, shape: tuple[int, ...]) -> None:
    if len(shape) == 3 and shape[0] == shape[1] == shape[2]:
        raise InputError(
            f"{path}: {key!r}, of shape {shape}, looks like second-order parts, without which the counts "
            "would be another model's. Save them in a file of their own, under the arcs' ids, and name it as "
            "`siblings` or `grandparents`"
        )


class _Scores(Dataset):
    has_checks = True

    def __init__(self, settings: ScoresSettings, inputs: Inputs) -> None:
        self._settings, self._inputs, self.name = settings, inputs, settings.path
        self._arcs = ScoreFiles.of(inputs, settings.path, Wanted())
        self._gold = inputs.file(locate(inputs.folder, settings.gold)) if settings.gold else None
        self._stated = ScoreFormat(settings.layout, settings.values, settings.forbidden_below, settings.nan)
        self.files = [*self._arcs.files, *([self._gold] if self._gold else [])]
        self.has_text = self.has_gold = self._gold is not None
        self.gold_identity = self._gold and (self._gold.sha256, settings.match)

    @functools.cached_property
    def _numbers_identity(self) -> object:
        return "scores", _READING_VERSION, self._arcs.identity(), self._stated

    @property
    def reading_identity(self) -> object:
        return self._numbers_identity, self.gold_identity

    def scores_identity(self, seed: int) -> object:
        return self._numbers_identity, self._settings.root_bias

    def listing_work(self) -> Sequence[FileWork]:
        return self._arcs.listing_work(self._stated)

    def ids(self) -> Sequence[str]:
        return self._contents.ids

    def given_ids(self) -> Sequence[str | None]:
        return list(self._contents.catalog.keys.to_pylist())

    def score_format(self) -> ScoreFormat:
        return self._contents.score_format

    @functools.cached_property
    def _contents(self) -> _Contents:
        settings = self._settings
        return self._inputs.once((settings.path, settings.gold, settings.match, self._stated), self._list)

    def _list(self) -> _Contents:
        catalog = self._arcs.catalog(self._stated)
        keys, gold, by_position, warnings = catalog.keys, None, False, []
        if self._gold:
            blocks = blocks_of(self._gold, self._inputs)
            originals = first_copies(blocks)
            scores = Side(self.name, keys.to_pylist())
            sent_ids = Side(str(self._gold.path), [block.sent_id for block in blocks], originals)
            found, by_position = match(scores, sent_ids, self._settings.match)
            gold = [blocks[place] for place in found.tolist()]
            spare = np.setdiff1d(originals, np.take(originals, found))
            keys = pc.coalesce(pa.array([block.sent_id for block in gold], pa.string()), keys)
            if len(spare):
                warnings.append(
                    f"{len(spare):,} gold sentences have no scores and are left out, "
                    f"such as {blocks[spare[0]].sent_id!r}"
                )
        if keys.null_count:
            keys = pc.coalesce(keys, pa.array(np.arange(len(keys))).cast(pa.string()))
        if (self._gold or catalog.has_repeated_keys or catalog.keys.null_count) and len(
            pc.unique(keys)
        ) < len(keys):
            given = keys.to_pylist()
            keys = pa.array(distinct_ids(given), pa.string())
            renamed = [(old, new) for old, new in zip(given, keys.to_pylist(), strict=True) if old != new]
            warnings.append(
                f"{plural(len(renamed), 'id')} came again with other scores, and so as another sentence, "
                f"such as {renamed[0][0]!r}, whose repeat is called {renamed[0][1]!r}"
            )
        with naming(self.name):
            checks = np.concatenate([listed.checks for listed in catalog.files])
            score_format = settle(self._stated, checks, _Ids(keys))
        return _Contents(catalog, _Ids(keys), gold, by_position, warnings, score_format)

    def refuse_doubts(self) -> None:
        settings, (catalog, _, gold, by_position, *_) = self._settings, self._contents
        is_unsure = gold and by_position and settings.match == "auto"
        if is_unsure and not lengths_show_the_order([block.n_words for block in gold or ()]):
            raise unsure_order(self.name, str(settings.gold))
        for listed in catalog.files:
            if not (listed.lengths_are_sure or gold):
                raise InputError(f"{listed.source.path}: {UNCONFIRMED_LENGTHS}")
            for name in self._unused_parts(listed.source.path, listed.asides):
                kind = name.lower() if name.lower() in KINDS else "siblings` or `grandparents"
                raise InputError(
                    f"{listed.source.path}: it also holds `{name}`, without which the counts would be "
                    f"another model's. Name this file as `{kind}` too or, for the arcs alone, set "
                    "second_order_weight = 0"
                )

    def _unused_parts(self, path: Path, asides: Sequence[Any]) -> Iterator[str]:
        """The arrays beside the arcs that look like second-order parts, and that no setting names."""
        settings = self._settings
        patterns = settings.part_patterns | settings.arrays
        is_read_again = any(path in find_score_files(self._inputs, own)[0] for own in patterns.values())
        for name, is_cube in asides if settings.second_order_weight else ():
            is_used = name.lower() in map(str.lower, patterns) or (
                is_read_again and name.lower() not in KINDS
            )
            if (is_cube or name.lower() in KINDS) and not is_used and name.lower() not in _LABEL_SCORES:
                yield name

    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        catalog, ids, gold, by_position, _, score_format = self._contents
        most_bytes = CHUNK_BYTES if gold else CHUNK_BYTES_IN_PLACE  # Gold trees travel with their chunk.
        left = np.flatnonzero(wanted)
        while len(left):
            n_bytes = np.cumsum(catalog.sizes(left[: size()]))
            n_taken = min(int(np.searchsorted(n_bytes, most_bytes)) + 1, len(n_bytes))
            positions, left = left[:n_taken], left[n_taken:]
            yield _ScoresChunk(
                positions,
                int(n_bytes[n_taken - 1]) // n_taken,
                ids.array.take(positions),
                catalog.records(positions),
                [gold[position] for position in positions.tolist()] if gold else None,
                by_position,
                self._stated,
                score_format,
                self._settings.root_bias,
                names_its_file=len(catalog.files) > 1,
            )

    def conclude(self, checks: np.ndarray, rules: Rules) -> list[str]:
        catalog, settings = self._contents.catalog, self._settings
        with naming(self.name):
            refuse_layout_against_gold(settings.layout, checks)
        refuse_root_penalty(checks, rules, self.name)
        named = {name.lower() for name in (*KINDS, *settings.arrays)}
        ignored = {
            own.name: None
            for listed in catalog.files
            for own in listed.asides
            if own.name.lower() not in named
        }
        warnings = list(self._contents.warnings)
        if ignored and not settings.has_parts:
            warnings.append(
                f"a batch has scores, mask, lengths and ids, so these are ignored: {', '.join(ignored)}"
            )
        if self._arcs.skipped:
            warnings.append(
                f"{len(self._arcs.skipped):,} entries are not score files and are skipped, "
                f"such as {self._arcs.skipped[0].name}"
            )
        if self._contents.gold:
            warnings += missing_heads(self._contents.gold[0], checks["has_gold"])
        return [*warnings, *warnings_of(checks, self.score_format())]


_LABEL_SCORES = ("labels", "rels", "s_rel", "label_scores", "rel_scores")
"""Scores of labels are a cube only by chance, in a batch that is as wide as there are labels."""
