"""Listing score files, and splitting those whose sentences cannot be read in place. A worker does this.

After it, every sentence of every format is a range of bytes in some file, which any worker can be pointed to.
"""

import contextlib
import functools
import io
import os
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.decoding import Decoding, Source
from localopt.datasets.formats.listing import Decoder, Listing, ReadingHints, Stored
from localopt.datasets.formats.readers import list_files
from localopt.datasets.inputs import FileWork
from localopt.datasets.layout import Orientation, is_enough, settle
from localopt.errors import InputError
from localopt.files.inputs import InputFile, fingerprint, suffix_of
from localopt.files.outputs import write_file, writing

LARGE_INPUT = 4 * 2**20
"""From so many bytes on, files are split onto the disk, and not into memory."""

_MOST_SIGNS = 100
_BYTES_PER_SECOND = {".npz": 60e6, ".npy": 60e6, ".safetensors": 60e6, ".parquet": 10e6}
_TEXT_BYTES_PER_SECOND = 3e6


class Places:
    """A row for each sentence: its start and its end in a file, and the facts of its `Stored` record.

    The client holds these for every sentence of a run, so each column takes the least room that it can.
    """

    def __init__(self, rows: np.ndarray) -> None:
        starts, ends, *facts = rows.T
        self._columns = [
            column.astype(np.min_scalar_type(column.max(initial=0)))
            for column in (starts, ends - starts, *facts)
        ]

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        rows = np.column_stack([column[numbers].astype(np.int64) for column in self._columns])
        rows[:, 1] += rows[:, 0]
        return rows


class ListedFile(NamedTuple):
    """A score file, or the files of one long table, with the place of each sentence."""

    inputs: list[InputFile]
    keys: pa.Array
    """Each sentence's id, or null where the file gives none."""
    file: InputFile
    """The input itself, or the file that it was split into."""
    places: Places
    source: Source
    notes: Sequence[str]
    doubt: str | None
    whole_file: bool
    spans_files: bool


@dataclass(frozen=True)
class ListingWork(FileWork):
    files: tuple[tuple[InputFile, ReadingHints], ...]
    decoding: Decoding | None
    """None for files that hold no arcs, and so have no layout to settle."""
    is_named: bool
    """Whether the dataset has a folder or a glob, so that a fault has to name its file."""
    scratch: Path | None = field(compare=False)

    def __call__(self) -> list[ListedFile]:
        for file, _ in self.files:
            file.read(0, 1)  # If a file cannot be seen, that shows here, before any work is spent.
        return [self._listed(listing) for listing in list_files(self.files)]

    def with_bytes(self) -> Callable[[], Any]:
        return replace(
            self, files=tuple((file.with_content(), hints) for file, hints in self.files), scratch=None
        )

    def received(self, result: list[ListedFile]) -> list[ListedFile]:
        """What a worker split without seeing the scratch folder goes there now, to keep the client small."""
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

    def _listed(self, listing: Listing) -> ListedFile:
        inputs = [replace(file, content=None) for file in listing.files]
        if isinstance(listing.records, np.ndarray):
            readable, file, places, decode = listing.files[0], inputs[0], listing.records, listing.decode
        else:
            file, places = self._split(listing.records(), len(listing.keys))
            readable, decode = file, functools.partial(_decode_split, listing.decode)
        path = inputs[0].path
        names_its_file = self.is_named and not (listing.whole_file or listing.named_axes)
        source = Source(path, decode, None, listing.named_axes, f"{path.name}: " if names_its_file else "")
        keys = [key and key.encode(errors="backslashreplace").decode() for key in listing.keys]
        if self.decoding and keys:
            names = [
                key or (path.name if listing.whole_file else str(index)) for index, key in enumerate(keys)
            ]
            source = source._replace(orientation=_orientation(self.decoding, source, readable, places, names))
        return ListedFile(
            inputs,
            pa.array([key or None for key in keys], pa.string()),
            file,
            Places(places),
            source,
            listing.notes,
            listing.doubt,
            listing.whole_file,
            listing.spans_files,
        )

    def _split(self, records: Iterator[tuple[int, Any]], size: int) -> tuple[InputFile, np.ndarray]:
        name = f"{uuid.uuid4().hex}.split"
        if self.scratch and os.access(self.scratch, os.W_OK):
            with writing(self.scratch / name), open(self.scratch / name, "wb") as file:
                places = _write_records(records, size, file)
            return fingerprint(self.scratch / name), places
        held = io.BytesIO()
        places = _write_records(records, size, held)
        return fingerprint(Path(name), held.getvalue()), places


def seconds_to_list(file: InputFile) -> float:
    """A rough guess, from the file's size and format."""
    return file.size / _BYTES_PER_SECOND.get(suffix_of(file.path), _TEXT_BYTES_PER_SECOND)


def _write_records(records: Iterator[tuple[int, Any]], size: int, file: IO[bytes]) -> np.ndarray:
    places, end = np.zeros((size, 5), np.int64), 0
    for index, record in records:
        start, end = end, end + file.write(pickle.dumps(record, pickle.HIGHEST_PROTOCOL))
        places[index, :2] = start, end
    return places


def _decode_split(decode: Decoder, record: Stored) -> Any:
    """The pickle is no user's: `_write_records` made it in this run, and it has passed its digest."""
    return decode(pickle.loads(record.content))


def _orientation(
    decoding: Decoding, source: Source, file: InputFile, places: np.ndarray, names: list[str]
) -> Orientation:
    """The file's first matrices tell how to read it. The dataset later holds that against all of them."""
    layout = decoding.layout
    if source.named_axes:
        if layout not in ("auto", "head-dependent"):
            raise InputError(
                f'{source.path}: a long table names its heads, which contradicts layout = "{layout}"'
            )
        return Orientation("head-dependent")
    signs: list[int] = []
    with file.open() as content:
        for name, place in zip(names, places, strict=True):
            start, end, *facts = place.tolist()
            content.seek(start)
            signs.append(
                decoding.sign_of_record(source, Stored(name, memoryview(content.read(end - start)), facts))
            )
            if not is_enough(signs):
                continue
            if layout == "auto":
                break
            # With a stated layout, only all of the file can tell that a contradiction is no exception.
            if len(signs) < _MOST_SIGNS:
                with contextlib.suppress(InputError):
                    return settle(source.path, layout, signs, names)
    return settle(source.path, layout, signs, names)
