"""A finished run, read from its folder."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.analysis.manifest import read_manifest
from localopt.analysis.schemas import as_frame
from localopt.errors import InputError

TABLES = ("sentences", "branches", "summary", "tasks")
CONFIG, LOG, REPORT, EXPORTS = "config.toml", "run.log", "report.html", "exports"


class StoredTable:
    """A table's bytes, held compressed until they are needed."""

    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}.parquet"
        with self._checked():
            self._content = self._path.read_bytes()
            pq.read_schema(pa.BufferReader(self._content))

    def frame(self, filters: Any = None) -> pd.DataFrame:
        with self._checked():
            source = pa.BufferReader(self._content)
            return as_frame(pq.read_table(source, filters=filters, page_checksum_verification=True))

    @contextlib.contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or "it is damaged"
            raise InputError(f"{self._path}: {cause}. Run the config again to rebuild the tables") from None


class Run:
    """A run's tables, as pandas DataFrames. They stay as they were loaded, whatever happens to the folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.expanduser(folder))
        manifest = read_manifest(self.folder)
        if manifest.state != "complete":
            raise InputError(
                f"{self.folder}: the run has not finished, so it has no tables yet. "
                "`localopt status` shows how far it is, and running its config again resumes it"
            )
        self.manifest: dict[str, Any] = manifest.model_dump()
        self._tables = {name: StoredTable(self.folder, name) for name in TABLES}

    @functools.cached_property
    def sentences(self) -> pd.DataFrame:
        return self._tables["sentences"].frame()

    @functools.cached_property
    def branches(self) -> pd.DataFrame:
        return self._tables["branches"].frame()

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        return self._tables["summary"].frame()

    @functools.cached_property
    def tasks(self) -> pd.DataFrame:
        return self._tables["tasks"].frame()

    def __repr__(self) -> str:
        return f"<localopt.Run {self.manifest['name']!r} in {self.folder}>"


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a finished run. Raises ValueError for any other folder, and for a newer format."""
    return Run(folder)
