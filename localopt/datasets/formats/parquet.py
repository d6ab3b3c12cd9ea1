"""A long table in Parquet."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from localopt.datasets.formats.listing import refusing
from localopt.datasets.formats.long_table import COLUMNS, Arcs, Batch, Part, find_columns
from localopt.errors import InputError
from localopt.trees.matrix import as_floats

_FORMAT = ds.ParquetFileFormat(default_fragment_scan_options={"page_checksum_verification": True})


def list_parquet(path: Path, root_diagonal: bool) -> Part:
    return Part(path, "row", functools.partial(_batches, path))


def _batches(path: Path) -> Iterator[Batch]:
    with refusing(f"{path}: not a sound Parquet table", pa.ArrowException, UnicodeError, OSError):
        table, first_row = ds.dataset([str(path)], format=_FORMAT), 1
        if not table.count_rows():  # An empty part may not even have the columns' types.
            return
        places, constants = find_columns(path, "", table.schema.names)
        fields = [*map(ds.field, table.schema.names), *map(ds.scalar, constants)]
        columns = {name: fields[place] for name, place in zip(COLUMNS, places, strict=True)}
        for batch in filter(len, table.to_batches(columns, batch_readahead=1)):
            yield batch[0].cast(pa.string()).fill_null(""), functools.partial(_arcs, path, batch, first_row)
            first_row += len(batch)


def _arcs(path: Path, batch: pa.RecordBatch, first_row: int) -> Arcs:
    return Arcs(first_row + np.arange(len(batch)), *(_numbers(path, n, batch[n]) for n in COLUMNS[1:]))


def _numbers(path: Path, name: str, column: pa.Array) -> np.ndarray:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_boolean(column.type):
        raise InputError(f"{path}: the column {name!r} must hold numbers, not {column.type}")
    with refusing(f"{path}: the column {name!r} must hold numbers", pa.ArrowException):
        column = column if pa.types.is_integer(column.type) else column.cast(pa.float64())
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    return np.where(is_null, np.nan, as_floats(column.fill_null(0).to_numpy()))
