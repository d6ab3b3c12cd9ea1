"""Storage for one kind of result, such as each sentence's accuracy, shared by all the trials of a run.

Each row has the `position` of its sentence, and a `key`: a digest of the input and settings behind the
result. The rows are kept in Parquet files. A file is named by the digest of its bytes, so that damage can be
detected, and is never edited, only added or replaced. The run's main process keeps an index of the rows in
memory, and reads the other columns from the disk on demand.
"""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.errors import RunError
from localopt.files.inputs import despite_stale_handles, reading
from localopt.files.outputs import write_file, writing
from localopt.files.parquet import open_parquet

REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())

_MOST_SMALL_FILES = 8
"""How many small files of results may pile up before they are merged into one."""
_SMALL_FILE_ROWS = 2000
"""A file with fewer rows than this counts as small: it is kept in memory, and later merged with others."""
_GROUP_ROWS = 25_000


class Found(NamedTuple):
    """The stored rows of results that match one key (a digest of the input and settings behind a result).

    Several of the rows may be for the same sentence.
    """

    rows: np.ndarray
    """The row numbers of the matching results in their store.

    They stay valid only until the store is next refreshed, which may renumber its rows.
    """
    columns: Mapping[str, np.ndarray]
    """The matching rows' values, by column name, for the few columns kept in memory, such as `position`."""


@dataclass(eq=False)
class _File:
    """One Parquet file of stored rows, with an index for looking them up."""

    name: str
    n_rows: int
    n_bytes: int
    by_key: dict[str, Found]
    held: bytes | pa.Table | None
    """The file's content if it is kept in memory, or None if it has to be read from the disk.

    A small file is always kept in memory, since a live run may merge it with others and delete it.
    """


def row_schema(types: Mapping[str, pa.DataType]) -> pa.Schema:
    """Return the Arrow schema for stored results with the columns in `types`, plus three standard columns.

    `key` is a digest of the input and settings behind a result, `position` is the sentence's position in the
    input, and `task` names the task that computed the result.
    """
    return pa.schema({"key": REPEATED_TEXT, "position": pa.int64(), **types, "task": REPEATED_TEXT})


def _encode(rows: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    options = {"compression": "zstd", "use_dictionary": ["key", "task"], "write_statistics": False}
    pq.write_table(rows.unify_dictionaries().combine_chunks(), buffer, _GROUP_ROWS, **options)
    return bytes(buffer.getvalue())


def file_name(content: bytes) -> str:
    """Return the name for a Parquet file of stored rows, which contains a digest of the file's bytes."""
    return f"rows-{hashlib.sha256(content).hexdigest()[:20]}.parquet"


def repeated(text: str | None, times: int) -> pa.Array:
    """Return a dictionary-encoded Arrow array that holds one string, or null, `times` times."""
    if text is None:
        return pa.nulls(times, REPEATED_TEXT)
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), pa.array([text]))


class RowStore:
    """An indexed folder of Parquet files with rows of one kind, such as each sentence's accuracy."""

    def __init__(self, folder: Path | None, schema: pa.Schema, index: Sequence[str], writable: bool) -> None:
        """Open the rows that are stored in a folder, or start empty if `folder` is None.

        `index` names the columns to keep in memory for look-ups, besides the sentence's `position`. If
        `writable` is false, rows that are added stay in memory and never reach the disk.
        """
        self.schema = schema
        self.damaged: list[Path] = []
        self._folder, self._index_columns, self._writable = folder, ["position", *index], writable
        self._files: dict[str, _File] = {}
        self._waiting: list[pa.Table] = []
        self._waiting_rows: list[Mapping[str, Any]] = []
        self._findable: list[_File] = []
        """The Parquet files that look-ups search, as of the last call of `refresh`.

        Rows are numbered consecutively through these files, in this order. A file that has since been merged
        and deleted stays in the list, with its content in memory.
        """
        self._starts = np.zeros(1, np.int64)
        self._by_key: dict[str, list[tuple[int, Found]]] = {}
        self._last_read: tuple[_File, list[str], pa.Table] | None = None
        if folder:
            self._load(folder)
            self.refresh()

    def _load(self, folder: Path) -> None:
        """Read and index the Parquet files in a folder, and list the corrupted ones in `self.damaged`.

        This is safe while a run writes to the folder. If that run merges files meanwhile, so that a file
        disappears, the loading starts again.
        """
        while True:
            self._files, self.damaged = {}, []
            with reading(folder), contextlib.suppress(FileNotFoundError):
                for path in despite_stale_handles(lambda: sorted(folder.glob("rows-*.parquet"))):
                    content = despite_stale_handles(path.read_bytes)
                    if path.name == file_name(content):
                        index = self._decode(content, ["key", *self._index_columns])
                        self._register(path.name, content, index)
                    else:
                        self.damaged.append(path)
                return

    # Finding rows.

    def refresh(self) -> None:
        """Store the rows that were added since the last call, and make them visible to look-ups."""
        self.flush()
        if self._findable == list(self._files.values()):
            return
        self._findable = list(self._files.values())
        self._starts = np.cumsum([0, *(file.n_rows for file in self._findable)])
        self._by_key = defaultdict(list)
        for start, file in zip(self._starts.tolist(), self._findable, strict=False):
            for key, index in file.by_key.items():
                self._by_key[key].append((start, index))

    def find_by_file(self, key: str) -> Iterator[Found]:
        """Yield the rows whose `key` column equals `key`, one stored file at a time.

        Each item has the rows' numbers, and their values in the few columns that are kept in memory. A key
        may have millions of rows, and going file by file avoids joining them into one array.
        """
        for start, index in self._by_key.get(key, ()):
            yield Found(start + index.rows, index.columns)

    def find(self, key: str) -> Found:
        """Find all the rows whose `key` column equals `key`.

        The result has the rows' numbers, and their values in the few columns that are kept in memory.
        """
        shares = list(self.find_by_file(key))
        if not shares:
            return Found(np.empty(0, np.int64), dict.fromkeys(self._index_columns, np.empty(0, np.uint8)))
        columns = {
            name: np.concatenate([found.columns[name] for found in shares]) for name in self._index_columns
        }
        return Found(np.concatenate([found.rows for found in shares]), columns)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fetch(self, rows: np.ndarray, columns: Iterable[str] | None = None) -> pa.Table:
        """Return a table of the rows with these numbers, in the given order, by default with all columns."""
        names = list(self.schema.names if columns is None else columns)
        if not len(rows):
            return self.schema.empty_table().select(names)
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        bounds = np.searchsorted(ordered, self._starts)
        tables = []
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            whole = self._read(self._findable[number], names)
            in_file = ordered[bounds[number] : bounds[number + 1]] - self._starts[number]
            tables.append(
                whole if len(in_file) == len(whole) and (np.diff(in_file) == 1).all() else whole.take(in_file)
            )
        table = pa.concat_tables(tables)
        return table if (np.diff(order) > 0).all() else table.take(np.argsort(order))

    def _read(self, file: _File, columns: list[str]) -> pa.Table:
        """Return some columns of one stored Parquet file, from a cache if the last call read the same.

        This cache of one entry helps because consecutive reads of rows tend to fall in the same file.
        """
        if self._last_read is None or self._last_read[:2] != (file, columns):
            self._last_read = None  # The next file can then use its memory.
            self._last_read = file, columns, self._read_anew(file, columns)
        return self._last_read[2]

    def _read_anew(self, file: _File, columns: list[str]) -> pa.Table:
        content = file.held
        if content is None:
            assert self._folder
            path = self._folder / file.name
            with contextlib.suppress(OSError):
                content = despite_stale_handles(path.read_bytes)
            if content is None or file_name(content) != file.name:
                raise RunError(f"{path}: this stored file was damaged or removed while in use")
        return self._decode(content, columns)

    def _decode(self, content: bytes | pa.Table, columns: list[str]) -> pa.Table:
        """Return some columns of a file's content, which is either Parquet bytes or already a table.

        A column that an earlier release did not store is filled with nulls.
        """
        if isinstance(content, pa.Table):
            return content.select(columns)
        stored = open_parquet(content).read(columns, use_threads=False)
        fields = [self.schema.field(name) for name in columns]
        present = dict(zip(stored.column_names, stored.columns, strict=True))
        arrays = [
            present[field.name] if field.name in present else pa.nulls(len(stored), field.type)
            for field in fields
        ]
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    # Adding and removing rows.

    def add(self, rows: pa.Table, **constants: str | None) -> None:
        """Add a table of rows, which the next call of `flush` will write.

        Each keyword argument adds a column with the same string in every row. For example, `task="abc"`
        records which task computed the rows.
        """
        for name, text in constants.items():
            rows = rows.append_column(name, repeated(text, len(rows)))
        if len(rows):
            self._waiting.append(
                rows if rows.schema == self.schema else rows.select(self.schema.names).cast(self.schema)
            )

    def add_row(self, row: Mapping[str, Any]) -> None:
        self._waiting_rows.append(row)

    def flush(self) -> None:
        """Write the newly added rows to a file, and merge the small files once there are several."""
        if self._waiting_rows:
            self._waiting.append(pa.Table.from_pylist(self._waiting_rows, self.schema))
            self._waiting_rows = []
        if not self._waiting:
            return
        self._write(pa.concat_tables(self._waiting))
        self._waiting = []
        small = [file for file in self._files.values() if file.held is not None]
        if self._writable and len(small) >= _MOST_SMALL_FILES:
            merged = self._write(pa.concat_tables(self._read(file, self.schema.names) for file in small))
            # A crash before the small files are removed leaves their rows stored twice, which is harmless.
            self._remove({file.name for file in small} - {merged})

    def keep(self, rows: np.ndarray | list[int]) -> None:
        """Remove all rows except those with these numbers. Only files that lose a row are rewritten."""
        is_kept = np.zeros(len(self), bool)
        is_kept[rows] = True
        outdated, written = set(), set()
        for number, file in enumerate(self._findable):
            start, end = self._starts[number : number + 2]
            kept = start + np.flatnonzero(is_kept[start:end])
            if len(kept) < end - start:
                outdated.add(file.name)
                if len(kept):
                    written.add(self._write(self.fetch(kept)))
        self._remove(outdated - written)
        self.refresh()

    def drop_damaged(self) -> None:
        self._remove(path.name for path in self.damaged)

    @property
    def size(self) -> int:
        """The total size of the store's undamaged files, in bytes."""
        return sum(file.n_bytes for file in self._files.values())

    def _write(self, rows: pa.Table) -> str:
        """Make a new file of these rows, on the disk if the store is writable, and return its name."""
        if self._folder is None:  # Such rows will never reach a disk, so they need no encoding.
            name = str(len(self._files))
            self._register(name, rows, rows)
            return name
        content = _encode(rows)
        name = file_name(content)
        if self._writable:
            write_file(self._folder / name, content)
        self._register(name, content, rows)
        if not self._writable:
            self._files[name].held = content
        return name

    def _register(self, name: str, content: bytes | pa.Table, index: pa.Table) -> None:
        by_key = _index_by_key(index, self._index_columns)
        is_held = isinstance(content, pa.Table) or len(index) < _SMALL_FILE_ROWS
        n_bytes = len(content) if isinstance(content, bytes) else 0
        self._files[name] = _File(name, len(index), n_bytes, by_key, content if is_held else None)

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            self._files.pop(name, None)
            if self._writable and self._folder:
                with writing(self._folder / name):
                    (self._folder / name).unlink(missing_ok=True)


def _index_by_key(rows: pa.Table, names: Sequence[str]) -> dict[str, Found]:
    """Group the rows of a table by their `key` column.

    For each key, return the numbers of its rows within the table, and their values in the columns `names`.
    """
    keys = rows["key"].unify_dictionaries().combine_chunks()
    codes, columns = keys.indices.to_numpy(), {name: rows[name].to_numpy() for name in names}
    ends = np.cumsum(np.bincount(codes, minlength=len(keys.dictionary)))
    by_code = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    return {
        key: Found(its_rows, {name: column[its_rows] for name, column in columns.items()})
        for key, its_rows in zip(keys.dictionary.to_pylist(), by_code, strict=False)
    }
