"""Stored rows of one kind, for all trials together.

A part is a Parquet file that is named by the digest of its bytes, so damage shows. Each row has a `key`,
which stands for all that it depends on, and a `position`. Parts are only added, or replaced with their rows
kept. The client holds an index of the rows, and reads the rest from the disk when it is asked for.
"""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.errors import RunError
from localopt.files.inputs import despite_stale_handles, reading
from localopt.files.outputs import write_file, writing
from localopt.files.parquet import open_parquet
from localopt.store.part_index import Found, KeyIndex, index_by_key

REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())

_MOST_SMALL_PARTS = 8
_SMALL_PART_ROWS = 2000
_GROUP_ROWS = 25_000
_ROWS_PER_RUN = 100
"""Where runs of neighbouring rows are this long on average, they are fetched as slices, with no copy."""


class FinishedPart(NamedTuple):
    """Rows that are ready for the disk."""

    name: str
    content: bytes
    index_rows: pa.Table
    """The columns that the client keeps in memory, so that it need not decode the part."""


@dataclass(eq=False)
class _Part:
    n_rows: int
    n_bytes: int
    by_key: dict[str, KeyIndex]
    held: bytes | pa.Table | None
    """None if it is on the disk alone. A small part is held, since a live run may merge it away."""


def part_schema(types: Mapping[str, pa.DataType]) -> pa.Schema:
    return pa.schema({"key": REPEATED_TEXT, "position": pa.int64(), **types, "task": REPEATED_TEXT})


def finish_part(rows: pa.Table, index_columns: Sequence[str]) -> FinishedPart:
    """Encode rows that have a part's schema."""
    buffer = pa.BufferOutputStream()
    options = {"compression": "zstd", "use_dictionary": ["key", "task"], "write_statistics": False}
    pq.write_table(rows.unify_dictionaries().combine_chunks(), buffer, _GROUP_ROWS, **options)
    content = buffer.getvalue().to_pybytes()
    return FinishedPart(part_name(content), content, rows.select(["key", "position", *index_columns]))


def part_name(content: bytes) -> str:
    return f"rows-{hashlib.sha256(content).hexdigest()[:20]}.parquet"


def repeated(text: str | None, times: int) -> pa.Array:
    if text is None:
        return pa.nulls(times, REPEATED_TEXT)
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), pa.array([text]))


class PartStore:
    def __init__(self, folder: Path | None, schema: pa.Schema, index: Sequence[str], writable: bool) -> None:
        """What is added to a store that is not writable stays in memory. With no folder, it starts empty."""
        self.schema = schema
        self.damaged: list[Path] = []
        self._folder, self._index_columns, self._writable = folder, ["position", *index], writable
        self._parts: dict[str, _Part] = {}
        self._waiting: list[pa.Table] = []
        self._names: list[str] = []
        """The parts as of the last refresh, in the order of their rows' numbers."""
        self._starts = np.zeros(1, np.int64)
        self._by_key: dict[str, list[tuple[int, KeyIndex]]] = {}
        self._last_read: tuple[str, list[str], pa.Table] | None = None
        if folder:
            self._load(folder)
            self.refresh()

    def _load(self, folder: Path) -> None:
        """This is safe beside a live run. If that merges parts meanwhile, the folder is listed again."""
        while True:
            self._parts, self.damaged = {}, []
            with reading(folder), contextlib.suppress(FileNotFoundError):
                for path in despite_stale_handles(lambda: sorted(folder.glob("rows-*.parquet"))):
                    content = despite_stale_handles(path.read_bytes)
                    if path.name == part_name(content):
                        index = self._decode(content, ["key", *self._index_columns])
                        self._register(path.name, content, index, hold_if_small=True)
                    else:
                        self.damaged.append(path)
                return

    # Finding rows.

    def refresh(self) -> None:
        """Make what was added since the last call findable."""
        self.flush()
        if self._names == list(self._parts):
            return
        self._names = list(self._parts)
        self._starts = np.cumsum([0, *(part.n_rows for part in self._parts.values())])
        self._by_key = defaultdict(list)
        for start, part in zip(self._starts.tolist(), self._parts.values(), strict=False):
            for key, index in part.by_key.items():
                self._by_key[key].append((start, index))

    def find_by_part(self, key: str) -> Iterator[Found]:
        """The rows under a key, one part's at a time, since a key may have millions."""
        for start, index in self._by_key.get(key, ()):
            yield index.found(start)

    def find(self, key: str) -> Found:
        """All the rows under a key."""
        shares = list(self.find_by_part(key))
        if not shares:
            return Found(np.empty(0, np.int64), dict.fromkeys(self._index_columns, np.empty(0, np.uint8)))
        columns = {
            name: np.concatenate([found.columns[name] for found in shares]) for name in self._index_columns
        }
        return Found(np.concatenate([found.rows for found in shares]), columns)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fetch(self, rows: np.ndarray, columns: Iterable[str] | None = None) -> pa.Table:
        """These rows, in this order."""
        names = list(self.schema.names if columns is None else columns)
        if not len(rows):
            return self.schema.empty_table().select(names)
        part_numbers = np.searchsorted(self._starts, rows, side="right") - 1
        starts_a_run = np.append(True, (np.diff(rows) != 1) | (np.diff(part_numbers) != 0))
        if starts_a_run.sum() > len(rows) / _ROWS_PER_RUN:
            return self._gather(rows, names)
        firsts = np.flatnonzero(starts_a_run)
        in_order_of_use = dict.fromkeys(part_numbers[firsts].tolist())
        parts = {number: self._read(self._names[number], names) for number in in_order_of_use}
        return pa.concat_tables(
            parts[part_numbers[first]].slice(rows[first] - self._starts[part_numbers[first]], length)
            for first, length in zip(firsts, np.diff(firsts, append=len(rows)), strict=True)
        )

    def _gather(self, rows: np.ndarray, names: list[str]) -> pa.Table:
        """Rows that are scattered over their parts."""
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        bounds = np.searchsorted(ordered, self._starts)
        tables = []
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            whole = self._read(self._names[number], names)
            own = ordered[bounds[number] : bounds[number + 1]] - self._starts[number]
            tables.append(whole.take(own))
        table = pa.concat_tables(tables)
        return table if (np.diff(order) > 0).all() else table.take(np.argsort(order))

    def _read(self, name: str, columns: list[str]) -> pa.Table:
        """The last part is kept, since one fetch tends to begin in the part where the one before ended."""
        if self._last_read is None or self._last_read[:2] != (name, columns):
            self._last_read = None  # The next part can then use its memory.
            self._last_read = name, columns, self._read_anew(name, columns)
        return self._last_read[2]

    def _read_anew(self, name: str, columns: list[str]) -> pa.Table:
        held = self._parts[name].held
        if held is None:
            assert self._folder
            with contextlib.suppress(OSError):
                held = despite_stale_handles((self._folder / name).read_bytes)
            if held is None or part_name(held) != name:
                raise RunError(f"{self._folder / name}: this stored part was damaged or removed while in use")
        return self._decode(held, columns)

    def _decode(self, content: bytes | pa.Table, columns: list[str]) -> pa.Table:
        """A column that an earlier version did not store is null."""
        if isinstance(content, pa.Table):
            return content.select(columns)
        stored = open_parquet(content).read(columns, use_threads=False)
        fields = [self.schema.field(name) for name in columns]
        arrays = [
            stored[field.name] if field.name in stored.column_names else pa.nulls(len(stored), field.type)
            for field in fields
        ]
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    # Adding and removing rows.

    def add(self, rows: pa.Table, **constants: str | None) -> None:
        """`constants` gives the `key` or the `task` of rows that lack them."""
        for name, text in constants.items():
            rows = rows.append_column(name, repeated(text, len(rows)))
        if len(rows):
            self._waiting.append(
                rows if rows.schema == self.schema else rows.select(self.schema.names).cast(self.schema)
            )

    def add_finished(self, part: FinishedPart) -> None:
        """Store at once a part that a worker has encoded."""
        if part.name != part_name(part.content):
            raise RunError("a worker's rows do not match their checksum. They were damaged on their way")
        self._save(part, hold_if_small=False)

    def flush(self) -> None:
        """Store the rows that wait, and merge the small parts once there are several."""
        if not self._waiting:
            return
        self._write(pa.concat_tables(self._waiting))
        self._waiting = []
        small = [name for name, part in self._parts.items() if part.held is not None]
        if self._writable and len(small) >= _MOST_SMALL_PARTS:
            merged = self._write(pa.concat_tables(self._read(name, self.schema.names) for name in small))
            # A crash between the two steps leaves rows twice, which does no harm.
            self._remove(set(small) - {merged})

    def keep(self, rows: np.ndarray | list[int]) -> None:
        """Remove every other row. Parts that lose none stay as they are."""
        is_kept = np.zeros(len(self), bool)
        is_kept[rows] = True
        for number, name in enumerate(self._names):
            start, end = self._starts[number : number + 2]
            own = start + np.flatnonzero(is_kept[start:end])
            if len(own) < end - start:
                if len(own):
                    self._write(self.fetch(own))
                self._remove([name])
        self.refresh()

    def drop_damaged(self) -> None:
        self._remove(path.name for path in self.damaged)

    @property
    def size(self) -> int:
        """The bytes of all its parts."""
        return sum(part.n_bytes for part in self._parts.values())

    def _write(self, rows: pa.Table) -> str:
        if self._folder is None:  # Such rows will never reach a disk, so they need no encoding.
            name = str(len(self._parts))
            self._register(name, rows, rows, hold_if_small=True)
            return name
        part = finish_part(rows, self._index_columns[1:])
        self._save(part, hold_if_small=True)
        return part.name

    def _save(self, part: FinishedPart, hold_if_small: bool) -> None:
        if self._writable and self._folder:
            write_file(self._folder / part.name, part.content)
        self._register(part.name, part.content, part.index_rows, hold_if_small)
        if not self._writable:
            self._parts[part.name].held = part.content

    def _register(self, name: str, content: bytes | pa.Table, index: pa.Table, hold_if_small: bool) -> None:
        by_key = index_by_key(index, self._index_columns)
        is_held = isinstance(content, pa.Table) or (hold_if_small and len(index) < _SMALL_PART_ROWS)
        n_bytes = len(content) if isinstance(content, bytes) else 0
        self._parts[name] = _Part(len(index), n_bytes, by_key, content if is_held else None)

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            self._parts.pop(name, None)
            if self._writable and self._folder:
                with writing(self._folder / name):
                    (self._folder / name).unlink(missing_ok=True)
