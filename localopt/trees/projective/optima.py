"""Exact counts, random samples and ranked lists of the local optima among projective trees.

All three are read from the graph that `regions.py` builds. A *state* of that graph is a piece of a tree that
remains to be built. Each *step* out of a state adds at most one arc, and leaves two smaller states to finish:
the words under that arc, and the rest. Every way to finish the top state is one local optimum. States are
stored after those that they lead to, so one pass over them yields counts or best scores.
"""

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
"""The largest modulus for exact counts, chosen so that the product of two remainders fits in an int64."""


def _steps_of(graph: Graph, state: int) -> np.ndarray:
    """Return the steps out of a state of the graph, as rows of (arc, state under the arc, next state)."""
    return graph.steps[graph.first_step[state] : graph.first_step[state + 1]]


def counts_by_branch(graph: Graph) -> dict[int, int]:
    """Return the number of local optima in the graph for each word that is the root's last child.

    Every digit is right: counts that are too large for a float are recomputed under several moduli. Each step
    out of the graph's top state adds the arc from the root to its last child, and the number of such an arc
    is that of the child.
    """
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
    """Return, for each state of the graph of optima, the number of ways to finish it, modulo `modulus`.

    `first_step` and `steps` are the fields of a `Graph`.
    """
    ways = np.zeros(len(first_step) - 1, np.int64)
    ways[CLOSED] = 1
    for state in range(CLOSED + 1, len(ways)):
        for step in range(first_step[state], first_step[state + 1]):
            ways[state] = (ways[state] + ways[steps[step, 1]] * ways[steps[step, 2]]) % modulus
    return ways


@kernel
def draw_optima(graph: Graph, stream: np.ndarray, trees: np.ndarray) -> None:
    """Fill each row of `trees` with a local optimum that is drawn uniformly from those in the graph.

    The draw walks down from the graph's top state, and takes each step with a chance in proportion to the
    number of ways to finish the tree after it.
    """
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
    """Yield every local optimum in the graph once, from the highest score to the lowest.

    Scores are added in float64. The search extends partial trees best first. The best score with which each
    state of the graph can be finished is computed beforehand, so a partial tree's best completion is known
    too. Finding the next optimum therefore takes only the steps that build that one tree.
    """
    size = len(arcs)
    scores = reduced_arcs(arcs, single_root)[0].ravel()
    scores[NO_ARC] = 0.0
    best_under, arrivals = _best_under(graph.first_step, graph.steps, scores), itertools.count()
    top = len(graph.ways) - 1
    # Each entry is a partial tree: how far its best completion scores below the best optimum, a tie-breaker,
    # its arcs, and the states that it has yet to finish.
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
    """Return, for each state of the graph of optima, the highest sum of arc scores that finishes it.

    `first_step` and `steps` are the fields of a `Graph`, and `scores` is the flattened matrix of arc scores.
    """
    best = np.full(len(first_step) - 1, -math.inf)
    best[CLOSED] = 0.0
    for state in range(CLOSED + 1, len(best)):
        for step in range(first_step[state], first_step[state + 1]):
            best[state] = max(
                best[state], scores[steps[step, 0]] + best[steps[step, 1]] + best[steps[step, 2]]
            )
    return best
