"""Reading the result tables of a run from its folder."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from localopt.errors import InputError
from localopt.files.inputs import InputFile, despite_stale_handles
from localopt.files.parquet import open_parquet
from localopt.store.manifest import CORE_TABLES, Manifest, read_manifest


class Tables:
    """The result tables of one run, held in memory as compressed Parquet data.

    They stay as they were when they were loaded, whatever happens to the run folder afterwards.
    """

    def __init__(self, folder: Path, manifest: Manifest, contents: Mapping[str, bytes] | None = None) -> None:
        """Load a finished run's tables from its folder, or take them from `contents` if that is given.

        `contents` maps each table's name to its Parquet bytes. An unfinished run has no tables in its folder,
        so it raises InputError unless `contents` is given.
        """
        self.folder, self.record, self.partial = folder, manifest, manifest.state != "complete"
        self._contents = dict(contents or {})
        if contents is None and self.partial:
            raise InputError(
                f"{folder}: the run has not finished, so it has no tables yet. `localopt status` shows how "
                "far it is, running its config again resumes it, and partial=True or --partial gives what it "
                "has so far"
            )
        names_to_read = (manifest.tables or CORE_TABLES) if contents is None else ()
        for name in names_to_read:
            with self._checked(name):
                self._contents[name] = despite_stale_handles((folder / f"{name}.parquet").read_bytes)
                self.columns(name)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Tables":
        path = Path(os.path.expanduser(folder))
        return cls(path, read_manifest(path))

    def with_tables(self, record: Manifest, frames: Mapping[str, pd.DataFrame]) -> "Tables":
        """Return a copy with `record` as its manifest, and with some tables replaced.

        `frames` maps the name of each table to replace to its new content.
        """
        contents = {name: _as_parquet(frame) for name, frame in frames.items()}
        return Tables(self.folder, record, self._contents | contents)

    @property
    def input_files(self) -> list[InputFile]:
        """The run's input files, with the paths that they had when the run was made."""
        return [record.file for record in (*self.record.inputs, *self.record.other_inputs)]

    @property
    def names(self) -> list[str]:
        return list(self._contents)

    def is_stored_like(self, other: "Tables", name: str) -> bool:
        """Return whether the table called `name` is byte for byte the same in this run and in `other`."""
        return self._contents.get(name) == other._contents.get(name)

    def n_rows(self, name: str) -> int:
        return int(open_parquet(self._contents[name]).metadata.num_rows) if name in self else 0

    def column(self, name: str, column: str) -> pa.ChunkedArray:
        """Read one column of a table, with the type and the nulls that it has in the file."""
        with self._checked(name):
            return open_parquet(self._contents[name]).read([column], use_threads=False)[column]

    def __contains__(self, name: str) -> bool:
        return name in self._contents

    def columns(self, name: str) -> list[str]:
        return list(open_parquet(self._contents[name]).schema_arrow.names) if name in self else []

    def frame(
        self,
        name: str,
        columns: Sequence[str] | None = None,
        where: tuple[str, Sequence[Any] | None] | None = None,
    ) -> pd.DataFrame:
        """Return one table, or some of its columns and rows, as a DataFrame.

        Args:
            name: The table's name, such as "sentences".
            columns: The columns to read, by default all. Any that the table lacks are skipped. If this is
                given, the columns `dataset`, `trial` and `status` are categorical.
            where: A column's name and some values. Only rows that have one of the values in that column are
                kept. With None for the values, the rows in which the column is not null are kept.
        """
        present = self.columns(name)
        chosen = [column for column in columns or present if column in present]
        with self._checked(name):
            file = open_parquet(self._contents[name])
            slabs = [file.schema_arrow.empty_table().select(chosen)]
            for group in range(file.num_row_groups):
                slabs += _matching_rows(file, group, chosen, where)
            if columns:
                slabs = list(map(_with_categories, slabs))
            return as_frame(pa.concat_tables(slabs))

    def slabs(self, name: str, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield some columns of a table a few thousand rows at a time, so that it is never unpacked whole."""
        with self._checked(name):
            file = open_parquet(self._contents[name])
            for group in range(file.num_row_groups):
                yield as_frame(_with_categories(file.read_row_group(group, list(columns), use_threads=False)))

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        return self.frame("summary")

    @contextlib.contextmanager
    def _checked(self, name: str) -> Iterator[None]:
        """Turn a failure to read the named table within the block into an InputError that says what to do."""
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or "it is damaged"
            raise InputError(
                f"{self.folder / name}.parquet: {cause}. Run the config again to rebuild the tables"
            ) from None


def _matching_rows(
    file: pq.ParquetFile, group: int, columns: list[str], where: tuple[str, Sequence[Any] | None] | None
) -> Iterator[pa.Table]:
    """Yield the rows of one Parquet row group that match `where`, as one table, or nothing if none match.

    `where=("trial", ["a", "b"])` keeps the rows whose trial is "a" or "b". `where=("error", None)` keeps the
    rows whose error is not null. `where=None` keeps all rows. `columns` are read only if some row matches.
    """
    if where is None:
        yield file.read_row_group(group, columns, use_threads=False)
        return
    name, values = where
    column = file.read_row_group(group, [name], use_threads=False)[name]
    matches = pc.is_valid(column) if values is None else pc.is_in(column, pa.array(values, column.type))
    if pc.any(matches).as_py():
        yield file.read_row_group(group, columns, use_threads=False).filter(matches)


def _as_parquet(frame: pd.DataFrame) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata(), buffer
    )
    return bytes(buffer.getvalue().to_pybytes())


def _with_categories(table: pa.Table) -> pa.Table:
    for index, name in enumerate(table.column_names):
        if name in ("dataset", "trial", "status"):
            table = table.set_column(index, name, table[name].dictionary_encode())
    return table


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table to a DataFrame, with plain NumPy types wherever those can hold the values.

    Integer and boolean columns that have nulls get pandas's nullable types, since they would otherwise turn
    into floats and objects.
    """
    frame = table.to_pandas(use_threads=False)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    for field, column in zip(table.schema, table.columns, strict=True):
        if column.null_count and field.type in nullable:
            frame[field.name] = column.to_pandas(types_mapper=nullable.get)
    return frame
