"""This module lists the score files that one path in a config names, and the sentences that they hold."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.conversion import Conversion, ConvertedFile, StoredRecords
from localopt.datasets.formats.long_table import columns_of, plain_name
from localopt.datasets.formats.readers import TABLE_SUFFIXES, WHOLE_FILE_SUFFIXES
from localopt.datasets.formats.records import ArraySpec, OneSentence, Record
from localopt.datasets.matching import ABSENT, Repeats
from localopt.errors import InputError
from localopt.files.inputs import Found, InputFile, digest, suffix_of

_TASK_BYTES = 2**22
"""The total size in bytes up to which small score files are grouped, to be checked by a single Dask task."""


@dataclass(frozen=True, eq=False)
class ScoreFiles:
    """The score files that one path, folder or glob in a config names, with their digests."""

    pattern: str
    files: dict[InputFile, ArraySpec]
    """Each score file, with a description of the array to read from it."""
    skipped: list[Path]
    """The paths in the user's folder of scores that are ignored, because they are not score files."""
    is_a_folder_or_glob: bool
    identity: str
    """A cache key for the score files: a hash of their contents, and of any names that carry data.

    A file's name carries data if it may serve as a sentence's id. A folder's name does if it is like
    `head=0`, which may supply a column to the table inside the folder.
    """

    @classmethod
    def of(
        cls, pattern: str, found: Found, spec: ArraySpec, fingerprint: Callable[[Path], InputFile]
    ) -> "ScoreFiles":
        """Hash the files `found`, which the config's path or glob `pattern` matched, and bundle them.

        `spec` describes the array to read from them, and `fingerprint` is the function that hashes a file.
        """
        n_later_parts = len(Path(pattern).parts) - len(found.start)
        paths, depth = found.files, len(found.place.parts) - n_later_parts
        columns = [part for part in found.start if plain_name(part.partition("=")[0]) in columns_of(spec)]
        files = {
            fingerprint(path): spec._replace(partitions=_partitions(path, depth, columns)) for path in paths
        }
        has_names = paths != [found.place]
        parts = [(file.sha256, *own.partitions, file.path.name * has_names) for file, own in files.items()]
        return cls(pattern, files, found.skipped, has_names, digest(parts))

    def conversions(
        self, formats: tuple[ScoreFormat, ...], scratch: Path, only: OneSentence | None
    ) -> list[Conversion]:
        """Return the tasks that validate these files and copy them into Arrow files in the folder `scratch`.

        `formats` lists the settings under which to validate the matrices, such as which axis is the head. If
        `only` requests a single sentence, the others may be skipped.
        """
        return [
            Conversion(
                tuple((file, self.files[file]._replace(only=only)) for file in group), formats, scratch
            )
            for group in _groups(self.files)
        ]

    def catalog(self, converted: Sequence[ConvertedFile]) -> "Catalog":
        """Return an index of the sentences in these score files, with their ids and their arrays' shapes.

        `converted` has the ids and shapes of each single file, which were collected when that file was read.
        """
        return Catalog(list(map(_named_after_itself, converted)) if self.is_a_folder_or_glob else converted)


def _partitions(path: Path, depth: int, columns_above: list[str]) -> tuple[str, ...]:
    """Return the names of a score file's parent folders that have the form `key=value` (Hive partitions).

    The first `depth` parts of `path` are skipped, since they say only where the dataset lies and are not part
    of its data. For example, "lr=1/head=0/a.csv" with `depth` 1 gives ("head=0",). `columns_above` lists the
    skipped folders that are named after a column. They are kept if the file may be a table, such as a CSV.
    """
    above = columns_above if suffix_of(path) in TABLE_SUFFIXES else []
    return tuple(part for part in (*above, *path.parts[depth:-1]) if "=" in part and part != path.name)


def _groups(files: Iterable[InputFile]) -> Iterator[list[InputFile]]:
    """Split score files into lists of consecutive files, so that one Dask task can read each list.

    Consecutive CSV, TSV, text and Parquet files stay together, since one sentence's rows may be spread over
    several.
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
    """Use a score file's name as the id of its only sentence: for example, "s12.npy" gives the id "s12".

    Returns an updated copy of `file`. A file that holds anything but a single unnamed array is returned
    unchanged. This is meant for files that were found through a folder or a glob.
    """
    suffix = suffix_of(file.path)
    if file.is_table or len(file.keys) != 1 or suffix not in WHOLE_FILE_SUFFIXES:
        return file
    name = file.path.name.encode(errors="backslashreplace").decode()
    return file._replace(keys=pa.array([name[: name.lower().rindex(suffix)]]))


class Catalog:
    """An index of the sentences in some score files: their ids, and their arrays' shapes and locations.

    The sentences are numbered from 0 across all files. A sentence with the same id and scores as an earlier
    one is left out, since parsing on several GPUs can produce such duplicates.

    Attributes:
        keys: Each sentence's id, or null if its file has none for it.
        rows: One record per sentence: its array's shape, and its place in the run's Arrow copy of its file.
        file_numbers: For each sentence, the index of the file that it comes from.
    """

    def __init__(self, files: Sequence[ConvertedFile]) -> None:
        with_bytes = [file for file in files if not file.is_empty_file] or files
        self.is_table = all(file.is_table for file in with_bytes)
        empty = [file for file in files if not len(file.keys)]
        # A tool that writes a table in several files may leave some of them with no bytes at all.
        refused = [file for file in empty if len(empty) == len(files) or not file.is_empty_file]
        may_be_empty = self.is_table and not files[0].checks  # Only a table of extra arrays may be empty.
        if refused and not may_be_empty:
            raise InputError(f"{refused[0].path}: no sentences")

        self.files = files
        self.keys = pa.concat_arrays([file.keys for file in files])
        self.rows = np.concatenate([file.rows for file in files])
        self.file_numbers = np.repeat(
            np.arange(len(files), dtype=np.int32), [len(file.keys) for file in files]
        )
        self._is_kept = np.ones(len(self.keys), bool)
        self.has_repeated_keys = len(pc.unique(self.keys).drop_null()) < len(self.keys) - self.keys.null_count
        if self.has_repeated_keys:
            self._is_kept = self._are_no_repeats()
            self.keys = self.keys.filter(self._is_kept)
            self.rows, self.file_numbers = self.rows[self._is_kept], self.file_numbers[self._is_kept]

    def checks(self, stated: ScoreFormat) -> np.ndarray:
        """Return the results of validating each sentence's score matrix, such as whether it allows a tree.

        The result is a new array with one record per sentence. The matrices may have been validated under
        several settings, such as which axis is the head. `stated` selects the settings.
        """
        return np.concatenate([file.checks[stated] for file in self.files])[self._is_kept]

    def _are_no_repeats(self) -> np.ndarray:
        """Return a flag for each sentence, which is False if it repeats an earlier sentence's id and scores.

        Only the sentences whose id comes more than once are read.
        """
        codes = self.keys.dictionary_encode().indices.fill_null(-1).to_numpy()
        numbers = np.flatnonzero((np.bincount(codes + 1)[codes + 1] > 1) & (codes >= 0))
        is_kept, repeats = np.ones(len(codes), bool), Repeats()
        for number, record in zip(numbers.tolist(), self.records(numbers), strict=True):
            is_kept[number] = not repeats.is_repeat(codes[number], record)
        return is_kept

    def path_of(self, number: int) -> Path:
        return self.files[self.file_numbers[number]].path

    def hint_on_repeated_ids(self) -> str:
        """Return text to append to an error message if two score files share a sentence id, and otherwise "".

        Such files are probably two checkpoints of one parser, so the text says how to analyse them
        separately.
        """
        first_file_of: dict[str, int] = {}
        for key, number in zip(self.keys.to_pylist(), self.file_numbers.tolist(), strict=True):
            if key is not None and (first := first_file_of.setdefault(key, number)) != number:
                return (
                    f". {self.files[first].path} and {self.files[number].path} have ids in common. To make a "
                    'trial of each file, write `path` as a pattern, such as "ckpt/epoch{epoch}.npz"'
                )
        return ""

    def place_of(self, number: int) -> str:
        """Return the text "position P of FILE", which tells a user where the sentence `number` is.

        P counts all sentences in the user's file, including duplicates that localopt has dropped.
        """
        n_in_earlier_files = sum(len(file.keys) for file in self.files[: self.file_numbers[number]])
        position = np.flatnonzero(self._is_kept)[number] - n_in_earlier_files
        return f"position {position} of {self.path_of(number)}"

    def stored(self, numbers: np.ndarray) -> StoredRecords:
        """Return a small object with which a worker can load the arrays of the sentences at `numbers`.

        `numbers` holds indices. An index of -1 stands for a sentence that is in none of the score files.
        """
        places, is_present = np.full((len(numbers), 3), ABSENT, np.int32), numbers != ABSENT
        for column, of_all in enumerate((self.file_numbers, self.rows["batch"], self.rows["row"])):
            places[is_present, column] = of_all[numbers[is_present]]
        return StoredRecords(
            places, {number: (file.copy, file.path.name) for number, file in enumerate(self.files)}
        )

    def records(self, numbers: np.ndarray) -> Iterator[Record]:
        """Yield the array of each sentence whose index is in `numbers`, skipping any index of -1."""
        return (record for record in self.stored(numbers).read() if record is not None)
