"""Trained models, stored as plain arrays with their key and the record of the task that trained them."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from localopt.datasets.base import Model
from localopt.errors import InputError
from localopt.files.outputs import write_file
from localopt.files.parquet import read_parquet
from localopt.store.folder import HISTORY
from localopt.store.manifest import read_manifest

MODELS = "models"
_KEY = "model_key"
_RECORD_PREFIX = "receipt_"
_RECORD_FIELDS = ("task", "worker", "started", "seconds")
_DAMAGE = (OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error)


def model_path(run_folder: Path, key: str) -> Path:
    return run_folder / MODELS / f"{key}.npz"


def packed(model: Model) -> bytes:
    """An `.npz` file. Most weights are 0, so the quickest compression will do, which NumPy does not offer."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        _add_arrays(archive, model)
    return file.getvalue()


def _add_arrays(archive: zipfile.ZipFile, arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w") as member:
            np.save(member, array)


def unpacked(content: bytes) -> Model:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)


def save_model(run_folder: Path, key: str, content: bytes, task: Mapping[str, Any]) -> None:
    """Store a packed model, together with its key and the record of its training."""
    facts = {_KEY: key} | {_RECORD_PREFIX + name: task[name] for name in _RECORD_FIELDS}
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        _add_arrays(archive, facts)
    write_file(model_path(run_folder, key), file.getvalue())


def read_model(run_folder: Path, key: str) -> bytes | None:
    """The packed model, or None if it is missing, damaged or another model than the key names."""
    with contextlib.suppress(*_DAMAGE):
        content = model_path(run_folder, key).read_bytes()
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            task = archive[_RECORD_PREFIX + "task"].item()
            is_right = (
                archive[_KEY].item() == key if _KEY in archive else _may_have_made(run_folder, task, key)
            )
            if is_right and archive.zip.testzip() is None:
                return content
    return None


def _may_have_made(run_folder: Path, task: str, key: str) -> bool:
    """The released versions stored no key in a model, but their task tables say which training was whose."""
    key_of_task: dict[str, str | None] = {}
    for folder in (run_folder, *run_folder.glob(f"{HISTORY}/[0-9]*")):
        with contextlib.suppress(InputError, *_DAMAGE):
            keys = {trial.name: trial.model for trial in read_manifest(folder).trials}  # None in format 1.
            tasks = read_parquet((folder / "tasks.parquet").read_bytes()).select(["task", "kind", "trial"])
            key_of_task |= {
                row["task"]: keys[row["trial"]] for row in tasks.to_pylist() if row["kind"] == "train"
            }
    if task in key_of_task:
        return key_of_task[task] in (key, None)
    return not {key, None} & set(key_of_task.values())


def training_record(path: Path) -> dict[str, Any] | None:
    """The record of the task that trained a model, as a row of the task table."""
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            record = {name: archive[_RECORD_PREFIX + name].item() for name in _RECORD_FIELDS}
    except _DAMAGE:
        return None
    return record | {"kind": "train", "n_sentences": 0, "n_branches": 0}
