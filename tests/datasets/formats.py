"""Writers of every score format, which share no code with the readers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from localopt.config.sweeps import Variant
from localopt.datasets import conll
from localopt.datasets.inputs import Inputs
from localopt.errors import InputError
from localopt.executors.executor import Executor
from localopt.files.inputs import fingerprint
from localopt.runner.checking import Checker
from localopt.runner.run_log import SilentLog
from localopt.runner.trials import load_config, open_trials

CHECKER = Checker(Executor(SilentLog()))


def open_trial(folder, **dataset):
    config = load_config({"datasets": {"d": dataset}})
    return open_trials([Variant("d", config, [])], Inputs(Path(folder)))[0]


def open_scores(path, folder=".", **settings):
    return open_trial(folder, kind="scores", path=str(path), **settings)


def check(trial):
    """A message comes without the dataset's key, as it does for a score file with no config."""
    try:
        return CHECKER.check([trial])[0]
    except InputError as error:
        raise InputError(error.cause) from None


def read_with_warnings(path, **settings):
    """In small chunks, so that every file is cut several times."""
    trial = check(open_scores(path, **settings))
    whole = trial.chunk(np.arange(len(trial.input)))
    sentences = [s for start in range(0, len(whole), 3) for s in whole[start : start + 3].sentences()]
    return sentences, trial.record.warnings


def read(path, **settings):
    return read_with_warnings(path, **settings)[0]


def warnings_of(path, **settings):
    return " ".join(read_with_warnings(path, **settings)[1])


def read_treebank(path, need_heads=False):
    return [conll.parse_block(block, need_heads) for block in conll.read_treebank(fingerprint(path)).blocks]


def root_diagonal(matrix):
    square = matrix[1:, 1:].copy()
    np.fill_diagonal(square, matrix[0, 1:])
    return square


def unmasked(matrix):
    return np.where(np.isfinite(matrix), matrix, np.random.default_rng(0).normal(size=matrix.shape))


# Each layout: how it stores a [head, dependent] matrix, and the settings that it needs.
LAYOUTS = {
    "head-dependent": (lambda m: m, {}),
    "dependent-head": (lambda m: m.T, {}),
    "nan": (lambda m: np.where(np.isfinite(m), m, np.nan), {}),
    "finite-mask": (lambda m: np.where(np.isfinite(m), m, -1e8).T, {}),
    "unmasked": (lambda m: unmasked(m).T, {"layout": "dependent-head"}),
    "root-diagonal": (root_diagonal, {"layout": "root-diagonal"}),
    "no-root-row": (lambda m: m.T[1:], {}),
    "probability": (lambda m: np.exp(m.astype(float) / 8).T[1:], {"values": "probability"}),
}


def padded(arrays, lengths):
    shape = np.max([array.shape for array in arrays], axis=0) + 1
    batch = np.full((len(arrays), *shape), 7.0)
    for slot, array in zip(batch, arrays, strict=True):
        slot[: array.shape[0], : array.shape[1]] = array
    return {"scores": batch, "lengths": np.array(lengths)}


def long_table(matrices):
    columns = {"sentence_id": [], "head": [], "dependent": [], "score": []}
    for key, matrix in matrices.items():
        heads, dependents = np.nonzero(np.isfinite(matrix))
        columns["sentence_id"] += [key] * len(heads)
        columns["head"] += heads.tolist()
        columns["dependent"] += dependents.tolist()
        columns["score"] += matrix[heads, dependents].astype(float).tolist()
    return pd.DataFrame(columns)


def write(folder, form, arrays, lengths):
    """Returns the path to read."""
    path = folder / f"scores.{form.split('-')[0]}"
    if form.endswith("-batch"):
        arrays = padded(list(arrays.values()), lengths)
    if form.startswith("npz"):
        np.savez(path, **arrays)
    elif form.startswith("safetensors"):
        save_file({key: np.ascontiguousarray(array) for key, array in arrays.items()}, path)
    elif form == "jsonl":
        path.write_text(
            "".join(json.dumps({"id": k, "scores": a.tolist()}) + "\n" for k, a in arrays.items())
        )
    elif form == "parquet-long":
        long_table(arrays).to_parquet(path, index=False)
    elif form.endswith("-long"):
        long_table(arrays).to_csv(path, sep="," if form == "csv-long" else "\t", index=False)
    else:
        path.mkdir()
        for key, array in arrays.items():
            if form == "npy":
                np.save(path / key, array)
            else:
                np.savetxt(path / f"{key}.{form}", array, delimiter="," if form == "csv" else " ")
    return path


MATRIX_FORMATS = ["npz", "npz-batch", "safetensors", "safetensors-batch", "jsonl", "npy", "csv", "txt"]
LONG_FORMATS = ["parquet-long", "csv-long", "tsv-long"]
