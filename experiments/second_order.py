"""Second-order scores on one core: our speed beside a plain C++ program, and how far exact counts reach.

`speed` takes the path of that program's source, and needs a C++ compiler.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import localopt
from experiments.common import PART_KINDS, second_order_dataset, timed

_COUNTED_WORDS = 12
_SENTENCES_PER_LENGTH = 5


def real_scores() -> list[tuple[pd.Series, localopt.SecondOrder]]:
    """Each sentence of `rbg2_en`, after its row of references."""
    dataset = second_order_dataset()
    arrays = [dict(np.load(dataset[key])) for key in ("path", *PART_KINDS)]
    references = pd.read_csv(dataset["gold"].with_suffix(".counts.csv"))
    return [
        (row, localopt.SecondOrder(*(own[row.sentence_id] for own in arrays)))
        for _, row in references.iterrows()
    ]


def run_yardstick(program: Path, max_nodes: int, sentences: list[localopt.SecondOrder]) -> pd.DataFrame:
    numbers = (
        np.asarray(array, float).tobytes()
        for scores in sentences
        for array in (len(scores.arcs) - 1, scores.arcs, scores.siblings, scores.grandparents)
    )
    printed = subprocess.run(
        [program, str(max_nodes)], input=b"".join(numbers), capture_output=True, check=True
    )
    columns = ["count", "best", "nodes", "best_climb", "climbing", "counting"]
    return pd.DataFrame([line.split() for line in printed.stdout.splitlines()], columns=columns).astype(float)


def speed(source: str) -> None:
    """The program times only its inner work. Our times are those of the public functions, checks included."""
    real = real_scores()
    everything = [scores for _, scores in real]
    short = [scores for row, scores in real if row.n_words <= _COUNTED_WORDS]
    localopt.count_optima(max(short, key=lambda scores: len(scores.arcs)))  # These two load the kernels.
    localopt.decode(short[0])
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "yardstick"
        subprocess.run(["g++", "-O3", "-march=native", "-std=c++17", "-o", program, source], check=True)
        counted, climbed = run_yardstick(program, 10**9, short), run_yardstick(program, 0, everything)
    counting, counts = timed(lambda: [localopt.count_optima(scores).exact for scores in short])
    climbing, found = timed(lambda: [localopt.decode(scores, 300) for scores in everything])
    for work, ours, theirs in (
        (f"Counting {len(short)} sentences", counting, counted.counting.sum()),
        (f"300 climbs on {len(everything)} sentences", climbing, climbed.climbing.sum()),
    ):
        print(f"{work}: {ours:.2f} s against {theirs:.2f} s, ratio {ours / theirs:.3f}")
    print(f"{(counted['count'] == counts).sum()} counts agree")
    as_good = [own.score >= row.rbg_score for own, (row, _) in zip(found, real, strict=True)]
    print(f"decode scores at least as well as RBGParser in {sum(as_good)} of {len(as_good)} sentences")


def reach() -> None:
    """For each budget, the first few sentences of each length, until none of them is exact."""
    real = real_scores()
    for max_states in (2_000, 20_000, 200_000):
        for n_words in range(8, 41):
            sentences = [scores for row, scores in real if row.n_words == n_words][:_SENTENCES_PER_LENGTH]
            results = [
                timed(lambda own=own, most=max_states: localopt.count_optima(own, most)) for own in sentences
            ]
            n_exact, seconds = (
                sum(count.status == "exact" for _, count in results),
                [own for own, _ in results],
            )
            print(
                f"max_states {max_states:,}, {n_words} words: {n_exact} of {len(sentences)} exact, "
                f"in {np.mean(seconds):.2f} s on average, and {max(seconds):.2f} s at most",
                flush=True,
            )
            if not n_exact:
                break


if __name__ == "__main__":
    {"speed": speed, "reach": reach}[sys.argv[1]](*sys.argv[2:])
