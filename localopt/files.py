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
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from localopt.errors import InputError

BLOCK_BYTES = 2**18
_BLOCK_DIGEST_BYTES = 8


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

    @contextlib.contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The file's bytes. Reading raises InputError if they are not those that were digested."""
        with reading(self.path), open(self.path, "rb") as stored:
            yield io.BufferedReader(_CheckedBytes(self, stored))

    def read(self, start: int, size: int) -> bytes:
        with self.open() as content:
            content.seek(start)
            return content.read(size)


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
        if not self._file.block_digests.startswith(_block_digest(block), number * _BLOCK_DIGEST_BYTES):
            raise InputError(
                f"{self._file.path}: the file changed during the run. Run again to read it afresh"
            )
        return block


def _block_digest(block: bytes) -> bytes:
    return hashlib.sha256(block).digest()[:_BLOCK_DIGEST_BYTES]


def fingerprint(path: Path) -> InputFile:
    """Read a file through, and take its digests."""
    whole, block_digests, size = hashlib.sha256(), [], 0
    with reading(path):
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would hang, and it cannot be read twice.
            raise InputError(f"{path}: not a regular file")
        with open(path, "rb") as file:
            while block := file.read(BLOCK_BYTES):
                whole.update(block)
                block_digests.append(_block_digest(block))
                size += len(block)
    return InputFile(path, whole.hexdigest(), size, b"".join(block_digests))


def digest(identity: object) -> str:
    """A short name for some plain values."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def locate(folder: Path, path: str) -> Path:
    """Where a path from the config leads."""
    if "\0" in path:
        raise InputError(f"{path!r}: a path cannot hold a NUL character")
    return folder / os.path.expanduser(path)


def suffix_of(path: Path) -> str:
    """In lower case, and looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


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
            wanted = {entry: suffix_of(entry) in suffixes and not entry.is_dir() for entry in entries}
            if not any(wanted.values()):
                raise InputError(f"{path}: the folder holds no score files ({', '.join(suffixes)})")
            return [p for p in entries if wanted[p]], [
                p for p in entries if not wanted[p] and p.name[0] != "_"
            ]
        if path.exists() or glob.escape(pattern) == pattern:
            return [path], []
        matches = (
            folder / m for m in glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True)
        )
        found = sorted({match for match in matches if not match.is_dir()}, key=natural_order)
    if not found:
        raise InputError(f"{path}: no file matches")
    return found, []


def _entries(folder: Path) -> Iterator[Path]:
    """A folder named like `key=value` is a partition of a table, and so is looked into."""
    for entry in folder.iterdir():
        if "=" in entry.name and entry.is_dir():
            yield from _entries(entry)
        elif not entry.name.startswith("."):
            yield entry
