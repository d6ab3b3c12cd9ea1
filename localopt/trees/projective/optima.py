"""Exact counts, random samples and ranked lists of the local optima among projective trees.

All three are read from a packed forest, which stores every local optimum compactly by sharing their common
parts. One bottom-up pass over the forest yields counts or best scores, without listing the trees.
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

# The packed forest is the `Graph` that `regions.py` builds. Its terms are:
# - A *state* is a subproblem: a span of words that still need heads. States are stored bottom-up.
# - A *step* out of a state adds at most one arc. It leaves two smaller states: the words under that arc, and
#   the rest.
# - The *top state* is the whole sentence. Each of its solutions is one local optimum.

_LARGEST_MODULUS = 2**31
"""The largest modulus to use when a huge count is computed by the Chinese remainder theorem.

Up to this size, the product of two remainders fits in an int64.
"""


def _steps_of(graph: Graph, state: int) -> np.ndarray:
    """Return the hyperedges (steps) out of one node (state) of `graph`, the packed forest of local optima.

    Each is a row of three numbers: the arc that it adds, the node for the words under that arc, and the node
    for the remaining words.
    """
    return graph.steps[graph.first_step[state] : graph.first_step[state + 1]]


def counts_by_branch(graph: Graph) -> dict[int, int]:
    """Count the local optima separately for each word that can be the root's rightmost child.

    `graph` is a packed forest of the sentence's projective local optima. The result maps each such word to
    its count, as an exact integer.
    """
    # Counts that are too large for a float to hold exactly are recomputed by the Chinese remainder theorem.
    # Each step out of the top state adds the arc from the root to its last child. An arc from the root has
    # the same number as its dependent, so the column of arcs is also the column of children.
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
    """Return the number of derivations of each node in the packed forest of optima, modulo `modulus`.

    Node s has the hyperedges `steps[first_step[s] : first_step[s + 1]]`. Each is a row of an arc and two
    child nodes.
    """
    ways = np.zeros(len(first_step) - 1, np.int64)
    ways[CLOSED] = 1
    for state in range(CLOSED + 1, len(ways)):
        for step in range(first_step[state], first_step[state + 1]):
            ways[state] = (ways[state] + ways[steps[step, 1]] * ways[steps[step, 2]]) % modulus
    return ways


@kernel
def draw_optima(graph: Graph, stream: np.ndarray, trees: np.ndarray) -> None:
    """Fill each row of `trees` with a local optimum drawn uniformly from `graph`, a packed forest of optima.

    Sampling goes top-down, and picks each hyperedge in proportion to its number of derivations. `stream` is
    the state of the random number generator.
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
    """Yield every local optimum in the packed forest `graph` once, from the highest score to the lowest.

    A tree's score is the sum of its arcs' scores, which are in the matrix `arcs`.
    """
    # Scores are added in float64. This is an A* search over partial trees. Its heuristic is exact, so finding
    # the next optimum takes only the work of building that one tree.
    size = len(arcs)
    scores = reduced_arcs(arcs, single_root)[0].ravel()
    scores[NO_ARC] = 0.0
    # The best completion of every state is computed first, and gives the search its exact heuristic.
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
    """Return the Viterbi score (the highest sum of arc scores) of each node in the packed forest of optima.

    Node s has the hyperedges `steps[first_step[s] : first_step[s + 1]]`. Each is a row of an arc and two
    child nodes. The arc is an index into `scores`, the flattened matrix of arc scores.
    """
    best = np.full(len(first_step) - 1, -math.inf)
    best[CLOSED] = 0.0
    for state in range(CLOSED + 1, len(best)):
        for step in range(first_step[state], first_step[state + 1]):
            best[state] = max(
                best[state], scores[steps[step, 0]] + best[steps[step, 1]] + best[steps[step, 2]]
            )
    return best
