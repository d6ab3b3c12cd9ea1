"""Stored rows of one kind, for all trials together.

A part is a Parquet file named by the digest of its bytes, so damage shows. Each row has a `key`, which stands
for all that it depends on, and a `position`. Parts are only added, or replaced with their rows kept.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.atomic import write_file, writing
from localopt.files import reading
from localopt.parquet_files import open_parquet, read_parquet

_MOST_SMALL_PARTS = 8
_SMALL_PART_BYTES = 2**16
_GROUP_ROWS = 25_000
REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())


class Found(NamedTuple):
    """The rows under one key. A position may come more than once."""

    rows: np.ndarray
    """For `Shelf.fetch`, until the next `refresh`."""
    columns: Mapping[str, np.ndarray]
    """Their `position` and the shelf's index columns."""


class Shelf:
    def __init__(
        self, folder: Path, types: Mapping[str, pa.DataType], index: Sequence[str], writable: bool
    ) -> None:
        """What is added to a shelf that is not writable stays in memory."""
        self.schema = pa.schema(
            {"key": REPEATED_TEXT, "position": pa.int64(), **types, "task": REPEATED_TEXT}
        )
        self.damaged: list[Path] = []
        self._folder, self._index_columns, self._writable = folder, ["position", *index], writable
        self._parts: dict[str, bytes] = {}
        self._waiting: list[pa.Table] = []
        self._indexed: list[str] | None = None
        self._load()
        self.refresh()

    def _load(self) -> None:
        """Only the compressed bytes are held. This is safe beside a live run, which may be merging parts."""
        while True:
            with reading(self._folder):
                paths = sorted(self._folder.glob("rows-*.parquet"))
                with contextlib.suppress(FileNotFoundError):
                    contents = {path: path.read_bytes() for path in paths}
                    break
        self.damaged = [path for path, content in contents.items() if path.name != part_name(content)]
        self._parts = {path.name: content for path, content in contents.items() if path not in self.damaged}

    def refresh(self) -> None:
        """Make what was added since the last call findable."""
        self.flush()
        if self._indexed == list(self._parts):
            return
        self._indexed = list(self._parts)
        files = [open_parquet(content) for content in self._parts.values()]
        self._groups = [(file, group) for file in files for group in range(file.num_row_groups)]
        self._starts = np.cumsum(
            [0, *(file.metadata.row_group(group).num_rows for file, group in self._groups)]
        )
        columns = ["key", *self._index_columns]
        tables = (self._read(place, columns) for place in range(len(self._groups)))
        index = pa.concat_tables([self.schema.empty_table().select(columns), *tables]).unify_dictionaries()
        keys = index["key"].combine_chunks()
        codes = keys.indices.to_numpy()
        self._order = _narrowed(np.argsort(codes, kind="stable"))
        ends = np.cumsum(np.bincount(codes, minlength=len(keys.dictionary))).tolist()
        self._spans = dict(zip(keys.dictionary.to_pylist(), map(slice, [0, *ends], ends), strict=False))
        self._index = {name: _narrowed(index[name].to_numpy())[self._order] for name in self._index_columns}

    def _read(self, place: int, columns: list[str]) -> pa.Table:
        file, group = self._groups[place]
        return file.read_row_group(group, columns, use_threads=False).cast(
            pa.schema(map(self.schema.field, columns))
        )

    def find(self, key: str) -> Found:
        span = self._spans.get(key, slice(0))
        return Found(
            self._order[span].astype(np.int64), {name: column[span] for name, column in self._index.items()}
        )

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fetch(self, rows: np.ndarray, columns: Iterable[str] | None = None) -> pa.Table:
        names = list(self.schema.names if columns is None else columns)
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        bounds = np.searchsorted(ordered, self._starts)
        tables = [
            self._read(place, names).take(ordered[bounds[place] : bounds[place + 1]] - self._starts[place])
            for place in np.flatnonzero(np.diff(bounds)).tolist()
        ]
        table = pa.concat_tables(tables) if tables else self.schema.empty_table().select(names)
        return table if (np.diff(order) > 0).all() else table.take(np.argsort(order))

    def add(self, rows: pa.Table, **constants: str | None) -> None:
        """`constants` gives the `key` or the `task` of rows that lack them."""
        for name, text in constants.items():
            rows = rows.append_column(name, repeated(text, len(rows)))
        if len(rows):
            self._waiting.append(rows.select(self.schema.names).cast(self.schema))

    def flush(self) -> None:
        if not self._waiting:
            return
        self._write(pa.concat_tables(self._waiting))
        self._waiting = []
        small = [name for name, content in self._parts.items() if len(content) < _SMALL_PART_BYTES]
        if len(small) >= _MOST_SMALL_PARTS and self._writable:
            tables = (read_parquet(self._parts[name]).cast(self.schema) for name in small)
            # A crash between the two steps leaves rows twice, which does no harm.
            self._remove(set(small) - {self._write(pa.concat_tables(tables))})

    def keep(self, rows: np.ndarray) -> None:
        """Remove every other row. Parts that lose none stay as they are."""
        is_kept = np.zeros(len(self), bool)
        is_kept[rows] = True
        first = 0
        for name in list(self._indexed or ()):
            size = open_parquet(self._parts[name]).metadata.num_rows
            own, first = first + np.flatnonzero(is_kept[first : first + size]), first + size
            if len(own) < size:
                if len(own):
                    self._write(self.fetch(own))
                self._remove([name])
        self.refresh()

    def drop_damaged(self) -> None:
        self._remove(path.name for path in self.damaged)

    @property
    def size(self) -> int:
        return sum(map(len, self._parts.values()))

    def _write(self, rows: pa.Table) -> str:
        buffer = pa.BufferOutputStream()
        options = {"compression": "zstd", "use_dictionary": ["key", "task"], "write_statistics": False}
        pq.write_table(rows.unify_dictionaries().combine_chunks(), buffer, _GROUP_ROWS, **options)
        content = buffer.getvalue().to_pybytes()
        if self._writable:
            write_file(self._folder / part_name(content), content)
        self._parts[part_name(content)] = content
        return part_name(content)

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            self._parts.pop(name, None)
            if self._writable:
                with writing(self._folder / name):
                    (self._folder / name).unlink(missing_ok=True)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """An index has a row per sentence, and is most of the client's memory. Its numbers are never negative."""
    return values.astype(np.min_scalar_type(values.max(initial=0))) if values.dtype.kind == "i" else values


def part_name(content: bytes) -> str:
    return f"rows-{hashlib.sha256(content).hexdigest()[:20]}.parquet"


def repeated(text: str | None, times: int) -> pa.Array:
    if text is None:
        return pa.nulls(times, REPEATED_TEXT)
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), pa.array([text]))
