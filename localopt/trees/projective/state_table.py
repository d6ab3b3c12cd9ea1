"""The hash table that memoizes subproblems while the local optima among projective trees are counted.

A subproblem, called a *state*, is a span of words that still need heads. Its *steps* are the choices for its
next arc. The same state is met many times, so it is stored once, with its steps and its number of solutions.
It is found again by its *key*, a string of bytes of varying length. `regions.py` says what those bytes stand
for.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.random_numbers import mix

DEAD, CLOSED = range(2)
"""The indices of two special subproblems, which come first in the memo table for counting projective optima.

DEAD stands for any subproblem that has no solution. CLOSED stands for any that has no word left to attach,
and so has exactly one solution.
"""

UNSEEN = -1
"""The code for "not solved yet", in place of a subproblem's index, while projective optima are counted."""

_FIRST_CAPACITY = 1024
_HASH_FACTORS = np.random.RandomState(0).randint(2**32, size=512, dtype=np.uint32)
"""A fixed random multiplier for each byte position, used to hash keys. No key has as many as 512 bytes."""

_N_STATES, _N_STEPS, _N_KEY_BYTES = range(3)
"""The positions of three counters in an array, which say how full the memo table for projective optima is.

They count the subproblems stored, the choices of an arc stored for them, and the bytes of their keys.
"""


class RegionTable(NamedTuple):
    """A hash table that memoizes the solved subproblems (states) while projective optima are counted.

    Its arrays are preallocated, so their ends are unused.
    """

    ways: np.ndarray
    """The partial counts of projective local optima: the number of solutions of each subproblem, as a float.

    A subproblem is a span of words that still need heads.
    """
    first_step: np.ndarray
    """Where each node's hyperedges begin, in the packed forest of local optima that this table stores.

    Node s has the hyperedges `steps[first_step[s] : first_step[s + 1]]`.
    """
    steps: np.ndarray
    """The hyperedges of a packed forest of local optima, one to a row.

    Each splits a span of words that need heads into two smaller spans, and adds at most one arc. The columns
    are the arc, the node for the words under that arc, and the node for the remaining words.
    """
    first_key_byte: np.ndarray
    """Offsets into `keys`: the key of entry s is `keys[first_key_byte[s] : first_key_byte[s + 1]]`."""
    keys: np.ndarray
    hashes: np.ndarray
    buckets: np.ndarray
    """The slots of the hash table. Each holds the index of a stored entry, or 0 if the slot is empty.

    The number of slots is a power of two.
    """
    counters: np.ndarray


@kernel
def new_table() -> RegionTable:
    """Return a new hash table for memoizing subproblems while projective optima are counted.

    It starts with two special entries: DEAD, which has no solution, and CLOSED, which has exactly one.
    """
    table = _with_room_for(_FIRST_CAPACITY, 4 * _FIRST_CAPACITY, 32 * _FIRST_CAPACITY)
    table.ways[DEAD], table.ways[CLOSED] = 0.0, 1.0
    table.counters[_N_STATES] = 2
    return table


@kernel
def _with_room_for(n_states: int, n_steps: int, n_key_bytes: int) -> RegionTable:
    """Allocate an empty memo table for counting projective optima, with room for `n_states` subproblems.

    There is also room for `n_key_bytes` bytes of hash keys, and for `n_steps` links from a subproblem to the
    smaller ones that it splits into.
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
    """Return the filled portions of the memo table's arrays, which form a packed forest of local optima.

    The arrays are `ways` (each node's number of derivations), `first_step` (the offset of each node's
    hyperedges) and `steps` (the hyperedges).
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
    """Return the index of the memoized subproblem whose key is `key[:length]`, with the hash `key_hash`.

    Return DEAD instead if the subproblem is stored but has no solution, and UNSEEN if it is not stored.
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
    """Return whether the memo table has room for one more entry of the largest possible size.

    `size` is the number of words in the sentence, plus 1 for the root.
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
    """Store a solved subproblem of counting projective optima in the memo table, and return its index.

    The result is DEAD instead if the subproblem has no solution. Its key is `key[:length]`. `steps[:n_steps]`
    lists the ways to split it into an arc and two smaller subproblems, which must be in the table already.
    """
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
