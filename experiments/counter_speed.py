"""Measure the speed and memory of localopt's count of first-order optima, on one core.

The count is timed against the plain recursion in Figure 1 of the proof, against hill climbing, and in
batches. The script also prints the time for each contracted graph that the count visits.
"""

import numpy as np

import localopt
from experiments.common import in_new_process, matrices, peak_megabytes, reference, timed
from experiments.compiled_figure1 import count_by_compiled_figure1
from localopt.config.rules import setup_of
from localopt.datasets.sentence import Sentence
from localopt.measures.base import PROBLEM
from localopt.measures.search import Search
from localopt.trees.counts import DEFAULT_MAX_STATES
from localopt.trees.first_order.counting.branches import top_level_branches
from localopt.trees.first_order.counting.count import Budget, count_branch
from localopt.trees.first_order.counting.stepping import count_in_steps
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.first_order.ranking import rank
from localopt.trees.matrix import as_matrix
from localopt.trees.problem import ARCS
from localopt.trees.rules import Rules


def against_figure1(label: str, sentences: list[np.ndarray]) -> None:
    """Time localopt's counter and the compiled plain recursion on the matrices. Exit if they disagree."""
    ours, counts = timed(lambda: [localopt.count_optima(scores).exact for scores in sentences], 5)
    plain, plain_counts = timed(lambda: [count_by_compiled_figure1(scores) for scores in sentences], 2)
    if counts != plain_counts:
        raise SystemExit(f"{label}: the two counters disagree")
    print(f"{label}: Figure 1 {plain:.3f} s, counter {ours:.5f} s, {plain / ours:,.0f} times faster")


def states_met(sentences: list[np.ndarray]) -> int:
    """Count the optima of these matrices, and return the total number of contracted graphs visited."""
    rankings = [rank(as_matrix(scores), False) for scores in sentences]
    return sum(
        count_in_steps(r, b.groups, DEFAULT_MAX_STATES).states
        for r in rankings
        for b in top_level_branches(r)
    )


def search(sentences: list[np.ndarray]) -> None:
    """Make 300 climbs on each score matrix, as a run does, and discard the results."""
    setup = setup_of(Rules()) | {"count.enabled": True, "search.restarts": 300, PROBLEM: FirstOrderProblem}
    Search().compute(
        [Sentence(0, "", len(scores) - 1, {ARCS: as_matrix(scores)}) for scores in sentences], setup
    )


def against_a_loop(sentences: list[np.ndarray], size: int) -> None:
    """Print the time of `count_batch` on batches of `size` matrices, and that of a loop of `count_optima`."""
    batches = [
        [scores.T for scores in sentences[start : start + size]] for start in range(0, len(sentences), size)
    ]
    batched, _ = timed(lambda: [localopt.count_batch(batch, layout="dependent-head") for batch in batches], 5)
    loop, _ = timed(lambda: [localopt.count_optima(scores) for scores in sentences], 5)
    print(
        f"count_batch, {size:,} at a time: {batched:.3f} s, a loop {loop:.3f} s, ratio {batched / loop:.2f}"
    )


def branch_megabytes(root_bias: float) -> float:
    """Return how far the peak memory rises, in megabytes, when one branch of a long sentence is counted.

    The branch is the first top-level branch of the recursion, for 100 words with random scores and with
    `root_bias` added to the root's arcs. The compiled counter is loaded beforehand, so its own memory is left
    out.
    """
    localopt.count_optima(localopt.tight_scores(9), max_states=3)
    before = peak_megabytes()
    scores = np.random.default_rng(0).normal(size=(101, 101))
    scores[0] += root_bias
    ranking = rank(as_matrix(scores), False)
    count_branch(ranking, top_level_branches(ranking)[0], Budget())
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
    for size in (32, 256, 2077):
        against_a_loop(list(matrices("biaffine_en").values()), size)
    print(f"A branch of 100 words: {max(in_new_process(branch_megabytes, b) for b in (0, -10)):.0f} MB")


if __name__ == "__main__":
    main()
