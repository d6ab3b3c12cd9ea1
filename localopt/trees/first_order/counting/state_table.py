"""The hash table in which a count merges equal *states*, which are graphs with some cycles contracted.

A contracted cycle's *entry word* is its one word that takes a head outside it. States that differ only in the
entry word of the cycle contracted last share one *row*. That cycle is the row's *open group*. For each of its
entry words, the row holds the number of *paths*, or series of contractions, that lead to that state. Rows are
also listed by *layer*, the number of vertices that are not yet connected to the root.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.random_numbers import mix

NO_ROW = -1
_WORDS_PER_KEY_PART = 4

# Places in `StateTable.counters`.
_FIRST_FREE, _NEVER_USED, _LIVE = range(3)


class StateTable(NamedTuple):
    """A hash table of the contracted graphs that a count has reached and has yet to expand.

    Graphs share a row if they differ only in which word of the last contracted cycle takes an outside head.
    """

    keys: np.ndarray
    """Each row's contracted graph, as a 16-bit label for each word, packed into 64-bit integers.

    Words that have been contracted into one vertex have the same label.
    """
    paths: np.ndarray
    """How many series of contractions lead to each contracted graph, indexed as `paths[row, word]`.

    `word` is the word of the cycle contracted last that takes a head outside that cycle.
    """
    hashes: np.ndarray
    buckets: np.ndarray
    next_in_bucket: np.ndarray
    first_in_layer: np.ndarray
    """For each layer, the first row of a linked list of its rows, or NO_ROW.

    Layer k holds the contracted graphs in which k vertices are not yet connected to the root.
    """
    next_in_layer: np.ndarray
    """For each row, the next row in a linked list of graphs with equally many vertices left, or NO_ROW.

    For a row that has been freed, it is the next free row instead.
    """
    counters: np.ndarray


@inner
def key_length(size: int) -> int:
    """Return how many 64-bit integers hold a key with a 16-bit label for each of `size` vertices."""
    return (size + _WORDS_PER_KEY_PART - 1) // _WORDS_PER_KEY_PART


def row_bytes(size: int) -> int:
    """Return the bytes that one row of a `StateTable` for `size` vertices takes, with links and buckets."""
    return 8 * (key_length(size) + size) + 24


@kernel
def new_table(size: int, capacity: int) -> StateTable:
    """Return an empty hash table with `capacity` rows, for a sentence with `size` vertices.

    A row takes up memory only once it is used.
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
    """Store a row's hash, and put the row at the front of its bucket."""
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
    """Return the table's row with this key, adding an empty one to the list of `layer` if there is none.

    The table must have at least one free row.
    """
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
    """Remove the first row in the list of `layer` from the table, and return the row's number.

    The row's contents can still be read until the next call of `row_of`.
    """
    row = table.first_in_layer[layer]
    table.first_in_layer[layer] = table.next_in_layer[row]
    free_row(table, row)
    return row


@inner
def free_row(table: StateTable, row: int) -> None:
    """Remove a row from its hash bucket, and make it available for reuse.

    The caller must take the row out of its layer's linked list.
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
