"""A run's finished tables, read from its folder."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.errors import InputError
from localopt.store.manifest import CORE_TABLES, Manifest, read_manifest
from localopt.store.memory import release_memory


class Tables:
    """The tables stay as they were loaded, whatever happens to the folder. They are held compressed."""

    def __init__(self, folder: Path, manifest: Manifest, contents: Mapping[str, bytes] | None = None) -> None:
        """With `contents`, the tables are those of a run that has not finished."""
        self.folder, self.record, self.partial = folder, manifest, contents is not None
        self._contents = dict(contents or {})
        if contents is None and manifest.state != "complete":
            raise InputError(
                f"{folder}: the run has not finished, so it has no tables yet. "
                "`localopt status` shows how far it is, "
                "running its config again resumes it, and partial=True or --partial gives what it has so far"
            )
        for name in () if self.partial else manifest.tables or CORE_TABLES:
            with self._checked(name):
                self._contents[name] = (folder / f"{name}.parquet").read_bytes()
                self.columns(name)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Tables":
        path = Path(os.path.expanduser(folder))
        return cls(path, read_manifest(path))

    def __contains__(self, name: str) -> bool:
        return name in self._contents

    def columns(self, name: str) -> list[str]:
        return list(pq.read_schema(pa.BufferReader(self._contents[name])).names) if name in self else []

    def frame(self, name: str, columns: Sequence[str] | None = None, filters: Any = None) -> pd.DataFrame:
        """Given `columns`, those of them that the table has, with its text as categories to save memory."""
        chosen = columns and [column for column in columns if column in self.columns(name)]
        repeated = [column for column in chosen or () if column in ("dataset", "trial", "status")]
        with self._checked(name):
            source = pa.BufferReader(self._contents[name])
            options = {"read_dictionary": repeated, "page_checksum_verification": True, "use_threads": False}
            frame = as_frame(pq.read_table(source, columns=chosen, filters=filters, **options))
        release_memory()
        return frame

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


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Plain NumPy types, but for whole numbers and flags that have nulls, which would turn into others."""
    frame = table.to_pandas(use_threads=False)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    for field, column in zip(table.schema, table.columns, strict=True):
        if column.null_count and field.type in nullable:
            frame[field.name] = column.to_pandas(types_mapper=nullable.get)
    return frame
