"""Measure how often an estimate's interval holds the true count, on graphs that are made to mislead it."""

import numpy as np

import localopt
from experiments.common import data_folder, matrices
from tests.oracle import rare_path

Case = tuple[np.ndarray, int, int]
"""One trial of the estimator: a score matrix, its true number of optima, and the seed for the estimate."""


def pruned(scores: np.ndarray, heads: int) -> np.ndarray:
    """Return a copy of a score matrix in which each word keeps its `heads` best heads. The rest get -inf."""
    return np.where(scores >= np.sort(scores, axis=0)[-min(heads, len(scores))], scores, -np.inf)


def coverage(label: str, cases: list[Case], max_states: int) -> None:
    """Count each case with the budget `max_states`, and print how many intervals hold the true count."""
    counts = [(localopt.count_optima(scores, max_states, seed=seed), truth) for scores, truth, seed in cases]
    held = [count.exact == truth or count.low <= truth <= count.high for count, truth in counts]
    spans = [count.high / count.low for count, _ in counts if count.exact is None]
    print(
        f"{label}, max_states {max_states:,}: {sum(held)} of {len(held)} hold the count. "
        f"{len(spans)} are estimates, whose median interval spans a factor of {np.median(spans or [1]):.3g}",
        flush=True,
    )


def counted(graphs: list[np.ndarray], seeds: int) -> list[Case]:
    """Return each graph with its exact count of optima, once for each of `seeds` seeds.

    A graph is left out if it has no tree, or if even a very large budget does not count it exactly.
    """
    truths = (localopt.count_optima(scores, 10**7, precision=0.9).exact for scores in graphs)
    return [
        (scores, truth, seed)
        for scores, truth in zip(graphs, truths, strict=True)
        if truth
        for seed in range(seeds)
    ]


def main() -> None:
    for name, truth, max_states in (
        ("rare_path", 36_893_565_018_664_556_329, 200_000),
        ("rare_path", 36_893_565_018_664_556_329, 2_000),
        ("s0629_top8", 840, 500),
    ):
        with np.load(data_folder() / f"hard-cases/{name}.npz") as archive:
            coverage(name, [(archive["s"], truth, seed) for seed in range(100)], max_states)
    built = [
        rare_path(chain, crowd, 50, seed)[0] for seed, chain in enumerate((10, 20, 30)) for crowd in (18, 22)
    ]
    coverage("Six more rare paths", counted(built, 10), 2000)
    real = [
        pruned(scores, heads)
        for scores in matrices("rbg_en").values()
        if 35 < len(scores) < 60
        for heads in (5, 8)
    ]
    coverage("rbg_en, pruned to 5 and 8 heads", counted(real, 3), 500)


if __name__ == "__main__":
    main()
