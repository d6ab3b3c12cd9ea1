"""Parquet: a long table, or a table that has a sentence's whole array in each row."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.datasets.formats.long_table import Batch, Rows, TableFile, columns_of, find_columns, plain_name
from localopt.datasets.formats.nested import read_nested
from localopt.datasets.formats.records import Items, Wanted, refusing
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.files.parquet import open_parquet
from localopt.trees.matrix import as_floats

_NESTED_ROWS_AT_ONCE = 16


@contextlib.contextmanager
def _opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    with (
        file.open() as content,
        refusing(f"{file.path}: not a sound Parquet table", pa.ArrowException, UnicodeError, OSError),
    ):
        yield open_parquet(content)


def read_parquet(file: InputFile, wanted: Wanted) -> Items | TableFile:
    with _opened(file) as table:
        schema = table.schema_arrow
    for field in schema:
        if plain_name(field.name) in wanted.names and (
            field.type.num_fields or hasattr(field.type, "storage_type")
        ):
            return _nested_rows(file, wanted)
    columns = columns_of(wanted, schema.names)
    return TableFile(file, "row", columns, functools.partial(_batches, file, columns, wanted.partitions))


def _nested_rows(file: InputFile, wanted: Wanted) -> Items:
    with _opened(file) as table:
        batches = table.iter_batches(_NESTED_ROWS_AT_ONCE, use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            fields = {plain_name(name): value for name, value in row.items()}
            yield from read_nested(fields, wanted, f"{file.path}, row {number}")


def _batches(file: InputFile, columns: Sequence[str], partitions: Sequence[str]) -> Iterator[Batch]:
    path, first_row = file.path, 1
    with _opened(file) as table:
        if not table.metadata.num_rows:  # An empty part may not even have the columns' types.
            return
        names = table.schema_arrow.names
        places, constants = find_columns(str(path), columns, names, partitions)
        stored = [names[place] for place in places if place < len(names)]
        for rows in filter(len, table.iter_batches(columns=stored, use_threads=False)):
            arrays = [
                rows[names[place]]
                if place < len(names)
                else pa.repeat(constants[place - len(names)], len(rows))
                for place in places
            ]
            batch = pa.record_batch(arrays, names=columns)
            yield batch[0].cast(pa.string()).fill_null(""), functools.partial(_rows, path, batch, first_row)
            first_row += len(batch)


def _rows(path: Path, batch: pa.RecordBatch, first_row: int) -> Rows:
    *indices, scores = (_numbers(path, name, batch[name]) for name in batch.column_names[1:])
    return Rows(first_row + np.arange(len(batch)), np.array(indices, np.float64), scores)


def _numbers(path: Path, name: str, column: pa.Array) -> np.ndarray:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_boolean(column.type):
        raise InputError(f"{path}: the column {name!r} must hold numbers, not {column.type}")
    with refusing(f"{path}: the column {name!r} must hold numbers", pa.ArrowException):
        column = column if pa.types.is_integer(column.type) else column.cast(pa.float64())
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    return np.where(is_null, np.nan, as_floats(column.fill_null(0).to_numpy()))
