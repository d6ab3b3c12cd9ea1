"""Time localopt against plain C++ programs on one core, and check its results against reference results.

The first argument is the folder of the programs' sources. Any others select among `proofs`, `projective` and
`second_order`. The script needs g++.

The C++ programs time only their computation. localopt's times are those of its public functions, which
include the checks of their input.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

import localopt
from experiments.common import SCORE_SETS, data_folder, matrices, second_order_scores, timed

_COUNTED_WORDS = 12
"""The most words that a sentence may have for its second-order optima to be counted in this benchmark."""


def run_yardstick(
    source: Path, arguments: list[int], sentences: Iterable[tuple], columns: list[str]
) -> pd.DataFrame:
    """Compile a C++ program, run it on the sentences, and return the numbers that it prints as a table.

    Each sentence is a tuple of score arrays, with the arcs first. `columns` names the numbers on each printed
    line.
    """
    numbers = (
        np.asarray(own, float).tobytes() for arrays in sentences for own in (len(arrays[0]) - 1, *arrays)
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "yardstick"
        subprocess.run(["g++", "-O3", "-march=native", "-std=c++17", "-o", program, source], check=True)
        command = [program, *(str(int(argument)) for argument in arguments)]
        printed = subprocess.run(command, input=b"".join(numbers), capture_output=True, check=True)
    return pd.DataFrame([line.split() for line in printed.stdout.splitlines()], columns=columns).astype(float)


def beside(ours: float, theirs: float) -> str:
    """Format localopt's time in seconds, the C++ program's time, and their ratio."""
    return f"{ours:.2f} s against {theirs:.2f} s, ratio {ours / theirs:.3f}"


def arrays_of(scores: localopt.SecondOrder) -> tuple:
    return scores.arcs, scores.siblings, scores.grandparents


def score_of(scores: localopt.SecondOrder, tree: np.ndarray) -> float:
    """Return a tree's score: the sum over its arcs, its adjacent siblings and its grandparent chains."""
    total = 0.0
    for head in range(len(tree)):
        children = np.flatnonzero(tree == head)
        total += scores.arcs[head, children].sum(dtype=float)
        total += scores.siblings[head, children[:-1], children[1:]].sum(dtype=float)
        total += scores.grandparents[tree[head], head, children].sum(dtype=float) if head else 0
    return total


def proofs(folder: Path) -> None:
    """Time the search for provably best second-order trees against the C++ program, and check their scores.

    `localopt.best_tree` raises an error if it cannot prove a tree best, so every tree here is proved.
    `folder` holds the C++ source.
    """
    real = second_order_scores()
    references = pd.read_csv(data_folder() / "second-order/rbg2_en.best.csv", index_col=0).loc[list(real)]
    for single_root, column in ((False, "best_score"), (True, "best_score_single_root")):
        localopt.best_tree(next(iter(real.values())), single_root)  # This loads the compiled code.
        columns = ["score", "proved", "rounds", "nodes", "seconds"]
        theirs = run_yardstick(
            folder / "best_tree.cpp", [20_000, single_root], map(arrays_of, real.values()), columns
        )
        seconds, trees = timed(
            lambda rule=single_root: [localopt.best_tree(own, rule) for own in real.values()]
        )
        differences = np.abs(list(map(score_of, real.values(), trees)) - references[column])
        print(
            f"Proving {len(trees)} best trees, single_root={single_root}: "
            f"{beside(seconds, theirs.seconds.sum())}. "
            f"The scores differ from the reference by at most {differences.max():.1g}",
            flush=True,
        )


def projective(folder: Path) -> None:
    """Time the counting of projective optima against the C++ program in `folder`, and check the counts.

    The C++ program gives up on hard sentences sooner than localopt does. So the first pair of printed times
    covers only the sentences that both count exactly, and the second pair covers all.
    """
    for name in SCORE_SETS:
        scores = matrices(name)
        references = pd.read_csv(data_folder() / f"scores/{name}.projective.csv", dtype=str, index_col=0)
        for single_root, column in ((False, "exact"), (True, "exact_single_root")):
            for n_words in (60, 70):  # This loads the compiled code.
                localopt.count_optima(localopt.tight_scores(n_words), projective=True)
            arrays = ((own,) for own in scores.values())
            theirs = run_yardstick(
                folder / "projective.cpp", [30_000_000, single_root], arrays, ["count", "steps", "seconds"]
            )
            results = [
                timed(
                    lambda own=own, rule=single_root: localopt.count_optima(
                        own, single_root=rule, projective=True
                    )
                )
                for own in scores.values()
            ]
            ours = pd.DataFrame(
                [(seconds, count.exact) for seconds, count in results], list(scores), dtype=object
            )
            is_exact = ours[1].notna()
            by_both = is_exact.to_numpy() & (theirs["count"] >= 0).to_numpy()
            known = references[column].reindex(ours.index)[is_exact].dropna()
            print(
                f"{name}, single_root={single_root}: {is_exact.mean():.2%} exact, the largest "
                f"{ours[1].dropna().max():.1e}; {(known.map(int) != ours[1][known.index]).sum()} of "
                f"{len(known):,} differ from the reference; "
                f"{beside(ours[0][by_both].sum(), theirs.seconds[by_both].sum())}; with the others too, "
                f"{beside(ours[0].sum(), theirs.seconds.sum())}",
                flush=True,
            )


def second_order(folder: Path) -> None:
    """Time second-order counting and climbing against the C++ program in `folder`, and compare the counts."""
    everything = list(second_order_scores().values())
    short = [scores for scores in everything if len(scores.arcs) - 1 <= _COUNTED_WORDS]
    localopt.count_optima(
        max(short, key=lambda scores: len(scores.arcs))
    )  # These two calls load the compiled code.
    localopt.decode(short[0])
    columns = ["count", "best", "nodes", "best_climb", "climbing", "counting"]
    counted = run_yardstick(folder / "second_order.cpp", [10**9], map(arrays_of, short), columns)
    climbed = run_yardstick(folder / "second_order.cpp", [0], map(arrays_of, everything), columns)
    counting, counts = timed(lambda: [localopt.count_optima(scores).exact for scores in short])
    climbing, _ = timed(lambda: [localopt.decode(scores, 300) for scores in everything])
    print(f"Counting {len(short)} sentences: {beside(counting, counted.counting.sum())}")
    print(f"300 climbs on {len(everything)} sentences: {beside(climbing, climbed.climbing.sum())}")
    print(f"{(counted['count'] == counts).sum()} counts agree")


if __name__ == "__main__":
    for benchmark in (proofs, projective, second_order):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 2:
            benchmark(Path(sys.argv[1]))
