"""A long table in Parquet."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.datasets.formats.long_table import CHUNK_ROWS, Arcs, Chunks, assemble, find_columns
from localopt.datasets.formats.stored import Stored
from localopt.errors import InputError
from localopt.trees.matrix import as_floats


def read_parquet(path: Path, root_diagonal: bool) -> Iterator[Stored]:
    try:
        yield from assemble(path, "row", functools.partial(_chunks, path))
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{path}: not a sound Parquet table: {error}") from None


def _chunks(path: Path) -> Chunks:
    with open(path, "rb") as file:
        table = pq.ParquetFile(file, page_checksum_verification=True)
        names = [
            table.schema_arrow.names[place] for place in find_columns(str(path), table.schema_arrow.names)
        ]
        first_row = 1
        for batch in table.iter_batches(CHUNK_ROWS, columns=names):
            if len(batch):
                ids = batch[names[0]].cast(pa.string()).fill_null("")
                yield ids, functools.partial(_decode, path, batch.select(names[1:]), first_row)
            first_row += len(batch)


def _decode(path: Path, batch: pa.RecordBatch, first_row: int) -> Arcs:
    columns = (_numbers(path, name, batch[name]) for name in batch.schema.names)
    return Arcs(np.arange(first_row, first_row + len(batch)), *columns)


def _numbers(path: Path, name: str, column: pa.Array) -> np.ndarray:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_decimal(column.type) or pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    elif not pa.types.is_integer(column.type):
        raise InputError(f"{path}: the column {name!r} must hold numbers, not {column.type}")
    numbers = as_floats(column.fill_null(0).to_numpy())
    numbers[column.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return numbers
