"""The real data, and ways to measure."""

import contextlib
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

import localopt

Result = TypeVar("Result")

LAST_RELEASE = "267f48b"
CHECKOUT = Path(__file__).parents[1]
TREEBANKS = {"en": "UD_English-EWT/en_ewt", "tr": "UD_Turkish-BOUN/tr_boun"}
PART_KINDS = ("siblings", "grandparents")
RESTARTS_IN_SWEEP = 20
SCORE_SETS = {"rbg_en": "en", "rbg_tr": "tr", "biaffine_en": "en", "biaffine_en_untrained": "en"}


def data_folder() -> Path:
    if not (folder := os.environ.get("LOCALOPT_TEST_DATA")):
        sys.exit(
            "Set LOCALOPT_TEST_DATA to the folder of score sets and treebanks: see experiments/README.md"
        )
    return Path(folder).resolve()


def treebank(language: str, part: str) -> Path:
    return data_folder() / f"ud/{TREEBANKS[language]}-ud-{part}.conllu"


def sentences_of(path: Path) -> list[str]:
    """Give the text of each sentence of a CoNLL-U file, with the empty line that ends it."""
    return [f"{block}\n\n" for block in path.read_text(encoding="utf-8").strip().split("\n\n")]


def score_dataset(name: str) -> dict[str, Any]:
    return {"kind": "scores", "path": data_folder() / f"scores/{name}.npz"}


def second_order_dataset() -> dict[str, Any]:
    folder = data_folder() / "second-order"
    files = {kind: folder / f"rbg2_en.{kind}.npz" for kind in PART_KINDS}
    return {"kind": "scores", "path": folder / "rbg2_en.arcs.npz", "gold": folder / "rbg2_en.conllu", **files}


def second_order_scores() -> dict[str, localopt.SecondOrder]:
    """The sentences of `rbg2_en`, by id."""
    arrays = [dict(np.load(second_order_dataset()[key])) for key in ("path", *PART_KINDS)]
    return {name: localopt.SecondOrder(*(own[name] for own in arrays)) for name in arrays[0]}


def matrices(name: str) -> dict[str, np.ndarray]:
    with np.load(score_dataset(name)["path"]) as archive:
        return dict(archive)


def long_table(name: str) -> pd.DataFrame:
    """A score set with a row for each arc."""
    rows = []
    for key, scores in matrices(name).items():
        heads, words = np.nonzero(np.isfinite(scores))
        rows.append(
            pd.DataFrame(
                {"sentence_id": key, "head": heads, "dependent": words, "score": scores[heads, words]}
            )
        )
    return pd.concat(rows)


def root_last(scores: np.ndarray) -> np.ndarray:
    lowered = scores.astype(float)
    lowered[0] -= 1e6
    return lowered


def reference(name: str) -> pd.DataFrame:
    """By sentence id. `exact` holds digits, and `best` the count or else the estimate."""
    table = pd.read_csv(data_folder() / f"scores/{name}.counts.csv", dtype={"exact": str}, index_col=0)
    return table.assign(best=table.exact.astype(float).fillna(table.estimate))


def timed(function: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The least time of the repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes() -> float:
    """Of this process. Linux's own counter is reset by exec, which that of `getrusage` is not."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@contextlib.contextmanager
def release(commit: str) -> Iterator[Path]:
    """A folder that holds the package as it was at a commit."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", commit, "localopt"], cwd=CHECKOUT, capture_output=True, check=True
        )
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        yield Path(folder)


def run_command(package: Path, *arguments: object, **env: str) -> float:
    """Run the command line of the package in this folder. Returns the wall time."""
    command = [sys.executable, "-m", "localopt", *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(package), "PYTHONDONTWRITEBYTECODE": ""} | env
    return timed(lambda: subprocess.run(command, cwd=package, env=env, capture_output=True, check=True))[0]
