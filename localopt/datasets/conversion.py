"""Reading score files through, once, before any work.

Each matrix is checked on the way, and every sentence is written as a row of an Arrow file in the scratch
folder. From then on a sentence of any format is a row of such a file, and the user's files are left alone.
"""

import contextlib
import itertools
import operator
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.checks import CHECK, check_matrix
from localopt.datasets.formats.readers import OpenedFile, open_files
from localopt.datasets.formats.records import (
    ArraySpec,
    Entries,
    OtherArray,
    Padded,
    Record,
    TooLarge,
    Unusable,
    is_too_large,
    matrix_of,
    shape_of,
)
from localopt.datasets.padding import Padding
from localopt.errors import BadSentence, InputError, UnseenInput, naming
from localopt.files.inputs import InputFile, reading, unchanged
from localopt.files.outputs import writing

_BATCH_BYTES = 2**20
"""Rows are written, and later read, in batches of about this size."""

ARRAY, PADDED, ENTRIES, TOO_LARGE, UNUSABLE = range(5)
_SCHEMA = pa.schema(
    {"kind": pa.int8(), "dtype": pa.string(), "shape": pa.list_(pa.int64()), "data": pa.large_binary()}
)

ROW = np.dtype(
    [
        ("batch", np.int32),
        ("row", np.int32),
        ("n_bytes", np.int32),
        ("kind", np.int8),
        ("rank", np.int8),
        ("first_axis", np.int32),
        ("shortest_axis", np.int32),
        ("longest_axis", np.int32),
    ]
)
"""What the client knows of a sentence's array: where it lies in the converted file, and its shape."""


class ConvertedFile(NamedTuple):
    """A score file, or the files of one long table, after it has been read through."""

    path: Path
    """Of the user's file."""
    copy: str
    """The path of the Arrow file that holds its sentences."""
    keys: pa.Array
    """Each sentence's id, or null where the file gives none."""
    rows: np.ndarray
    """A ROW for each sentence."""
    checks: dict[ScoreFormat, np.ndarray]
    """If the file holds arcs: for each format that was stated, a CHECK for each sentence."""
    is_table: bool
    is_empty_file: bool
    other_arrays: Sequence[OtherArray]
    lengths_are_sure: bool
    """False if they may count the root, which then only gold trees can show."""


@dataclass(frozen=True)
class Conversion:
    """The reading of some neighbouring score files into one copy."""

    files: tuple[tuple[InputFile, ArraySpec], ...]
    formats: tuple[ScoreFormat, ...]
    """Those that trials have stated for the files' arcs. There are none if the files hold no arcs."""
    scratch: Path

    def __call__(self) -> list[ConvertedFile]:
        if not os.access(self.scratch, os.W_OK):
            raise UnseenInput(f"{self.scratch}: cannot be written")
        copy = self.scratch / f"{uuid.uuid4().hex}.arrow"
        originals = [file for file, _ in self.files]
        with writing(copy), open(copy, "wb") as file, _RowWriter(file) as writer, unchanged(originals):
            return [self._convert(opened, writer, str(copy)) for opened in open_files(self.files)]

    def _convert(self, opened: OpenedFile, writer: "_RowWriter", copy: str) -> ConvertedFile:
        path, layout, are_arcs = opened.file.path, self.files[0][1].arcs_layout, bool(self.formats)
        padding = Padding(are_arcs, layout == "root-diagonal", are_relations=bool(layout) and not are_arcs)
        keys: list[str | None] = []
        rows, checks, other_arrays = bytearray(), bytearray(), dict[OtherArray, None]()
        for item in opened.items:
            if isinstance(item, OtherArray):
                other_arrays[item] = None
                continue
            check = np.zeros(len(self.formats), CHECK)
            try:
                record = padding.cut(item.record) if isinstance(item.record, Padded) else item.record
                if are_arcs:
                    _refuse_parts_among_arcs(item.key, record)
                    with contextlib.suppress(BadSentence):  # That sentence fails when it is measured.
                        matrix = matrix_of(record)
                        for index, stated in enumerate(self.formats):
                            check_matrix(matrix, stated, check, index, opened.is_table)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            # JSON can spell half of a surrogate pair, which no table can store.
            keys.append(item.key.encode(errors="backslashreplace").decode() if item.key else None)
            rows += writer.add(record).tobytes()
            checks += check.tobytes()
        with naming(str(path)):
            lengths_are_sure = padding.lengths_are_sure()
        return ConvertedFile(
            path,
            copy,
            pa.array(keys, pa.string()),
            np.frombuffer(rows, ROW),
            {
                stated: np.frombuffer(checks, CHECK)[index :: len(self.formats)]
                for index, stated in enumerate(self.formats)
            },
            opened.is_table,
            not opened.file.size,
            list(other_arrays),
            lengths_are_sure,
        )


def _refuse_parts_among_arcs(key: str | None, record: Record) -> None:
    shape: tuple[int, ...] = getattr(record, "shape", ())
    if len(shape) == 3 and shape[0] == shape[1] == shape[2]:
        raise InputError(
            f"{key!r}, of shape {shape}, looks like second-order parts, without which the counts would be "
            "another model's. Save them in a file of their own, under the arcs' ids, and name it as "
            "`siblings` or `grandparents`"
        )


class _RowWriter(contextlib.AbstractContextManager["_RowWriter"]):
    def __init__(self, file: Any) -> None:
        self._writer = pa.ipc.new_file(file, _SCHEMA)
        self._waiting: list[tuple[int, str, tuple[int, ...], bytes]] = []
        self._n_bytes = self._n_batches = 0

    def add(self, record: Record) -> np.ndarray:
        """Returns its ROW."""
        kind, dtype, stored_shape, data = _encoded(record)
        shape = [min(length, 2**31 - 1) for length in shape_of(record)]
        sizes = (
            len(data),
            kind,
            len(shape),
            shape[0] if shape else 0,
            min(shape, default=0),
            max(shape, default=0),
        )
        row = np.array((self._n_batches, len(self._waiting), *sizes), ROW)
        self._waiting.append((kind, dtype, stored_shape, data))
        self._n_bytes += len(data)
        if self._n_bytes >= _BATCH_BYTES:
            self._write_batch()
        return row

    def _write_batch(self) -> None:
        self._writer.write_batch(pa.record_batch(list(map(list, zip(*self._waiting, strict=True))), _SCHEMA))
        self._waiting, self._n_bytes = [], 0
        self._n_batches += 1

    def __exit__(self, error: Any, *_: object) -> None:
        if self._waiting and not error:
            self._write_batch()
        self._writer.close()


def _encoded(record: Record) -> tuple[int, str, tuple[int, ...], bytes]:
    """A record as the columns of a row."""
    if isinstance(record, Unusable):
        return UNUSABLE, "", (), record.fault.encode(errors="backslashreplace")
    if isinstance(record, TooLarge):
        return TOO_LARGE, "", record.shape, b""
    if isinstance(record, Entries):
        kind, array = ENTRIES, np.vstack([record.indices, record.scores])
    else:
        kind, array = (PADDED, record.values) if isinstance(record, Padded) else (ARRAY, record)
    if kind == ARRAY and is_too_large(array.shape):
        return TOO_LARGE, "", array.shape, b""
    if array.dtype.type.__module__ == "ml_dtypes":  # Such as bfloat16, which NumPy itself cannot name.
        array = array.astype(np.float32)
    return kind, array.dtype.str, array.shape, array.tobytes()


def _decoded(kind: int, dtype: str, shape: list[int], data: bytes) -> Record:
    if kind == UNUSABLE:
        return Unusable(data.decode())
    if kind == TOO_LARGE:
        return TooLarge(tuple(shape))
    array: np.ndarray = np.ndarray(shape, dtype, data)
    if kind == ENTRIES:
        return Entries(array[:-1].astype(np.float64), array[-1])
    return Padded(array) if kind == PADDED else array


class StoredRecords(NamedTuple):
    """Where the records of some sentences lie in the converted files."""

    places: np.ndarray
    """A row for each sentence: the number of its file, or -1 if it has none, and its batch and row there."""
    files: Mapping[int, tuple[str, str]]
    """By number: the path of the file's copy, and the name of the user's own file."""

    def take(self, indices: np.ndarray) -> "StoredRecords":
        places = self.places[indices]
        numbers = self.files.keys() & np.unique(places[:, 0]).tolist()
        return StoredRecords(places, {number: self.files[number] for number in numbers})

    def file_name(self, index: int) -> str | None:
        return self.files.get(self.places[index, 0], (None, None))[1]

    def read(self) -> Iterator[Record | None]:
        """Yield each sentence's record. Raises UnseenInput if this process does not see the copies."""
        copies = {number: copy for number, (copy, _) in self.files.items()}
        for copy, in_copy in itertools.groupby(self.places.tolist(), lambda place: copies.get(place[0])):
            if copy is None:
                yield from (None for _ in in_copy)
                continue
            with reading(Path(copy), UnseenInput), open(copy, "rb") as file:
                batches = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
                for number, in_batch in itertools.groupby(in_copy, operator.itemgetter(1)):
                    rows = batches.get_batch(number).take([row for _, _, row in in_batch])
                    yield from map(_decoded, *(column.to_pylist() for column in rows.columns))
