"""The lock that lets only one run write to a folder.

The operating system's `flock` ends with its process, but on a network file system it may be missing, or keep
out only the same machine. So a run also leaves a file that names its machine and its process, and touches
that file every few seconds.
"""

import contextlib
import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from localopt.errors import InputError
from localopt.files.inputs import despite_stale_handles
from localopt.files.outputs import UNFINISHED, writing
from localopt.signals import interrupt_the_run
from localopt.store.folder import EXPORTS, LOCK, OWNER, remove_copies

_LOCK_SECONDS = 1.0
"""`status` takes the lock for a moment, which must not turn a run away."""

_HEARTBEAT_SECONDS = 5.0
_DEAD_SECONDS = 600.0
"""A run on another machine that has been silent for so long is over. Caches hide a touch for a minute."""

_RUNS_OF_THIS_PROCESS: set[str] = set()


class FolderInUse(InputError):
    """Another run holds the folder's lock."""


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, which is made if need be, and clear away what a killed run has left behind."""
    with contextlib.ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(open(folder / LOCK, "ab"))
            has_lock = _try_flock(file, fcntl.LOCK_EX, _LOCK_SECONDS)
            if has_lock is False:
                raise FolderInUse(f"{folder}: another run is live in this folder, and holds its lock")
            os.utime(folder / LOCK)  # Its time is then the file server's, like that of the owner's file.
            _refuse_if_owned(folder, bool(has_lock), now=(folder / LOCK).stat().st_mtime)
            stack.enter_context(_owning(folder))
            for subfolder in ("", "parts/*/", "models/", f"{EXPORTS}/"):
                for leftover in folder.glob(f"{subfolder}.*{UNFINISHED}"):
                    leftover.unlink()
            remove_copies(folder)
        yield


def is_live(folder: Path) -> bool | None:
    """Whether a run holds the folder. None if that cannot be told from here."""
    try:
        with despite_stale_handles(lambda: open(folder / LOCK, "rb")) as file:
            has_lock = _try_flock(file, fcntl.LOCK_SH, 0)
    except FileNotFoundError:
        return False
    except OSError:
        return None
    return has_lock is False or _owner_is_alive(folder, bool(has_lock), time.time())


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
        except OSError:  # File systems have many ways to say so, and some numbers of their own.
            return None


@contextlib.contextmanager
def _owning(folder: Path) -> Iterator[None]:
    def beat() -> None:
        while not is_over.wait(_HEARTBEAT_SECONDS):
            if _read_owner(folder) not in (owner, {}):
                interrupt_the_run()  # This run was suspended for so long that another has taken over.
                return
            with contextlib.suppress(OSError):
                os.utime(folder / OWNER)

    run = uuid.uuid4().hex
    owner, is_over = {"host": socket.gethostname(), "pid": os.getpid(), "run": run}, threading.Event()
    try:
        (folder / OWNER).touch(exist_ok=False)
    except FileExistsError:
        raise FolderInUse(f"{folder}: another run is live in this folder: it has just begun") from None
    try:  # On a full disk the file stays empty, and it must not outlast this run then either.
        (folder / OWNER).write_text(json.dumps(owner), encoding="utf-8")
        _RUNS_OF_THIS_PROCESS.add(run)
        threading.Thread(target=beat, daemon=True).start()
        yield
    finally:
        is_over.set()
        _RUNS_OF_THIS_PROCESS.discard(run)
        if _read_owner(folder) in (owner, {}):
            (folder / OWNER).unlink(missing_ok=True)


def _refuse_if_owned(folder: Path, has_lock: bool, now: float) -> None:
    """The file of a run that is over is removed."""
    is_alive = _owner_is_alive(folder, has_lock, now)
    if is_alive is False:
        (folder / OWNER).unlink(missing_ok=True)
        return
    owner = _read_owner(folder)
    raise FolderInUse(
        f"{folder}: another run {'is' if is_alive else 'may be'} live in this folder, as process "
        f"{owner.get('pid', '?')} on {owner.get('host', 'another machine')}. If that run is over, wait "
        f"{_DEAD_SECONDS / 60:.0f} minutes from its end, or remove {folder / OWNER}"
    )


def _read_owner(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(despite_stale_handles((folder / OWNER).read_bytes)))
    return {}


def _owner_is_alive(folder: Path, has_lock: bool, now: float) -> bool | None:
    """None for a run on another machine that has lately touched its file."""
    try:
        touched = despite_stale_handles((folder / OWNER).stat).st_mtime
    except FileNotFoundError:
        return False
    owner = _read_owner(folder)
    if owner.get("host") != socket.gethostname() or not isinstance(owner.get("pid"), int):
        return None if now - touched < _DEAD_SECONDS else False
    if owner["pid"] == os.getpid():  # A restarted container has the dead owner's host and process id.
        return owner.get("run") in _RUNS_OF_THIS_PROCESS
    try:
        process = psutil.Process(owner["pid"])
        # Where the lock is free and the file is old, another process has only inherited the number.
        return bool(
            process.status() != psutil.STATUS_ZOMBIE and not (has_lock and now - touched > _DEAD_SECONDS)
        )
    except psutil.NoSuchProcess:
        return False
