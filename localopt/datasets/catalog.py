"""Where each sentence of some score files lies. The client holds these places, and workers read the bytes."""

import glob
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from localopt.datasets.decoding import Decoding, Source
from localopt.datasets.formats.listing import ReadingHints, Stored
from localopt.datasets.formats.readers import SUFFIXES, TABLE_SUFFIXES
from localopt.datasets.formats.table_rows import COLUMNS, plain_name
from localopt.datasets.inputs import Inputs, in_groups
from localopt.datasets.splitting import LARGE_INPUT, ListedFile, ListingWork, seconds_to_list
from localopt.errors import InputError
from localopt.files.inputs import InputFile, find_files, locate, suffix_of

_LARGEST_GAP = 2**16
"""Records that lie closer together than this are read as one stretch of bytes."""


def find_score_files(inputs: Inputs, pattern: str) -> tuple[list[Path], list[Path]]:
    """The score files that a config's path stands for, and the other entries of its folder."""
    return inputs.once(("found", pattern), lambda: find_files(inputs.folder, pattern, SUFFIXES))


class ScoreFiles:
    """The files behind one path of a config, with their digests."""

    def __init__(self, inputs: Inputs, pattern: str, holds: str = "arcs") -> None:
        self._inputs, self.pattern = inputs, pattern
        paths, self.skipped = find_score_files(inputs, pattern)
        self.files = [inputs.file(path) for path in paths]
        location = locate(inputs.folder, pattern)
        self.is_named = paths != [location]
        """In a folder or a glob, a file of one matrix lends its name to the sentence."""
        written = Path(pattern).parts
        if self.is_named and not location.is_dir():
            written = tuple(itertools.takewhile(lambda part: glob.escape(part) == part, written))
        self._depth = len(locate(inputs.folder, str(Path(*written))).parts)
        self._columns_in_path = [
            part for part in written if plain_name(part.partition("=")[0]) in COLUMNS[holds]
        ]

    def partitions(self, path: Path) -> tuple[str, ...]:
        """The folders named like `key=value` that are part of the data, and not just of where it lies.

        Those are the ones that the dataset's folder or glob leads into and, for a table, those in the
        dataset's `path` that are named after a column.
        """
        above = self._columns_in_path if suffix_of(path) in TABLE_SUFFIXES else []
        return tuple(
            part for part in (*above, *path.parts[self._depth : -1]) if "=" in part and part != path.name
        )

    def identity(self, partitions: Sequence[Sequence[str]] | None = None) -> list[tuple[str, list[str]]]:
        """What the sentences depend on: each file's content, and whatever its name and folders add."""
        partitions = partitions or [self.partitions(file.path) for file in self.files]
        return [
            (file.sha256, [*folders, file.path.name] if self.is_named else list(folders))
            for file, folders in zip(self.files, partitions, strict=True)
        ]

    def listing_work(self, hints: ReadingHints, decoding: Decoding | None) -> list[ListingWork]:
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
            ListingWork(
                tuple((file, hints._replace(partitions=self.partitions(file.path))) for file in group),
                decoding,
                self.is_named,
                scratch,
            )
            for group in groups
        ]


@dataclass(frozen=True)
class _Stretch:
    """Neighbouring records of one file."""

    source: Source
    file: InputFile
    start: int
    end: int
    content: np.ndarray | None = None

    def with_bytes(self) -> "_Stretch":
        if self.content is not None:
            return self
        return replace(
            self, content=np.frombuffer(self.file.read(self.start, self.end - self.start), np.uint8)
        )


@dataclass(frozen=True)
class StoredRecords:
    """The records of some sentences, as places in files."""

    stretches: dict[int, _Stretch]
    stretch_numbers: np.ndarray
    places: np.ndarray

    def take(self, indices: Sequence[int]) -> "StoredRecords":
        numbers = self.stretch_numbers[indices]
        return StoredRecords(
            {number: self.stretches[number] for number in set(numbers.tolist())},
            numbers,
            self.places[indices],
        )

    def with_bytes(self) -> "StoredRecords":
        """Raises UnseenInput if this process does not see the files as they were digested."""
        return replace(
            self, stretches={number: stretch.with_bytes() for number, stretch in self.stretches.items()}
        )

    def read(self, names: Sequence[str]) -> Iterator[tuple[Source, slice, list[Stored]]]:
        """For each stretch in turn: how to decode its records, their places among these, and the records."""
        stretches = self.with_bytes().stretches
        for span in _spans_of_equals(self.stretch_numbers):
            stretch, places = stretches[self.stretch_numbers[span.start]], self.places[span]
            assert stretch.content is not None
            content = stretch.content.data
            starts, ends = (places[:, :2] - stretch.start).T.tolist()
            contents = [content[start:end] for start, end in zip(starts, ends, strict=True)]
            yield stretch.source, span, list(map(Stored, names[span], contents, places[:, 2:].tolist()))


class Catalog:
    """The sentences of some listed files, numbered through from 0."""

    def __init__(
        self, listed_files: Sequence[ListedFile], is_named: bool, may_be_empty: bool = False
    ) -> None:
        empty = [listed for listed in listed_files if not len(listed.keys)]
        # A tool that writes a table in parts may leave some of them with no bytes at all.
        refused = [listed for listed in empty if len(empty) == len(listed_files) or listed.inputs[0].size]
        if refused and not may_be_empty:
            raise InputError(f"{refused[0].source.path}: no sentences")
        self.files = [listed for listed in listed_files if len(listed.keys)]
        self.keys = pa.chunked_array(
            [
                pa.array([_stem(listed.source.path)]) if listed.whole_file and is_named else listed.keys
                for listed in self.files
            ],
            pa.string(),
        )
        """Each sentence's id, or null where its file gives none."""
        self._starts = np.cumsum([0, *(len(listed.keys) for listed in self.files)])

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
            listed, start, end = (
                self.files[file_numbers[first]],
                int(places[first, 0]),
                int(places[following - 1, 1]),
            )
            held = listed.file.content
            content = None if held is None else np.frombuffer(held, np.uint8)[start:end]
            stretches[number] = _Stretch(listed.source, listed.file.excerpt(start, end), start, end, content)
        return StoredRecords(stretches, np.cumsum(starts_anew) - 1, places)

    def _places(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        file_numbers = np.searchsorted(self._starts, numbers, side="right") - 1
        places = np.empty((len(numbers), 5), np.int64)
        for span in _spans_of_equals(file_numbers):
            file_number = file_numbers[span.start]
            places[span] = self.files[file_number].places.rows(numbers[span] - self._starts[file_number])
        return file_numbers, places


def _spans_of_equals(numbers: np.ndarray) -> Iterator[slice]:
    """Where each run of equal neighbours lies. No number may be negative."""
    edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(numbers)]
    return itertools.starmap(slice, itertools.pairwise(edges))


def _stem(path: Path) -> str:
    name = path.name.encode(errors="backslashreplace").decode()
    return name[: name.lower().rindex(suffix_of(path))]
