"""The hash table of subproblems that is used in counting local optima, so that each is solved only once.

Local optima are counted by contracting cycles in the sentence's graph, in every possible way. The same
smaller graph is often reached many times. This table stores it once, with the number of ways to reach it.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.random_numbers import mix

# Terms used in this module:
# - A *state* is a subproblem: the sentence's graph with some cycles contracted.
# - The *entry word* of a cycle is the one word of it that takes a head outside the cycle.
# - A *path* is a sequence of contractions that leads to a state.
# - A state's *layer* is its number of vertices that are not yet connected to the root.
#
# Layout of the table:
# - States share a row if they differ only in the entry word of the cycle that was contracted last.
# - For each possible entry word of that cycle, the row stores the number of paths to that state.
# - The rows of each layer are also kept in a linked list.

NO_ROW = -1
_WORDS_PER_KEY_PART = 4

# Places in `StateTable.counters`.
_FIRST_FREE, _NEVER_USED, _LIVE = range(3)


class StateTable(NamedTuple):
    """A hash table of the subproblems that are still to be processed while local optima are counted.

    A subproblem is the sentence's graph with some cycles contracted, as in Chu-Liu-Edmonds.
    """

    # Graphs share a row if they differ only in the word at which the latest cycle is broken.

    keys: np.ndarray
    """The key of each row of the hash table: a sentence's graph in which some cycles are contracted.

    A key has a 16-bit vertex id for each word, packed into 64-bit integers. Words that have been contracted
    into one vertex have the same id.
    """
    # The cycle is the graph's most recently contracted one.
    paths: np.ndarray
    """How many sequences of choices lead to each subproblem of counting local optima, as `[row, word]`.

    Each row of this hash table is a graph in which a cycle of heads has just been contracted. For example,
    `paths[7, 3] == 2` means that two sequences lead to graph 7 with its cycle to be broken at word 3.
    """
    hashes: np.ndarray
    buckets: np.ndarray
    next_in_bucket: np.ndarray
    # A subproblem's size is the number of its graph's vertices that are not yet connected to the root.
    first_in_layer: np.ndarray
    """The starts of linked lists that group the graphs in this hash table by size.

    `first_in_layer[k]` is the row of the first graph with k vertices left to attach to the tree. It is -1
    (NO_ROW) if there is none.
    """
    # The freed rows are linked through this array too, in a list of their own.
    next_in_layer: np.ndarray
    """For each row of this hash table of graphs, the next row whose graph has the same size.

    The value -1 (NO_ROW) means that there is no next row.
    """
    counters: np.ndarray


@inner
def key_length(size: int) -> int:
    """Return how many 64-bit integers are needed to pack `size` 16-bit values into a hash table's key."""
    return (size + _WORDS_PER_KEY_PART - 1) // _WORDS_PER_KEY_PART


def row_bytes(size: int) -> int:
    """Return the bytes per row of the hash table for counting optima. `size` is n + 1 for n words."""
    return 8 * (key_length(size) + size) + 24


@kernel
def new_table(size: int, capacity: int) -> StateTable:
    """Return an empty hash table for counting local optima, with room for `capacity` rows.

    `size` is the number of words plus 1. A row takes up memory only once it is used.
    """
    n_buckets = 1
    while n_buckets < capacity:
        n_buckets *= 2
    counters = np.zeros(3, np.int64)
    counters[_FIRST_FREE] = NO_ROW
    return StateTable(
        np.empty((capacity, key_length(size)), np.uint64),
        np.empty((capacity, size), np.float64),
        np.empty(capacity, np.uint64),
        np.full(n_buckets, NO_ROW, np.int32),
        np.empty(capacity, np.int32),
        np.full(size, NO_ROW, np.int32),
        np.empty(capacity, np.int32),
        counters,
    )


@kernel
def grown(old: StateTable, capacity: int) -> StateTable:
    """Return a copy of the table with room for `capacity` rows. The rows keep their numbers and order."""
    size = old.paths.shape[1]
    table = new_table(size, capacity)
    for layer in range(size):
        table.first_in_layer[layer] = old.first_in_layer[layer]
        row = old.first_in_layer[layer]
        while row != NO_ROW:
            _link(table, row, old.hashes[row])
            row = old.next_in_layer[row]
    for row in range(old.counters[_NEVER_USED]):
        table.next_in_layer[row] = old.next_in_layer[row]
        for part in range(old.keys.shape[1]):
            table.keys[row, part] = old.keys[row, part]
        for word in range(size):
            table.paths[row, word] = old.paths[row, word]
    for counter in range(len(old.counters)):
        table.counters[counter] = old.counters[counter]
    return table


@inner
def free_rows(table: StateTable) -> int:
    """Return how many more rows the table has room for."""
    return len(table.hashes) - table.counters[_LIVE]


@inner
def _bucket(table: StateTable, key_hash: np.uint64) -> np.uint64:
    return key_hash & np.uint64(len(table.buckets) - 1)


@inner
def _link(table: StateTable, row: int, key_hash: np.uint64) -> None:
    """Make `row` findable in the hash table, by putting it in the bucket for `key_hash`."""
    table.hashes[row] = key_hash
    table.next_in_bucket[row] = table.buckets[_bucket(table, key_hash)]
    table.buckets[_bucket(table, key_hash)] = row


@inner
def _holds(table: StateTable, row: int, key: np.ndarray) -> bool:
    difference = np.uint64(0)
    for part in range(len(key)):
        difference |= table.keys[row, part] ^ key[part]
    return bool(difference == 0)


@inner
def row_of(table: StateTable, key: np.ndarray, layer: int) -> int:
    """Return the index of the hash table's row that has `key`, adding an empty row if there is none.

    `key` encodes a graph, and `layer` is how many of its vertices are not yet connected to the root. The
    table must have room for one more row.
    """
    # A new row joins the linked list of rows with the same `layer`.
    key_hash = np.uint64(0)
    for part in range(len(key)):
        key_hash = (key_hash ^ (key_hash >> np.uint64(29)) ^ key[part]) * np.uint64(0x9E3779B97F4A7C15)
    key_hash = mix(key_hash)
    row = table.buckets[_bucket(table, key_hash)]
    while row != NO_ROW:
        if table.hashes[row] == key_hash and _holds(table, row, key):
            return row
        row = table.next_in_bucket[row]

    row = _take_free_row(table)
    for part in range(len(key)):
        table.keys[row, part] = key[part]
    _link(table, row, key_hash)
    table.next_in_layer[row] = table.first_in_layer[layer]
    table.first_in_layer[layer] = row
    return row


@inner
def _take_free_row(table: StateTable) -> int:
    table.counters[_LIVE] += 1
    row = table.counters[_FIRST_FREE]
    if row != NO_ROW:
        table.counters[_FIRST_FREE] = table.next_in_layer[row]
    else:
        row = table.counters[_NEVER_USED]
        table.counters[_NEVER_USED] += 1
    for word in range(table.paths.shape[1]):
        table.paths[row, word] = 0.0
    return row


@inner
def pop_row(table: StateTable, layer: int) -> int:
    """Remove one graph of size `layer` from the hash table, and return the index of the row that held it.

    A graph's size is its number of vertices that are not yet connected to the root. The row can still be read
    until another row is added.
    """
    # A subproblem's size is the number of its graph's vertices that are not yet connected to the root.
    row = table.first_in_layer[layer]
    table.first_in_layer[layer] = table.next_in_layer[row]
    free_row(table, row)
    return row


@inner
def free_row(table: StateTable, row: int) -> None:
    """Delete a row from the hash table, so that its space can be reused.

    This does not remove the row from the linked lists that start in `table.first_in_layer`. The caller must
    do that.
    """
    bucket = _bucket(table, table.hashes[row])
    before = table.buckets[bucket]
    if before == row:
        table.buckets[bucket] = table.next_in_bucket[row]
    else:
        while table.next_in_bucket[before] != row:
            before = table.next_in_bucket[before]
        table.next_in_bucket[before] = table.next_in_bucket[row]
    table.next_in_layer[row] = table.counters[_FIRST_FREE]
    table.counters[_FIRST_FREE] = row
    table.counters[_LIVE] -= 1
