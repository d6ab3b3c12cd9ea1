"""The reader of Parquet files, which have either a row for each score or a row for each sentence's array."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.datasets.formats.long_table import Batch, Rows, TableFile, columns_of, find_columns, plain_name
from localopt.datasets.formats.nested import read_nested
from localopt.datasets.formats.records import MAX_CELLS, ArraySpec, Items, TooLarge, refusing
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.files.parquet import open_parquet
from localopt.files.text import MAX_EXPANSION
from localopt.trees.matrix import as_floats

_NESTED_ROWS_AT_ONCE = 16


@contextlib.contextmanager
def _opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    with (
        file.open() as content,
        refusing(f"{file.path}: not a sound Parquet table", pa.ArrowException, UnicodeError, OSError),
    ):
        yield open_parquet(content)


def read_parquet(file: InputFile, spec: ArraySpec) -> Items | TableFile:
    """Open a Parquet file of scores, which has either one row per sentence or one row per score.

    If the scores are nested lists, the result is an iterator over the sentences. Otherwise it is a handle
    from which the table's rows can be read.
    """
    with _opened(file) as table:
        schema = table.schema_arrow
    for field in schema:
        if plain_name(field.name) in spec.names and (
            field.type.num_fields or hasattr(field.type, "storage_type")
        ):
            return _nested_rows(file, spec)
    columns = columns_of(spec, schema.names)
    return TableFile(file, "row", columns, functools.partial(_batches, file, columns, spec.partitions))


def _nested_rows(file: InputFile, spec: ArraySpec) -> Items:
    """Yield each sentence of a Parquet file whose rows each hold a sentence's whole array as nested lists."""
    with _opened(file) as table:
        _check_expansion(file.path, table)
        batches = table.iter_batches(_NESTED_ROWS_AT_ONCE, use_threads=False)
        rows = (batch.slice(index, 1) for batch in batches for index in range(len(batch)))
        for number, row in enumerate(rows, 1):
            fields = {plain_name(name): _as_python(row[name]) for name in row.column_names}
            yield from read_nested(fields, spec, f"{file.path}, row {number}")


def _as_python(cell: pa.Array) -> Any:
    """Return the only value of an Arrow array as a Python object, or TooLarge if it holds too many numbers.

    The size is checked first, since numbers take many times more memory in Python lists than in Arrow.
    """
    shape, level = [], cell
    while hasattr(level, "value_lengths") and len(level):
        flattened = level.flatten()
        shape.append(len(flattened) // len(level))
        level = flattened
    return TooLarge(tuple(shape)) if len(level) > MAX_CELLS else cell[0].as_py()


def _check_expansion(path: Path, table: pq.ParquetFile) -> None:
    """Raise InputError if a Parquet column holds far more numbers than its compressed size would suggest.

    Arrow reads a row whole, and a row of equal numbers takes almost no bytes, so a small file could fill the
    memory.
    """
    for index in range(table.num_row_groups):
        group = table.metadata.row_group(index)
        for column in map(group.column, range(group.num_columns)):
            if column.num_values > max(MAX_CELLS, MAX_EXPANSION * column.total_compressed_size):
                raise InputError(
                    f"{path}: the column {column.path_in_schema.partition('.')[0]!r} expands from "
                    f"{column.total_compressed_size:,} bytes to {column.num_values:,} numbers, and the limit "
                    f"is {MAX_EXPANSION} for each byte. If it really holds your scores, save smaller row "
                    "groups"
                )


def _batches(file: InputFile, columns: Sequence[str], partitions: Sequence[str]) -> Iterator[Batch]:
    """Read a Parquet table with one row per score, and yield its rows in batches.

    Each batch is a pair: the rows' sentence ids, and a function that decodes the other columns. `partitions`
    lists parent folders named like `head=0`, which may supply a column that the file lacks.
    """
    path, first_row = file.path, 1
    with _opened(file) as table:
        if not table.metadata.num_rows:  # A file with no rows may not even have the right column types.
            return
        names = table.schema_arrow.names
        column_numbers, constants = find_columns(str(path), columns, names, partitions)
        stored = [names[index] for index in column_numbers if index < len(names)]
        for rows in filter(len, table.iter_batches(columns=stored, use_threads=False)):
            arrays = [
                rows[names[index]]
                if index < len(names)
                else pa.repeat(constants[index - len(names)], len(rows))
                for index in column_numbers
            ]
            batch = pa.record_batch(arrays, names=columns)
            yield batch[0].cast(pa.string()).fill_null(""), functools.partial(_rows, path, batch, first_row)
            first_row += len(batch)


def _rows(path: Path, batch: pa.RecordBatch, first_row: int) -> Rows:
    *indices, scores = (_numbers(path, name, batch[name]) for name in batch.column_names[1:])
    return Rows(first_row + np.arange(len(batch)), np.array(indices, np.float64), scores)


def _numbers(path: Path, name: str, column: pa.Array) -> np.ndarray:
    """Return a Parquet column as floats, with -inf for null. Raise InputError if it does not hold numbers."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_boolean(column.type):
        raise InputError(f"{path}: the column {name!r} must hold numbers, not {column.type}")
    with refusing(f"{path}: the column {name!r} must hold numbers", pa.ArrowException):
        column = column if pa.types.is_integer(column.type) else column.cast(pa.float64())
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    return np.where(is_null, -np.inf, as_floats(column.fill_null(0).to_numpy()))
