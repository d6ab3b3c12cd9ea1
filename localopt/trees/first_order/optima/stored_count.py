"""Counting local optima while keeping every subproblem's count, so that optima can be drawn uniformly.

The count is recursive: each subproblem is the sentence's graph with some cycles contracted. Choosing among
subproblems in proportion to their stored counts makes every optimum equally likely.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.first_order.counting.branches import has_tree
from localopt.trees.first_order.optima.descent import (
    DEAD_END,
    TREE,
    Descent,
    copy_into,
    merge,
    next_cycle,
    restart,
)
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.random_numbers import mix, uniform

# In this module, a subproblem is also called a *state*.

# The first two states stand for every dead end and for every finished tree.
_DEAD, _LEAF = range(2)
TOO_MANY = -1


class StoredCount(NamedTuple):
    """The memo table of a recursive count of local optima, kept so that optima can be sampled uniformly.

    Each entry is for one subproblem: the sentence's graph with some cycles contracted.
    """

    optima: np.ndarray
    """The counts in the memo table: `optima[i]` is the number of local optima of subproblem i.

    A subproblem is the sentence's graph with some cycles contracted.
    """
    first_child: np.ndarray
    # A subproblem is a graph with a cycle. It has one child for each word at which the cycle can be broken.
    children: np.ndarray
    """The ids of the subproblems that each subproblem splits into, when local optima are counted recursively.

    All the lists of ids are concatenated. The list for subproblem i starts at index `first_child[i]`.
    """
    top: np.int64
    """The index at which the array `optima` holds the whole sentence's number of local optima.

    It is -1 if the count took too much work and was abandoned.
    """


@kernel
def store_count(ranking: Ranking, descent: Descent, max_states: int, dead_ends: bool) -> StoredCount:
    """Count the local optima that extend the partial tree `descent`, and return the recursion's memo table.

    If the table needs more than `max_states` entries, the count is abandoned and the result has `top == -1`.
    Pass `dead_ends=True` if forbidden arcs could make a partial tree impossible to finish. `descent` is
    overwritten.
    """
    size, capacity = len(descent.groups), max_states + 2
    keys, optima = np.empty((capacity, size), np.int16), np.empty(capacity)
    first_child, children = np.empty(capacity, np.int64), np.empty(4 * capacity + size, np.int32)
    buckets = np.zeros(2 * capacity, np.int32)
    path, cycles = np.empty(size, np.int64), np.empty((size, size), np.int64)
    lengths, places = np.empty(size, np.int64), np.empty(size, np.int64)
    optima[_DEAD], optima[_LEAF] = 0.0, 1.0
    n_states, n_children, depth = 2, 0, -1
    while True:
        length = next_cycle(ranking, descent)
        state = _LEAF if length == TREE else _DEAD
        if length not in (TREE, DEAD_END):
            bucket = _bucket_of(keys, buckets, descent.groups)
            state = int(buckets[bucket])
            # Without this test, forbidden arcs could fill the budget with states that lead nowhere.
            if state == _DEAD and (not dead_ends or has_tree(ranking, descent.groups)):
                if n_states == capacity or n_children + length > len(children):
                    return StoredCount(optima, first_child, children, np.int64(TOO_MANY))
                depth += 1
                buckets[bucket] = path[depth] = n_states
                copy_into(keys[n_states], descent.groups)
                copy_into(cycles[depth], descent.cycle)
                optima[n_states], first_child[n_states] = 0.0, n_children
                lengths[depth], places[depth] = length, 0
                n_states, n_children, state = n_states + 1, n_children + length, -1
        while state >= 0:  # Hand a finished state's count to its parent, which may be finished by that.
            if depth < 0:
                return StoredCount(optima, first_child, children, np.int64(state))
            parent = path[depth]
            children[first_child[parent] + places[depth]] = state
            optima[parent] += optima[state]
            places[depth] += 1
            state = parent if places[depth] == lengths[depth] else -1
            depth -= state >= 0
        copy_into(descent.groups, keys[path[depth]])
        copy_into(descent.cycle, cycles[depth])
        merge(descent, lengths[depth], descent.cycle[places[depth]])


@inner
def _bucket_of(keys: np.ndarray, buckets: np.ndarray, groups: np.ndarray) -> int:
    """Look up the array `groups` in a hash table, and return the index of its bucket.

    If the array is not in the table, return the index of the empty bucket where it should go.
    """
    # A bucket holds the index of a row of `keys`, or 0 if it is empty. Collisions use linear probing.
    key_hash = np.uint64(0)
    for group in groups:
        key_hash = key_hash * np.uint64(0x1_0000_01B3) + np.uint64(group)
    bucket = int(np.int64(mix(key_hash) % np.uint64(len(buckets))))
    while buckets[bucket]:
        differences = 0
        for word in range(len(groups)):
            differences += keys[buckets[bucket], word] != groups[word]
        if not differences:
            break
        bucket = (bucket + 1) % len(buckets)
    return bucket


@kernel
def draw_from_count(
    ranking: Ranking,
    stored: StoredCount,
    start: Descent,
    descent: Descent,
    stream: np.ndarray,
    trees: np.ndarray,
) -> None:
    """Fill each row of `trees` with a uniformly random local optimum, using the precomputed counts `stored`.

    Each optimum is a completion of the unfinished tree `start`, and `descent` is scratch space. `stream` is
    the random generator's state. If it is an empty array, the optima are listed in a fixed order instead.
    """
    # Each cycle is broken at a word that is sampled in proportion to the number of optima that it leads to.
    for index in range(len(trees)):
        restart(descent, start)
        state, number = int(stored.top), float(index)
        length = next_cycle(ranking, descent)
        while length != TREE:
            if len(stream):
                number = uniform(stream) * stored.optima[state]
            first, chosen = stored.first_child[state], 0
            for place in range(length):
                optima = stored.optima[stored.children[first + place]]
                chosen = place if optima > 0 else chosen  # Rounding must not lead into a dead end.
                if number < optima:
                    break
                number -= optima
            state = int(stored.children[first + chosen])
            merge(descent, length, descent.cycle[chosen])
            length = next_cycle(ranking, descent)
        copy_into(trees[index], descent.heads)
