"""The run folder: whose it is, and what becomes of earlier tables."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from localopt.errors import InputError
from localopt.files.inputs import reading
from localopt.files.outputs import UNFINISHED, write_file, writing
from localopt.store.manifest import CORE_TABLES, MANIFEST, DamagedManifest, Manifest, read_manifest

CONFIG, LOG, PROGRESS, JOBS = "config.toml", "run.log", "progress.json", "jobs"
HARDEST, REPORT, PARTIAL_REPORT, EXPORTS = "hardest.json", "report.html", "report.partial.html", "exports"
HISTORY, SCRATCH = "history", "scratch"

LOCK, OWNER = ".localopt.lock", ".localopt.owner"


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
    # A run that was killed while it listed its inputs has no manifest yet.
    if not names or (LOCK in names and names <= {LOCK, OWNER, LOG, PROGRESS, JOBS, SCRATCH}):
        return None
    try:
        return read_manifest(folder)
    except DamagedManifest as error:
        if {"parts", LOG, CONFIG} <= names and any(folder.glob("parts/*/rows-*.parquet")):
            return None  # The stored rows carry their own keys and checksums, so the manifest can be rebuilt.
        raise InputError(
            f"{error}. The folder is not empty, so it is left alone. Choose another with --out"
        ) from None


def _holds_nothing(entry: Path) -> bool:
    """Workflow tools such as Snakemake make the folders of a job's outputs before it starts."""
    return entry.is_dir() and not entry.is_symlink() and all(map(_holds_nothing, entry.iterdir()))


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
                copy = shutil.copytree if path.is_dir() else shutil.copy2
                copy(path, draft / path.name)
        with contextlib.suppress(DamagedManifest):
            config = read_manifest(folder).config
            if config:  # A user may have edited config.toml since, to run it again.
                write_file(draft / CONFIG, config)
        return draft.rename(target)


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with writing(path):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _tables(folder: Path) -> list[Path]:
    """Those that the manifest names. A user may keep tables of their own in the folder."""
    try:
        names = read_manifest(folder).tables
    except DamagedManifest:
        names = []
    return [folder / f"{name}.parquet" for name in dict.fromkeys([*CORE_TABLES, *names])]


def products(folder: Path) -> list[Path]:
    """What must never stand beside a config that did not make it."""
    return [*_tables(folder), *(folder / name for name in (HARDEST, REPORT, PARTIAL_REPORT, EXPORTS))]


def stored_work(folder: Path, tables: Iterable[str]) -> dict[str, str]:
    """The digest of each table and each file of rows, by its path in the folder."""
    paths = [*folder.glob("parts/*/rows-*.parquet"), *(folder / f"{name}.parquet" for name in tables)]
    return digests(folder, paths)


def digests(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): _sha256(path) for path in sorted(paths)}


def _sha256(path: Path) -> str:
    with reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def are_sound(folder: Path, known: Mapping[str, str]) -> bool:
    """Whether there are such files, and each still has its digest."""
    try:
        return bool(known) and digests(folder, (folder / name for name in known)) == known
    except InputError:
        return False
