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
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from localopt.errors import InputError, UnseenInput

_STALE_PAUSES = (0.02, 0.1, 0.5)
_BUFFER_BYTES = 2**16

Result = TypeVar("Result")


@dataclass(frozen=True)
class InputFile:
    """A file with the digest of its content. Results are stored under that digest: see `unchanged`."""

    path: Path
    sha256: str
    """Empty for an archive that was `opened_for_one_sentence`."""
    size: int
    found_at: Path | None = None
    """Where a run's recorded input has been found again. `path` is then the recorded one, which names it."""

    @property
    def place(self) -> Path:
        """The path to read it from."""
        return self.found_at or self.path

    @contextlib.contextmanager
    def open(self) -> Iterator["io.BufferedReader[io.FileIO]"]:
        with reading(self.place), io.BufferedReader(io.FileIO(self.place), _BUFFER_BYTES) as content:
            yield content

    def read(self, start: int, size: int) -> bytes:
        with self.open() as content:
            content.seek(start)
            return content.read(size)


@contextlib.contextmanager
def unchanged(files: Sequence[InputFile]) -> Iterator[None]:
    """For a block that reads these files. It raises UnseenInput unless they still have their digests.

    That error takes the place of any other InputError, which may be a fault of the other bytes. A file's size
    and time are never trusted.
    """

    def check() -> None:
        for file in (file for file in files if file.sha256):
            with reading(file.place, UnseenInput), open(file.place, "rb") as content:
                if hashlib.file_digest(content, "sha256").hexdigest() != file.sha256:
                    raise UnseenInput(
                        f"{file.place}: the file changed during the run. Run again to read it afresh"
                    )

    try:
        yield
    except InputError:
        check()
        raise
    check()


def status_of(path: Path) -> os.stat_result:
    """Raises InputError for anything but a regular file: a pipe would hang, and cannot be read twice."""
    with reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: not a regular file")
    return status


def fingerprint(path: Path) -> InputFile:
    """Read a file through, and take its digest."""
    status_of(path)
    with reading(path), open(path, "rb") as content:
        return InputFile(path, hashlib.file_digest(content, "sha256").hexdigest(), content.tell())


def digest_of_file(path: str | Path) -> str | None:
    """Return the digest of a file's content, or None if it is no regular file that can be read."""
    try:
        return fingerprint(Path(path)).sha256
    except InputError:
        return None


def opened_for_one_sentence(path: Path) -> InputFile:
    """Give a file from which no result will be stored. An archive is not read through, and gets no digest."""
    return InputFile(path, "", status_of(path).st_size) if suffix_of(path) == ".npz" else fingerprint(path)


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


class Found(NamedTuple):
    """The score files that a path, a folder or a glob of the config stands for."""

    place: Path
    """Where the config's path leads."""
    start: tuple[str, ...]
    """The parts of the config's path that come before any wildcard."""
    files: list[Path]
    skipped: list[Path]
    """The other entries of a folder."""


def find_files(folder: Path, pattern: str, suffixes: Collection[str]) -> Found:
    """Find the files behind a path, a folder or a glob. Of a folder, only those with these suffixes count."""
    place, skipped = locate(folder, pattern), []
    with reading(place):
        if place.is_dir():
            entries = sorted(_entries(place), key=natural_order)
            files = [entry for entry in entries if suffix_of(entry) in suffixes and not entry.is_dir()]
            if not files:
                raise InputError(f"{place}: the folder holds no score files ({', '.join(suffixes)})")
            # Spark and Dask leave markers such as _SUCCESS beside their parts.
            others = set(entries).difference(files)
            skipped = [entry for entry in entries if entry in others and not entry.name.startswith("_")]
        elif place.exists() or glob.escape(pattern) == pattern:
            files = [place]
        else:
            files = glob_matches(folder, pattern)
    if not files:
        raise InputError(f"{place}: no file matches")
    return Found(place, literal_start(folder, pattern), files, skipped)


def glob_matches(folder: Path, pattern: str) -> list[Path]:
    """List in their natural order the files that a glob matches."""
    matches = [folder]
    for name in Path(os.path.expanduser(pattern)).parts:
        matches = [match for parent in matches for match in entries_matching(parent, name)]
    return sorted({match for match in matches if not match.is_dir()}, key=natural_order)


def entries_matching(parent: Path, name: str) -> list[Path]:
    """List what one part of a glob matches in a folder.

    A name that is there means itself, even if its brackets would also make it a wildcard.
    """
    if os.path.lexists(parent / name):
        return [parent / name]
    below = [parent / match for match in glob.glob(name, root_dir=parent, recursive=True)]
    return [parent, *below] if name == "**" else below


def literal_start(folder: Path, pattern: str) -> tuple[str, ...]:
    """Return the first parts of a path, for as long as they exist just as they are written."""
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
