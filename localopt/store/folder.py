"""The run folder: whose it is, who may write to it, and what becomes of earlier tables."""

import contextlib
import html
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from localopt.atomic import UNFINISHED, write_file, writing
from localopt.errors import InputError
from localopt.files import fingerprint, reading
from localopt.store.manifest import CORE_TABLES, MANIFEST, DamagedManifest, Manifest, read_manifest

CONFIG, LOG, PROGRESS, JOBS = "config.toml", "run.log", "progress.json", "jobs"
HARDEST, REPORT, PARTIAL_REPORT, EXPORTS = "hardest.json", "report.html", "report.partial.html", "exports"
HISTORY = "history"

_LOCK = ".localopt.lock"
_LOCK_SECONDS = 1.0
"""`status` takes the lock for a moment, which must not turn a run away."""


def inspect_folder(folder: Path) -> Manifest | None:
    """The manifest of an earlier run, if any. Refuses a folder that holds anything else."""
    with reading(folder):
        if not folder.exists():
            return None
        if not folder.is_dir():
            raise InputError(f"{folder}: is a file, not a run folder. Choose another with --out")
        names = {
            e.name for e in folder.iterdir() if not e.name.endswith(UNFINISHED) and not _holds_nothing(e)
        }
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


def _holds_nothing(entry: Path) -> bool:
    """Workflow tools such as Snakemake make the folders of a job's outputs before it starts."""
    return entry.is_dir() and not entry.is_symlink() and all(map(_holds_nothing, entry.iterdir()))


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
            for place in ("", "parts/*/", "models/", f"{EXPORTS}/"):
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
    history = folder / HISTORY
    with writing(history):
        numbers = (int(entry.name) for entry in history.glob("[0-9]*") if entry.name.isdecimal())
        target, draft = history / f"{max(numbers, default=0) + 1:03}", history / UNFINISHED
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for path in (*products(folder), folder / CONFIG, folder / MANIFEST):
            if path.exists():
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, draft / path.name)
        config = _config_that_ran(folder)
        if config:
            write_file(draft / CONFIG, config)
        return draft.rename(target)


def _config_that_ran(folder: Path) -> str | None:
    """The config that made the tables, since a user may have edited config.toml to run it again.

    The released versions kept no copy in the manifest, but their report ends with one.
    """
    with contextlib.suppress(InputError, OSError):
        manifest = read_manifest(folder)
        if manifest.config:
            return manifest.config
        shown = re.findall(r"<pre>(.*?)</pre>", (folder / REPORT).read_text("utf-8", "replace"), re.DOTALL)
        return html.unescape(shown[-1]) if shown else None
    return None


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with writing(path):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _tables(folder: Path) -> list[Path]:
    """Those that the manifest names. A user may keep tables of their own in the folder."""
    try:
        names = read_manifest(folder).tables
    except DamagedManifest:
        names = []
    return [*(folder / f"{name}.parquet" for name in dict.fromkeys([*CORE_TABLES, *names])), folder / HARDEST]


def products(folder: Path) -> list[Path]:
    """What must never stand beside a config that did not make it."""
    return [*_tables(folder), *(folder / name for name in (REPORT, PARTIAL_REPORT, EXPORTS))]


def stored_work(folder: Path) -> dict[str, str]:
    return digests(folder, [*folder.glob("parts/*/rows-*.parquet"), *_tables(folder)])


def digests(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): fingerprint(path).sha256 for path in sorted(paths)}


def are_sound(folder: Path, known: Mapping[str, str]) -> bool:
    """Whether there are such files, and each still has its digest."""
    try:
        return bool(known) and digests(folder, (folder / name for name in known)) == known
    except InputError:
        return False
