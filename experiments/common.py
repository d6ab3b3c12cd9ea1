"""What the experiment scripts share: loading the real scores and treebanks, and measuring time and memory."""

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
"""The git commit of localopt's last release, which the benchmarks compare this checkout with."""
CHECKOUT = Path(__file__).parents[1]
TREEBANKS = {"en": "UD_English-EWT/en_ewt", "tr": "UD_Turkish-BOUN/tr_boun"}
"""The start of the path of each language's treebank files, inside the data folder's `ud/`."""
PART_KINDS = ("siblings", "grandparents")
RESTARTS_IN_SWEEP = 20
"""The number of climbs for each sentence in the benchmark `experiments.sweep`."""
SCORE_SETS = {"rbg_en": "en", "rbg_tr": "tr", "biaffine_en": "en", "biaffine_en_untrained": "en"}
"""The name of each set of real first-order scores in the data folder, with the language of its sentences."""


def data_folder() -> Path:
    """Return the folder of real scores and treebanks that LOCALOPT_TEST_DATA names. Exit if it is unset."""
    if not (folder := os.environ.get("LOCALOPT_TEST_DATA")):
        sys.exit(
            "Set LOCALOPT_TEST_DATA to the folder of score sets and treebanks: see experiments/README.md"
        )
    return Path(folder).resolve()


def treebank(language: str, part: str) -> Path:
    """Return the path of a UD treebank file. `language` is "en" or "tr", and `part` is "dev" or "test"."""
    return data_folder() / f"ud/{TREEBANKS[language]}-ud-{part}.conllu"


def sentences_of(path: Path) -> list[str]:
    """Return the text of each sentence of a CoNLL-U file, with the empty line that ends it."""
    return [f"{block}\n\n" for block in path.read_text(encoding="utf-8").strip().split("\n\n")]


def score_dataset(name: str) -> dict[str, Any]:
    """Return a config's dataset table for a named set of real first-order scores, such as "rbg_en"."""
    return {"kind": "scores", "path": data_folder() / f"scores/{name}.npz"}


def second_order_dataset() -> dict[str, Any]:
    """Return a config's dataset table for RBGParser's second-order English scores, with their gold trees."""
    folder = data_folder() / "second-order"
    files = {kind: folder / f"rbg2_en.{kind}.npz" for kind in PART_KINDS}
    return {"kind": "scores", "path": folder / "rbg2_en.arcs.npz", "gold": folder / "rbg2_en.conllu", **files}


def second_order_scores() -> dict[str, localopt.SecondOrder]:
    """Load RBGParser's second-order scores of English sentences (`rbg2_en`), by sentence id."""
    arrays = [dict(np.load(second_order_dataset()[key])) for key in ("path", *PART_KINDS)]
    return {name: localopt.SecondOrder(*(own[name] for own in arrays)) for name in arrays[0]}


def matrices(name: str) -> dict[str, np.ndarray]:
    """Load a named set of real scores, such as "rbg_en", as `[head, dependent]` matrices by sentence id."""
    with np.load(score_dataset(name)["path"]) as archive:
        return dict(archive)


def long_table(name: str) -> pd.DataFrame:
    """Return a named set of real scores as a table with one row for each arc that has a finite score."""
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
    """Return a copy of a score matrix with the root's arcs lowered so that every word ranks the root last."""
    lowered = scores.astype(float)
    lowered[0] -= 1e6
    return lowered


def reference(name: str) -> pd.DataFrame:
    """Load a separate program's counts of optima for a named set of real scores, indexed by sentence id.

    The column `exact` holds the exact count as a string of digits, where it is known. The column `best` holds
    that count as a float, or the estimate where there is no exact count.
    """
    table = pd.read_csv(data_folder() / f"scores/{name}.counts.csv", dtype={"exact": str}, index_col=0)
    return table.assign(best=table.exact.astype(float).fillna(table.estimate))


def timed(function: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """Call a function `repeats` times, and return its shortest wall time in seconds and its last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes() -> float:
    """Return the most memory that this process has had resident so far, in megabytes.

    On Linux the figure comes from /proc, because that counter is reset by exec. The counter of `getrusage` is
    not, so in a new process it may show the parent's peak.
    """
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function in a newly started Python process, and return its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@contextlib.contextmanager
def release(commit: str) -> Iterator[Path]:
    """Yield a temporary folder that holds the `localopt` package as it was at a git commit."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", commit, "localopt"], cwd=CHECKOUT, capture_output=True, check=True
        )
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        yield Path(folder)


def run_command(package: Path, *arguments: object, **env: str) -> float:
    """Run `python -m localopt` with the copy of localopt in the folder `package`. Return the wall time."""
    command = [sys.executable, "-m", "localopt", *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(package), "PYTHONDONTWRITEBYTECODE": ""} | env
    return timed(lambda: subprocess.run(command, cwd=package, env=env, capture_output=True, check=True))[0]
