"""Trained models, stored in the run folder as plain arrays."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from localopt.atomic import replacing
from localopt.datasets.base import Model, Training
from localopt.runner.dispatch import Receipt
from localopt.runner.trials import Trial, digest

_RECEIPT = "receipt_"


def model_path(run_folder: Path, training: Training) -> Path:
    return run_folder / "models" / f"{digest(training.identity)}.npz"


def save_model(path: Path, model: Model, receipt: Receipt) -> None:
    arrays = model | {_RECEIPT + name: np.array(value) for name, value in receipt._asdict().items()}
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def model_of(run_folder: Path, trial: Trial) -> tuple[Model, Receipt] | tuple[None, None]:
    """The trial's stored model and its receipt, if it needs one and that is sound."""
    training = trial.dataset.training(trial.counting.seed)
    stored = load_model(model_path(run_folder, training)) if training else None
    return stored or (None, None)


def load_model(path: Path) -> tuple[Model, Receipt] | None:
    """None if the model is missing or damaged, which the archive's checksums show."""
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        return arrays, Receipt(*(arrays.pop(_RECEIPT + name).item() for name in Receipt._fields))
    except (OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None
