"""Storing trained parsers in a run folder, as .npz files.

Each file is named by the model's key, which is a digest of everything that the training depends on. Besides
the weights, it holds that key and a record of the task that trained the model.
"""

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
    """Return a model's arrays as the bytes of a compressed `.npz` file.

    Most weights are 0, so the quickest level of compression is enough. NumPy does not offer that level, so
    the archive is written with `zipfile`.
    """
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        _add_arrays(archive, model)
    return file.getvalue()


def _add_arrays(archive: zipfile.ZipFile, arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w") as member:
            np.save(member, array)


def unpacked(content: bytes) -> Model:
    """Return the arrays of a trained model, given the bytes of its `.npz` file."""
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)


def save_model(run_folder: Path, key: str, content: bytes, task: Mapping[str, Any]) -> None:
    """Write a trained parser into a run folder, given `content`, the bytes of its `.npz` file.

    The parser's id, `key`, is added to the file. So are the name, worker, start time and duration of the
    `task` that trained it.
    """
    facts = {_KEY: key} | {_RECORD_PREFIX + name: task[name] for name in _RECORD_FIELDS}
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        _add_arrays(archive, facts)
    write_file(model_path(run_folder, key), file.getvalue())


def read_model(run_folder: Path, key: str, may_lack_its_key: bool = False) -> bytes | None:
    """Return the bytes of the `.npz` file of the trained parser with the id `key`.

    The id is the file's name, and is also stored inside the file as a check. The result is None if the file
    is missing or damaged, or holds a different id. A file with no id inside is accepted only with
    `may_lack_its_key`.
    """
    with contextlib.suppress(*_DAMAGE):
        content = model_path(run_folder, key).read_bytes()
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            is_right = archive[_KEY].item() == key if _KEY in archive else may_lack_its_key
            if is_right and archive.zip.testzip() is None:
                return content
    return None


def training_record(path: Path) -> dict[str, Any] | None:
    """Return a dict that describes the task which trained the parser in this `.npz` file.

    It has entries such as `worker`, `started` and `seconds`, and becomes a row of the run's table of tasks.
    The result is None if the file is damaged or does not record its training.
    """
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            record = {name: archive[_RECORD_PREFIX + name].item() for name in _RECORD_FIELDS}
    except _DAMAGE:
        return None
    return record | {"kind": "train", "n_sentences": 0, "n_branches": 0, "only_branches": False}
