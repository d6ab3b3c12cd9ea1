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

from localopt.datasets.checks import new_checks
from localopt.datasets.decoding import inspected_record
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
from localopt.datasets.signs import Meaning, are_enough, settle
from localopt.errors import BadSentence, InputError, naming
from localopt.files.inputs import InputFile, fingerprint, suffix_of
from localopt.files.outputs import write_file, writing

LARGE_INPUT = 4 * 2**20
"""From so many bytes on, files are copied onto the disk, and not into memory."""

_MOST_SIGNS = 100
_BYTES_PER_SECOND = {".npz": 60e6, ".npy": 60e6, ".safetensors": 60e6, ".parquet": 10e6}
_TEXT_BYTES_PER_SECOND = 3e6


class Source(NamedTuple):
    """How to read the records of one file."""

    path: Path
    decode: Decoder
    meaning: Meaning | None
    """What its first matrices call for. None for a file that holds no arcs."""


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


@dataclass(frozen=True)
class ListingWork(FileWork):
    files: tuple[tuple[InputFile, Wanted], ...]
    stated: Meaning | None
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
            source, readable = Source(first.path, items.decode, None), first
            listed = ListedFile(
                source, _as_keys(items.keys), replace(first, content=None), items.places, False, False
            )
        else:
            listed = self._copied(first, items, is_table)
            readable = listed.file
        if self.stated is None or not len(listed.keys):
            return listed
        meaning = _first_meaning(self.stated._replace(named_axes=is_table), listed, readable)
        return listed._replace(source=listed.source._replace(meaning=meaning))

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
        source = Source(first.path, _unpickle_own_copy, None)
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


def _first_meaning(stated: Meaning, listed: ListedFile, readable: InputFile) -> Meaning:
    """The file's first matrices tell how to read it. The dataset later holds that against all of them."""
    place, names, checks = f"{listed.source.path}: ", list[str](), list[np.ndarray]()
    with readable.open() as content:
        for index, (key, own) in enumerate(zip(listed.keys, listed.places, strict=True)):
            start, end, *facts = own.tolist()
            content.seek(start)
            names.append(key.as_py() or str(index))
            checks.append(new_checks(index))
            record = listed.source.decode(names[-1], memoryview(content.read(end - start)), facts)
            with contextlib.suppress(BadSentence):
                inspected_record(record, stated, checks[-1])
            if not are_enough(checks):
                continue
            if stated.layout == "auto":
                break
            # With a stated layout, only all of the file can tell that a contradiction is no exception.
            if len(checks) < _MOST_SIGNS:
                with contextlib.suppress(InputError):
                    return settle(stated, np.array(checks), names, place)
    return settle(stated, np.array(checks), names, place)
