"""The files of a run folder: recognising those that localopt made, and checking, archiving or removing them.

Users keep their own files in run folders. So a file is removed only if localopt writes files of that name.
"""

import contextlib
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from localopt.errors import InputError
from localopt.files.inputs import digest_of_file, fingerprint, reading
from localopt.files.outputs import UNFINISHED, write_file, writing
from localopt.store.manifest import (
    CORE_TABLES,
    MANIFEST,
    DamagedManifest,
    Manifest,
    read_manifest,
    table_names,
)

CONFIG, LOG, PROGRESS, JOBS = "config.toml", "run.log", "progress.json", "jobs"
HARDEST, REPORT, PARTIAL_REPORT, EXPORTS = "hardest.json", "report.html", "report.partial.html", "exports"
HISTORY, SCRATCH = "history", "scratch"

LOCK, OWNER = ".localopt.lock", ".localopt.owner"

_SINGLE_FILES = (MANIFEST, CONFIG, LOG, PROGRESS, HARDEST, REPORT, PARTIAL_REPORT, LOCK, OWNER)
_FILES_IN_SUBFOLDERS = {
    "parts": r"[^/]+/(rows|failed)-[0-9a-f]{20}\.parquet",
    "models": r"[0-9a-f]{20}\.npz",
    SCRATCH: r"[0-9a-f]{32}/[0-9a-f]{32}\.arrow",
    JOBS: r"job[0-9]+_[0-9a-f]{8}\.(log|exit|[a-z]+-ticket)",
    EXPORTS: (
        r"(summary|decoders)\.(csv|md|tex)|(groups|restarts|correlations)\.csv"
        r"|sentence_[0-9]+\.(svg|tex)|sentences\.pdf"
        r"|(optima_by_length|distribution|restarts|accuracy|search|agreement|sweep_[\w-]+)\.(pdf|png)"
    ),
}
"""For each subfolder of a run folder, a regular expression for the paths that localopt writes there."""


def is_kept(folder: Path, path: Path) -> bool:
    """Return whether a run in `folder` reserves `path` for a file of its own, such as manifest.json.

    The file need not exist yet.
    """
    if path == folder or not path.is_relative_to(folder):
        return False
    name, _, rest = path.relative_to(folder).as_posix().partition("/")
    if not rest:
        return name in _SINGLE_FILES or name in (f"{table}.parquet" for table in table_names())
    return name in _FILES_IN_SUBFOLDERS and re.fullmatch(_FILES_IN_SUBFOLDERS[name], rest) is not None


def files_made_in(folder: Path, subfolder: str) -> list[Path]:
    """List the files that localopt has written in one subfolder of a run folder."""
    with reading(folder):
        return [path for path in (folder / subfolder).rglob("*") if is_kept(folder, path)]


def refuse_inputs_in_the_way(folder: Path, inputs: Iterable[Path]) -> None:
    """Raise InputError if a run into this folder would write over one of its own inputs."""
    real_folder = Path(os.path.realpath(folder))
    for path in inputs:
        if is_kept(real_folder, Path(os.path.realpath(path))):
            raise InputError(
                f"{path}: it is an input, but a run in {folder} keeps a file of its own there. Move the "
                "input, or choose another folder with --out"
            )


def inspect_folder(folder: Path) -> Manifest | None:
    """Return the manifest of the run that is already in a folder, or None if there is no manifest to use.

    The result is None for a missing or empty folder, for a run that was killed before it wrote a manifest,
    and for a run whose damaged manifest can be rebuilt. Any other folder without a readable manifest raises
    InputError, so that a run never writes among unrelated files.
    """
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
    """Return whether a path is a folder with no files in it, at any depth.

    Workflow tools such as Snakemake create empty output folders before a job starts. Those must not make a
    run folder look occupied.
    """
    return entry.is_dir() and not entry.is_symlink() and all(map(_holds_nothing, entry.iterdir()))


def recorded_config(folder: Path, manifest: Manifest) -> dict[str, Any]:
    """Return the config that a run was made from, as nested dicts.

    It is read from `manifest`. Early releases did not record it there, so for their runs it is read from the
    folder's config.toml.
    """
    path = folder / (MANIFEST if manifest.config else CONFIG)
    with reading(path):
        try:
            config = tomllib.loads(manifest.config or path.read_text(encoding="utf-8"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: the run's config is damaged: {error}") from None
    return config | {"paths_from": str(config.get("paths_from", "."))}


def archive(folder: Path) -> Path:
    """Copy a run's tables, report, config and manifest to a new folder in history/, and return its path."""
    history = folder / HISTORY
    with writing(history):
        numbers = (int(entry.name) for entry in history.glob("[0-9]*") if entry.name.isdecimal())
        target, draft = history / f"{max(numbers, default=0) + 1:03}", history / UNFINISHED
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for path in (*products(folder), folder / CONFIG, folder / MANIFEST):
            if path.exists():
                copy = draft / path.relative_to(folder)
                copy.parent.mkdir(exist_ok=True)
                shutil.copy2(path, copy)
        with contextlib.suppress(DamagedManifest):
            config = read_manifest(folder).config
            if config:  # A user may have edited config.toml since, to run it again.
                write_file(draft / CONFIG, config)
        return draft.rename(target)


def remove(folder: Path, files: Iterable[Path]) -> None:
    """Remove some files of a run folder, and the subfolders that are then empty."""
    for path in files:
        with writing(path):
            path.unlink(missing_ok=True)
        _remove_if_empty(folder / parent for parent in path.relative_to(folder).parents[:-1])


def remove_copies(folder: Path, run: str = "?" * 32) -> None:
    """Remove the temporary copies of score files that runs have made in a run folder's scratch/.

    `run` is the random name of one run's subfolder there. The default is a pattern that matches every run.
    """
    for of_run in list((folder / SCRATCH).glob(run)):
        remove(folder, files_made_in(folder, f"{SCRATCH}/{of_run.name}"))
        _remove_if_empty([of_run, folder / SCRATCH])


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


def _tables(folder: Path) -> list[Path]:
    """List the paths of a run folder's tables: the standard ones, and any others that its manifest names.

    Other Parquet files are left out, since a user may keep tables of their own in the folder.
    """
    try:
        names = read_manifest(folder).tables
    except DamagedManifest:
        names = []
    return [folder / f"{name}.parquet" for name in dict.fromkeys([*CORE_TABLES, *names])]


def products(folder: Path) -> list[Path]:
    """List the paths of a run's outputs: its tables, its reports, the data of its drawings, and its exports.

    Some of the paths may not exist. When the folder is reused for a different config, these files have to go,
    or they would pass for that config's results.
    """
    pages = [folder / name for name in (HARDEST, REPORT, PARTIAL_REPORT)]
    return [*_tables(folder), *pages, *files_made_in(folder, EXPORTS)]


def digests_of_rows(folder: Path) -> dict[str, str]:
    """Return the SHA-256 digest of each file of stored results in parts/, by its path in the run folder."""
    return digests(folder, folder.glob("parts/*/rows-*.parquet"))


def digests(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    """Return a dict from each file's path, relative to `folder`, to the SHA-256 digest of the file."""
    return {path.relative_to(folder).as_posix(): fingerprint(path).sha256 for path in sorted(paths)}


def changed_tables(folder: Path, manifest: Manifest) -> list[str]:
    """List the names of a run's table files whose digests differ from those that its manifest records."""
    recorded = manifest.table_digests or manifest.work
    files = (f"{name}.parquet" for name in manifest.tables)
    return [name for name in files if name in recorded and digest_of_file(folder / name) != recorded[name]]


def are_sound(folder: Path, known: Mapping[str, str]) -> bool:
    """Return whether all the files in `known` still exist and are unchanged, or False if it lists none.

    `known` maps each file's path, relative to `folder`, to the SHA-256 digest that was recorded for it.
    """
    try:
        return bool(known) and digests(folder, (folder / name for name in known)) == known
    except InputError:
        return False
