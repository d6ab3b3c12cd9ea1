"""The lock that lets only one run write to a folder.

It is the operating system's `flock`, which ends with its process. Some network file systems have none. There,
the run leaves a file that names its machine and its process.
"""

import contextlib
import errno
import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from localopt.errors import InputError
from localopt.files.inputs import despite_stale_handles
from localopt.files.outputs import UNFINISHED, writing
from localopt.store.folder import EXPORTS, LOCK, OWNER

_LOCK_SECONDS = 1.0
"""`status` takes the lock for a moment, which must not turn a run away."""
_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


class FolderInUse(InputError):
    """Another run holds the folder's lock."""


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, which is made if need be, and clear away the half-written files of a killed run."""
    with contextlib.ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(open(folder / LOCK, "ab"))
            has_lock = _try_flock(file, fcntl.LOCK_EX, _LOCK_SECONDS)
            if has_lock is False:
                raise FolderInUse(f"{folder}: another run is live in this folder, and holds its lock")
            # Another machine may lack the locks that this one has, so its file is heeded in either case.
            _refuse_if_owned(folder)
            if has_lock is None:
                stack.enter_context(_owning(folder))
            for place in ("", "parts/*/", "models/", f"{EXPORTS}/"):
                for leftover in folder.glob(f"{place}.*{UNFINISHED}"):
                    leftover.unlink()
        yield


def is_live(folder: Path) -> bool | None:
    """Whether a run holds the folder. None if that cannot be told from here."""
    if (folder / OWNER).exists():
        return _owner_is_alive(_read_owner(folder))
    try:
        with despite_stale_handles(lambda: open(folder / LOCK, "rb")) as file:
            return _try_flock(file, fcntl.LOCK_SH, 0) is False
    except FileNotFoundError:
        return False
    except OSError:
        return None


def _try_flock(file: Any, kind: int, seconds: float) -> bool | None:
    """Whether the lock was taken, or None if this file system has no locks. Closing the file frees it."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file.fileno(), kind | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        except OSError as error:
            if error.errno not in _NO_LOCKS_HERE:
                raise
            return None


@contextlib.contextmanager
def _owning(folder: Path) -> Iterator[None]:
    owner = {"host": socket.gethostname(), "pid": os.getpid()}
    try:
        with open(folder / OWNER, "x", encoding="utf-8") as file:
            json.dump(owner, file)
    except FileExistsError:
        raise FolderInUse(f"{folder}: another run is live in this folder: it has just begun") from None
    try:
        yield
    finally:
        (folder / OWNER).unlink(missing_ok=True)


def _refuse_if_owned(folder: Path) -> None:
    """The file of a run that was killed on this machine is removed."""
    if not (folder / OWNER).exists():
        return
    owner = _read_owner(folder)
    is_alive = _owner_is_alive(owner)
    if is_alive is False:
        (folder / OWNER).unlink(missing_ok=True)
        return
    raise FolderInUse(
        f"{folder}: another run {'is' if is_alive else 'may be'} live in this folder, as process "
        f"{owner.get('pid', '?')} on {owner.get('host', 'another machine')}. This file system has no locks, "
        f"so if that run is over, remove {folder / OWNER}"
    )


def _read_owner(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(despite_stale_handles((folder / OWNER).read_bytes)))
    return {}


def _owner_is_alive(owner: dict[str, Any]) -> bool | None:
    if owner.get("host") != socket.gethostname() or not isinstance(owner.get("pid"), int):
        return None
    try:
        return bool(psutil.Process(owner["pid"]).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
