"""Input files: finding them, knowing their content, and naming them in errors."""

import contextlib
import glob
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from localopt.errors import InputError


class InputFile(NamedTuple):
    path: Path
    sha256: str
    size: int
    modified: int

    def check_unchanged(self) -> None:
        """Results are stored under the digest, so none may come from other content."""
        with reading(self.path):
            status = os.stat(self.path)
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise InputError(f"{self.path}: the file changed during the run. Run again to read it afresh")


def fingerprint(path: Path) -> InputFile:
    with reading(path):
        status = path.stat()
        if not path.is_file():  # Opening a pipe would hang, and it could not be read twice.
            raise InputError(f"{path}: not a regular file")
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    return InputFile(path, digest, status.st_size, status.st_mtime_ns)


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
