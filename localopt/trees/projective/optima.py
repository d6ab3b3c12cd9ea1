"""What the graph of `regions.py` holds: every digit of the counts, and the optima themselves."""

import heapq
import itertools
import math
from collections.abc import Iterator

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.counts import from_remainders
from localopt.trees.exact_sums import reduced_arcs
from localopt.trees.matrix import EXACT_FLOAT_LIMIT
from localopt.trees.projective.regions import NO_ARC, Graph
from localopt.trees.projective.state_table import CLOSED
from localopt.trees.random_numbers import uniform

_LARGEST_MODULUS = 2**31
"""The product of two remainders then fits an integer."""


def _steps_of(graph: Graph, state: int) -> np.ndarray:
    return graph.steps[graph.first_step[state] : graph.first_step[state + 1]]


def counts_by_branch(graph: Graph) -> dict[int, int]:
    """By the root's last child, the number of optima in the graph. The top state's arcs are the root's."""
    children, under, following = _steps_of(graph, len(graph.ways) - 1).T

    def remainders(modulus: int) -> list[int]:
        ways = _ways_modulo(graph.first_step, graph.steps, modulus)
        return list((ways[under] * ways[following] % modulus).tolist())

    rounded = graph.ways[under] * graph.ways[following]
    if graph.ways[-1] < EXACT_FLOAT_LIMIT:
        counts = list(map(int, rounded.tolist()))
    else:
        counts = from_remainders(remainders, float(graph.ways[-1]), _LARGEST_MODULUS)
    return dict(zip(children.tolist(), counts, strict=True))


@kernel
def _ways_modulo(first_step: np.ndarray, steps: np.ndarray, modulus: int) -> np.ndarray:
    ways = np.zeros(len(first_step) - 1, np.int64)
    ways[CLOSED] = 1
    for state in range(CLOSED + 1, len(ways)):
        for step in range(first_step[state], first_step[state + 1]):
            ways[state] = (ways[state] + ways[steps[step, 1]] * ways[steps[step, 2]]) % modulus
    return ways


@kernel
def draw_optima(graph: Graph, stream: np.ndarray, trees: np.ndarray) -> None:
    """Fill the rows with uniform optima, by giving each step a chance in proportion to its ways."""
    size = trees.shape[1]
    for row in range(len(trees)):
        trees[row, 0] = -1
        waiting = [np.int64(len(graph.ways) - 1)]
        while waiting:
            state = waiting.pop()
            if state == CLOSED:
                continue
            step, lot = graph.first_step[state] - 1, uniform(stream) * graph.ways[state]
            while lot >= 0 and step + 1 < graph.first_step[state + 1]:
                step += 1
                lot -= graph.ways[graph.steps[step, 1]] * graph.ways[graph.steps[step, 2]]
            arc = graph.steps[step, 0]
            if arc != NO_ARC:
                trees[row, arc % size] = arc // size
            waiting.append(np.int64(graph.steps[step, 1]))
            waiting.append(np.int64(graph.steps[step, 2]))


def by_falling_score(graph: Graph, arcs: np.ndarray, single_root: bool) -> Iterator[np.ndarray]:
    """Every optimum of the graph once, the best first, by sums in float64.

    The best score under each state is known beforehand. So a partial tree's best completion is known too,
    and the search takes one optimum's steps to find the next.
    """
    size = len(arcs)
    scores = reduced_arcs(arcs, single_root)[0].ravel()
    scores[NO_ARC] = 0.0
    best_under, arrivals = _best_under(graph.first_step, graph.steps, scores), itertools.count()
    top = len(graph.ways) - 1
    # Each entry has what a partial tree loses against the best one, its arcs, and its unfinished states.
    waiting: list[tuple[float, int, tuple[int, ...], tuple[int, ...]]] = [(0.0, 0, (), (top,))]
    while waiting and graph.ways[top] > 0:
        loss, _, chosen, states = heapq.heappop(waiting)
        if not states:
            tree = np.full(size, -1)
            heads, words = np.divmod([arc for arc in chosen if arc != NO_ARC], size)
            tree[words] = heads
            yield tree
            continue
        for arc, under, following in _steps_of(graph, states[-1]).tolist():
            lost = best_under[states[-1]] - (scores[arc] + best_under[under] + best_under[following])
            left = (*states[:-1], *(state for state in (under, following) if state != CLOSED))
            # Among equal losses the newest entry goes first, so that ties do not widen the search.
            heapq.heappush(waiting, (loss + lost, -next(arrivals), (*chosen, arc), left))


@kernel
def _best_under(first_step: np.ndarray, steps: np.ndarray, scores: np.ndarray) -> np.ndarray:
    best = np.full(len(first_step) - 1, -math.inf)
    best[CLOSED] = 0.0
    for state in range(CLOSED + 1, len(best)):
        for step in range(first_step[state], first_step[state + 1]):
            best[state] = max(
                best[state], scores[steps[step, 0]] + best[steps[step, 1]] + best[steps[step, 2]]
            )
    return best
