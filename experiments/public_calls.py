"""The CPU time of each public function on a sweep's inputs and run folder, printed as JSON.

`experiments.sweep` starts this once for each version of localopt, so it may use only public names.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import localopt
from experiments.common import RESTARTS_IN_SWEEP, sentences_of

COUNT_BATCH = f"count_batch, with gold heads and {RESTARTS_IN_SWEEP} restarts"

_SECONDS_OF_REPEATS = 0.3
_SINGLE_SENTENCES = 200
_SINGLE_LANDSCAPES = 10

Calls = dict[str, Callable[[], object]]


def gold_heads(path: Path) -> list[np.ndarray]:
    """Read the heads of each sentence of a treebank, with -1 for the root's own."""
    trees = []
    for sentence in sentences_of(path):
        lines = [line.split("\t") for line in sentence.splitlines()]
        trees.append(np.array([-1, *(int(fields[6]) for fields in lines if fields[0].isdecimal())]))
    return trees


def calls_on_a_batch(scores: dict[str, np.ndarray], gold: list[np.ndarray]) -> Calls:
    matrices = list(scores.values())
    counted = localopt.count_batch(matrices)
    return {
        COUNT_BATCH: lambda: localopt.count_batch(matrices, gold=gold, restarts=RESTARTS_IN_SWEEP),
        "count_batch": lambda: localopt.count_batch(matrices),
        "best_trees": lambda: localopt.best_trees(matrices),
        "summarise": lambda: localopt.summarise(counted),
    }


def calls_on_sentences(scores: dict[str, np.ndarray]) -> Calls:
    """Each of these calls takes the first sentences one by one."""
    matrices = list(scores.values())[:_SINGLE_SENTENCES]

    def on_each(function: Callable[[Any], object], most: int = _SINGLE_SENTENCES) -> Callable[[], object]:
        return lambda: list(map(function, matrices[:most]))

    def chain(matrix: np.ndarray) -> np.ndarray:
        return np.arange(len(matrix)) - 1

    return {
        "count_optima": on_each(localopt.count_optima),
        "best_tree": on_each(localopt.best_tree),
        "decode": on_each(localopt.decode),
        "hill_climb": on_each(lambda matrix: localopt.hill_climb(matrix, chain(matrix))),
        "is_local_optimum": on_each(lambda matrix: localopt.is_local_optimum(matrix, chain(matrix))),
        "best_optima": on_each(lambda matrix: list(islice(localopt.best_optima(matrix), 10))),
        "enumerate_optima": on_each(lambda matrix: list(islice(localopt.enumerate_optima(matrix), 10))),
        "sample_optima": on_each(lambda matrix: localopt.sample_optima(matrix, 10)),
        "reachability_path": on_each(
            lambda matrix: localopt.reachability_path(chain(matrix), chain(matrix).clip(max=0))
        ),
        "tight_scores": on_each(lambda matrix: localopt.tight_scores(len(matrix))),
        "bound": on_each(lambda matrix: localopt.bound(len(matrix))),
        "landscape": on_each(localopt.landscape, _SINGLE_LANDSCAPES),
    }


def calls_on_a_run(config: Path, folder: Path, scratch: Path) -> Calls:
    """Each of these calls loads the run anew, so that it gains nothing from an earlier one."""
    trial, sentence_id = localopt.load_run(folder).sentences[["trial", "sentence_id"]].iloc[0]
    return {
        "run, when all is done": lambda: localopt.run(config, folder, report=False),
        "load_run": lambda: localopt.load_run(folder),
        "Run.sentences": lambda: localopt.load_run(folder).sentences,
        "Run.groups": lambda: localopt.load_run(folder).groups,
        "Run.scores": lambda: localopt.load_run(folder).scores(sentence_id, trial),
        "Run.landscape": lambda: localopt.load_run(folder).landscape(sentence_id, trial),
        "Run.write_conllu": lambda: localopt.load_run(folder).write_conllu(scratch / "best.conllu", trial),
        "compare": lambda: localopt.compare(folder),
    }


def least_seconds(call: Callable[[], object]) -> float:
    """Give the CPU time of a call. A quick one is repeated, and its least time counts."""
    times: list[float] = []
    while sum(times) < _SECONDS_OF_REPEATS:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def main(scores_file: Path, treebank: Path, config: Path, folder: Path, names: list[str]) -> None:
    """Time the named calls, or all. Each is made once beforehand, which loads its modules and kernels."""
    with np.load(scores_file) as archive:
        scores = dict(archive)
    with tempfile.TemporaryDirectory() as scratch:
        calls = calls_on_a_batch(scores, gold_heads(treebank)) | calls_on_sentences(scores)
        calls |= calls_on_a_run(config, folder, Path(scratch))
        seconds = {}
        for name in names or calls:
            calls[name]()
            seconds[name] = least_seconds(calls[name])
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]), sys.argv[5:])
