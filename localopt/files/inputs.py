"""Input files: finding them, knowing their content, and naming them in errors."""

import contextlib
import errno
import glob
import hashlib
import io
import json
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from localopt.errors import InputError, UnseenInput

BLOCK_BYTES = 2**18
_BLOCK_DIGEST_BYTES = 8
_STALE_PAUSES = (0.02, 0.1, 0.5)

Result = TypeVar("Result")


@dataclass(frozen=True)
class InputFile:
    """A file with the digest of its content.

    Results are stored under that digest, so none may come from other content. Whatever is read through
    `open` is therefore checked, a block at a time. A file's size and time are never trusted.
    """

    path: Path
    sha256: str
    size: int
    block_digests: bytes = field(repr=False, compare=False)
    first_block: int = 0
    """The block that `block_digests` starts with."""
    content: bytes | None = field(default=None, repr=False, compare=False)
    """All of its bytes, where they travel with it because the reader cannot see the file."""

    @contextlib.contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The file's bytes. Reading raises UnseenInput if they are not those that were digested."""
        with reading(self.path, UnseenInput):
            stored = open(self.path, "rb") if self.content is None else io.BytesIO(self.content)  # noqa: SIM115
        with reading(self.path), stored:
            yield io.BufferedReader(_CheckedBytes(self, stored))

    def with_content(self) -> "InputFile":
        return replace(self, content=self.read(0, self.size))

    def excerpt(self, start: int, end: int) -> "Excerpt":
        """Some of its bytes. It has only their digests, so that it is cheap to send."""
        first, last = start // BLOCK_BYTES, end // BLOCK_BYTES
        digests = self.block_digests[first * _BLOCK_DIGEST_BYTES : (last + 1) * _BLOCK_DIGEST_BYTES]
        content = None if self.content is None else np.frombuffer(self.content, np.uint8)[start:end]
        return Excerpt(InputFile(self.path, self.sha256, self.size, digests, first), start, end, content)

    def read(self, start: int, size: int) -> bytes:
        with self.open() as content:
            content.seek(start)
            return content.read(size)


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A range of a file's bytes, which are read where they lie unless they travel with it."""

    file: InputFile | None
    start: int
    end: int
    content: np.ndarray | None

    def read(self, start: int, end: int) -> memoryview:
        """Both ends are places in the file."""
        if self.content is None:
            assert self.file
            return memoryview(self.file.read(start, end - start))
        return self.content[start - self.start : end - self.start].data


class _CheckedBytes(io.RawIOBase):
    def __init__(self, file: InputFile, stored: BinaryIO) -> None:
        self._file, self._stored = file, stored
        self._offset = 0
        self._block_number, self._block = -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._file.size}
        if origins[whence] + offset < 0:
            raise OSError(errno.EINVAL, "an offset in it lies before its start")
        self._offset = origins[whence] + offset
        return self._offset

    def readinto(self, buffer: Any) -> int:
        if self._offset >= self._file.size:
            return 0
        number, start = divmod(self._offset, BLOCK_BYTES)
        if number != self._block_number:
            self._block_number, self._block = number, self._checked_block(number)
        content = memoryview(self._block)[start : start + len(buffer)]
        buffer[: len(content)] = content
        self._offset += len(content)
        return len(content)

    def _checked_block(self, number: int) -> bytes:
        self._stored.seek(number * BLOCK_BYTES)
        block = self._stored.read(BLOCK_BYTES)
        place = (number - self._file.first_block) * _BLOCK_DIGEST_BYTES
        if not self._file.block_digests.startswith(_block_digest(block), place):
            raise UnseenInput(
                f"{self._file.path}: the file changed during the run. Run again to read it afresh"
            )
        return block


def _block_digest(block: bytes) -> bytes:
    return hashlib.sha256(block).digest()[:_BLOCK_DIGEST_BYTES]


def status_of(path: Path) -> os.stat_result:
    """Raises InputError for anything but a regular file: a pipe would hang, and cannot be read twice."""
    with reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: not a regular file")
    return status


def fingerprint(path: Path, content: bytes | None = None) -> InputFile:
    """Read a file through, and take its digests. Given its `content`, the file need not exist."""
    whole, block_digests, size = hashlib.sha256(), [], 0
    if content is None:
        status_of(path)
    with reading(path), open(path, "rb") if content is None else io.BytesIO(content) as file:
        for block in iter(lambda: file.read(BLOCK_BYTES), b""):
            whole.update(block)
            block_digests.append(_block_digest(block))
            size += len(block)
    return InputFile(path, whole.hexdigest(), size, b"".join(block_digests), content=content)


def digest(identity: object) -> str:
    """A short name for some plain values."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


@contextlib.contextmanager
def reading(path: Path, fault: type[InputError] = InputError) -> Iterator[None]:
    """Turn the operating system's errors into a message that names the path."""
    try:
        yield
    except FileNotFoundError:
        raise fault(f"{path}: no such file") from None
    except OSError as error:
        raise fault(f"{path}: cannot be read: {error.strerror or error}") from None


def despite_stale_handles(read: Callable[[], Result]) -> Result:
    """Try a read again if it met a file that another machine was replacing, as happens over NFS."""
    for pause in _STALE_PAUSES:
        try:
            return read()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            time.sleep(pause)
    return read()


def locate(folder: Path, path: str) -> Path:
    """Where a path from the config leads."""
    if "\0" in path:
        raise InputError(f"{path!r}: a path cannot hold a NUL character")
    return folder / os.path.expanduser(path)


def suffix_of(path: Path) -> str:
    """In lower case, and looking through that of a compression."""
    return Path(re.sub(r"\.(gz|xz|bz2)$", "", path.name.lower())).suffix


def natural_order(name: object) -> list[tuple[str, int, str]]:
    """A sort key under which s2 comes before s10."""
    parts = re.findall(r"([^0-9]*)([0-9]*)", str(name))
    return [(text, len(digits.lstrip("0")), digits.lstrip("0") + digits) for text, digits in parts]


def find_files(folder: Path, pattern: str, suffixes: Collection[str]) -> tuple[list[Path], list[Path]]:
    """The files that a path, a folder or a glob stands for, and those that a folder holds besides."""
    path = locate(folder, pattern)
    with reading(path):
        if path.is_dir():
            entries = sorted(_entries(path), key=natural_order)
            wanted = [entry for entry in entries if suffix_of(entry) in suffixes and not entry.is_dir()]
            if not wanted:
                raise InputError(f"{path}: the folder holds no score files ({', '.join(suffixes)})")
            # Spark and Dask leave markers such as _SUCCESS beside their parts.
            others = set(entries).difference(wanted)
            return wanted, [entry for entry in entries if entry in others and not entry.name.startswith("_")]
        if path.exists() or glob.escape(pattern) == pattern:
            return [path], []
        matches = [folder]
        for name in Path(os.path.expanduser(pattern)).parts:
            matches = [match for parent in matches for match in _matches(parent, name)]
        found = sorted({match for match in matches if not match.is_dir()}, key=natural_order)
    if not found:
        raise InputError(f"{path}: no file matches")
    return found, []


def _matches(parent: Path, name: str) -> list[Path]:
    """A name that is there means itself, even if its brackets would also make it a pattern."""
    if os.path.lexists(parent / name):
        return [parent / name]
    below = [parent / match for match in glob.glob(name, root_dir=parent, recursive=True)]
    return [parent, *below] if name == "**" else below


def literal_start(folder: Path, pattern: str) -> tuple[str, ...]:
    """The names of a path up to the first that is a pattern."""
    names = Path(pattern).parts
    n_there = sum(locate(folder, str(Path(*names[: end + 1]))).exists() for end in range(len(names)))
    return names[:n_there]


def _entries(folder: Path) -> Iterator[Path]:
    """A folder named like `key=value` is a partition of a table, and so is looked into."""
    for entry in folder.iterdir():
        if "=" in entry.name and entry.is_dir():
            yield from _entries(entry)
        elif not entry.name.startswith("."):
            yield entry
