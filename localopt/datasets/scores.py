"""`kind = "scores"`: the scores that a parser exported."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import model_validator

from localopt.config.settings import FileDatasetSettings, FilePath, Shift
from localopt.datasets import score_warnings
from localopt.datasets.base import (
    CHUNK_BYTES,
    CHUNK_BYTES_IN_PLACE,
    Chunk,
    Dataset,
    Kind,
    Model,
    distinct_ids,
    repeated_ids,
)
from localopt.datasets.catalog import Catalog, ScoreFiles, StoredRecords, find_score_files
from localopt.datasets.conll import Block, missing_heads
from localopt.datasets.decoding import Decoding, Values
from localopt.datasets.formats.listing import ReadingHints
from localopt.datasets.gold import Match, match_gold
from localopt.datasets.inputs import FileWork, Inputs
from localopt.datasets.layout import Layout, settle
from localopt.datasets.part_files import MatchedParts, PartDecoding, PartFiles, StoredParts
from localopt.datasets.sentence import Sentence
from localopt.datasets.treebank import blocks_of
from localopt.errors import InputError
from localopt.files.inputs import locate
from localopt.trees.layouts import CHOICES
from localopt.trees.second_order.parts import GRANDPARENTS, SIBLINGS, SiblingLayout
from localopt.trees.second_order.problem import SecondOrderProblem

_IDS_AT_ONCE = 20_000
_LENGTH = score_warnings.N_FINDINGS
"""The findings of a second-order sentence end with its number of words."""


class ScoresSettings(FileDatasetSettings, Kind):
    layout: Layout = "auto"
    values: Values = "log"
    forbidden_below: float | None = None
    gold: FilePath | None = None
    siblings: FilePath | None = None
    grandparents: FilePath | None = None
    sibling_layout: SiblingLayout = "head-left-right"
    second_order_weight: Shift = 1.0

    @model_validator(mode="after")
    def _check_second_order(self) -> "ScoresSettings":
        if self.sibling_layout != "head-left-right" and not self.siblings:
            raise ValueError("sibling_layout needs the file of `siblings`")
        if self.second_order_weight not in (0, 1) and not self.part_patterns:
            raise ValueError("second_order_weight needs `siblings` or `grandparents`")
        if self.values == "probability" and self.part_patterns:
            raise ValueError("second-order parts are added to the arcs, so these must be log scores")
        return self

    @property
    def part_patterns(self) -> dict[str, str]:
        """By kind, the paths of the parts. With a weight of 0 there are none."""
        patterns = {SIBLINGS: self.siblings, GRANDPARENTS: self.grandparents}
        return {kind: pattern for kind, pattern in patterns.items() if pattern and self.second_order_weight}

    def paths(self, inputs: Inputs) -> list[Path]:
        gold = [locate(inputs.folder, self.gold)] if self.gold else []
        patterns = [self.path, *self.part_patterns.values()]
        return [*(path for pattern in patterns for path in find_score_files(inputs, pattern)[0]), *gold]

    def open(self, inputs: Inputs) -> Dataset:
        return _Scores(self, inputs)


class _Ids(Sequence[str]):
    """Ids in an Arrow array, which takes a fifth of the memory of a list."""

    def __init__(self, array: pa.ChunkedArray) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        return _Ids(self.array[place]) if isinstance(place, slice) else self.array[place].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.array.to_pylist())

    def at(self, positions: np.ndarray) -> pa.Array:
        """The positions must rise. Only their span is copied, and not the whole array."""
        span = self.array[positions[0] : positions[-1] + 1]
        return span.combine_chunks().take(positions - positions[0])


class _Contents(NamedTuple):
    """What the client learns of the files without decoding them."""

    catalog: Catalog
    ids: _Ids
    gold: Match | None
    id_warnings: list[str]


@dataclass(frozen=True)
class _ScoresChunk(Chunk):
    ids: pa.Array
    arcs: StoredRecords
    gold: list[Block] | None
    decoding: Decoding
    parts: list[StoredParts]
    part_decoding: PartDecoding

    def take(self, places: Sequence[int]) -> Chunk:
        return replace(
            self,
            positions=self.positions[places],
            ids=self.ids.take(np.asarray(places)),
            arcs=self.arcs.take(places),
            gold=self.gold and [self.gold[place] for place in places],
            parts=[own.take(places) for own in self.parts],
        )

    def with_bytes(self) -> Chunk:
        return replace(self, arcs=self.arcs.with_bytes(), parts=[own.with_bytes() for own in self.parts])

    def sentences(self, model: Model | None = None) -> list[Sentence]:
        positions, names = self.positions.tolist(), self.ids.to_pylist()
        sentences: list[Sentence] = []
        for source, span, records in self.arcs.read(names):
            own = self.decoding.sentences(source, positions[span], names[span], records)
            if self.gold:
                for sentence, gold in zip(own, self.gold[span], strict=True):
                    self.decoding.attach_gold(sentence, gold, source.path)
            sentences += own
        if self.parts:
            for place, sentence in enumerate(sentences):
                self.part_decoding.attach(sentence, self.parts, place)
                assert sentence.findings is not None
                sentence.findings = np.append(sentence.findings, sentence.n_words or 0)
        return sentences


class _Scores(Dataset):
    has_checks = True

    def __init__(self, settings: ScoresSettings, inputs: Inputs) -> None:
        self._settings, self._inputs = settings, inputs
        self._arcs = inputs.once(("score files", settings.path), lambda: ScoreFiles(inputs, settings.path))
        self._gold = inputs.file(locate(inputs.folder, settings.gold)) if settings.gold else None
        self._parts = [PartFiles(inputs, kind, pattern) for kind, pattern in settings.part_patterns.items()]
        self.files = [*self._arcs.files, *(file for own in self._parts for file in own.score_files.files)]
        self.files += [self._gold] if self._gold else []
        if self._parts:
            self.problem_class = SecondOrderProblem
        self.has_text = self.has_gold = self._gold is not None
        self.gold_identity = self._gold and self._gold.sha256
        self._decoding = Decoding(settings.layout, settings.values, settings.forbidden_below)
        self._files_identity = self._arcs.identity()

    @property
    def _numbers_identity(self) -> object:
        meaning = self._settings.model_dump(
            include={"layout", "values", "forbidden_below"}, exclude_defaults=True
        )
        if self._parts:
            meaning |= {own.kind: own.score_files.identity() for own in self._parts}
            meaning |= self._settings.model_dump(
                include={"sibling_layout", "second_order_weight"}, exclude_defaults=True
            )
        return "scores", self._files_identity, meaning

    @property
    def reading_identity(self) -> object:
        return self._numbers_identity, self.gold_identity

    def matrix_identity(self, seed: int) -> object:
        return self._numbers_identity, self._settings.model_dump(include={"root_bias"}, exclude_defaults=True)

    def listing_work(self) -> Sequence[FileWork]:
        return [*self._arcs_work, *(work for own in self._parts for work in own.listing_work)]

    @functools.cached_property
    def _arcs_work(self) -> Sequence[FileWork]:
        return self._arcs.listing_work(ReadingHints(self._settings.layout == "root-diagonal"), self._decoding)

    def ids(self) -> Sequence[str]:
        _ = self._matched_parts  # Parts under other ids are refused here, before any work.
        return self._contents.ids

    @functools.cached_property
    def _matched_parts(self) -> list[MatchedParts]:
        catalog, ids, _, _ = self._contents
        path, layout = self._settings.path, self._settings.sibling_layout
        return [
            own.matched(catalog.keys.combine_chunks(), ids.array.combine_chunks(), path, layout)
            for own in self._parts
        ]

    @functools.cached_property
    def _contents(self) -> _Contents:
        return self._inputs.once((self._settings.path, self._settings.gold, self._decoding), self._list)

    def _list(self) -> _Contents:
        listed_files = [listed for work in self._arcs_work for listed in self._inputs.result(work)]
        catalog = Catalog(listed_files, self._arcs.is_named)
        keys, gold = catalog.keys, None
        if self._gold:
            gold = match_gold(keys.to_pylist(), blocks_of(self._gold, self._inputs), self._settings.path)
            keys = pc.coalesce(pa.array([block.sent_id for block in gold.blocks], pa.string()), keys)
        if keys.null_count:
            keys = pc.coalesce(keys, pa.array(np.arange(len(keys))).cast(pa.string()))
        if _are_distinct(keys):
            return _Contents(catalog, _Ids(keys), gold, [])
        given = keys.to_pylist()
        ids = distinct_ids(given)
        return _Contents(
            catalog, _Ids(pa.chunked_array([ids])), gold, [] if gold else list(repeated_ids(given, ids))
        )

    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        catalog, ids, gold, _ = self._contents
        decoding = self._decoding._replace(
            root_bias=self._settings.root_bias, gold_by_position=bool(gold and gold.by_position)
        )
        part_decoding = PartDecoding(self._settings.sibling_layout, self._settings.second_order_weight)
        most_bytes = CHUNK_BYTES if gold else CHUNK_BYTES_IN_PLACE  # Gold trees travel with their chunk.
        left = np.flatnonzero(wanted)
        while len(left):
            candidates = left[: size()]
            n_bytes = np.cumsum(
                catalog.sizes(candidates) + sum(own.sizes(candidates) for own in self._matched_parts)
            )
            n_taken = min(int(np.searchsorted(n_bytes, most_bytes)) + 1, len(n_bytes))
            positions, left = left[:n_taken], left[n_taken:]
            blocks = [gold.blocks[position] for position in positions.tolist()] if gold else None
            weight = int(n_bytes[n_taken - 1]) // n_taken
            yield _ScoresChunk(
                positions,
                weight,
                ids.at(positions),
                catalog.records(positions),
                blocks,
                decoding,
                [own.stored(positions) for own in self._matched_parts],
                part_decoding,
                one_at_a_time=bool(self._parts),
            )

    def conclude(self, findings: np.ndarray) -> list[str]:
        catalog, ids, gold, id_warnings = self._contents
        self._check_layouts(findings)
        # A batch that holds its own parts would note that they are ignored.
        part_paths = {file.path for own in self._parts for file in own.score_files.files}
        noting = [listed for listed in catalog.files if listed.source.path not in part_paths]
        warnings = [*(note for listed in noting for note in listed.notes), *id_warnings]
        for matched in self._matched_parts:
            n_words = np.zeros(len(ids))
            n_words[findings[:, score_warnings.POSITION].astype(np.int64)] = findings[:, _LENGTH]
            warnings += matched.warnings(n_words, ids)
        if self._arcs.skipped:
            warnings.append(
                f"{len(self._arcs.skipped):,} entries are not score files and are skipped, "
                f"such as {self._arcs.skipped[0].name}"
            )
        if gold and self._gold:
            warnings += [
                *gold.warnings,
                *missing_heads(self._gold.path, findings[:, score_warnings.HAS_TREE]),
            ]
        else:
            warnings += [listed.doubt for listed in catalog.files if listed.doubt]
        warnings += [*score_warnings.missing_rows(findings, ids), *score_warnings.warnings_of(findings)]
        return list(dict.fromkeys(warnings))

    def _check_layouts(self, findings: np.ndarray) -> None:
        """Each file was read as its first matrices suggested. Now all of them have to agree."""
        catalog, ids, _, _ = self._contents
        signs = np.zeros(len(ids), np.int8)
        signs[findings[:, score_warnings.POSITION].astype(np.int64)] = findings[:, score_warnings.SIGN]
        for listed, span in catalog.spans():
            source = listed.source
            stated = "head-dependent" if source.named_axes else self._settings.layout
            if (
                signs[span].any()
                and settle(source.path, stated, signs[span], ids[span]) != source.orientation
            ):
                raise InputError(
                    f"{source.path}: its first matrices are laid out otherwise than most. "
                    f"Give all one shape, in one of the layouts{CHOICES}"
                )

    def as_release_2_named_it(self, former_paths: Mapping[str, Path]) -> Iterator[Dataset]:
        """localopt 0.2 took every folder with `=` in its name for a partition, wherever it lay."""
        present = [file.path for file in self._arcs.files]
        former = [former_paths.get(file.sha256, file.path) for file in self._arcs.files]
        for paths in (present, former):
            identity = self._arcs.identity(
                [[part for part in path.parts[:-1] if "=" in part] for path in paths]
            )
            if identity != self._files_identity:
                renamed = copy.copy(self)
                renamed._files_identity = identity
                yield renamed

    def format_1_identity(self) -> object:
        """Format 1 took each part of a table for a table of its own, and so miscounted a divided sentence."""
        listed_files = self._contents.catalog.files
        if self._parts or self._settings.root_bias or any(listed.spans_files for listed in listed_files):
            return None
        orientations = {
            file.path: listed.source.orientation for listed in listed_files for file in listed.inputs
        }
        files = [
            [file.sha256, file.path.name if self._arcs.is_named else "", *(orientations.get(file.path) or ())]
            for file in self._arcs.files
        ]
        settings = self._settings.model_dump(include={"kind", "values", "forbidden_below"})
        return settings | {"files": files, "gold": [self._gold.sha256] if self._gold else []}


def _are_distinct(ids: pa.ChunkedArray) -> bool:
    """False also in the rare case that two hashes agree. A set of the ids would take ten times the memory."""
    hashes = np.empty(len(ids), np.int64)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        texts = ids[start : start + _IDS_AT_ONCE].to_numpy()
        hashes[start : start + len(texts)] = np.fromiter(map(hash, texts), np.int64, len(texts))
    hashes.sort()
    return bool((hashes[1:] != hashes[:-1]).all())
