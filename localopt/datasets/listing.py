"""Listing score files, which a worker does.

After it, every sentence of every format is a range of bytes in some file, which any worker can be pointed
to. A file whose sentences cannot be read in place is copied, a sentence at a time, into a scratch file.
"""

import contextlib
import io
import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.checks import CHECK, check_matrix
from localopt.datasets.decoding import matrix_of
from localopt.datasets.formats.readers import Opened, open_files
from localopt.datasets.formats.records import (
    Aside,
    Decoder,
    InPlace,
    Items,
    Padded,
    Record,
    TooLarge,
    Wanted,
    is_too_large,
)
from localopt.datasets.inputs import FileWork
from localopt.datasets.padding import Padding
from localopt.errors import BadSentence, naming
from localopt.files.inputs import InputFile, fingerprint, suffix_of
from localopt.files.outputs import write_file, writing

LARGE_INPUT = 4 * 2**20
"""From so many bytes on, files are copied onto the disk, and not into memory."""

_BYTES_PER_SECOND = {".npz": 60e6, ".npy": 60e6, ".safetensors": 60e6, ".parquet": 10e6}
_TEXT_BYTES_PER_SECOND = 3e6


class Source(NamedTuple):
    """How to read the records of one file."""

    path: Path
    decode: Decoder


class ListedFile(NamedTuple):
    """A score file, or the files of one long table, with the place of each sentence."""

    source: Source
    keys: pa.Array
    """Each sentence's id, or null where the file gives none."""
    file: InputFile
    """The input itself, or the file that it was copied into."""
    places: np.ndarray
    """As in `InPlace`."""
    is_table: bool
    is_empty_file: bool
    asides: Sequence[Aside] = ()
    lengths_are_sure: bool = True
    """False if they may count the root, which then only gold trees can show."""
    stays_padded: bool = False
    """Whether its arrays say nothing of their lengths, and are cut to those of the arcs."""
    checks: np.ndarray = np.zeros(0, CHECK)
    """What each matrix shows, if the file holds arcs."""


@dataclass(frozen=True)
class ListingWork(FileWork):
    files: tuple[tuple[InputFile, Wanted], ...]
    stated: ScoreFormat | None
    """None for files that hold no arcs, and so have no layout to settle."""
    scratch: Path | None = field(compare=False)

    def __call__(self) -> list[ListedFile]:
        for file, _ in self.files:
            file.read(0, 1)  # If a file cannot be seen, that shows here, before any work is spent.
        return list(map(self._listed, open_files(self.files)))

    def received(self, result: list[ListedFile]) -> list[ListedFile]:
        """What a worker copied without seeing the scratch folder goes there now, to keep the client small."""
        kept = []
        for listed in result:
            if self.scratch and listed.file.content is not None:
                path = self.scratch / listed.file.path.name
                write_file(path, listed.file.content)
                listed = listed._replace(file=replace(listed.file, path=path, content=None))
            kept.append(listed)
        return kept

    @property
    def about(self) -> str:
        return f"the listing of {self.files[0][0].path.name}"

    @property
    def seconds(self) -> float:
        return sum(seconds_to_list(file) for file, _ in self.files)

    def _listed(self, opened: Opened) -> ListedFile:
        first, items, is_table = opened
        if isinstance(items, InPlace):
            source, readable = Source(first.path, items.decode), first
            listed = ListedFile(
                source, _as_keys(items.keys), replace(first, content=None), items.places, False, False
            )
        else:
            listed = self._copied(first, items, is_table)
            readable = listed.file
        if self.stated is None or not len(listed.keys):
            return listed
        return listed._replace(checks=_checks_of(self.stated, listed, readable))

    def _copied(self, first: InputFile, items: Items, is_table: bool) -> ListedFile:
        padding = Padding(
            self.stated is not None, bool(self.stated and self.stated.layout == "root-diagonal")
        )
        keys, ends, asides, stays_padded = list[str | None](), [0], dict[Aside, None](), False
        with self._scratch_file() as (file, finished):
            for item in items:
                if isinstance(item, Aside):
                    asides[item] = None
                    continue
                record = item.record
                if isinstance(record, Padded):
                    with naming(str(first.path)):
                        record = padding.cut(record)
                if isinstance(record, np.ndarray) and is_too_large(record.shape):
                    record = TooLarge(record.shape)
                stays_padded |= isinstance(record, Padded)
                keys.append(item.key)
                ends.append(ends[-1] + file.write(pickle.dumps(record, pickle.HIGHEST_PROTOCOL)))
        places = np.zeros((len(keys), 5), np.int64)
        places[:, 0], places[:, 1] = ends[:-1], ends[1:]
        with naming(str(first.path)):
            lengths_are_sure = padding.lengths_are_sure()
        source = Source(first.path, _unpickle_own_copy)
        facts = is_table, not first.size, list(asides), lengths_are_sure, stays_padded
        return ListedFile(source, _as_keys(keys), finished[0], places, *facts)

    @contextlib.contextmanager
    def _scratch_file(self) -> Iterator[tuple[IO[bytes], list[InputFile]]]:
        """A file to write, and a list that gets it with its digests once the block has ended."""
        name, finished = f"{uuid.uuid4().hex}.copy", list[InputFile]()
        if self.scratch and os.access(self.scratch, os.W_OK):
            with writing(self.scratch / name), open(self.scratch / name, "wb") as file:
                yield file, finished
            finished.append(fingerprint(self.scratch / name))
        else:
            held = io.BytesIO()
            yield held, finished
            finished.append(fingerprint(Path(name), held.getvalue()))


def seconds_to_list(file: InputFile) -> float:
    """A rough guess, from the file's size and format."""
    return file.size / _BYTES_PER_SECOND.get(suffix_of(file.path), _TEXT_BYTES_PER_SECOND)


def _as_keys(keys: Sequence[str | None]) -> pa.Array:
    """JSON can spell half of a surrogate pair, which no table can store."""
    return pa.array(
        [key.encode(errors="backslashreplace").decode() if key else None for key in keys], pa.string()
    )


def _unpickle_own_copy(key: str, content: memoryview, facts: list[int]) -> Record:
    """The pickle is no user's: `ListingWork` made it in this run, and it has passed its digest."""
    record: Record = pickle.loads(content)
    return record


def _checks_of(stated: ScoreFormat, listed: ListedFile, readable: InputFile) -> np.ndarray:
    checks = np.zeros(len(listed.keys), CHECK)
    with readable.open() as content:
        for index, (key, (start, end, *facts)) in enumerate(
            zip(listed.keys, listed.places.tolist(), strict=True)
        ):
            content.seek(start)
            record = listed.source.decode(
                key.as_py() or str(index), memoryview(content.read(end - start)), facts
            )
            with naming(str(listed.source.path)), contextlib.suppress(BadSentence):
                check_matrix(matrix_of(record), stated, checks, index, listed.is_table)
    return checks
