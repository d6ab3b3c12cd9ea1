"""A hash table of the states that a count of projective optima has finished.

A *state* is a piece of a tree that remains to be built, and its *steps* are the choices for its next arc. The
same state is met many times, so it is stored once, with its steps and the number of ways to finish it. It is
found again by its *key*, a string of bytes whose length differs from state to state. `regions.py` says what
those bytes stand for.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.random_numbers import mix

DEAD, CLOSED = range(2)
"""The numbers of two special states of a projective count, which every table of states begins with.

DEAD stands for any piece of a tree that cannot be finished, and CLOSED for any piece with no word left to
attach.
"""

UNSEEN = -1
"""The value that stands in for a state's number while that state has not been worked out."""

_FIRST_CAPACITY = 1024
_HASH_FACTORS = np.random.RandomState(0).randint(2**32, size=512, dtype=np.uint32)
"""A fixed random multiplier for each byte of a state's key. The longest key has fewer than 512 bytes."""

_N_STATES, _N_STEPS, _N_KEY_BYTES = range(3)
"""The indices of the numbers of stored states, steps and key bytes in `RegionTable.counters`."""


class RegionTable(NamedTuple):
    """A hash table of the finished states (subproblems) of a projective count, with room for more."""

    ways: np.ndarray
    """For each stored state of the count, the number of ways to finish it, as a float."""
    first_step: np.ndarray
    """The steps out of state s are the rows `steps[first_step[s] : first_step[s + 1]]`."""
    steps: np.ndarray
    """A row for each step out of a stored state: the arc added, the state under it, and the next state."""
    first_key_byte: np.ndarray
    """The bytes that identify state s are `keys[first_key_byte[s] : first_key_byte[s + 1]]`."""
    keys: np.ndarray
    hashes: np.ndarray
    buckets: np.ndarray
    """The slots of the hash table. Each holds a state's number, or 0 if it is empty.

    The number of slots is a power of two.
    """
    counters: np.ndarray


@kernel
def new_table() -> RegionTable:
    """Return a new hash table of states, which holds only the two special states DEAD and CLOSED."""
    table = _with_room_for(_FIRST_CAPACITY, 4 * _FIRST_CAPACITY, 32 * _FIRST_CAPACITY)
    table.ways[DEAD], table.ways[CLOSED] = 0.0, 1.0
    table.counters[_N_STATES] = 2
    return table


@kernel
def _with_room_for(n_states: int, n_steps: int, n_key_bytes: int) -> RegionTable:
    """Allocate an empty table that can hold this many states, steps and bytes of keys."""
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
    """Return the table's arrays `ways`, `first_step` and `steps`, without their unused ends."""
    n_states, n_steps, _ = table.counters.tolist()
    return table.ways[:n_states], table.first_step[: n_states + 1], table.steps[:n_steps]


def grown(old: RegionTable) -> RegionTable:
    """Return a larger copy of a table of states, with room for at least twice what it holds."""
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
    """Enter every stored state in the hash table's empty buckets, so that it can be found by its key."""
    for state in range(CLOSED + 1, table.counters[_N_STATES]):
        _link(table, state)


@inner
def _link(table: RegionTable, state: int) -> None:
    """Put a state's number in the first free bucket at or after the one that its hash points to."""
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
    """Look up the state whose key is the first `length` bytes of `key`, and return its number.

    Return DEAD instead if the state is stored but cannot be finished, and UNSEEN if it is not stored.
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
    """Return whether the key of a stored state equals the first `length` bytes of `key`."""
    start, differences = table.first_key_byte[state], 0
    if table.first_key_byte[state + 1] - start != length:
        return False
    for place in range(length):
        differences += table.keys[start + place] != key[place]
    return differences == 0


@inner
def has_room(table: RegionTable, size: int) -> bool:
    """Return whether the table can take any one more state, for a sentence of `size` - 1 words."""
    return bool(
        table.counters[_N_STATES] < len(table.ways)
        and table.counters[_N_STEPS] + size < len(table.steps)
        and table.counters[_N_KEY_BYTES] + 2 * size < len(table.keys)
    )


@inner
def add(
    table: RegionTable, key: np.ndarray, length: int, key_hash: np.uint64, steps: np.ndarray, n_steps: int
) -> int:
    """Store a state under its key, and return its number, or DEAD if there is no way to finish it.

    The first `n_steps` rows of `steps` are the steps out of the state. Each holds an arc and the two states
    that remain to be finished after it, which must both be stored already.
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
