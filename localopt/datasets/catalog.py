"""Where each sentence of some score files lies. The client holds these places, and workers read the bytes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.formats.long_table import columns_of, plain_name
from localopt.datasets.formats.readers import SUFFIXES, TABLE_SUFFIXES, WHOLE_FILE_SUFFIXES
from localopt.datasets.formats.records import Record, Wanted
from localopt.datasets.inputs import Inputs, in_groups
from localopt.datasets.listing import LARGE_INPUT, ListedFile, ListingWork, Source, seconds_to_list
from localopt.datasets.matching import Repeats
from localopt.errors import InputError
from localopt.files.inputs import Excerpt, InputFile, find_files, literal_start, locate, suffix_of

_LARGEST_GAP = 2**16
"""Records that lie closer together than this are read as one stretch of bytes."""


def find_score_files(inputs: Inputs, pattern: str) -> tuple[list[Path], list[Path]]:
    """The score files that a config's path stands for, and the other entries of its folder."""
    return inputs.once(("found", pattern), lambda: find_files(inputs.folder, pattern, SUFFIXES))


class ScoreFiles:
    """The files behind one path of a config, with their digests."""

    def __init__(self, inputs: Inputs, pattern: str, wanted: Wanted) -> None:
        self._inputs, self.pattern, self.wanted = inputs, pattern, wanted
        paths, self.skipped = find_score_files(inputs, pattern)
        self.files = [inputs.file(path) for path in paths]
        location = locate(inputs.folder, pattern)
        self.is_named = paths != [location]
        """In a folder or a glob, a file of one matrix lends its name to the sentence."""
        written = literal_start(inputs.folder, pattern)
        self._depth = len(locate(inputs.folder, str(Path(*written))).parts)
        self._columns_in_path = [
            part for part in written if plain_name(part.partition("=")[0]) in columns_of(wanted)
        ]

    @classmethod
    def of(cls, inputs: Inputs, pattern: str, wanted: Wanted) -> "ScoreFiles":
        """Trials that name the same files share this object, and so its listing."""
        return inputs.once((pattern, wanted), lambda: cls(inputs, pattern, wanted))

    def partitions(self, path: Path) -> tuple[str, ...]:
        """The folders named like `key=value` that are part of the data, and not just of where it lies.

        Those are the ones that the dataset's folder or glob leads into and, for a table, those in the
        dataset's `path` that are named after a column.
        """
        above = self._columns_in_path if suffix_of(path) in TABLE_SUFFIXES else []
        return tuple(
            part for part in (*above, *path.parts[self._depth : -1]) if "=" in part and part != path.name
        )

    def identity(self) -> list[tuple[str, list[str]]]:
        """What the sentences depend on: each file's content, and whatever its name and folders add."""
        return [
            (file.sha256, [*self.partitions(file.path), *([file.path.name] if self.is_named else [])])
            for file in self.files
        ]

    def listing_work(self, stated: ScoreFormat | None) -> list[ListingWork]:
        return self._inputs.once((self, stated, "work"), lambda: self._listing_work(stated))

    def catalog(self, stated: ScoreFormat | None) -> "Catalog":
        def listed() -> Catalog:
            files = [listed for work in self.listing_work(stated) for listed in self._inputs.result(work)]
            return Catalog(files, self.is_named, may_be_an_empty_table=stated is None)

        return self._inputs.once((self, stated, "catalog"), listed)

    def _listing_work(self, stated: ScoreFormat | None) -> list[ListingWork]:
        """Neighbouring tables are listed by one task, since a sentence's rows may lie in several of them."""
        is_large = sum(file.size for file in self.files) >= LARGE_INPUT
        scratch = self._inputs.scratch() if is_large else None
        groups: list[list[InputFile]] = []
        for are_tables, files in itertools.groupby(
            self.files, lambda file: suffix_of(file.path) in TABLE_SUFFIXES
        ):
            neighbours = list(files)
            groups += [neighbours] if are_tables else in_groups(neighbours, seconds_to_list)
        return [
            ListingWork(tuple((file, self._wanted_of(file)) for file in group), stated, scratch)
            for group in groups
        ]

    def _wanted_of(self, file: InputFile) -> Wanted:
        return self.wanted._replace(partitions=self.partitions(file.path))


class _Stretch(NamedTuple):
    """Neighbouring records of one file."""

    source: Source
    excerpt: Excerpt


@dataclass(frozen=True)
class StoredRecords:
    """The records of some sentences, as places in files."""

    stretches: dict[int, _Stretch]
    stretch_numbers: np.ndarray
    places: np.ndarray

    def take(self, indices: Sequence[int]) -> "StoredRecords":
        numbers = self.stretch_numbers[indices]
        stretches = {number: self.stretches[number] for number in set(numbers.tolist())}
        return StoredRecords(stretches, numbers, self.places[indices])

    def read(self, names: Sequence[str]) -> Iterator[tuple[Source, Record]]:
        """Raises UnseenInput if this process has neither the bytes nor the files as they were digested."""
        for span in _spans_of_equals(self.stretch_numbers):
            (source, excerpt), places = self.stretches[self.stretch_numbers[span.start]], self.places[span]
            first = int(places[0, 0])
            content = excerpt.read(first, int(places[-1, 1]))
            for name, (start, end, *facts) in zip(names[span], places.tolist(), strict=True):
                yield source, source.decode(name, content[start - first : end - first], facts)


class Catalog:
    """The sentences of some listed files, numbered through from 0. A sampler's repeats are left out."""

    def __init__(
        self, listed_files: Sequence[ListedFile], is_named: bool, may_be_an_empty_table: bool
    ) -> None:
        with_bytes = [listed for listed in listed_files if not listed.is_empty_file] or listed_files
        self.is_table = all(listed.is_table for listed in with_bytes)
        empty = [listed for listed in listed_files if not len(listed.keys)]
        # A tool that writes a table in several files may leave some of them with no bytes at all.
        refused = [listed for listed in empty if len(empty) == len(listed_files) or not listed.is_empty_file]
        if refused and not (may_be_an_empty_table and self.is_table):
            raise InputError(f"{refused[0].source.path}: no sentences")

        self._set_files([_named(listed) if is_named else listed for listed in listed_files])
        self.has_repeated_keys = pc.count_distinct(self.keys).as_py() < len(self.keys) - self.keys.null_count
        if self.has_repeated_keys:
            is_kept = self._are_no_repeats()
            self._set_files(
                [
                    listed._replace(
                        keys=listed.keys.filter(is_kept[span]),
                        places=listed.places[is_kept[span]],
                        checks=listed.checks[is_kept[span]] if len(listed.checks) else listed.checks,
                    )
                    for listed, span in self.spans()
                ]
            )

    def _set_files(self, listed_files: Sequence[ListedFile]) -> None:
        self.files = [listed for listed in listed_files if len(listed.keys)]
        self.keys = pa.chunked_array([listed.keys for listed in self.files], pa.string()).combine_chunks()
        """Each sentence's id, or null where its file gives none."""
        self._starts = np.cumsum([0, *(len(listed.keys) for listed in self.files)])

    def _are_no_repeats(self) -> np.ndarray:
        """A flag for each sentence. Only those whose id comes more than once are read."""
        codes = self.keys.dictionary_encode().indices.fill_null(-1).to_numpy()
        numbers = np.flatnonzero((np.bincount(codes + 1)[codes + 1] > 1) & (codes >= 0))
        is_kept, repeats = np.ones(len(codes), bool), Repeats()
        for block in np.array_split(numbers, len(numbers) // 64 + 1):
            records = self.records(block).read(self.keys.take(block).to_pylist())
            for number, (_, record) in zip(block.tolist(), records, strict=True):
                is_kept[number] = not repeats.is_repeat(codes[number], record)
        return is_kept

    def spans(self) -> Iterator[tuple[ListedFile, slice]]:
        """Each file with the numbers of its sentences."""
        for listed, (start, end) in zip(self.files, itertools.pairwise(self._starts.tolist()), strict=True):
            yield listed, slice(start, end)

    def sizes(self, numbers: np.ndarray) -> np.ndarray:
        """The bytes of each of these sentences."""
        places = self._places(numbers)[1]
        return places[:, 1] - places[:, 0]

    def records(self, numbers: np.ndarray) -> StoredRecords:
        file_numbers, places = self._places(numbers)
        if not len(numbers):
            return StoredRecords({}, file_numbers, places)
        gaps = places[1:, 0] - places[:-1, 1]
        starts_anew = np.append(True, (np.diff(file_numbers) != 0) | (gaps < 0) | (gaps > _LARGEST_GAP))
        edges = [*np.flatnonzero(starts_anew).tolist(), len(numbers)]
        stretches = {}
        for number, (first, following) in enumerate(itertools.pairwise(edges)):
            listed = self.files[file_numbers[first]]
            excerpt = listed.file.excerpt(int(places[first, 0]), int(places[following - 1, 1]))
            stretches[number] = _Stretch(listed.source, excerpt)
        return StoredRecords(stretches, np.cumsum(starts_anew) - 1, places)

    def _places(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        file_numbers = np.searchsorted(self._starts, numbers, side="right") - 1
        places = np.empty((len(numbers), 5), np.int64)
        for span in _spans_of_equals(file_numbers):
            file_number = file_numbers[span.start]
            places[span] = self.files[file_number].places[numbers[span] - self._starts[file_number]]
        return file_numbers, places


def _spans_of_equals(numbers: np.ndarray) -> Iterator[slice]:
    """Where each run of equal neighbours lies. No number may be negative."""
    edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(numbers)]
    return itertools.starmap(slice, itertools.pairwise(edges))


def _named(listed: ListedFile) -> ListedFile:
    """In a folder or a glob, a file of one matrix lends its name to the sentence."""
    path = listed.source.path
    if listed.is_table or len(listed.keys) != 1 or suffix_of(path) not in WHOLE_FILE_SUFFIXES:
        return listed
    name = path.name.encode(errors="backslashreplace").decode()
    return listed._replace(keys=pa.array([name[: name.lower().rindex(suffix_of(path))]]))
