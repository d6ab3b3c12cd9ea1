"""Trained models, stored as plain arrays with the receipt of the task that trained them."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from localopt.atomic import write_file
from localopt.datasets.base import Model

MODELS = "models"
_RECEIPT = "receipt_"
_RECEIPT_FIELDS = ("task", "worker", "started", "seconds")
_DAMAGE = (OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error)


def model_path(run_folder: Path, key: str) -> Path:
    return run_folder / MODELS / f"{key}.npz"


def packed(model: Model) -> bytes:
    np.savez_compressed(file := io.BytesIO(), **model)  # type: ignore[arg-type]
    return file.getvalue()


def unpacked(content: bytes) -> Model:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)


def save_model(path: Path, content: bytes, receipt: Mapping[str, Any]) -> None:
    with zipfile.ZipFile(file := io.BytesIO(content), "a") as archive:
        for name in _RECEIPT_FIELDS:
            with archive.open(f"{_RECEIPT}{name}.npy", "w") as member:
                np.save(member, np.array(receipt[name]))
    write_file(path, file.getvalue())


def load_model(path: Path) -> Model | None:
    """None if it is missing or damaged."""
    try:
        return unpacked(path.read_bytes())
    except _DAMAGE:
        return None


def is_sound(path: Path) -> bool:
    """False if the model is missing or damaged, which the archive's checksums show."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None and receipt_of(path) is not None
    except _DAMAGE:
        return False


def receipt_of(path: Path) -> dict[str, Any] | None:
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            receipt = {name: archive[_RECEIPT + name].item() for name in _RECEIPT_FIELDS}
    except _DAMAGE:
        return None
    return receipt | {"kind": "train", "n_sentences": 0, "n_branches": 0}
