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

from typing import Any, NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.jit.sets import size_of
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import NO_HEAD
from localopt.trees.projective.state_table import (
    CLOSED,
    DEAD,
    UNSEEN,
    RegionTable,
    add,
    contents,
    find,
    grown,
    has_room,
    hash_of,
    new_table,
)

NO_ARC = 0
"""The step at which the left chain ends adds no arc. Any other arc is numbered head * (n + 1) + word."""

_BITS = 63
"""A set of words takes as many integers as it needs, with so many members in each."""

_LEFT, _RIGHT = range(2)

_PUSHED = -2
_STEPS_PER_CALL = 200_000

# Places in `_RegionPath.counters`.
_DEPTH, _N_BEGUN = range(2)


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


class _RankedSentence(NamedTuple):
    """The last axis of each array runs over the integers of a set."""

    better: np.ndarray
    """`better[head, word]` is the set of the heads that the word prefers to this one.

    One more row, the last, has every vertex in every set.
    """
    only: np.ndarray
    """`only[word]` is the set of just that vertex."""
    left_of: np.ndarray
    """`left_of[word]` is the set of the vertices before it."""


class _RegionPath(NamedTuple):
    """The states that are under way, from the top one down. The first arrays have a row for each."""

    ends: np.ndarray
    """The words at which the left and the right chain stand."""
    open_heads: np.ndarray
    """By side and word: the heads on that side which a word between the two may still take."""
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
    under: np.ndarray
    """By arc, the first state of the region under it, once that is known."""
    counters: np.ndarray


class _Chain(NamedTuple):
    """What narrows the heads that the words may take on one chain, as a new state is written."""

    open_heads: np.ndarray
    """By word, those that it could take until now."""
    better: np.ndarray
    """By word, those that it prefers to the vertex which has just joined the region."""
    barred: np.ndarray
    """The set of the words that cannot join this chain at all."""


_Parts = tuple[int, ...]
"""The places of a set's integers. The compiler knows a tuple's length, and so unrolls the loops over it."""


def explore(ranking: Ranking, max_states: int) -> Graph:
    """Build the graph depth first. Once the budget is spent, every new state counts as a dead end."""
    size = len(ranking.order)
    parts = tuple(range(1 if size <= _BITS else 2 if size <= 2 * _BITS else 4))
    sentence, path = _begin(ranking, len(parts))
    table = new_table()
    while path.counters[_DEPTH] >= 0:
        if not _advance(sentence, parts, table, path, max_states, _STEPS_PER_CALL):
            table = grown(table)
    n_begun = int(path.counters[_N_BEGUN])
    return Graph(*contents(table), min(n_begun, max_states), n_begun <= max_states)


@kernel
def _begin(ranking: Ranking, n_parts: int) -> tuple[_RankedSentence, _RegionPath]:
    """The outer region is one whose right chain stands past the last word, and can take no arc."""
    size = len(ranking.order)
    depth = 2 * size + 3
    sentence = _RankedSentence(
        np.full((size + 1, size, n_parts), -1),
        np.zeros((size + 1, n_parts), np.int64),
        np.zeros((size + 1, n_parts), np.int64),
    )
    for vertex in range(size):
        sentence.only[vertex, vertex // _BITS] = 1 << vertex % _BITS
        for part in range(n_parts):
            sentence.left_of[vertex + 1, part] = sentence.left_of[vertex, part] | sentence.only[vertex, part]

    path = _RegionPath(
        np.zeros((depth, 2), np.uint8),
        np.empty((depth, 2, size, n_parts), np.int64),
        np.zeros((depth, 2 * size + 2), np.uint8),
        np.zeros(depth, np.uint64),
        np.zeros(depth, np.uint8),
        np.zeros(depth, np.int64),
        np.full(depth, UNSEEN),
        np.empty((depth, size + 1, 3), np.int32),
        np.zeros(depth, np.int64),
        np.zeros(n_parts, np.int64),
        np.full(size * size, UNSEEN),
        np.zeros(2, np.int64),
    )
    path.ends[0, _RIGHT], path.next_word[0] = size, 1
    for word in range(1, size):
        for part in range(n_parts):
            heads = _note_preferences(sentence, ranking.order[word], word, part)
            path.open_heads[0, _LEFT, word, part] = heads & sentence.left_of[word, part]
            path.open_heads[0, _RIGHT, word, part] = 0
        path.open_heads[0, _LEFT, word, 0] |= ranking.root_allowed[word]
    return sentence, path


@inner
def _note_preferences(sentence: _RankedSentence, order: np.ndarray, word: int, part: int) -> int:
    """Fill in one part of a word's sets, and return that of the set of all its heads.

    A head that the word's order lacks, as it lacks a single root, is worse than all that it has.
    """
    n_heads = heads = better = 0
    while order[n_heads] != NO_HEAD:
        heads |= sentence.only[order[n_heads], part]
        n_heads += 1
    for head in range(len(order)):
        sentence.better[head, word, part] = heads
    for head in order[:n_heads]:
        sentence.better[head, word, part] = better
        better |= sentence.only[head, part]
    return heads


@inner
def _ends(path: _RegionPath, depth: int) -> tuple[Any, Any]:
    """They are stored as bytes, so the compiler knows that no index between them is negative."""
    return np.int64(path.ends[depth, _LEFT]), np.int64(path.ends[depth, _RIGHT])


@hot_kernel
def _advance(
    sentence: _RankedSentence,
    parts: _Parts,
    table: RegionTable,
    path: _RegionPath,
    max_states: int,
    most_steps: int,
) -> bool:
    """Go on for some steps, so that Ctrl-C gets through. Returns False if the table needs more room."""
    size = sentence.better.shape[1]
    for _ in range(most_steps):
        depth = path.counters[_DEPTH]
        if depth < 0:
            break
        head, word = _next_step(sentence, parts, path, depth)
        if word < 0:
            if not has_room(table, size):
                return False
            _finish(table, path, depth)
            continue

        if head != word and path.under[head * size + word] == DEAD:
            path.following[depth] = DEAD
        # What follows a step is worked out first. If that is a dead end, the arc's region is never needed.
        if path.following[depth] == UNSEEN:
            is_alive = _take_step(sentence, parts, path, depth, head, word)
            state = _find_or_push(table, path, depth + 1, NO_ARC, max_states) if is_alive else DEAD
            if state == _PUSHED:
                continue
            path.following[depth] = state
        arc, under = NO_ARC, CLOSED
        if head != word and path.following[depth] != DEAD:
            arc = head * size + word
            if path.under[arc] == UNSEEN:
                is_alive = _open_region(sentence, parts, path, depth + 1, head, word)
                state = _find_or_push(table, path, depth + 1, arc, max_states) if is_alive else DEAD
                if state == _PUSHED:
                    continue
                path.under[arc] = state
            under = path.under[arc]
        if path.following[depth] != DEAD and under != DEAD:
            step = path.n_steps[depth]
            path.steps[depth, step, 0], path.steps[depth, step, 1] = arc, under
            path.steps[depth, step, 2] = path.following[depth]
            path.n_steps[depth] += 1
        path.next_word[depth] += 1
        path.following[depth] = UNSEEN
    return True


@inner
def _next_step(sentence: _RankedSentence, parts: _Parts, path: _RegionPath, depth: int) -> tuple[int, int]:
    """The head and the word of the state's next step, or -1 for the word if it has none left.

    The left chain goes first. It may take an arc, or end, which is written as a step from its word to itself.
    Once no word can join it, the steps are the right chain's arcs.
    """
    left, right = _ends(path, depth)
    left_has_ended = path.keys[depth, 0] > path.keys[depth, 1]
    side, head = (_RIGHT, right) if left_has_ended else (_LEFT, left)
    for word in range(np.int64(path.next_word[depth]), right):
        for part in range(len(parts)):
            if path.open_heads[depth, side, word, part] & sentence.only[head, part]:
                path.next_word[depth] = word
                return head, word
    if path.next_word[depth] > right or left_has_ended:
        return head, -1
    path.next_word[depth] = right
    return left, left


@inner
def _open_region(
    sentence: _RankedSentence, parts: _Parts, path: _RegionPath, depth: int, head: int, dependent: int
) -> bool:
    """Write the first state of the region under an arc.

    The dependent's rivals cannot be on the head's chain.
    """
    left, right = min(head, dependent), max(head, dependent)
    path.ends[depth, _LEFT], path.ends[depth, _RIGHT] = left, right
    anything, nobody, rivals = sentence.better[-1], sentence.left_of[0], sentence.better[head, dependent]
    on_the_left = _Chain(anything, sentence.better[right], rivals if head == left else nobody)
    on_the_right = _Chain(anything, sentence.better[left], rivals if head == right else nobody)
    return _write_state(sentence, parts, path, depth, on_the_left, on_the_right, False)


@inner
def _take_step(
    sentence: _RankedSentence, parts: _Parts, path: _RegionPath, depth: int, head: int, dependent: int
) -> bool:
    """Write the state that a step leads to.

    The rivals of a word on the left chain cannot be on the right one.
    """
    left, right = _ends(path, depth)
    path.ends[depth + 1, _LEFT] = dependent if head == left else left
    path.ends[depth + 1, _RIGHT] = right if head == left else dependent
    anything, nobody = sentence.better[-1], sentence.left_of[0]
    if head < dependent:  # The left chain takes an arc.
        better, barred = sentence.better[dependent], sentence.better[head, dependent]
    elif head > dependent:  # The right chain does.
        better, barred = sentence.better[head], nobody
    else:  # The left chain ends.
        better, barred = anything, nobody
    on_the_left = _Chain(path.open_heads[depth, _LEFT], sentence.better[head], nobody)
    on_the_right = _Chain(path.open_heads[depth, _RIGHT], better, barred)
    return _write_state(sentence, parts, path, depth + 1, on_the_left, on_the_right, head >= dependent)


@inner
def _write_state(
    sentence: _RankedSentence,
    parts: _Parts,
    path: _RegionPath,
    depth: int,
    on_the_left: _Chain,
    on_the_right: _Chain,
    left_has_ended: bool,
) -> bool:
    """Write the heads that each chain can get to, and the key. Returns False if the chains cannot meet.

    What is left to a word on one side is always its best few among the heads that can be reached there. So
    the numbers of those heads say all that the sets do.
    """
    left, right = _ends(path, depth)
    key, heads = path.keys[depth], path.open_heads[depth, _RIGHT]
    for part in range(len(parts)):
        path.reached[part] = sentence.only[right, part]
    for distance in range(1, right - left):
        word = np.uint8(right - distance)
        key[np.uint16(2 * (word - left) + _LEFT)] = 0
        key[np.uint16(2 * (word - left) + _RIGHT)] = _reach(
            sentence, parts, path.reached, on_the_right, heads, word
        )

    can_meet, left_gets_here, left_can_go_on = False, True, False
    heads = path.open_heads[depth, _LEFT]
    for part in range(len(parts)):
        path.reached[part] = sentence.only[left, part]
    for place in range(1, right - left):
        can_meet |= left_gets_here & (key[2 * place + _RIGHT] > 0)
        if left_has_ended:
            left_gets_here = False
            break
        key[2 * place + _LEFT] = n_heads = _reach(
            sentence, parts, path.reached, on_the_left, heads, left + place
        )
        left_gets_here = n_heads > 0
        left_can_go_on |= left_gets_here
    key[0], key[1] = (left, right) if left_can_go_on else (right, left)
    return can_meet or left_gets_here


@inner
def _reach(
    sentence: _RankedSentence, parts: _Parts, reached: np.ndarray, chain: _Chain, heads: np.ndarray, word: Any
) -> int:
    """Write those of a word's heads that are reached, and return their number.

    With any, it is reached too.
    """
    n_heads = barred = 0
    for part in range(len(parts)):
        barred |= chain.barred[part] & sentence.only[word, part]
    for part in range(len(parts)):
        still_open = (chain.open_heads[word, part] & chain.better[word, part]) * (barred == 0)
        own = heads[word, part] = still_open & reached[part]
        n_heads += size_of(own)
    for part in range(len(parts)):
        reached[part] |= sentence.only[word, part] * (n_heads > 0)
    return n_heads


@inner
def _find_or_push(
    table: RegionTable, path: _RegionPath, depth: int, covering_arc: int, max_states: int
) -> int:
    """The number of the state that was just written, or _PUSHED if it is new and has to be worked out."""
    left, right = _ends(path, depth)
    length = 2 * (right - left)
    if length == 2:
        return CLOSED
    key_hash = hash_of(path.keys[depth], length)
    state = find(table, path.keys[depth], length, key_hash)
    if state != UNSEEN:
        return state

    path.counters[_N_BEGUN] += 1
    if path.counters[_N_BEGUN] > max_states:
        return DEAD
    path.hashes[depth], path.covering_arc[depth] = key_hash, covering_arc
    path.next_word[depth], path.following[depth], path.n_steps[depth] = left + 1, UNSEEN, 0
    path.counters[_DEPTH] = depth
    return _PUSHED


@inner
def _finish(table: RegionTable, path: _RegionPath, depth: int) -> None:
    """Store a state whose steps are all known, and hand its number to the state above it."""
    left, right = _ends(path, depth)
    length = 2 * (right - left)
    state = add(table, path.keys[depth], length, path.hashes[depth], path.steps[depth], path.n_steps[depth])
    path.counters[_DEPTH] = depth - 1
    if path.covering_arc[depth] != NO_ARC:
        path.under[path.covering_arc[depth]] = state
    elif depth > 0:
        path.following[depth - 1] = state
