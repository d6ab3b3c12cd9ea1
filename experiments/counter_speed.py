"""On one core: the counter against compiled Figure 1, its cost per state, its memory, and search."""

import math

import numpy as np

import localopt
from experiments.common import in_new_process, matrices, peak_megabytes, reference, timed
from experiments.compiled_figure1 import count_by_compiled_figure1
from localopt.trees.best import best_optimum, summable
from localopt.trees.branches import top_level_branches
from localopt.trees.count import count_branch
from localopt.trees.layered import UNLIMITED, layered_count
from localopt.trees.matrix import as_matrix
from localopt.trees.ranking import rank
from localopt.trees.search import success_rate
from localopt.trees.tally import DEFAULT_MAX_STATES, DEFAULT_PRECISION


def against_figure1(label: str, sentences: list[np.ndarray]) -> None:
    ours, counts = timed(lambda: [localopt.count_optima(scores).exact for scores in sentences], 5)
    plain, plain_counts = timed(lambda: [count_by_compiled_figure1(scores) for scores in sentences], 2)
    if counts != plain_counts:
        raise SystemExit(f"{label}: the two counters disagree")
    print(f"{label}: Figure 1 {plain:.3f} s, counter {ours:.5f} s, {plain / ours:,.0f} times faster")


def states_met(sentences: list[np.ndarray]) -> int:
    rankings = [rank(as_matrix(scores), False) for scores in sentences]
    arguments = DEFAULT_MAX_STATES, math.inf, UNLIMITED, np.zeros(1, np.uint64)
    return sum(
        layered_count(r.order, b.groups, *arguments)[1] for r in rankings for b in top_level_branches(r)
    )


def search(sentences: list[np.ndarray]) -> None:
    for scores in sentences:
        matrix = as_matrix(scores)
        values, ranking = summable(matrix), rank(matrix, False)
        success_rate(values, ranking, best_optimum(values, ranking.order, False), 300, 0)


def branch_megabytes(root_bias: float) -> float:
    """What the first branch of 100 random words adds to a process that has loaded the counter."""
    localopt.count_optima(localopt.tight_scores(9), max_states=3)
    before = peak_megabytes()
    scores = np.random.default_rng(0).normal(size=(101, 101))
    scores[0] += root_bias
    ranking = rank(as_matrix(scores), False)
    count_branch(ranking, top_level_branches(ranking)[0], DEFAULT_MAX_STATES, DEFAULT_PRECISION, 0)
    return peak_megabytes() - before


def main() -> None:
    by_id, known = matrices("rbg_en"), reference("rbg_en")
    sentences = list(by_id.values())
    count_by_compiled_figure1(sentences[0])  # Compiling is not timed.
    search(sentences[:1])
    few = [by_id[key] for key in known.index[known.best <= 1e6]]
    against_figure1(f"{len(few):,} sentences of up to 1,000,000 optima", few)
    against_figure1("s0410", [by_id["s0410"]])
    seconds, states = timed(lambda: states_met(sentences), 3)
    print(f"{states:,} states, {seconds / states * 1e6:.3f} microseconds each")
    counting, _ = timed(lambda: [localopt.count_optima(scores) for scores in sentences])
    searching, _ = timed(lambda: search(sentences))
    print(f"Counting {counting:.1f} s, 300 restarts {searching:.1f} s, ratio {searching / counting:.2f}")
    print(f"A branch of 100 words: {max(in_new_process(branch_megabytes, b) for b in (0, -10)):.0f} MB")


if __name__ == "__main__":
    main()
