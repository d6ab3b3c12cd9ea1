"""A baseline for speed: the recursion in Figure 1 of Tao Lei's proof, compiled with Numba.

Unlike localopt's counter, it visits every local optimum. To be a fair baseline, it allocates nothing during
the recursion, and scans only contiguous rows.
"""

import numba
import numpy as np

from localopt.trees.first_order.figure1 import break_ties


def count_by_compiled_figure1(scores: np.ndarray) -> int:
    """Count the local optima of a `[head, dependent]` matrix by the plain recursion, which visits each."""
    size = len(scores)
    graphs = np.empty((size, size, size), np.float32)
    graphs[0] = break_ties(scores).T
    return int(_count(graphs, np.empty((size, 4, size), np.int32), 0, size))


@numba.njit(_nrt=False)
def _count(graphs: np.ndarray, scratch: np.ndarray, depth: int, size: int) -> int:
    """Return the number of local optima of the contracted graph `graphs[depth]`, which has `size` vertices.

    `graphs[depth, word, head]` is an arc's score at that depth of the recursion. `scratch[depth]` holds four
    work arrays for the same depth.
    """
    graph, child = graphs[depth], graphs[min(depth + 1, len(graphs) - 1)]
    heads, marks, cycle, outside = scratch[depth, 0], scratch[depth, 1], scratch[depth, 2], scratch[depth, 3]
    for word in range(1, size):
        best, best_score = -1, np.float32(-np.inf)
        for head in range(size):
            if graph[word, head] > best_score:
                best, best_score = head, graph[word, head]
        if best < 0:
            return 0
        heads[word], marks[word] = best, 0
    length = _find_cycle(heads, marks, cycle, size)
    if length == 0:
        return 1
    merged = 0
    for vertex in range(size):
        if vertex == 0 or marks[vertex] >= 0:
            outside[merged] = vertex
            merged += 1
    # The contractions of one cycle differ only in the arcs into the new vertex, so the rest is built once.
    for word in range(1, merged):
        for head in range(merged):
            child[word, head] = graph[outside[word], outside[head]]
        from_cycle = np.float32(-np.inf)
        for place in range(length):
            from_cycle = max(from_cycle, graph[outside[word], cycle[place]])
        child[word, merged] = from_cycle
    child[merged, merged] = -np.inf
    total = 0
    for place in range(length):
        for head in range(merged):
            child[merged, head] = graph[cycle[place], outside[head]]
        total += _count(graphs, scratch, depth + 1, merged + 1)
    return total


@numba.njit(_nrt=False)
def _find_cycle(heads: np.ndarray, marks: np.ndarray, cycle: np.ndarray, size: int) -> int:
    """Find a cycle among the arcs in `heads`, and return its length, or 0 if there is none.

    The cycle's words are written to `cycle`, and get -1 in `marks`. Every word's mark must be 0 beforehand.
    """
    for start in range(1, size):
        word = start
        while word and not marks[word]:
            marks[word] = start
            word = heads[word]
        length = 0
        while word and marks[word] == start:
            marks[word], cycle[length] = -1, word
            word, length = heads[word], length + 1
        if length:
            return length
    return 0
