"""Counting the first-order optima among projective trees, region by region.

The arcs of a projective tree cut the space above the words into *regions*: one directly under each arc, and
an outer one. The region under the arc between the words a < b is bounded by a left *chain* of rightward arcs
from a, and a right chain of leftward arcs from b, which end at neighbouring words. A word can only move to a
head on the region above its arc or on the one under it. So a tree is a local optimum exactly when, in every
region:

- no word of a chain prefers an earlier word of its own chain, or any word of the other chain, to its head;
- the covering arc's dependent prefers no word of its head's chain.

The count lays the left chain an arc at a time, and then the right one. A *state* holds the words at which
the two chains stand, and the heads that each word between them may still take. Nothing else about the chains
matters to what follows, so equal states merge, also across regions. The result is a graph in which each
optimum is one way to go from the top state to the end.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.jit.sets import size_of
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import NO_HEAD
from localopt.trees.random_numbers import mix

DEAD, CLOSED = range(2)
"""The first two states stand for every dead end, and for every region whose chains have met."""

NO_ARC = 0
"""The step at which the left chain ends adds no arc. Any other arc is numbered head * (n + 1) + word."""

_BITS = 63
"""A set of words takes as many integers as it needs, with so many members in each."""

_UNSEEN = -1
_PUSHED = -2
_STEPS_PER_CALL = 200_000
_FIRST_CAPACITY = 1024

# Places in `_Table.counters`.
_N_STATES, _N_STEPS, _N_KEY_BYTES, _DEPTH, _N_BEGUN = range(5)


class Graph(NamedTuple):
    """The states that were finished, each after all those that it leads to. The top state is the last."""

    ways: np.ndarray
    """By state, the number of ways to finish it, as a float."""
    first_step: np.ndarray
    """The steps of a state lie between its entry here and the next one's."""
    steps: np.ndarray
    """A row for each: its arc, the state of the region under that arc, and the state that follows."""
    n_states: int
    """How many states were begun, which is what the budget limits."""
    is_complete: bool
    """If it is not, some ways are missing, and the counts are lower bounds."""


class _Sentence(NamedTuple):
    better: np.ndarray
    """`better[head, word]` is the set of the heads that the word prefers to this one."""
    heads: np.ndarray
    """`heads[word]` is the set of the heads that the word may have within a covered region."""
    root_allowed: np.ndarray
    left_of: np.ndarray
    """`left_of[word]` is the set of the vertices before it."""


class _Table(NamedTuple):
    ways: np.ndarray
    first_step: np.ndarray
    steps: np.ndarray
    first_key_byte: np.ndarray
    keys: np.ndarray
    hashes: np.ndarray
    buckets: np.ndarray
    under: np.ndarray
    """By arc, the first state of the region under it."""
    counters: np.ndarray


class _Path(NamedTuple):
    """The states that are under way, from the top one down. Each array has a row for each."""

    ends: np.ndarray
    """The words at which the left and the right chain stand."""
    open_heads: np.ndarray
    """For each word between them, the heads that it may still take."""
    keys: np.ndarray
    hashes: np.ndarray
    next_word: np.ndarray
    """Where the search for the state's next step goes on."""
    covering_arc: np.ndarray
    """For the first state of a region. Otherwise it is NO_ARC."""
    following: np.ndarray
    """The state that the step under way leads to, once that is known."""
    steps: np.ndarray
    n_steps: np.ndarray
    reached: np.ndarray
    """Room for one set."""


def explore(ranking: Ranking, max_states: int) -> Graph:
    """Build the graph depth first. Once the budget is spent, every new state counts as a dead end."""
    sentence, table, path = _begin(ranking)
    while table.counters[_DEPTH] >= 0:
        if not _advance(sentence, table, path, max_states, _STEPS_PER_CALL):
            table = _grown(table)
    n_states, n_steps, _, _, n_begun = table.counters.tolist()
    graph = table.ways[:n_states], table.first_step[: n_states + 1], table.steps[:n_steps]
    return Graph(*graph, min(n_begun, max_states), n_begun <= max_states)


@kernel
def _begin(ranking: Ranking) -> tuple[_Sentence, _Table, _Path]:
    """The outer region is one whose right chain stands past the last word, and can take no arc."""
    size = len(ranking.order)
    n_parts, depth = size // _BITS + 1, 2 * size + 3
    sentence = _Sentence(
        np.zeros((size, size, n_parts), np.int64),
        np.zeros((size, n_parts), np.int64),
        ranking.root_allowed,
        np.zeros((size + 1, n_parts), np.int64),
    )
    for word in range(1, size + 1):
        for vertex in range(word):
            _add(sentence.left_of[word], vertex)
    for word in range(1, size):
        _note_preferences(sentence, ranking.order[word], word)

    path = _Path(
        np.zeros((depth, 2), np.int64),
        np.zeros((depth, size, n_parts), np.int64),
        np.zeros((depth, 2 * size + 2), np.uint8),
        np.zeros(depth, np.uint64),
        np.zeros(depth, np.int64),
        np.zeros(depth, np.int64),
        np.full(depth, _UNSEEN),
        np.zeros((depth, size + 1, 3), np.int32),
        np.zeros(depth, np.int64),
        np.zeros(n_parts, np.int64),
    )
    path.ends[0, 1], path.next_word[0] = size, 1
    for word in range(1, size):
        for part in range(n_parts):
            path.open_heads[0, word, part] = sentence.heads[word, part] & sentence.left_of[word, part]
        path.open_heads[0, word, 0] |= sentence.root_allowed[word]

    table = _new_table(
        _FIRST_CAPACITY, 4 * _FIRST_CAPACITY, 32 * _FIRST_CAPACITY, np.full(size * size, _UNSEEN)
    )
    table.ways[DEAD], table.ways[CLOSED] = 0.0, 1.0
    table.counters[_N_STATES] = 2
    return sentence, table, path


@inner
def _note_preferences(sentence: _Sentence, order: np.ndarray, word: int) -> None:
    """A head that is not in the word's order is worse than all that are.

    With a single root, the root is not.
    """
    n_heads = 0
    while order[n_heads] != NO_HEAD:
        _add(sentence.heads[word], order[n_heads])
        n_heads += 1
    for part in range(sentence.heads.shape[1]):
        for head in range(len(order)):
            sentence.better[head, word, part] = sentence.heads[word, part]
        better = 0
        for place in range(n_heads):
            head = np.int64(order[place])
            sentence.better[head, word, part] = better
            if head // _BITS == part:
                better |= 1 << head % _BITS


@inner
def _add(members: np.ndarray, member: int) -> None:
    members[member // _BITS] |= 1 << member % _BITS


@inner
def _has(sets: np.ndarray, first: int, second: int, member: int) -> bool:
    return bool(sets[first, second, member // _BITS] >> member % _BITS & 1)


@kernel
def _new_table(n_states: int, n_steps: int, n_key_bytes: int, under: np.ndarray) -> _Table:
    return _Table(
        np.empty(n_states),
        np.zeros(n_states + 1, np.int64),
        np.empty((n_steps, 3), np.int32),
        np.zeros(n_states + 1, np.int64),
        np.empty(n_key_bytes, np.uint8),
        np.empty(n_states, np.uint64),
        np.zeros(2 * n_states, np.int32),
        under,
        np.zeros(5, np.int64),
    )


def _grown(old: _Table) -> _Table:
    """The same states in a table with room for at least as many again."""
    n_states, n_steps, n_key_bytes = old.counters[:3].tolist()
    capacity = len(old.ways) * (4 if 2 * n_states > len(old.ways) else 1)
    table = _new_table(
        capacity, max(len(old.steps), 4 * n_steps), max(len(old.keys), 4 * n_key_bytes), old.under
    )
    table.counters[:], table.steps[:n_steps] = old.counters, old.steps[:n_steps]
    table.keys[:n_key_bytes] = old.keys[:n_key_bytes]
    table.ways[:n_states], table.hashes[:n_states] = old.ways[:n_states], old.hashes[:n_states]
    table.first_step[: n_states + 1] = old.first_step[: n_states + 1]
    table.first_key_byte[: n_states + 1] = old.first_key_byte[: n_states + 1]
    _link_all(table)
    return table


@hot_kernel
def _link_all(table: _Table) -> None:
    for state in range(CLOSED + 1, table.counters[_N_STATES]):
        _link(table, state)


@inner
def _link(table: _Table, state: int) -> None:
    bucket = np.int64(table.hashes[state] & np.uint64(len(table.buckets) - 1))
    while table.buckets[bucket]:
        bucket = (bucket + 1) & (len(table.buckets) - 1)
    table.buckets[bucket] = state


@hot_kernel
def _advance(sentence: _Sentence, table: _Table, path: _Path, max_states: int, most_steps: int) -> bool:
    """Go on for some steps, so that Ctrl-C gets through. Returns False if the table needs more room."""
    size = len(sentence.heads)
    for _ in range(most_steps):
        depth = table.counters[_DEPTH]
        if depth < 0:
            break
        head, word = _next_step(path, depth)
        if word < 0:
            if not _has_room(table, size):
                return False
            _finish(table, path, depth)
            continue

        # What follows a step is worked out first. If that is a dead end, the arc's region is never needed.
        if path.following[depth] == _UNSEEN:
            _take_step(sentence, path, depth, head, word)
            state = _find_or_push(sentence, table, path, depth + 1, NO_ARC, max_states)
            if state == _PUSHED:
                continue
            path.following[depth] = state
        arc, under = NO_ARC, CLOSED
        if head != word and path.following[depth] != DEAD:
            arc = head * size + word
            if table.under[arc] == _UNSEEN:
                _open_region(sentence, path, depth + 1, head, word)
                state = _find_or_push(sentence, table, path, depth + 1, arc, max_states)
                if state == _PUSHED:
                    continue
                table.under[arc] = state
            under = table.under[arc]
        if path.following[depth] != DEAD and under != DEAD:
            step = path.n_steps[depth]
            path.steps[depth, step, 0], path.steps[depth, step, 1] = arc, under
            path.steps[depth, step, 2] = path.following[depth]
            path.n_steps[depth] += 1
        path.next_word[depth] += 1
        path.following[depth] = _UNSEEN
    return True


@inner
def _next_step(path: _Path, depth: int) -> tuple[int, int]:
    """The head and the word of the state's next step, or -1 for the word if it has none left.

    The left chain goes first. It may take an arc, or end, which is written as a step from its word to itself.
    Once no word can join it, the steps are the right chain's arcs.
    """
    left, right = path.ends[depth, 0], path.ends[depth, 1]
    left_has_ended = path.keys[depth, 0] > path.keys[depth, 1]
    head = right if left_has_ended else left
    for word in range(path.next_word[depth], right):
        if _has(path.open_heads, depth, word, head):
            path.next_word[depth] = word
            return head, word
    if path.next_word[depth] > right or left_has_ended:
        return head, -1
    path.next_word[depth] = right
    return left, left


@inner
def _open_region(sentence: _Sentence, path: _Path, depth: int, head: int, dependent: int) -> None:
    """Write the first state of the region under an arc."""
    left, right = min(head, dependent), max(head, dependent)
    path.ends[depth, 0], path.ends[depth, 1] = left, right
    for word in range(left + 1, right):
        is_rival = _has(sentence.better, head, dependent, word)
        for part in range(len(path.reached)):
            on_the_left = sentence.better[right, word, part] & sentence.left_of[word, part]
            on_the_right = sentence.better[left, word, part] & ~sentence.left_of[word, part]
            if is_rival:  # It cannot be on the chain of the covering arc's head.
                path.open_heads[depth, word, part] = on_the_right if head == left else on_the_left
            else:
                path.open_heads[depth, word, part] = on_the_left | on_the_right


@inner
def _take_step(sentence: _Sentence, path: _Path, depth: int, head: int, dependent: int) -> None:
    """Write the state that a step leads to."""
    left, right = path.ends[depth, 0], path.ends[depth, 1]
    left, right = (dependent, right) if head == left else (left, dependent)
    path.ends[depth + 1, 0], path.ends[depth + 1, 1] = left, right
    for part in range(len(path.reached)):
        for word in range(left + 1, right):
            before = sentence.left_of[word, part]
            if head == dependent:
                kept = ~before
            elif head > dependent:
                kept = sentence.better[head, word, part]
            else:
                kept = sentence.better[head, word, part] & before
                if not _has(sentence.better, head, dependent, word):
                    kept |= sentence.better[dependent, word, part] & ~before
            path.open_heads[depth + 1, word, part] = path.open_heads[depth, word, part] & kept


@inner
def _drop_unreachable_heads(sentence: _Sentence, path: _Path, depth: int) -> bool:
    """Keep only the heads that a chain can get to, and write the state's key.

    Returns False if the chains cannot meet.

    What is left to a word on one side is always its best few among the heads that can be reached there. So
    the numbers of those heads say all that the sets do.
    """
    left, right = path.ends[depth, 0], path.ends[depth, 1]
    for side, start, step in ((0, left, 1), (1, right, -1)):
        for part in range(len(path.reached)):
            path.reached[part] = 0
        _add(path.reached, start)
        for distance in range(1, right - left):
            word, n_heads = start + step * distance, 0
            for part in range(len(path.reached)):
                other_side = sentence.left_of[word, part] if side else ~sentence.left_of[word, part]
                path.open_heads[depth, word, part] &= path.reached[part] | other_side
                n_heads += size_of(path.open_heads[depth, word, part] & ~other_side)
            path.keys[depth, 2 * (word - left) + side] = n_heads
            if n_heads:
                _add(path.reached, word)

    can_meet, left_gets_here, left_can_go_on = False, True, False
    for place in range(1, right - left):
        can_meet |= left_gets_here and path.keys[depth, 2 * place + 1] > 0
        left_gets_here = path.keys[depth, 2 * place] > 0
        left_can_go_on |= left_gets_here
    path.keys[depth, 0], path.keys[depth, 1] = (left, right) if left_can_go_on else (right, left)
    return can_meet or left_gets_here


@inner
def _find_or_push(
    sentence: _Sentence, table: _Table, path: _Path, depth: int, covering_arc: int, max_states: int
) -> int:
    """The number of the state that was just written, or _PUSHED if it is new and has to be worked out."""
    length = 2 * (path.ends[depth, 1] - path.ends[depth, 0])
    if length == 2:
        return CLOSED
    if not _drop_unreachable_heads(sentence, path, depth):
        return DEAD
    key_hash = np.uint64(0)
    for place in range(length):
        key_hash = key_hash * np.uint64(0x1_0000_01B3) + np.uint64(path.keys[depth, place])
    key_hash = mix(key_hash)
    bucket = np.int64(key_hash & np.uint64(len(table.buckets) - 1))
    while table.buckets[bucket]:
        state = table.buckets[bucket]
        if table.hashes[state] == key_hash and _has_key(table, state, path, depth, length):
            return int(state) if table.ways[state] > 0 else DEAD
        bucket = (bucket + 1) & (len(table.buckets) - 1)

    table.counters[_N_BEGUN] += 1
    if table.counters[_N_BEGUN] > max_states:
        return DEAD
    path.hashes[depth], path.covering_arc[depth] = key_hash, covering_arc
    path.next_word[depth], path.following[depth], path.n_steps[depth] = path.ends[depth, 0] + 1, _UNSEEN, 0
    table.counters[_DEPTH] = depth
    return _PUSHED


@inner
def _has_key(table: _Table, state: int, path: _Path, depth: int, length: int) -> bool:
    start, differences = table.first_key_byte[state], 0
    if table.first_key_byte[state + 1] - start != length:
        return False
    for place in range(length):
        differences += table.keys[start + place] != path.keys[depth, place]
    return differences == 0


@inner
def _has_room(table: _Table, size: int) -> bool:
    return bool(
        table.counters[_N_STATES] < len(table.ways)
        and table.counters[_N_STEPS] + size < len(table.steps)
        and table.counters[_N_KEY_BYTES] + 2 * size < len(table.keys)
    )


@inner
def _finish(table: _Table, path: _Path, depth: int) -> None:
    """Store a state whose steps are all known, and hand its number to the state above it."""
    state, ways = table.counters[_N_STATES], 0.0
    for step in range(path.n_steps[depth]):
        ways += table.ways[path.steps[depth, step, 1]] * table.ways[path.steps[depth, step, 2]]
        for column in range(3):
            table.steps[table.counters[_N_STEPS] + step, column] = path.steps[depth, step, column]
    length = 2 * (path.ends[depth, 1] - path.ends[depth, 0])
    for place in range(length):
        table.keys[table.counters[_N_KEY_BYTES] + place] = path.keys[depth, place]
    table.counters[_N_STATES] += 1
    table.counters[_N_STEPS] += path.n_steps[depth]
    table.counters[_N_KEY_BYTES] += length
    table.ways[state], table.hashes[state] = ways, path.hashes[depth]
    table.first_step[state + 1] = table.counters[_N_STEPS]
    table.first_key_byte[state + 1] = table.counters[_N_KEY_BYTES]
    _link(table, state)

    table.counters[_DEPTH] = depth - 1
    if path.covering_arc[depth] != NO_ARC:
        table.under[path.covering_arc[depth]] = state if ways > 0 else DEAD
    elif depth > 0:
        path.following[depth - 1] = state if ways > 0 else DEAD
