"""This module reads and checks the user's score files once, at a run's start, and copies them to Arrow.

Every sentence becomes a row of an Arrow file in the run's scratch folder. Later steps read only those copies,
whatever the original format was, and never open the user's files again.
"""

import contextlib
import functools
import itertools
import json
import math
import operator
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.checks import CHECK, check_matrix
from localopt.datasets.formats.readers import OpenedFile, open_files
from localopt.datasets.formats.records import (
    MAX_CELLS,
    UNREAD,
    ArraySpec,
    Entries,
    Item,
    Items,
    OtherArray,
    Padded,
    Record,
    Shape,
    TooLarge,
    Unusable,
    matrix_of,
    shape_of,
)
from localopt.datasets.padding import Padding
from localopt.errors import BadSentence, InputError, UnseenInput, naming
from localopt.files.inputs import InputFile, reading, unchanged
from localopt.files.outputs import writing

_BATCH_ITEMS, _BATCH_CELLS = 256, 2**19
"""The limits, in sentences and in array cells, on how much of a score file is buffered while it is copied."""

ARRAY, PADDED, ENTRIES, TOO_LARGE, UNUSABLE = range(5)
"""The codes for the form in which a sentence's scores are stored in a temporary Arrow file.

ARRAY is a plain array, and PADDED is one that still has its padding. ENTRIES is a list of rows such as (head,
dependent, score). TOO_LARGE is just the shape of an oversized array. UNUSABLE is an error message.
"""
_SCHEMA = pa.schema({"form": pa.string(), "data": pa.large_binary()})
"""The columns of the Arrow file into which a user's score file is copied, with one row per sentence.

`data` is the bytes of the sentence's array. `form` is JSON text with the array's dtype and shape, and a code
that says, for example, whether the array is still padded.
"""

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
"""The dtype of a record that gives the shape of one sentence's score array, and where it is stored.

A run copies the user's score files into temporary Arrow files, and the record points into such a copy. With
these records, the run can check shapes and plan tasks without loading the arrays.
"""


class ConvertedFile(NamedTuple):
    """What was learned from reading one of the user's score files, such as its sentence ids and array shapes.

    The scores themselves are not held here. They were copied into a temporary Arrow file, whose path is in
    `copy`. A table of scores that is spread over several files counts as one file.
    """

    path: Path
    """The path of the user's original score file."""
    copy: str
    """The path of the Arrow file, in the scratch folder, into which the sentences were copied."""
    keys: pa.Array
    """Each sentence's id, or null where the score file has none for it."""
    rows: np.ndarray
    """A structured array that says, for each sentence of a score file, where its scores are and their shape.

    The scores were copied into a temporary Arrow file. A location is a record batch of that file, and a row
    in that batch.
    """
    checks: dict[ScoreFormat, np.ndarray]
    """The results of validating this file's score matrices, such as whether each one allows a tree.

    A config may read one file with several settings, such as different thresholds for forbidden arcs. Each
    key is one choice of settings, and its value has one record per sentence. The dict is empty if the file
    was not read for its arc scores.
    """
    is_table: bool
    """Whether the file is a long table, which has a row for each score instead of an array per sentence."""
    is_empty_file: bool
    other_arrays: Sequence[OtherArray]
    lengths_are_sure: bool
    """False if the sentence lengths in this score file might be one too high, because they count the root.

    That doubt arises only for a padded batch with a `lengths` array. A comparison with the gold trees'
    lengths is then the only way to tell.
    """


@dataclass(frozen=True)
class Conversion:
    """A task that, when called, checks some consecutive score files and copies them into one Arrow file."""

    files: tuple[tuple[InputFile, ArraySpec], ...]
    formats: tuple[ScoreFormat, ...]
    """Each way in which the config asks for these score files to be read, such as which axis is the head.

    There may be several, as when an experiment tries two thresholds for forbidden arcs. Every score matrix is
    validated once for each way. The tuple is empty if the files are read only for other arrays, such as
    sibling scores.
    """
    scratch: Path

    def __call__(self) -> list[ConvertedFile]:
        if not os.access(self.scratch, os.W_OK):
            raise UnseenInput(f"{self.scratch}: cannot be written")
        copy = self.scratch / f"{uuid.uuid4().hex}.arrow"
        originals = [file for file, _ in self.files]
        with (
            writing(copy),
            open(copy, "wb") as file,
            pa.ipc.new_file(file, _SCHEMA) as writer,
            unchanged(originals),
        ):
            return [self._convert(opened, writer, str(copy)) for opened in open_files(self.files)]

    def _convert(self, opened: OpenedFile, writer: pa.RecordBatchFileWriter, copy: str) -> ConvertedFile:
        """Check one file's sentences, cut off their padding, and append them to the Arrow file `copy`."""
        path, layout, are_arcs = opened.file.path, self.files[0][1].arcs_layout, bool(self.formats)
        padding = Padding(are_arcs, layout == "root-diagonal", are_relations=bool(layout) and not are_arcs)
        keys: list[str | None] = []
        rows, checks, other_arrays = bytearray(), bytearray(), dict[OtherArray, None]()
        for batch in _in_batches(opened.items):
            other_arrays |= {item: None for item in batch if isinstance(item, OtherArray)}
            with naming(str(path)):
                items = [_cut(item, padding) for item in batch if isinstance(item, Item)]
                checks += b"".join([self._checks_of(*item, opened.is_table) for item in items])
            # JSON can spell half of a surrogate pair, which no table can store.
            keys += [key.encode(errors="backslashreplace").decode() if key else None for key, _ in items]
            rows += _write_batch(writer, [record for _, record in items]).tobytes()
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

    def _checks_of(self, key: str | None, record: Record, is_table: bool) -> bytes:
        """Validate `record`, the score matrix of the sentence with the id `key`, and return the findings.

        The findings, such as whether the matrix allows a tree, are the raw bytes of a NumPy structured array.
        """
        # There is one NumPy record for each entry of `self.formats`. All are zeros if the data is not a
        # matrix. That fault is reported later, by the task that reads the sentence.
        if not self.formats or record is UNREAD:
            return bytes(len(self.formats) * CHECK.itemsize)
        _refuse_parts_among_arcs(key, record)
        checks = np.zeros(len(self.formats), CHECK)
        with contextlib.suppress(BadSentence):
            matrix = matrix_of(record)
            for index, stated in enumerate(self.formats):
                check_matrix(matrix, stated, checks, index, is_table)
        return checks.tobytes()


def _in_batches(items: Items) -> Iterator[list[Item | OtherArray]]:
    """Group the sentences read from a score file into short lists, so that few are in memory at a time."""
    batch, n_cells = [], 0
    for item in items:
        batch.append(item)
        n_cells += math.prod(shape_of(item.record)) if isinstance(item, Item) else 0
        if n_cells > _BATCH_CELLS or len(batch) == _BATCH_ITEMS:
            yield batch
            batch, n_cells = [], 0
    yield batch


def _cut(item: Item, padding: Padding) -> Item:
    """Return a sentence's id and array, with the padding cut off if the file gives a mask or a length."""
    return Item(item.key, padding.cut(item.record)) if isinstance(item.record, Padded) else item


def _refuse_parts_among_arcs(key: str | None, record: Record) -> None:
    """Raise InputError if a file of arc scores holds an n x n x n array, as second-order scores are."""
    shape: tuple[int, ...] = getattr(record, "shape", ())
    if len(shape) == 3 and shape[0] == shape[1] == shape[2]:
        raise InputError(
            f"{key!r}, of shape {shape}, looks like second-order parts, without which the counts would be "
            "another model's. Save them in a file of their own, under the arcs' ids, and name it as "
            "`siblings` or `grandparents`"
        )


def _write_batch(writer: pa.RecordBatchFileWriter, records: Sequence[Record]) -> np.ndarray:
    """Write some sentences' arrays as one Arrow record batch.

    Returns a structured array with each sentence's batch number, row number, size in bytes and shape.
    """
    number, forms, contents, rows = writer.stats.num_record_batches, [], [], []
    for row, record in enumerate(records):
        kind, dtype, shape, data = _encoded(record)
        forms.append(_form(kind, dtype, shape))
        contents.append(data)
        rows.append((number, row, len(data), kind, *_axes(shape_of(record))))
    writer.write_batch(pa.record_batch([forms, contents], _SCHEMA))
    return np.array(rows, ROW)


@functools.lru_cache(maxsize=1024)
def _axes(shape: Shape) -> tuple[int, ...]:
    """Return the number of axes of a shape, and the lengths of its first, shortest and longest axis."""
    axes = [min(length, 2**31 - 1) for length in shape] or [0]
    return len(shape), axes[0], min(axes), max(axes)


@functools.lru_cache(maxsize=1024)
def _form(kind: int, dtype: np.dtype | None, shape: Shape) -> str:
    """Return the JSON text `[kind, dtype, shape]`, which is stored beside an array's bytes to rebuild it.

    `kind` is a code that says, for example, whether the array is still padded.
    """
    return json.dumps([kind, None if dtype is None else dtype.str, shape])


# Many sentences share a dtype and shape, so each distinct description is parsed only once.
_parsed_form = functools.lru_cache(maxsize=1024)(json.loads)


def _encoded(record: Record) -> tuple[int, np.dtype | None, Shape, bytes]:
    """Serialise one sentence's scores for storage in an Arrow file, as (code, dtype, shape, bytes).

    The code says what `record` is, such as a plain array, a padded array, or the reason why the scores are
    unusable.
    """
    if isinstance(record, Unusable):
        return UNUSABLE, None, (), record.fault.encode(errors="backslashreplace")
    if isinstance(record, TooLarge) or (isinstance(record, np.ndarray) and record.size > MAX_CELLS):
        return TOO_LARGE, None, record.shape, b""
    if isinstance(record, Entries):
        kind, array = ENTRIES, np.vstack([record.indices, record.scores])
    else:
        kind, array = (PADDED, record.values) if isinstance(record, Padded) else (ARRAY, record)
    if array.dtype.type.__module__ == "ml_dtypes":  # Such as bfloat16, which NumPy itself cannot name.
        array = array.astype(np.float32)
    return kind, array.dtype, array.shape, array.tobytes()


def _decoded(form: str, data: bytes) -> Record:
    """Rebuild a sentence's stored scores from their bytes `data` and their JSON description `form`."""
    kind, dtype, shape = _parsed_form(form)
    if kind == UNUSABLE:
        return Unusable(data.decode())
    if kind == TOO_LARGE:
        return TooLarge(tuple(shape))
    array: np.ndarray = np.ndarray(shape, dtype, data)
    if kind == ENTRIES:
        return Entries(array[:-1].astype(np.float64), array[-1])
    return Padded(array) if kind == PADDED else array


class StoredRecords(NamedTuple):
    """A handle for loading some sentences' score arrays from the temporary Arrow files that hold them."""

    places: np.ndarray
    """Where each sentence's array is stored, as a row of (file number, Arrow record batch, row in the batch).

    The file number is -1 for a sentence that is in no file.
    """
    files: Mapping[int, tuple[str, str]]
    """The files that hold the sentences' arrays, keyed by file number.

    Each value is a pair: the path of a temporary Arrow copy, and the name of the user's original file.
    """

    def take(self, indices: np.ndarray) -> "StoredRecords":
        places = self.places[indices]
        numbers = self.files.keys() & np.unique(places[:, 0]).tolist()
        return StoredRecords(places, {number: self.files[number] for number in numbers})

    def file_name(self, index: int) -> str | None:
        return self.files.get(self.places[index, 0], (None, None))[1]

    def read(self) -> Iterator[Record | None]:
        """Load and yield each sentence's scores, or None for a sentence that is in no score file.

        The scores come from temporary Arrow files. Raises UnseenInput if this process cannot access those
        files.
        """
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
