"""The lock that lets only one run at a time write to a folder.

The operating system releases an `flock` when its process ends. On a network file system, however, `flock` may
be missing, or may keep out only processes of the same machine. So a run also writes an owner file, which
names its machine and its process, and touches that file every few seconds.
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
"""How long a run waits for its folder's lock before it gives up.

The wait is needed because `localopt status` holds the lock for a moment, which must not stop a run starting.
"""

_HEARTBEAT_SECONDS = 5.0
"""How often a run touches the file that marks it as its folder's owner, to show that it is alive."""
_DEAD_SECONDS = 600.0
"""How long a run on another machine may give no sign of life before it counts as dead.

A live run updates the modification time of a file in its folder every few seconds. The limit is generous
because a network file system's cache can hide such an update for a minute.
"""

_RUNS_OF_THIS_PROCESS: set[str] = set()


class FolderInUse(InputError):
    """The error raised when another run is writing to the run folder, or may be."""


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a run folder for the length of the block, or raise FolderInUse if another run has it.

    The folder is made if need be, and the temporary files that a killed run has left in it are removed.
    """
    with contextlib.ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(open(folder / LOCK, "ab"))
            has_lock = _try_flock(file, fcntl.LOCK_EX, _LOCK_SECONDS)
            if has_lock is False:
                raise FolderInUse(f"{folder}: another run is live in this folder, and holds its lock")
            os.utime(folder / LOCK)  # Its time then comes from the same clock as the owner file's.
            _refuse_if_owned(folder, bool(has_lock), now=(folder / LOCK).stat().st_mtime)
            stack.enter_context(_owning(folder))
            for subfolder in ("", "parts/*/", "models/", f"{EXPORTS}/"):
                for leftover in folder.glob(f"{subfolder}.*{UNFINISHED}"):
                    leftover.unlink()
            remove_copies(folder)
        yield


def is_live(folder: Path) -> bool | None:
    """Return whether a process is running in this run folder, or None if this machine cannot tell."""
    try:
        with despite_stale_handles(lambda: open(folder / LOCK, "rb")) as file:
            has_lock = _try_flock(file, fcntl.LOCK_SH, 0)
    except FileNotFoundError:
        return False
    except OSError:
        return None
    return has_lock is False or _owner_is_alive(folder, bool(has_lock), time.time())


def _try_flock(file: Any, kind: int, seconds: float) -> bool | None:
    """Try for up to `seconds` to take an `flock` on an open file, and return whether that succeeded.

    The result is None if the file system has no locks. Closing the file releases the lock.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file.fileno(), kind | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        except OSError:  # File systems without locks report that with many different error numbers.
            return None


@contextlib.contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Mark a run folder as in use during the `with` block, with a file that names this host and process.

    A thread touches the file every few seconds, as a sign of life. If the thread finds that another run has
    replaced the file, it interrupts this run.
    """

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
    try:  # On a full disk this write fails, and the empty file must still be removed.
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
    """Raise FolderInUse if another run has marked the folder as in use, and may still be alive.

    The mark is a file that names the run's host and process. If that run is over, the file is removed.
    `has_lock` says whether the caller holds the folder's `flock`.
    """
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
    """Return the host, process id and run id of the run that has marked a folder as in use.

    They are read from the folder's file .localopt.owner. The result is {} if that file cannot be read.
    """
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(despite_stale_handles((folder / OWNER).read_bytes)))
    return {}


def _owner_is_alive(folder: Path, has_lock: bool, now: float) -> bool | None:
    """Return whether the run that has marked this folder as in use is still alive.

    The mark is a file, which a live run touches every few seconds. The result is None, for unknown, if the
    run is on another machine and touched the file recently. `has_lock` says whether the caller was able to
    take the folder's `flock`.
    """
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
        # If the lock is free and the owner file is old, an unrelated process has been given the same id.
        return bool(
            process.status() != psutil.STATUS_ZOMBIE and not (has_lock and now - touched > _DEAD_SECONDS)
        )
    except psutil.NoSuchProcess:
        return False
