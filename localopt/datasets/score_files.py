"""The score files behind one path of a config: which they are, and which sentences they hold."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.conversion import Conversion, ConvertedFile, Location, read_records
from localopt.datasets.formats.long_table import columns_of, plain_name
from localopt.datasets.formats.readers import SUFFIXES, TABLE_SUFFIXES, WHOLE_FILE_SUFFIXES
from localopt.datasets.formats.records import ArraySpec, Record
from localopt.datasets.inputs import Inputs
from localopt.datasets.matching import Repeats
from localopt.errors import InputError
from localopt.files.inputs import InputFile, find_files, literal_start, locate, suffix_of

_TASK_BYTES = 2**22
"""Small files are checked together, about so many bytes in one task."""


def find_score_files(inputs: Inputs, pattern: str) -> tuple[list[Path], list[Path]]:
    """The score files that a config's path stands for, and the other entries of its folder."""
    return inputs.once(("found", pattern), lambda: find_files(inputs.folder, pattern, SUFFIXES))


class ScoreFiles:
    """The files with their digests. `stated` is None unless they are read for arcs."""

    def __init__(self, inputs: Inputs, pattern: str, spec: ArraySpec, stated: ScoreFormat | None) -> None:
        self._inputs, self.pattern, self.spec, self._stated = inputs, pattern, spec, stated
        paths, self.skipped = find_score_files(inputs, pattern)
        self.files = [inputs.file(path) for path in paths]
        self._is_a_folder_or_glob = paths != [locate(inputs.folder, pattern)]
        written = literal_start(inputs.folder, pattern)
        self._depth = len(locate(inputs.folder, str(Path(*written))).parts)
        self._columns_in_path = [
            part for part in written if plain_name(part.partition("=")[0]) in columns_of(spec)
        ]

    @classmethod
    def of(cls, inputs: Inputs, pattern: str, spec: ArraySpec, stated: ScoreFormat | None) -> "ScoreFiles":
        """Trials that read the same files in the same way share this object, and so their check."""
        return inputs.once((pattern, spec, stated), lambda: cls(inputs, pattern, spec, stated))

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
            (file.sha256, [*self.partitions(file.path), *([file.path.name] * self._is_a_folder_or_glob)])
            for file in self.files
        ]

    def conversions(self) -> list[Conversion]:
        def make() -> list[Conversion]:
            scratch = self._inputs.scratch()
            return [
                Conversion(tuple((file, self._spec_for(file)) for file in group), self._stated, scratch)
                for group in _groups(self.files)
            ]

        return self._inputs.once((self, "conversions"), make)

    def _spec_for(self, file: InputFile) -> ArraySpec:
        return self.spec._replace(partitions=self.partitions(file.path))

    def catalog(self) -> "Catalog":
        def make() -> Catalog:
            files = [file for conversion in self.conversions() for file in self._inputs.result(conversion)]
            named = list(map(_named_after_itself, files)) if self._is_a_folder_or_glob else files
            return Catalog(named, may_be_an_empty_table=self._stated is None)

        return self._inputs.once((self, "catalog"), make)


def _groups(files: Sequence[InputFile]) -> Iterator[list[InputFile]]:
    """The files of each task.

    Neighbouring tables stay together, since a sentence's rows may lie in several.
    """
    for are_tables, neighbours in itertools.groupby(
        files, lambda file: suffix_of(file.path) in TABLE_SUFFIXES
    ):
        group: list[InputFile] = []
        n_bytes = 0
        for file in neighbours:
            if n_bytes >= _TASK_BYTES and not are_tables:
                yield group
                group, n_bytes = [], 0
            group.append(file)
            n_bytes += file.size
        yield group


def _named_after_itself(file: ConvertedFile) -> ConvertedFile:
    """In a folder or a glob, a file of one matrix lends its name to the sentence."""
    suffix = suffix_of(file.path)
    if file.is_table or len(file.keys) != 1 or suffix not in WHOLE_FILE_SUFFIXES:
        return file
    name = file.path.name.encode(errors="backslashreplace").decode()
    return file._replace(keys=pa.array([name[: name.lower().rindex(suffix)]]))


class Catalog:
    """The sentences of some converted files, numbered through from 0. A sampler's repeats are left out.

    Attributes:
        keys, rows, checks: As in `ConvertedFile`, for all the sentences.
        file_numbers: Each sentence's index in `files`.
    """

    def __init__(self, files: Sequence[ConvertedFile], may_be_an_empty_table: bool) -> None:
        with_bytes = [file for file in files if not file.is_empty_file] or files
        self.is_table = all(file.is_table for file in with_bytes)
        empty = [file for file in files if not len(file.keys)]
        # A tool that writes a table in several files may leave some of them with no bytes at all.
        refused = [file for file in empty if len(empty) == len(files) or not file.is_empty_file]
        if refused and not (may_be_an_empty_table and self.is_table):
            raise InputError(f"{refused[0].path}: no sentences")

        self.files = files
        self.keys = pa.concat_arrays([file.keys for file in files])
        self.rows = np.concatenate([file.rows for file in files])
        self.checks = np.concatenate([file.checks for file in files])
        self.file_numbers = np.repeat(
            np.arange(len(files), dtype=np.int32), [len(file.keys) for file in files]
        )
        self._is_kept = np.ones(len(self.keys), bool)
        self.has_repeated_keys = len(pc.unique(self.keys).drop_null()) < len(self.keys) - self.keys.null_count
        if self.has_repeated_keys:
            self._is_kept = is_kept = self._are_no_repeats()
            self.keys, self.rows, self.checks = (
                self.keys.filter(is_kept),
                self.rows[is_kept],
                self.checks[is_kept],
            )
            self.file_numbers = self.file_numbers[is_kept]

    def _are_no_repeats(self) -> np.ndarray:
        """A flag for each sentence. Only those whose id comes more than once are read."""
        codes = self.keys.dictionary_encode().indices.fill_null(-1).to_numpy()
        numbers = np.flatnonzero((np.bincount(codes + 1)[codes + 1] > 1) & (codes >= 0))
        is_kept, repeats = np.ones(len(codes), bool), Repeats()
        for number, record in zip(numbers.tolist(), self.records(numbers), strict=True):
            is_kept[number] = not repeats.is_repeat(codes[number], record)
        return is_kept

    def path_of(self, number: int) -> Path:
        return self.files[self.file_numbers[number]].path

    def place_of(self, number: int) -> str:
        """Name a sentence's file and its position there, which counts the repeats that were left out."""
        n_in_earlier_files = sum(len(file.keys) for file in self.files[: self.file_numbers[number]])
        position = np.flatnonzero(self._is_kept)[number] - n_in_earlier_files
        return f"position {position} of {self.path_of(number)}"

    def locations(self, numbers: np.ndarray) -> list[Location]:
        copies = (self.files[file].copy for file in self.file_numbers[numbers].tolist())
        rows = self.rows[numbers]
        return list(zip(copies, rows["batch"].tolist(), rows["row"].tolist(), strict=True))

    def records(self, numbers: np.ndarray) -> Iterator[Record]:
        return read_records(self.locations(numbers))
