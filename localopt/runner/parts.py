"""A trial's finished branch rows, stored as they arrive.

A part is a Parquet file named by the digest of its bytes, so damage shows. Failures have parts of their
own, which the next run drops in order to try again.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from localopt.atomic import write_file, writing
from localopt.datasets.files import reading
from localopt.rows import STORED_SCHEMA, in_order

_MOST_SMALL_PARTS = 8
_SMALL_PART_BYTES = 2**20
_CHUNK_ROWS = 400_000
_GOOD, _FAILED = "rows", "failed"


class Done(NamedTuple):
    wholly: np.ndarray
    """For each position, whether all of the sentence's branches are stored."""
    partly: dict[int, set[int]]
    """The stored entry words of the other sentences that have any."""
    failed: int
    damaged: list[Path]

    @property
    def sentences(self) -> int:
        return int(np.count_nonzero(self.wholly))


class Parts:
    def __init__(self, run_folder: Path, trial_key: str) -> None:
        self._folder = run_folder / "parts" / trial_key
        self._waiting: list[pa.Table] = []

    def survey(self, n_sentences: int) -> Done:
        """What is stored. Writes nothing, and is safe beside a live run."""
        damaged: list[Path] = []
        columns = ["position", "entry_word", "n_branches"]
        good = self._read(_GOOD, columns, damaged.append)
        positions, entry_words, n_branches = (column.to_numpy() for column in good.columns)
        is_whole = np.bincount(positions)[positions] == n_branches
        wholly = np.zeros(n_sentences, bool)
        wholly[positions[is_whole]] = True
        partly: dict[int, set[int]] = {}
        for position, entry_word in np.column_stack([positions[~is_whole], entry_words[~is_whole]]).tolist():
            partly.setdefault(position, set()).add(entry_word)
        failed = np.unique(self._read(_FAILED, columns, lambda path: None)["position"].to_numpy())
        return Done(wholly, partly, int(np.count_nonzero(~wholly[failed])), damaged)

    def drop_unsound(self, done: Done) -> None:
        self._remove([*done.damaged, *self._paths(_FAILED)])

    def add(self, rows: pa.Table) -> None:
        self._waiting.append(rows)

    def flush(self) -> None:
        if not self._waiting:
            return
        rows = pa.concat_tables(self._waiting)
        failed = pc.equal(rows["status"], "failed")
        for kind, chosen in ((_GOOD, rows.filter(pc.invert(failed))), (_FAILED, rows.filter(failed))):
            if len(chosen):
                self._write(kind, chosen)
                if len(small := self._small_paths(kind)) >= _MOST_SMALL_PARTS:
                    self._merge(kind, small)
        self._waiting = []

    def compact(self) -> None:
        if len(small := self._small_paths(_GOOD)) > 1:
            self._merge(_GOOD, small)

    def chunks(self, n_sentences: int, columns: list[str]) -> Iterator[pa.Table]:
        """Every sound row, `in_order`, some whole sentences at a time. Only the compressed bytes are held."""
        files = [
            file for kind in (_GOOD, _FAILED) for path in self._paths(kind) if (file := self._open(path))
        ]
        groups = [
            (file, index, file.metadata.row_group(index).column(0).statistics)
            for file in files
            for index in range(file.num_row_groups)
        ]
        step = max(1, n_sentences * _CHUNK_ROWS // max(1, sum(file.metadata.num_rows for file in files)))
        for start in range(0, n_sentences, step):
            within = (pc.field("position") >= start) & (pc.field("position") < start + step)
            tables = [
                file.read_row_group(index, columns).filter(within)
                for file, index, positions in groups
                if positions.max >= start and positions.min < start + step
            ]
            if rows := [table for table in tables if len(table)]:
                yield in_order(pa.concat_tables(rows))

    def _paths(self, kind: str) -> list[Path]:
        with reading(self._folder):
            return sorted(self._folder.glob(f"{kind}-*.parquet"))

    def _small_paths(self, kind: str) -> list[Path]:
        """Only these are merged, so that merging needs little memory."""
        with reading(self._folder):
            return [path for path in self._paths(kind) if path.stat().st_size < _SMALL_PART_BYTES]

    def _read(self, kind: str, columns: list[str], on_damage: Callable[[Path], None]) -> pa.Table:
        while True:
            paths = self._paths(kind)
            tables = [self._load(path, columns) for path in paths]
            if paths == self._paths(kind) or all(map(len, tables)):  # Else a live run merged some meanwhile.
                break
        for path, table in zip(paths, tables, strict=True):
            if not len(table):
                on_damage(path)
        return in_order(pa.concat_tables([STORED_SCHEMA.empty_table().select(columns), *tables]))

    def _open(self, path: Path) -> pq.ParquetFile | None:
        """None if the part is damaged or gone."""
        with reading(path), contextlib.suppress(FileNotFoundError):
            content = path.read_bytes()
            if path.stem.endswith(f"-{_digest(content)}"):
                return pq.ParquetFile(pa.BufferReader(content))
        return None

    def _load(self, path: Path, columns: list[str] = STORED_SCHEMA.names) -> pa.Table:
        file = self._open(path)
        return file.read(columns) if file else STORED_SCHEMA.empty_table().select(columns)

    def _write(self, kind: str, rows: pa.Table) -> Path:
        buffer = pa.BufferOutputStream()
        pq.write_table(
            rows,
            buffer,
            row_group_size=_CHUNK_ROWS // 8,
            compression="zstd",
            use_dictionary=["status", "task", "worker"],
            write_statistics=["position"],
        )
        content = buffer.getvalue().to_pybytes()
        path = self._folder / f"{kind}-{_digest(content)}.parquet"
        write_file(path, content)
        return path

    def _merge(self, kind: str, paths: list[Path]) -> None:
        """A crash between the two steps leaves rows twice, and reading drops the repeats."""
        rows = in_order(pa.concat_tables(map(self._load, paths)))
        merged = self._write(kind, rows) if len(rows) else None
        self._remove([path for path in paths if path != merged])

    def _remove(self, paths: list[Path]) -> None:
        for path in paths:
            with writing(path):
                path.unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
