"""Trained models, stored as plain arrays with their key and the record of the task that trained them."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from localopt.datasets.checked import Model
from localopt.files.outputs import write_file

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


def read_model(run_folder: Path, key: str, may_lack_its_key: bool = False) -> bytes | None:
    """The packed model, or None if it is missing, damaged or another model than the key names."""
    with contextlib.suppress(*_DAMAGE):
        content = model_path(run_folder, key).read_bytes()
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            is_right = archive[_KEY].item() == key if _KEY in archive else may_lack_its_key
            if is_right and archive.zip.testzip() is None:
                return content
    return None


def training_record(path: Path) -> dict[str, Any] | None:
    """The record of the task that trained a model, as a row of the task table."""
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            record = {name: archive[_RECORD_PREFIX + name].item() for name in _RECORD_FIELDS}
    except _DAMAGE:
        return None
    return record | {"kind": "train", "n_sentences": 0, "n_branches": 0, "only_branches": False}
