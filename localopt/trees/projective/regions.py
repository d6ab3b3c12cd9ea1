"""Counting the first-order local optima among projective trees, by dynamic programming over regions.

Draw a projective tree with its arcs above the words. The arcs cut that space into *regions*: one directly
under each arc, and an outer one. The region under the arc between the words a < b is bounded from below by
two *chains*. The left chain is a path of rightward arcs from a, the right chain is a path of leftward arcs
from b, and the two end at neighbouring words. Without crossing an arc, a word can only move to a head on the
boundary of the region above its arc or of the region under it. So a tree is a local optimum exactly when, in
every region:

- no word of a chain prefers an earlier word of its own chain, or any word of the other chain, to its head;
- the dependent of the arc that covers the region prefers no word of its head's chain to its head.

Each region can thus be filled without regard to the others, and their counts multiply.

The count builds a region's left chain one arc at a time, and then its right chain. A *state* is a partly
built region. It holds the words that the two chains have reached, and the heads that each word between them
may still take. Nothing else about the chains matters to what follows, so equal states merge, even if they
come from different regions. A *step* adds one arc to a chain, or ends the left chain. It leaves two states to
finish: the region under the new arc, and the rest of the present region.

The result is a graph of states and steps, in which each local optimum is one way to finish the *top state*,
the empty outer region. A *vertex* is a word or the root.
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
"""The arc number that means "no arc". A real arc has the number head * (n + 1) + word, for n words.

The step that ends a region's left chain has this number, since it adds no arc.
"""

_BITS = 63
"""The number of members that one int64 holds, in a set of words that is stored as the bits of integers.

A longer sentence uses several integers for each set.
"""

_LEFT, _RIGHT = range(2)
"""The indices of the two chains of arcs that bound a region, one from each end of the arc above it."""

_PUSHED = -2
"""The result of looking up a state that is new, and has been pushed on the stack to be worked out first."""
_STEPS_PER_CALL = 200_000
"""The compiled search returns to Python after this many iterations, so that Ctrl-C gets through."""

_DEPTH, _N_BEGUN = range(2)
"""The indices in `_RegionPath.counters` of the stack's current depth and of the number of states begun."""


class Graph(NamedTuple):
    """All local optima of a sentence among projective trees, packed into a graph of shared subproblems.

    A *state* is a piece of a tree that remains to be built. Each *step* out of it adds at most one arc, and
    leaves two smaller states to finish. Every state is stored after all those that it leads to. The last one,
    the *top state*, stands for the whole sentence, and each way to finish it is one local optimum.
    """

    ways: np.ndarray
    """For each state (a piece of a tree still to be built), the number of ways to finish it, as a float."""
    first_step: np.ndarray
    """The steps out of state s are the rows `steps[first_step[s] : first_step[s + 1]]`."""
    steps: np.ndarray
    """A row for each step from one state of the graph to smaller ones.

    The three columns are the arc that the step adds, the state for the words under that arc, and the state
    for the words that remain.
    """
    n_states: int
    """The number of states (subproblems) that the count began to work on, which the budget limits."""
    is_complete: bool
    """Whether the graph holds every local optimum. If the budget ran out, its counts are lower bounds."""


class _RankedSentence(NamedTuple):
    """Each word's preferences among its heads, as bit sets of vertices (the words and the root).

    The last axis of each array runs over the integers that together hold one set.
    """

    better: np.ndarray
    """`better[head, word]` is the bit set of the heads that the word prefers to `head`.

    In the extra last row, `better[-1]`, every set holds all words and the root.
    """
    only: np.ndarray
    """`only[word]` is the bit set that holds just that word, or just the root for index 0."""
    left_of: np.ndarray
    """`left_of[word]` is the bit set of all positions before the word, including the root."""


class _RegionPath(NamedTuple):
    """The stack of the depth-first search that counts projective optima.

    Each entry is a *state*: the region under some arc, partly filled by a chain of arcs from its left end and
    another from its right end. Every array but `reached`, `under` and `counters` has a row for each depth of
    the stack.
    """

    ends: np.ndarray
    """For each state on the stack, the last words of its left and its right chain of arcs.

    The words between these two have no head yet.
    """
    open_heads: np.ndarray
    """`open_heads[depth, side, word]` is the bit set of the heads that an unattached word may still take.

    `depth` picks a state on the stack, and `side` says whether the word would join that state's left or right
    chain of arcs.
    """
    keys: np.ndarray
    """For each state on the stack, the bytes that identify it in the table of finished states.

    The first two are the last words of its two chains of arcs, swapped if the left chain can grow no further.
    Each word between them then has two bytes: the numbers of heads that it may still take on the left chain
    and on the right one.
    """
    hashes: np.ndarray
    next_word: np.ndarray
    """For each state on the stack, the next word to try as the dependent of a new arc."""
    covering_arc: np.ndarray
    """For each state on the stack, the arc whose inside it starts to fill.

    The entry is NO_ARC for the whole sentence, and for a state that continues what another has started.
    """
    following: np.ndarray
    """For each state on the stack, the number of the state that remains after the step being tried.

    The entry is UNSEEN until that state has been worked out.
    """
    steps: np.ndarray
    """For each state on the stack, the steps found so far: (arc added, state under it, next state)."""
    n_steps: np.ndarray
    reached: np.ndarray
    """Scratch space for one bit set: the words to which a chain of arcs can be extended."""
    under: np.ndarray
    """For each arc, the number of the state that stands for all the words under it.

    The entry is UNSEEN until that state has been worked out.
    """
    counters: np.ndarray


class _Chain(NamedTuple):
    """The limits on which words may join a chain, and with which heads, in a new state of the count.

    A chain is a path of arcs in one direction, which fills the region under a longer arc from one end.
    """

    open_heads: np.ndarray
    """For each word, the bit set of the heads that it could take on this chain before the latest arc."""
    better: np.ndarray
    """For each word, the bit set of the heads that it prefers to a newly placed word that it could move to.

    In a local optimum, a word that joins this chain must take one of these heads.
    """
    barred: np.ndarray
    """The bit set of the words that may not join this chain of arcs at all."""


_Parts = tuple[int, ...]
"""The type of the tuple (0, 1, ...) that indexes the integers which together hold one bit set.

The compiler knows a tuple's length, and so unrolls the loops over it.
"""


def explore(ranking: Ranking, max_states: int) -> Graph:
    """Build the graph that encodes a sentence's local optima among projective trees, depth first.

    After `max_states` states (subproblems) have been begun, every new one counts as a dead end. The graph
    then holds only some of the optima, and says that it is incomplete.
    """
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
    """Return the words' preferences as bit sets, and a search stack that holds only the whole sentence.

    Each set takes `n_parts` integers. The whole sentence is treated like the region under an arc: its left
    chain of arcs starts at the root, and its right chain starts past the last word and can take no arc.
    """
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
    """Record which heads a word prefers to which, and return the bit set of all its heads.

    `order` lists the word's heads, best first. A bit set may take several integers, and this call handles
    only the one with index `part`. A head that `order` lacks, such as the root when it may have only one
    child, ranks below all the heads that it lists.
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
    """Return the last words of the left and the right chain of arcs, for the state at a depth of the stack.

    They are stored as unsigned bytes, so the compiler knows that no index between them is negative.
    """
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
    """Continue the depth-first count of projective optima for at most `most_steps` iterations.

    `path` is the stack of unfinished states (subproblems), and `table` receives the finished ones. Return
    False if the table must grow before the count can go on. The limit on iterations lets Ctrl-C through.
    """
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
        # The state that follows a step is worked out first. If it is a dead end, the region under the
        # step's arc is never needed.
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
    """Return the head and the dependent of the next arc to try, for the state at a depth of the stack.

    The dependent is -1 if nothing is left to try. A state fills the region under an arc with a chain of arcs
    from each end. The left chain goes first: it may take an arc, or it may end, which is returned as an arc
    from its last word to itself. Once no word can join the left chain, the arcs are those of the right chain.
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
    """Write the state in which no word under the arc from `head` to `dependent` is attached yet.

    The state goes on the stack at `depth`. Return False if it is already clear that no local optimum can
    finish it. A word that the dependent prefers to `head` is barred from the chain of arcs that starts at
    `head`, since the dependent could move to it.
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
    """Add the arc from `head` to `dependent` to the state at `depth`, and write the result at `depth` + 1.

    A state fills the region under an arc with a chain of arcs from each end. If `head` equals `dependent`,
    the left chain ends instead of taking an arc. Return False if it is already clear that no local optimum
    can finish the new state.

    A word that a new member of the left chain prefers to its own head is barred from the right chain, since
    that member could move to it.
    """
    left, right = _ends(path, depth)
    path.ends[depth + 1, _LEFT] = dependent if head == left else left
    path.ends[depth + 1, _RIGHT] = right if head == left else dependent
    anything, nobody = sentence.better[-1], sentence.left_of[0]
    if head < dependent:  # The left chain takes an arc.
        better, barred = sentence.better[dependent], sentence.better[head, dependent]
    elif head > dependent:  # The right chain takes an arc.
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
    """Work out which heads each unattached word may still take in a new state, and write the state's key.

    The state is the one at `depth` of the stack. It fills the region under an arc with a chain of arcs from
    each end, and a word may take only heads to which a chain can be extended. Return False if the two chains
    cannot reach neighbouring words, which they must do to fill the region.

    The key identifies the state, and holds only the number of heads that each word has on each chain. That is
    enough, because those heads are always the word's best few among the ones that the chain can reach.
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
    """Find the heads by which a word can join a chain of arcs, and return how many there are.

    A head must be within the limits in `chain`, and in `reached`, the bit set of the words to which the chain
    can be extended. The heads are written to `heads[word]`. If there is any, the word is added to `reached`.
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
    """Look up the state that was just written at `depth` of the stack, and return its number.

    If the state is new, push it so that it is worked out next, and return _PUSHED. If it is new but the
    budget of `max_states` is spent, return DEAD. `covering_arc` is the arc whose inside the state starts to
    fill, or NO_ARC.
    """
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
    """Move a fully explored state from the stack to the table, and record its number where it is awaited.

    That is under the arc whose inside the state starts to fill, or else with the previous state on the stack.
    """
    left, right = _ends(path, depth)
    length = 2 * (right - left)
    state = add(table, path.keys[depth], length, path.hashes[depth], path.steps[depth], path.n_steps[depth])
    path.counters[_DEPTH] = depth - 1
    if path.covering_arc[depth] != NO_ARC:
        path.under[path.covering_arc[depth]] = state
    elif depth > 0:
        path.following[depth - 1] = state
