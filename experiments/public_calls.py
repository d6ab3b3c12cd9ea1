"""Print, as JSON, the CPU time of each of localopt's public functions on a sweep's inputs and run folder.

`experiments.sweep` starts this script once for each version of localopt that it compares, so the script may
use only public names.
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
"""The title of the one timed call that `experiments.sweep` shows even without --everything."""

_SECONDS_OF_REPEATS = 0.3
"""The CPU time for which a quick call is repeated, since a single timing of it would be noisy."""
_SINGLE_SENTENCES = 200
_SINGLE_LANDSCAPES = 10

Calls = dict[str, Callable[[], object]]
"""The calls to be timed, each as a function without arguments, by its title in the printed table."""


def gold_heads(path: Path) -> list[np.ndarray]:
    """Return each gold tree of a CoNLL-U file as an array: -1 for the root, and then each word's head."""
    trees = []
    for sentence in sentences_of(path):
        lines = [line.split("\t") for line in sentence.splitlines()]
        trees.append(np.array([-1, *(int(fields[6]) for fields in lines if fields[0].isdecimal())]))
    return trees


def calls_on_a_batch(scores: dict[str, np.ndarray], gold: list[np.ndarray]) -> Calls:
    """Return, by title, the calls to time for the functions that take many sentences at once."""
    matrices = list(scores.values())
    counted = localopt.count_batch(matrices)
    return {
        COUNT_BATCH: lambda: localopt.count_batch(matrices, gold=gold, restarts=RESTARTS_IN_SWEEP),
        "count_batch": lambda: localopt.count_batch(matrices),
        "best_trees": lambda: localopt.best_trees(matrices),
        "summarise": lambda: localopt.summarise(counted),
    }


def calls_on_sentences(scores: dict[str, np.ndarray]) -> Calls:
    """Return, by title, the calls to time for the functions that take one sentence.

    Each call applies its function to the first sentences of `scores`, one at a time.
    """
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
    """Return, by title, the calls to time for the functions that work on a finished run's folder.

    Each call loads the run again, so that it gains nothing from what an earlier call has read.
    """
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
    """Return the CPU seconds of a call. A quick call is repeated, and its shortest time is returned."""
    times: list[float] = []
    while sum(times) < _SECONDS_OF_REPEATS:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def main(scores_file: Path, treebank: Path, config: Path, folder: Path, names: list[str]) -> None:
    """Time the calls whose titles are in `names`, or all calls if it is empty, and print the times as JSON.

    Each call is made once before it is timed, to load its modules and its compiled code.
    """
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
