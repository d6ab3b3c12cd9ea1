"""Copying reusable results from other run folders, and removing stored results that a run does not need."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.errors import InputError
from localopt.files.inputs import reading
from localopt.files.outputs import write_file
from localopt.store import migrations
from localopt.store.folder import SCRATCH, digests_of_rows, files_made_in, remove
from localopt.store.lock import is_live, locked
from localopt.store.manifest import Manifest, TrialRecord, read_manifest, write_manifest
from localopt.store.models import MODELS, model_path, read_model
from localopt.store.results import ABSENT, ROWS_FOLDER, ResultStore, measures_of


def take_work(trials: Sequence[TrialRecord], other: ResultStore, store: ResultStore) -> None:
    """Copy from `other` into `store` the stored results that these trials can use and that `store` lacks."""
    wanted: dict[str, list[np.ndarray]] = {}
    branches: set[int] = set()
    for trial in trials:
        for measure in measures_of(trial):
            theirs = other.stored(trial, measure)
            wanted.setdefault(measure.name, []).append(theirs[store.stored(trial, measure) == ABSENT])
        present = store.stored_branches(trial)
        branches.update(
            row for position, row in other.stored_branches(trial).items() if position not in present
        )
    copies = [(other.rows[name], store.rows[name], _union(rows)) for name, rows in wanted.items()]
    copies.append((other.branches, store.branches, _union([list(branches)])))
    tasks = [source.fetch(rows, ["task"]) for source, _, rows in copies]
    store.tasks.add(other.tasks.fetch(_task_records_of(other, tasks)))
    for source, target, rows in copies:
        target.add(source.fetch(rows))
    store.refresh()


def finished_trials(folder: Path, manifest: Manifest, work_is_sound: bool) -> list[TrialRecord]:
    """List the trials that the last run in `folder` completed.

    A trial is complete if all its results are stored. If it uses a trained parser, the parser's file must be
    in the folder too.

    Args:
        manifest: The folder's manifest, which this version of localopt must have written.
        work_is_sound: Whether the caller has checked that the run finished and its result files are
            unchanged. If so, the results are not searched for missing sentences.
    """
    lost = {key for key in {trial.model for trial in manifest.trials} if key and not read_model(folder, key)}
    trials = [trial for trial in manifest.trials if trial.model not in lost]
    if work_is_sound:
        return trials
    store = ResultStore(folder)
    store.failures.keep([])  # A new run would try the failed sentences again, so they count as missing.
    return [trial for trial in trials if not store.missing(trial, store.state(trial))]


def take_models(trials: Sequence[TrialRecord], other: Path, folder: Path) -> None:
    """Copy from the run folder `other` the trained models that these trials need and that `folder` lacks."""
    for key in {trial.model for trial in trials if trial.model}:
        content = None if read_model(folder, key) else read_model(other, key)
        if content:
            write_file(model_path(folder, key), content)


def clean(folder: Path, dry_run: bool) -> tuple[int, int]:
    """Remove from a run folder the stored results and models that its last run's trials do not use.

    Return the size of the stored work in bytes, before and after. With `dry_run`, nothing is removed.
    """
    read_manifest(folder)
    with reading(folder):
        copies_of_killed_runs = _size(files_made_in(folder, SCRATCH))
    if dry_run and is_live(folder):
        raise InputError(f"{folder}: another run is live in this folder, and holds its lock")
    with contextlib.nullcontext() if dry_run else locked(folder):  # Taking the lock removes those copies.
        before, after = _clean(folder, writable=not dry_run)
    return copies_of_killed_runs + before, after


def _clean(folder: Path, writable: bool) -> tuple[int, int]:
    """Remove a run folder's unused results and models, and return the bytes stored before and after.

    If `writable` is false, the sizes are worked out but nothing is removed.
    """
    manifest, store = read_manifest(folder), ResultStore(folder, writable)
    with reading(folder):
        row_files, models = files_made_in(folder, ROWS_FOLDER), files_made_in(folder, MODELS)
        before = _size([*row_files, *models])
        unused_trials = set(migrations.trial_folders_of_format_1(folder))
        unused_trials -= {folder / ROWS_FOLDER / trial.key for trial in manifest.trials}
        unused = [path for path in row_files if path.parent in unused_trials]
        if not migrations.is_format_1(manifest):  # Format 1 does not say which models its trials use.
            used = {model_path(folder, trial.model) for trial in manifest.trials if trial.model}
            unused += [path for path in models if path not in used]
        after = before - _size(unused) - sum(rows.size for rows in store.row_stores)
    # In a folder of an earlier format, it is not known which rows are used until its config is run again.
    if not migrations.is_older(manifest):
        _keep_used(store, manifest.trials)
    if writable:
        remove(folder, unused)
        if manifest.work and not any(rows.damaged for rows in store.row_stores):
            # The tables keep their recorded digests, or one that was edited would pass for the run's own.
            of_tables = {path: digest for path, digest in manifest.work.items() if "/" not in path}
            manifest.work = digests_of_rows(folder) | of_tables
            write_manifest(folder, manifest)
    return before, after + sum(rows.size for rows in store.row_stores)


def _keep_used(store: ResultStore, trials: Sequence[TrialRecord]) -> None:
    """Remove the results that none of these trials uses, and the records of tasks with no results left."""
    used: dict[str, list[np.ndarray]] = {name: [] for name in store.rows}
    for trial in trials:
        for measure in measures_of(trial):
            used[measure.name].append(store.stored(trial, measure))
    store.branches.keep(_union(list(store.stored_branches(trial).values()) for trial in trials))
    for name, rows in used.items():
        store.rows[name].keep(_union(rows))
    tasks = [rows.fetch(np.arange(len(rows)), ["task"]) for rows in (store.branches, *store.rows.values())]
    store.tasks.keep(_task_records_of(store, tasks))


def _task_records_of(store: ResultStore, rows: Iterable[pa.Table]) -> np.ndarray:
    """Return the row numbers, in `store.tasks`, of the records of the tasks that computed some results.

    `rows` are tables of results, whose column `task` names the task that computed each row.
    """
    tasks = pc.unique(pa.concat_tables(rows)["task"]).cast(pa.string())
    known = store.tasks.fetch(np.arange(len(store.tasks)), ["task"])["task"].cast(pa.string())
    return np.flatnonzero(pc.is_in(known, tasks).to_numpy())


def _union(rows: Iterable[np.ndarray | list[int]]) -> np.ndarray:
    """Return the distinct row numbers in some arrays, sorted, leaving out -1, which stands for "no row"."""
    union = np.unique(np.concatenate([[ABSENT], *rows]).astype(np.int64))
    return union[1:]


def _size(files: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in files)
