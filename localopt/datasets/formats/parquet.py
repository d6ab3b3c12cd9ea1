"""A long table in Parquet."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from localopt.datasets.formats.long_table import Arcs, Part, find_columns, partition_columns
from localopt.errors import InputError
from localopt.trees.matrix import as_floats

_FORMAT = ds.ParquetFileFormat(default_fragment_scan_options={"page_checksum_verification": True})


def list_parquet(path: Path, root_diagonal: bool) -> Part:
    def batches() -> Iterator[tuple[pa.Array, Callable[[], Arcs]]]:
        with _decoding(path):
            table = ds.dataset([str(path)], format=_FORMAT)
            if not table.count_rows():  # An empty part may not even have the columns' types.
                return
            columns = {name: ds.field(name) for name in table.schema.names}
            columns |= {
                name: ds.scalar(text) for name, text in partition_columns(path, list(columns)).items()
            }
            names = [list(columns)[place] for place in find_columns(str(path), list(columns))]
            for name in set(names[1:]).difference(table.schema.names):
                columns[name] = columns[name].cast(pa.float64())
            first_row = 1
            for batch in table.to_batches({name: columns[name] for name in names}, batch_readahead=1):
                if len(batch):
                    yield (
                        batch[0].cast(pa.string()).fill_null(""),
                        functools.partial(_arcs, path, batch, first_row),
                    )
                first_row += len(batch)

    return Part(path, "row", batches)


def _arcs(path: Path, batch: pa.RecordBatch, first_row: int) -> Arcs:
    with _decoding(path):
        columns = [_numbers(path, name, batch[name]) for name in batch.schema.names[1:]]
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


@contextlib.contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError, OSError) as error:
        raise InputError(f"{path}: not a sound Parquet table: {error}") from None
