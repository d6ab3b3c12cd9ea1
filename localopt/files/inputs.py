"""Functions that find input files, take digests of their content, and name them in error messages."""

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
"""The seconds to wait before each retry of a read that failed with a stale NFS file handle."""
_BUFFER_BYTES = 2**16

Result = TypeVar("Result")


@dataclass(frozen=True)
class InputFile:
    """An input file, with the size and the SHA-256 digest of its content.

    Results are cached under that digest. So code that reads the file must check, with the context manager
    `unchanged`, that the content still has the same digest.
    """

    path: Path
    sha256: str
    """The SHA-256 digest of the file's content, in hexadecimal.

    It is empty if hashing was skipped to save time, as when only one sentence is read from an .npz archive.
    """
    size: int
    found_at: Path | None = None
    """The path at which an earlier run's input file was found again, or None if no search was made.

    The file may have moved since that run, so it is read from this path. Its original path then serves only
    as its name.
    """

    @property
    def place(self) -> Path:
        """The path to read the file from: its new location if it has moved, or else its original path."""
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
    """Raise UnseenInput at the end of a `with` block if any of `files` has changed or become unreadable.

    Each file is hashed again and compared with its earlier hash. The check also runs if the block raises
    InputError, since a changed file may be the real cause of that error.
    """
    # A file's size and modification time are not trusted to show a change.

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
    """Return the `stat` result of a regular file, and raise InputError if the path leads to anything else.

    A pipe is refused because reading it could hang, and because it cannot be read twice.
    """
    with reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: not a regular file")
    return status


def fingerprint(path: Path) -> InputFile:
    """Read a whole file, and return its path with the digest and the size of its content."""
    status_of(path)
    with reading(path), open(path, "rb") as content:
        return InputFile(path, hashlib.file_digest(content, "sha256").hexdigest(), content.tell())


def digest_of_file(path: str | Path) -> str | None:
    """Return the SHA-256 digest of a file's content, or None if it is not a readable regular file."""
    try:
        return fingerprint(Path(path)).sha256
    except InputError:
        return None


def opened_for_one_sentence(path: Path) -> InputFile:
    """Return an InputFile for a score file from which only one sentence will be read.

    An .npz archive is not hashed, since that would mean reading all of it. Results are cached under a file's
    hash, so no result from the returned file may be cached.
    """
    return InputFile(path, "", status_of(path).st_size) if suffix_of(path) == ".npz" else fingerprint(path)


def digest(identity: object) -> str:
    """Return a hash, of 20 hexadecimal digits, of any value that can be written as JSON."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


@contextlib.contextmanager
def reading(path: Path, fault: type[InputError] = InputError) -> Iterator[None]:
    """Turn any OSError in the block into an error of the type `fault`, whose message names the path."""
    try:
        yield
    except FileNotFoundError:
        raise fault(f"{path}: no such file") from None
    except OSError as error:
        raise fault(f"{path}: cannot be read: {error.strerror or error}") from None


def despite_stale_handles(read: Callable[[], Result]) -> Result:
    """Call `read` and return its result, retrying a few times if it fails with a stale file handle.

    That happens over NFS when another machine is replacing the file.
    """
    for pause in _STALE_PAUSES:
        try:
            return read()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            time.sleep(pause)
    return read()


def locate(folder: Path, path: str) -> Path:
    """Resolve a path from the config, expanding "~" and starting a relative path at `folder`."""
    if "\0" in path:
        raise InputError(f"{path!r}: a path cannot hold a NUL character")
    return folder / os.path.expanduser(path)


def suffix_of(path: Path) -> str:
    """Return a file name's suffix in lower case, ignoring a final .gz, .xz or .bz2."""
    return Path(re.sub(r"\.(gz|xz|bz2)$", "", path.name.lower())).suffix


def natural_order(name: object) -> list[tuple[str, int, str]]:
    """Return a sort key that compares the numbers within names by value, so that s2 comes before s10."""
    parts = re.findall(r"([^0-9]*)([0-9]*)", str(name))
    return [(text, len(digits.lstrip("0")), digits.lstrip("0") + digits) for text, digits in parts]


class Found(NamedTuple):
    """The score files found for one path in the config, which may name a file, a folder or a glob."""

    place: Path
    """The path or glob that the user wrote in the config, with the base folder in front if relative."""
    start: tuple[str, ...]
    """The components of the config's path before any wildcard, such as ("data",) for "data/*.npz"."""
    files: list[Path]
    skipped: list[Path]
    """The entries of a folder that were left out because they are not score files."""


def find_files(folder: Path, pattern: str, suffixes: Collection[str]) -> Found:
    """Find the files that a path, a folder or a glob stands for. A relative `pattern` starts at `folder`.

    If the pattern names a folder, only its files with these suffixes are taken. Raise InputError if a folder
    or a glob yields no file.
    """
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
    """Return the files that a glob matches, starting at `folder`, sorted so that s2 comes before s10."""
    matches = [folder]
    for name in Path(os.path.expanduser(pattern)).parts:
        matches = [match for parent in matches for match in entries_matching(parent, name)]
    return sorted({match for match in matches if not match.is_dir()}, key=natural_order)


def entries_matching(parent: Path, name: str) -> list[Path]:
    """Return the paths below `parent` that match `name`, which is one component of a glob.

    If an entry has exactly that name, only that entry is returned, even if the name has brackets that a glob
    would read as a wildcard.
    """
    if os.path.lexists(parent / name):
        return [parent / name]
    below = [parent / match for match in glob.glob(name, root_dir=parent, recursive=True)]
    return [parent, *below] if name == "**" else below


def literal_start(folder: Path, pattern: str) -> tuple[str, ...]:
    """Return the leading components of a path or glob that exist on disk exactly as they are written.

    For "data/dev/*.npz" that is ("data", "dev"), if that folder exists. A relative `pattern` starts at
    `folder`.
    """
    names = Path(pattern).parts
    n_there = sum(locate(folder, str(Path(*names[: end + 1]))).exists() for end in range(len(names)))
    return names[:n_there]


def _entries(folder: Path) -> Iterator[Path]:
    """Yield a folder's entries that are not hidden, descending into subfolders named like `key=value`.

    Such a subfolder is a partition of a table, as Spark and Dask write them.
    """
    for entry in folder.iterdir():
        if "=" in entry.name and entry.is_dir():
            yield from _entries(entry)
        elif not entry.name.startswith("."):
            yield entry
