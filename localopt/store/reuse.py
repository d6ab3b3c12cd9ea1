"""Which stored work a run's trials use: for taking it from another folder, and for removing the rest."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.atomic import write_file
from localopt.errors import InputError
from localopt.files import reading
from localopt.store import format_1
from localopt.store.folder import is_live, locked, remove, stored_work
from localopt.store.ledger import ABSENT, PARTS, Ledger, measures_of
from localopt.store.manifest import TrialRecord, read_manifest, write_manifest
from localopt.store.models import MODELS, model_path, read_model


def take_work(trials: Sequence[TrialRecord], other: Ledger, ledger: Ledger) -> None:
    """Copy the rows that serve these trials and that `ledger` lacks."""
    wanted: dict[str, list[np.ndarray]] = {}
    pieces: set[int] = set()
    for trial in trials:
        for measure in measures_of(trial):
            theirs = other.stored(trial, measure)
            wanted.setdefault(measure.name, []).append(theirs[ledger.stored(trial, measure) == ABSENT])
        own = ledger.stored_pieces(trial)
        pieces.update(row for position, row in other.stored_pieces(trial).items() if position not in own)
    shelves = [(other.rows[name], ledger.rows[name], _union(rows)) for name, rows in wanted.items()]
    shelves.append((other.pieces, ledger.pieces, _union([list(pieces)])))
    tasks = [source.fetch(rows, ["task"]) for source, _, rows in shelves]
    ledger.receipts.add(other.receipts.fetch(_receipts_of(other, tasks)))
    for source, target, rows in shelves:
        target.add(source.fetch(rows))
    ledger.refresh()


def take_renamed_work(trial: TrialRecord, former_keys: dict[str, str], other: Ledger, ledger: Ledger) -> None:
    """Copy the rows that `other` has under a trial's former keys to its present ones."""
    former = trial.model_copy(update={"keys": former_keys})
    for measure in measures_of(trial):
        lacking = _union([other.stored(former, measure)[ledger.stored(trial, measure) == ABSENT]])
        rows = other.rows[measure.name].fetch(lacking)
        ledger.rows[measure.name].add(rows.drop_columns(["key"]), key=trial.keys[measure.name])
        if other is not ledger:
            ledger.receipts.add(other.receipts.fetch(_receipts_of(other, [rows])))
    own = ledger.stored_pieces(trial)
    pieces = [row for position, row in other.stored_pieces(former).items() if position not in own]
    ledger.pieces.add(other.pieces.fetch(_union([pieces])).drop_columns(["key"]), key=trial.keys["count"])
    ledger.refresh()


def take_models(trials: Sequence[TrialRecord], other: Path, folder: Path) -> None:
    """Copy the models that these trials need and that `folder` lacks."""
    for key in {trial.model for trial in trials if trial.model}:
        content = None if read_model(folder, key) else read_model(other, key)
        if content:
            write_file(model_path(folder, key), content)


def clean(folder: Path, dry_run: bool) -> tuple[int, int]:
    """Remove the stored work that the current config does not use. Returns the bytes before and after."""
    read_manifest(folder)
    if dry_run:
        if is_live(folder):
            raise InputError(f"{folder}: another run is live in this folder, and holds its lock")
        return _clean(folder, writable=False)
    with locked(folder):
        return _clean(folder, writable=True)


def _clean(folder: Path, writable: bool) -> tuple[int, int]:
    manifest, ledger = read_manifest(folder), Ledger(folder, writable)
    with reading(folder):
        before = sum(_size(folder / name) for name in (PARTS, MODELS))
        unused = [
            path
            for path in format_1.trial_folders(folder)
            if path.name not in {t.key for t in manifest.trials}
        ]
        if manifest.format_version > 1:  # Format 1 does not say which models its trials use.
            used = {model_path(folder, trial.model) for trial in manifest.trials if trial.model}
            unused += [path for path in folder.glob(f"{MODELS}/*.npz") if path not in used]
        after = before - sum(map(_size, unused)) - sum(shelf.size for shelf in ledger.shelves)
    if manifest.format_version > 1:
        _keep_used(ledger, manifest.trials)
    if writable:
        remove(unused)
        if manifest.work and not any(shelf.damaged for shelf in ledger.shelves):
            manifest.work = stored_work(folder)
            write_manifest(folder, manifest)
    return before, after + sum(shelf.size for shelf in ledger.shelves)


def _keep_used(ledger: Ledger, trials: Sequence[TrialRecord]) -> None:
    used: dict[str, list[np.ndarray]] = {name: [] for name in ledger.rows}
    for trial in trials:
        for measure in measures_of(trial):
            used[measure.name].append(ledger.stored(trial, measure))
    ledger.pieces.keep(_union(list(ledger.stored_pieces(trial).values()) for trial in trials))
    for name, rows in used.items():
        ledger.rows[name].keep(_union(rows))
    tasks = [shelf.fetch(np.arange(len(shelf)), ["task"]) for shelf in (ledger.pieces, *ledger.rows.values())]
    ledger.receipts.keep(_receipts_of(ledger, tasks))


def _receipts_of(ledger: Ledger, rows: Iterable[pa.Table]) -> np.ndarray:
    tasks = pc.unique(pa.concat_tables(rows)["task"]).cast(pa.string())
    known = ledger.receipts.fetch(np.arange(len(ledger.receipts)), ["task"])["task"].cast(pa.string())
    return np.flatnonzero(pc.is_in(known, tasks).to_numpy())


def _union(rows: Iterable[np.ndarray | list[int]]) -> np.ndarray:
    union = np.unique(np.concatenate([[ABSENT], *rows]).astype(np.int64))
    return union[1:]


def _size(path: Path) -> int:
    return (
        path.stat().st_size
        if path.is_file()
        else sum(p.stat().st_size for p in path.rglob("*") if p.is_file())
    )
