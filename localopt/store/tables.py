"""A run's finished tables, read from its folder."""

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
    """The tables stay as they were loaded, whatever happens to the folder. They are held compressed."""

    def __init__(self, folder: Path, manifest: Manifest, contents: Mapping[str, bytes] | None = None) -> None:
        """`contents` has tables that were made in memory, which may be those of an unfinished run."""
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
        """A copy in which some tables are others."""
        contents = {name: _as_parquet(frame) for name, frame in frames.items()}
        return Tables(self.folder, record, self._contents | contents)

    @property
    def input_files(self) -> list[InputFile]:
        """The files that the run was made from, with the paths that they had then."""
        return [record.file for record in (*self.record.inputs, *self.record.other_inputs)]

    @property
    def names(self) -> list[str]:
        return list(self._contents)

    def is_stored_like(self, other: "Tables", name: str) -> bool:
        """Return whether two runs' files of one table have the very same bytes."""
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
        """One table, or a part of it.

        Args:
            name: The table's name, such as "sentences".
            columns: Only those of these that the table has. Repeated text then comes as categories.
            where: A column and some values. Only the rows that have one of them are kept, or with None any
                value.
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
        """Some columns of a table, a few thousand rows at a time, so that a large one is never held whole."""
        with self._checked(name):
            file = open_parquet(self._contents[name])
            for group in range(file.num_row_groups):
                yield as_frame(_with_categories(file.read_row_group(group, list(columns), use_threads=False)))

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        return self.frame("summary")

    @contextlib.contextmanager
    def _checked(self, name: str) -> Iterator[None]:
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
    """Those of one row group, which is read whole only if it has any."""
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
    """Plain NumPy types, but for whole numbers and flags that have nulls, which would turn into others."""
    frame = table.to_pandas(use_threads=False)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    for field, column in zip(table.schema, table.columns, strict=True):
        if column.null_count and field.type in nullable:
            frame[field.name] = column.to_pandas(types_mapper=nullable.get)
    return frame
