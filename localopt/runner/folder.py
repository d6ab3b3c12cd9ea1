"""The run folder: whose it is, who may write to it, and what becomes of earlier tables."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from localopt.analysis.manifest import MANIFEST, DamagedManifest, Manifest, read_manifest
from localopt.analysis.run import CONFIG, EXPORTS, LOG, REPORT, TABLES
from localopt.atomic import UNFINISHED, writing
from localopt.datasets.files import reading
from localopt.errors import InputError

_LOCK = ".localopt.lock"
_LOCK_SECONDS = 1.0
"""`status` takes the lock for a moment, which must not turn a run away."""
_PRODUCTS = [*(f"{name}.parquet" for name in TABLES), REPORT, EXPORTS]


def inspect_folder(folder: Path) -> Manifest | None:
    """The manifest of an earlier run, if any. Refuses a folder that holds anything else."""
    with reading(folder):
        if not folder.exists():
            return None
        if not folder.is_dir():
            raise InputError(f"{folder}: is a file, not a run folder. Choose another with --out")
        names = {entry.name for entry in folder.iterdir() if not entry.name.endswith(UNFINISHED)}
    if names <= {_LOCK}:
        return None
    try:
        return read_manifest(folder)
    except DamagedManifest as error:
        if {"parts", LOG, CONFIG} <= names and any(folder.glob("parts/*/rows-*.parquet")):
            return None  # The parts carry their own keys and checksums, so the manifest can be rebuilt.
        raise InputError(
            f"{error}. The folder is not empty, so it is left alone. Choose another with --out"
        ) from None


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, and so frees it when a run is killed."""
    lock = FileLock(folder / _LOCK)
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=_LOCK_SECONDS)
            except Timeout:
                raise InputError(
                    f"{folder}: another run is live in this folder, and holds its lock"
                ) from None
            for place in ("", "parts/*/", "models/"):
                for leftover in folder.glob(f"{place}.*{UNFINISHED}"):
                    leftover.unlink()
        yield
    finally:
        lock.release()


def is_live(folder: Path) -> bool | None:
    """None if the lock cannot be tried, as in another user's folder."""
    if not (folder / _LOCK).exists():
        return False
    try:
        with FileLock(folder / _LOCK, timeout=0.1):
            return False
    except Timeout:
        return True
    except OSError:
        return None


def archive(folder: Path) -> Path:
    """Copy the tables, with the config and manifest that explain them, to a run folder in history/."""
    history = folder / "history"
    with writing(history):
        numbers = (int(entry.name) for entry in history.glob("[0-9]*") if entry.name.isdecimal())
        target, draft = history / f"{max(numbers, default=0) + 1:03}", history / UNFINISHED
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for name in (*_PRODUCTS, CONFIG, MANIFEST):
            if (folder / name).exists():
                (shutil.copytree if (folder / name).is_dir() else shutil.copy2)(folder / name, draft / name)
        return draft.rename(target)


def remove_products(folder: Path) -> None:
    """Tables must never stand beside a config that did not make them."""
    with writing(folder):
        for path in (folder / name for name in _PRODUCTS):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
