"""The finished states of a projective count, each with its steps, and found again by its key.

A key is some bytes, of a length that differs from state to state. `regions.py` says what they stand for.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.random_numbers import mix

DEAD, CLOSED = range(2)
"""The first two states stand for every dead end, and for every region whose chains have met."""

UNSEEN = -1

_FIRST_CAPACITY = 1024
_HASH_FACTORS = np.random.RandomState(0).randint(2**32, size=512, dtype=np.uint32)

# Places in `RegionTable.counters`.
_N_STATES, _N_STEPS, _N_KEY_BYTES = range(3)


class RegionTable(NamedTuple):
    """`ways`, `first_step` and `steps` are as in a `Graph`, with room for more states."""

    ways: np.ndarray
    first_step: np.ndarray
    steps: np.ndarray
    first_key_byte: np.ndarray
    keys: np.ndarray
    hashes: np.ndarray
    buckets: np.ndarray
    counters: np.ndarray


@kernel
def new_table() -> RegionTable:
    """It holds only DEAD and CLOSED."""
    table = _with_room_for(_FIRST_CAPACITY, 4 * _FIRST_CAPACITY, 32 * _FIRST_CAPACITY)
    table.ways[DEAD], table.ways[CLOSED] = 0.0, 1.0
    table.counters[_N_STATES] = 2
    return table


@kernel
def _with_room_for(n_states: int, n_steps: int, n_key_bytes: int) -> RegionTable:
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
    """The filled parts of `ways`, `first_step` and `steps`."""
    n_states, n_steps, _ = table.counters.tolist()
    return table.ways[:n_states], table.first_step[: n_states + 1], table.steps[:n_steps]


def grown(old: RegionTable) -> RegionTable:
    """The same states in a table with room for at least as many again."""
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
    for state in range(CLOSED + 1, table.counters[_N_STATES]):
        _link(table, state)


@inner
def _link(table: RegionTable, state: int) -> None:
    bucket = np.int64(table.hashes[state] & np.uint64(len(table.buckets) - 1))
    while table.buckets[bucket]:
        bucket = (bucket + 1) & (len(table.buckets) - 1)
    table.buckets[bucket] = state


@inner
def hash_of(key: np.ndarray, length: int) -> np.uint64:
    key_hash = np.uint64(0)
    for place in range(length):
        key_hash += np.uint64(_HASH_FACTORS[place]) * np.uint64(key[place])
    return mix(key_hash)


@inner
def find(table: RegionTable, key: np.ndarray, length: int, key_hash: np.uint64) -> int:
    """The number of the state with this key, DEAD if there is no way to finish it, or else UNSEEN."""
    bucket = np.int64(key_hash & np.uint64(len(table.buckets) - 1))
    while table.buckets[bucket]:
        state = table.buckets[bucket]
        if table.hashes[state] == key_hash and _has_key(table, state, key, length):
            return int(state) if table.ways[state] > 0 else DEAD
        bucket = (bucket + 1) & (len(table.buckets) - 1)
    return UNSEEN


@inner
def _has_key(table: RegionTable, state: int, key: np.ndarray, length: int) -> bool:
    start, differences = table.first_key_byte[state], 0
    if table.first_key_byte[state + 1] - start != length:
        return False
    for place in range(length):
        differences += table.keys[start + place] != key[place]
    return differences == 0


@inner
def has_room(table: RegionTable, size: int) -> bool:
    """Whether any one more state of a sentence with so many vertices fits."""
    return bool(
        table.counters[_N_STATES] < len(table.ways)
        and table.counters[_N_STEPS] + size < len(table.steps)
        and table.counters[_N_KEY_BYTES] + 2 * size < len(table.keys)
    )


@inner
def add(
    table: RegionTable, key: np.ndarray, length: int, key_hash: np.uint64, steps: np.ndarray, n_steps: int
) -> int:
    """Store a state whose steps all lead to stored ones, and return what `find` will give for it."""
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
