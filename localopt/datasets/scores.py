"""`kind = "scores"`: the arc scores that a parser exported."""

import contextlib
import copy
import functools
import glob
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from localopt.config.settings import FileDatasetSettings, FilePath
from localopt.datasets import oddities
from localopt.datasets.base import Chunk, Dataset, Inputs, Kind, distinct_ids, in_chunks, repeated_ids
from localopt.datasets.conll import missing_heads
from localopt.datasets.decoding import Decoding, Source, Values
from localopt.datasets.formats.listing import Listing, ReadingHints
from localopt.datasets.formats.long_table import COLUMNS, plain_name
from localopt.datasets.formats.readers import SUFFIXES, TABLE_SUFFIXES, list_files
from localopt.datasets.gold import Match, match_gold
from localopt.datasets.layout import CHOICES, Layout, Reading, is_enough, settle
from localopt.datasets.treebank import blocks_of
from localopt.errors import InputError
from localopt.files import find_files, locate, suffix_of


class ScoresSettings(FileDatasetSettings, Kind):
    layout: Layout = "auto"
    values: Values = "log"
    forbidden_below: float | None = None
    gold: FilePath | None = None

    def open(self, inputs: Inputs) -> Dataset:
        return _Scores(self, inputs)


class _Contents(NamedTuple):
    """What the client learns of the files without decoding them through."""

    listings: list[Listing]
    sources: list[Source]
    spans: list[slice]
    """Each listing's positions."""
    ids: list[str]
    gold: Match | None
    warnings: list[str]


class _Scores(Dataset):
    def __init__(self, settings: ScoresSettings, inputs: Inputs) -> None:
        self._settings, self._inputs = settings, inputs
        self._paths, self._others = inputs.once(
            ("found", settings.path), lambda: find_files(inputs.folder, settings.path, SUFFIXES)
        )
        self._scores = [inputs.file(path) for path in self._paths]
        self._gold = inputs.file(locate(inputs.folder, settings.gold)) if settings.gold else None
        self.files = [*self._scores, *filter(None, [self._gold])]
        self.has_text = self.has_gold = self._gold is not None
        self.gold_identity = self._gold and self._gold.sha256
        # In a folder or a glob, a file of one matrix lends its name to the sentence.
        self._named = self._paths != [locate(inputs.folder, settings.path)]
        self._decoding = Decoding(settings.layout, settings.values, settings.forbidden_below)

    def _partitions(self, path: Path) -> list[str]:
        """The folders named like `key=value` that are part of the data, and not just of where it lies.

        Those are the ones that the dataset's folder or glob leads into and, for a table, those in the
        dataset's `path` that are named after a column.
        """
        written = Path(self._settings.path).parts
        literal = list(itertools.takewhile(lambda part: glob.escape(part) == part, written))
        if not self._named or locate(self._inputs.folder, self._settings.path).is_dir():
            literal = list(written)
        inside = path.parts[len(locate(self._inputs.folder, str(Path(*literal))).parts) : -1]
        columns = [part for part in literal if plain_name(part.partition("=")[0]) in COLUMNS]
        is_table = suffix_of(path) in TABLE_SUFFIXES
        return [
            part for part in (*(columns if is_table else ()), *inside) if "=" in part and part != path.name
        ]

    @functools.cached_property
    def _numbers_identity(self) -> object:
        return self._identity_under([self._partitions(path) for path in self._paths])

    def _identity_under(self, partitions: list[list[str]]) -> object:
        meaning = self._settings.model_dump(
            include={"layout", "values", "forbidden_below"}, exclude_defaults=True
        )
        files = [
            (file.sha256, [*folders, file.path.name] if self._named else folders)
            for file, folders in zip(self._scores, partitions, strict=True)
        ]
        return "scores", files, meaning

    def as_release_2_named_it(self, former_paths: Mapping[str, Path]) -> Iterator[Dataset]:
        """localopt 0.2 took every folder with `=` in its name for a partition, wherever it lay."""
        for paths in (self._paths, [former_paths.get(file.sha256, file.path) for file in self._scores]):
            identity = self._identity_under(
                [[part for part in path.parts[:-1] if "=" in part] for path in paths]
            )
            if identity != self._numbers_identity:
                former = copy.copy(self)
                former._numbers_identity = identity
                yield former

    @property
    def reading_identity(self) -> object:
        return self._numbers_identity, self.gold_identity

    def matrix_identity(self, seed: int) -> object:
        return self._numbers_identity, self._settings.model_dump(include={"root_bias"}, exclude_defaults=True)

    def ids(self) -> Sequence[str]:
        return self._contents.ids

    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        gold = self._contents.gold
        decoding = self._decoding._replace(
            root_bias=self._settings.root_bias, gold_by_position=bool(gold and gold.by_position)
        )
        return in_chunks(self._records(wanted), decoding.sentences, size)

    def _records(self, wanted: np.ndarray) -> Iterator[tuple[int, Any, int]]:
        listings, sources, spans, ids, gold, _ = self._contents
        for listing, source, span in zip(listings, sources, spans, strict=True):
            if not wanted[span].any():
                continue
            for index, record, weight in listing.records(wanted[span].tolist()):
                block = gold.blocks[span.start + index] if gold else None
                yield span.start + index, (ids[span.start + index], source, record, block), weight

    @functools.cached_property
    def _contents(self) -> _Contents:
        return self._inputs.once((self._settings.path, self._settings.gold, self._decoding), self._list)

    def _list(self) -> _Contents:
        root_diagonal = self._settings.layout == "root-diagonal"
        listings = list_files(
            [(file, ReadingHints(root_diagonal, self._partitions(file.path))) for file in self._scores]
        )
        keys = [
            _stem(listing.paths[0]) if listing.whole_file and self._named else key
            for listing in listings
            for key in listing.keys
        ]
        gold = (
            match_gold(keys, blocks_of(self._gold, self._inputs), self._settings.path) if self._gold else None
        )
        if gold:
            keys = [block.sent_id or key for block, key in zip(gold.blocks, keys, strict=True)]
        given = [key or str(position) for position, key in enumerate(keys)]
        ids = distinct_ids(given)
        ends = list(itertools.accumulate(len(listing.keys) for listing in listings))
        spans = list(map(slice, [0, *ends], ends))
        sources = [
            self._source(listing, ids[span], span.start == 0)
            for listing, span in zip(listings, spans, strict=True)
        ]
        return _Contents(listings, sources, spans, ids, gold, list(repeated_ids(given, ids)))

    def _source(self, listing: Listing, ids: list[str], always_look: bool) -> Source:
        """The file's first matrices tell how to read it. `conclude` later holds that against all of them."""
        path, layout = listing.paths[0], self._settings.layout
        prefix = f"{path.name}: " if self._named and not (listing.whole_file or listing.named_axes) else ""
        source = Source(path, listing.decode, None, listing.named_axes, prefix)
        if listing.named_axes:
            if layout not in ("auto", "head-dependent"):
                raise InputError(
                    f'{path}: a long table names its heads, which contradicts layout = "{layout}"'
                )
            return source._replace(reading=Reading("head-dependent"))
        if len(ids) == 1 and not always_look:
            return source
        signs: list[int] = []
        for index, record, _ in listing.records([True] * len(ids)):
            signs.append(self._decoding.sign_of_record(source, ids[index], record))
            # With a stated layout, only all of the file can tell that a contradiction is no exception.
            if is_enough(signs) and (
                layout == "auto" or (len(signs) < 100 and _settles(path, layout, signs, ids))
            ):
                break
        return source._replace(reading=settle(path, layout, signs, ids))

    def conclude(self, findings: np.ndarray) -> list[str]:
        listings, sources, spans, ids, gold, _ = self._contents
        signs = np.zeros(len(ids), np.int8)
        signs[findings[:, oddities.POSITION].astype(np.int64)] = findings[:, oddities.SIGN]
        for source, span in zip(sources, spans, strict=True):
            if source.reading is None or not signs[span].any():
                continue
            stated = "head-dependent" if source.named_axes else self._settings.layout
            if settle(source.path, stated, signs[span], ids[span]) != source.reading:
                raise InputError(
                    f"{source.path}: its first matrices are laid out otherwise than most. "
                    "Give all one shape, "
                    f"in one of the layouts{CHOICES}"
                )
        warnings = [note for listing in listings for note in listing.notes]
        if not self._gold:
            warnings += self._contents.warnings
            warnings += [listing.doubt for listing in listings if listing.doubt]
        if self._others:
            warnings.append(
                f"{len(self._others):,} entries are not score files and are skipped, "
                f"such as {self._others[0].name}"
            )
        if gold and self._gold:
            warnings += [*gold.warnings, *missing_heads(self._gold.path, findings[:, oddities.HAS_TREE])]
        warnings += [*oddities.missing_rows(findings, ids), *oddities.warnings_of(findings)]
        return list(dict.fromkeys(warnings))

    def format_1_identity(self) -> object:
        """Format 1 took each part of a table for a table of its own, and so miscounted a divided sentence."""
        listings, _, spans, ids, _, _ = self._contents
        if self._settings.root_bias or any(listing.spans_files for listing in listings):
            return None
        readings = {
            path: self._source(listing, ids[span], always_look=True).reading or ()
            for listing, span in zip(listings, spans, strict=True)
            for path in listing.paths
        }
        files = [
            [f.sha256, f.path.name if self._named else "", *readings.get(f.path, ())] for f in self._scores
        ]
        settings = self._settings.model_dump(include={"kind", "values", "forbidden_below"})
        return settings | {"files": files, "gold": [self._gold.sha256] if self._gold else []}


def _settles(path: Path, layout: Layout, signs: list[int], ids: list[str]) -> bool:
    with contextlib.suppress(InputError):
        return bool(settle(path, layout, signs, ids))
    return False


def _stem(path: Path) -> str:
    name = path.name.encode(errors="backslashreplace").decode()
    return name[: name.lower().rindex(suffix_of(path))]
