"""A long table in Parquet."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from localopt.datasets.formats.listing import ReadingHints, refusing
from localopt.datasets.formats.table_rows import COLUMNS, Batch, Part, Rows, find_columns
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.files.parquet import open_parquet
from localopt.trees.matrix import as_floats


def list_parquet(file: InputFile, hints: ReadingHints) -> Part:
    wanted = COLUMNS[hints.holds]
    return Part(file, "row", wanted, functools.partial(_batches, file, wanted, hints.partitions))


def _batches(file: InputFile, wanted: Sequence[str], partitions: Sequence[str]) -> Iterator[Batch]:
    path, first_row = file.path, 1
    with (
        file.open() as content,
        refusing(f"{path}: not a sound Parquet table", pa.ArrowException, UnicodeError, OSError),
    ):
        table = open_parquet(content)
        if not table.metadata.num_rows:  # An empty part may not even have the columns' types.
            return
        names = table.schema_arrow.names
        places, constants = find_columns(str(path), wanted, names, partitions)
        stored = [names[place] for place in places if place < len(names)]
        for rows in filter(len, table.iter_batches(columns=stored, use_threads=False)):
            columns = [
                rows[names[place]]
                if place < len(names)
                else pa.repeat(constants[place - len(names)], len(rows))
                for place in places
            ]
            batch = pa.record_batch(columns, names=wanted)
            yield batch[0].cast(pa.string()).fill_null(""), functools.partial(_rows, path, batch, first_row)
            first_row += len(batch)


def _rows(path: Path, batch: pa.RecordBatch, first_row: int) -> Rows:
    columns = [_numbers(path, name, batch[name]) for name in batch.column_names[1:]]
    return [first_row + np.arange(len(batch)), *columns]


def _numbers(path: Path, name: str, column: pa.Array) -> np.ndarray:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_boolean(column.type):
        raise InputError(f"{path}: the column {name!r} must hold numbers, not {column.type}")
    with refusing(f"{path}: the column {name!r} must hold numbers", pa.ArrowException):
        column = column if pa.types.is_integer(column.type) else column.cast(pa.float64())
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    return np.where(is_null, np.nan, as_floats(column.fill_null(0).to_numpy()))
