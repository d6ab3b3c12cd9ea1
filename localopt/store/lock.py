"""The lock that lets only one run write to a folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from localopt.errors import InputError
from localopt.files.outputs import UNFINISHED, writing
from localopt.store.folder import EXPORTS, LOCK

_LOCK_SECONDS = 1.0
"""`status` takes the lock for a moment, which must not turn a run away."""


class FolderInUse(InputError):
    """Another run holds the folder's lock."""


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, and so frees it when a run is killed."""
    lock = FileLock(folder / LOCK)
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=_LOCK_SECONDS)
            except Timeout:
                raise FolderInUse(
                    f"{folder}: another run is live in this folder, and holds its lock"
                ) from None
            for place in ("", "parts/*/", "models/", f"{EXPORTS}/"):
                for leftover in folder.glob(f"{place}.*{UNFINISHED}"):
                    leftover.unlink()
        yield
    finally:
        lock.release()


def is_live(folder: Path) -> bool | None:
    """None if the lock cannot be tried, as in another user's folder."""
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0.1):
            return False
    except Timeout:
        return True
    except OSError:
        return None
