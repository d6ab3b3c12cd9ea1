"""Measure localopt's overhead when it makes 300 climbs on 20 words with a user's NumPy scoring function."""

import runpy
import time
from collections.abc import Callable

import numpy as np

import localopt
from experiments.common import CHECKOUT, timed

_SIZE = 21
"""The size of each score matrix: 20 words and the root."""


def share_outside(function: Callable[[np.ndarray], np.ndarray]) -> str:
    """Time climbs with a function that scores trees, and describe the share of the time spent outside it."""
    inside = []

    def clocked(trees: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        scores = function(trees)
        inside.append(time.perf_counter() - start)
        return scores

    models = [
        localopt.TreeScorer(arcs, clocked)
        for arcs in np.random.default_rng(0).normal(size=(20, _SIZE, _SIZE))
    ]
    localopt.decode(models[0], layout="head-dependent")  # This loads the compiled code.
    inside.clear()
    seconds, _ = timed(lambda: [localopt.decode(model, 300, layout="head-dependent") for model in models])
    return (
        f"{seconds / len(models) * 1000:.0f} ms and {len(inside) / len(models):.0f} calls for each sentence, "
        f"{1 - sum(inside) / seconds:.0%} outside the function"
    )


def main() -> None:
    example = runpy.run_path(str(CHECKOUT / "configs/example/model.py"))["score"]
    parts, words = np.random.default_rng(1).normal(size=(_SIZE,) * 3), np.arange(1, _SIZE)

    def grandparents(trees: np.ndarray) -> np.ndarray:
        heads = trees[:, 1:]
        return (parts[np.take_along_axis(trees, heads, axis=1), heads, words] * (heads > 0)).sum(axis=1)

    print("Grand-siblings and valency:", share_outside(lambda trees: example(trees, None)))
    print("Grandparents alone:", share_outside(grandparents))


if __name__ == "__main__":
    main()
