"""A finished run, read from its folder."""

import functools
import os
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
        # Held compressed until first use: a million sentences have some millions of branches.
        self._files = {name: self._open(name) for name in TABLES}

    @functools.cached_property
    def sentences(self) -> pd.DataFrame:
        return self._frame("sentences")

    @functools.cached_property
    def branches(self) -> pd.DataFrame:
        return self._frame("branches")

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        return self._frame("summary")

    @functools.cached_property
    def tasks(self) -> pd.DataFrame:
        return self._frame("tasks")

    def __repr__(self) -> str:
        return f"<localopt.Run {self.manifest['name']!r} in {self.folder}>"

    def _open(self, name: str) -> bytes:
        try:
            content = (self.folder / f"{name}.parquet").read_bytes()
            pq.read_schema(pa.BufferReader(content))
        except (OSError, pa.ArrowException) as error:
            raise self._unreadable(name, error) from None
        return content

    def _frame(self, name: str) -> pd.DataFrame:
        try:
            return as_frame(
                pq.read_table(pa.BufferReader(self._files[name]), page_checksum_verification=True)
            )
        except (OSError, pa.ArrowException) as error:
            raise self._unreadable(name, error) from None

    def _unreadable(self, name: str, error: Exception) -> InputError:
        cause = getattr(error, "strerror", None) or "it is damaged"
        return InputError(
            f"{self.folder / name}.parquet: {cause}. Run the config again to rebuild the tables"
        )


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a finished run. Raises ValueError for any other folder, and for a newer format."""
    return Run(folder)
