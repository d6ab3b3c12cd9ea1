"""The hash table that memoizes subproblems while the local optima among projective trees are counted.

Each subproblem is to choose heads for one span of words. The same subproblem comes up many times, so its
number of solutions is computed once and stored here.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.random_numbers import mix

# Terms used in this module:
# - A *state* is a subproblem: a span of words that still need heads.
# - A state's *steps* are the choices for its next arc. They are stored with its number of solutions.
# - A state's *key* is the string of bytes, of varying length, by which it is found again. `regions.py` says
#   what those bytes stand for.

DEAD, CLOSED = range(2)
"""Two reserved indices in the table that memoizes counts of local optima for spans of words.

DEAD stands for a span whose words cannot all get heads in a local optimum, so its count is 0. CLOSED stands
for a span with no words left, so its count is 1.
"""

UNSEEN = -1
"""The index that means "not in the table yet", when a memoized result is looked up."""

_FIRST_CAPACITY = 1024
_HASH_FACTORS = np.random.RandomState(0).randint(2**32, size=512, dtype=np.uint32)
"""A fixed random multiplier for each byte position, used to hash keys. No key has as many as 512 bytes."""

# The counters are in `RegionTable.counters`. They hold the number of entries (states), the number of rows
# used in `steps`, and the number of bytes used in `keys`.
_N_STATES, _N_STEPS, _N_KEY_BYTES = range(3)
"""The indices of three counters that say how full a hash table's arrays are."""


class RegionTable(NamedTuple):
    """A hash table that memoizes partial results while projective local optima are counted.

    Each entry is for a span of words. It records the ways to give those words heads in a local optimum.
    """

    # The arrays are preallocated, so their ends are unused.

    ways: np.ndarray
    """For each span of words in the table, the number of ways to give them heads in a local optimum.

    The numbers are floats.
    """
    first_step: np.ndarray
    """Offsets into the array `steps`: table entry s owns its rows `first_step[s] : first_step[s + 1]`.

    An entry is a span of words that need heads. Each of its rows is one way to split that span in two.
    """
    steps: np.ndarray
    """The ways to split each stored span of words into two smaller spans, by adding an arc.

    Each row has three integers. The first encodes the arc, or is 0 if none is added. The second is the table
    index of the span under the arc. The third is the table index of the remaining span.
    """
    # The key of entry s is `keys[first_key_byte[s] : first_key_byte[s + 1]]`.
    first_key_byte: np.ndarray
    """Where each hash-table entry's key begins, in the byte array that holds all the keys end to end."""
    keys: np.ndarray
    hashes: np.ndarray
    buckets: np.ndarray
    """The slots of the hash table. Each holds the index of a stored entry, or 0 if the slot is empty.

    The number of slots is a power of two.
    """
    counters: np.ndarray


@kernel
def new_table() -> RegionTable:
    """Return a new hash table for memoizing partial counts of projective local optima."""
    # The table starts with two reserved entries: DEAD, which has no solution, and CLOSED, which has exactly
    # one.
    table = _with_room_for(_FIRST_CAPACITY, 4 * _FIRST_CAPACITY, 32 * _FIRST_CAPACITY)
    table.ways[DEAD], table.ways[CLOSED] = 0.0, 1.0
    table.counters[_N_STATES] = 2
    return table


@kernel
def _with_room_for(n_states: int, n_steps: int, n_key_bytes: int) -> RegionTable:
    """Allocate an empty hash table for memoizing partial counts of projective local optima.

    It has room for `n_states` entries, each for a span of words. Together the entries can hold `n_key_bytes`
    bytes of keys, and `n_steps` ways to split a span in two.
    """
    return RegionTable(
        np.empty(n_states),
        np.zeros(n_states + 1, np.int64),
        np.empty((n_steps, 3), np.int32),
        np.zeros(n_states + 1, np.int64),
        np.empty(n_key_bytes, np.uint8),
        np.empty(n_states, np.uint64),
        np.zeros(2 * n_states, np.int32),
        np.zeros(3, np.int64),
    )


def contents(table: RegionTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the packed forest of local optima that `table` has stored, as `(ways, first_step, steps)`.

    `ways[s]` is the number of derivations of node s. Its hyperedges are the rows `steps[first_step[s] :
    first_step[s + 1]]`. Each row holds an arc and two child nodes.
    """
    n_states, n_steps, _ = table.counters.tolist()
    return table.ways[:n_states], table.first_step[: n_states + 1], table.steps[:n_steps]


def grown(old: RegionTable) -> RegionTable:
    """Return a larger copy of the hash table `old`, with room for at least twice what it holds."""
    n_states, n_steps, n_key_bytes = old.counters.tolist()
    capacity = len(old.ways) * (4 if 2 * n_states > len(old.ways) else 1)
    table = _with_room_for(capacity, max(len(old.steps), 4 * n_steps), max(len(old.keys), 4 * n_key_bytes))
    table.counters[:], table.steps[:n_steps] = old.counters, old.steps[:n_steps]
    table.keys[:n_key_bytes] = old.keys[:n_key_bytes]
    table.ways[:n_states], table.hashes[:n_states] = old.ways[:n_states], old.hashes[:n_states]
    table.first_step[: n_states + 1] = old.first_step[: n_states + 1]
    table.first_key_byte[: n_states + 1] = old.first_key_byte[: n_states + 1]
    _link_all(table)
    return table


@hot_kernel
def _link_all(table: RegionTable) -> None:
    """Rebuild the buckets of a hash table from its stored entries. The buckets must start out empty."""
    for state in range(CLOSED + 1, table.counters[_N_STATES]):
        _link(table, state)


@inner
def _link(table: RegionTable, state: int) -> None:
    """Insert the stored entry with index `state` into the hash table's buckets, by linear probing."""
    bucket = np.int64(table.hashes[state] & np.uint64(len(table.buckets) - 1))
    while table.buckets[bucket]:
        bucket = (bucket + 1) & (len(table.buckets) - 1)
    table.buckets[bucket] = state


@inner
def hash_of(key: np.ndarray, length: int) -> np.uint64:
    """Return the hash of the first `length` bytes of `key`."""
    key_hash = np.uint64(0)
    for place in range(length):
        key_hash += np.uint64(_HASH_FACTORS[place]) * np.uint64(key[place])
    return mix(key_hash)


@inner
def find(table: RegionTable, key: np.ndarray, length: int, key_hash: np.uint64) -> int:
    """Look up `key[:length]` in the hash table of memoized counts, and return the index of its entry.

    `key_hash` is the hash of that key. Return the constant UNSEEN if the key is absent. Return the constant
    DEAD if the count stored for it is 0.
    """
    bucket = np.int64(key_hash & np.uint64(len(table.buckets) - 1))
    while table.buckets[bucket]:
        state = table.buckets[bucket]
        if table.hashes[state] == key_hash and _has_key(table, state, key, length):
            return int(state) if table.ways[state] > 0 else DEAD
        bucket = (bucket + 1) & (len(table.buckets) - 1)
    return UNSEEN


@inner
def _has_key(table: RegionTable, state: int, key: np.ndarray, length: int) -> bool:
    """Return whether the hash table's entry with index `state` has the key `key[:length]`."""
    start, differences = table.first_key_byte[state], 0
    if table.first_key_byte[state + 1] - start != length:
        return False
    for place in range(length):
        differences += table.keys[start + place] != key[place]
    return differences == 0


@inner
def has_room(table: RegionTable, size: int) -> bool:
    """Return whether the hash table is sure to have room for one more entry.

    `size` is the number of words in the sentence, plus 1 for the root. It limits how large an entry can be.
    """
    return bool(
        table.counters[_N_STATES] < len(table.ways)
        and table.counters[_N_STEPS] + size < len(table.steps)
        and table.counters[_N_KEY_BYTES] + 2 * size < len(table.keys)
    )


@inner
def add(
    table: RegionTable, key: np.ndarray, length: int, key_hash: np.uint64, steps: np.ndarray, n_steps: int
) -> int:
    """Add a node to the packed forest of local optima that the hash table stores, and return its index.

    The node is stored under `key[:length]`. Its hyperedges are `steps[:n_steps]`. If the node has no
    derivation, return the constant DEAD in place of its index.
    """
    # Each hyperedge is a row of an arc and two child nodes, which must be in the table already.
    state, ways = table.counters[_N_STATES], 0.0
    for step in range(n_steps):
        ways += table.ways[steps[step, 1]] * table.ways[steps[step, 2]]
        for column in range(3):
            table.steps[table.counters[_N_STEPS] + step, column] = steps[step, column]
    for place in range(length):
        table.keys[table.counters[_N_KEY_BYTES] + place] = key[place]
    table.counters[_N_STATES] += 1
    table.counters[_N_STEPS] += n_steps
    table.counters[_N_KEY_BYTES] += length
    table.ways[state], table.hashes[state] = ways, key_hash
    table.first_step[state + 1] = table.counters[_N_STEPS]
    table.first_key_byte[state + 1] = table.counters[_N_KEY_BYTES]
    _link(table, state)
    return int(state) if ways > 0 else DEAD
