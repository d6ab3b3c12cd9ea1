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
"""The value that means "no arc" where an arc is encoded as one integer.

In a sentence of n words, a real arc is encoded as head * (n + 1) + dependent, which is never 0.
"""

_BITS = 63
"""The number of bits that are used in each int64 of a bit set of words.

A sentence with more positions than this needs several integers for each set.
"""

# A region's left chain is a path of rightward arcs from its left end. Its right chain is a path of leftward
# arcs from its right end.
_LEFT, _RIGHT = range(2)
"""The array indices for the left and the right end of a span of words, or for arcs built from that end."""

_PUSHED = -2
"""The value that a lookup returns in place of a subproblem's index if the subproblem is not yet solved.

It tells the depth-first search that the subproblem has been pushed on the stack, and must be solved first.
"""
_STEPS_PER_CALL = 200_000
"""The compiled search returns to Python after this many iterations, so that Ctrl-C gets through."""

_DEPTH, _N_BEGUN = range(2)
"""Indices into the counters of a depth-first search: the stack's depth, and the subproblems seen so far."""


class Graph(NamedTuple):
    """A packed forest (hypergraph) of all the local optima of a sentence among projective trees.

    Its nodes are called *states*. Each is a subproblem: a span of words that still need heads. Its hyperedges
    are called *steps*. Each adds at most one arc, and leads to two smaller states. States are stored
    bottom-up. The last one, the *top state*, is the whole sentence, and each of its derivations is one local
    optimum.
    """

    ways: np.ndarray
    """The number of derivations of each node (state) in the packed forest of local optima, as a float."""
    first_step: np.ndarray
    """Row offsets: node s of the forest has the hyperedges `steps[first_step[s] : first_step[s + 1]]`."""
    steps: np.ndarray
    """The hyperedges (steps) of the packed forest of local optima, one to a row.

    The three columns are the arc that the hyperedge adds, the node for the words under that arc, and the node
    for the remaining words.
    """
    n_states: int
    """How many subproblems the search visited in building this packed forest of local optima.

    The number never exceeds the search's limit on work.
    """
    is_complete: bool
    """Whether the graph holds every local optimum.

    It is False if building the graph hit the limit on work. Numbers read from it are then lower bounds.
    """


class _RankedSentence(NamedTuple):
    """Each word's ranking of its candidate heads, stored as bit sets of positions (0 is the root).

    A long sentence needs several integers for one bit set. The last axis of each array indexes those
    integers.
    """

    better: np.ndarray
    """`better[head, word]` is the bit set of the heads that the word prefers to `head`.

    An extra last row, `better[-1]`, holds sets with every bit on, for use as masks that exclude nothing.
    """
    only: np.ndarray
    """`only[word]` is the bit set that holds just that word, or just the root for index 0."""
    left_of: np.ndarray
    """`left_of[word]` is the bit set of all positions before the word, including the root."""


class _RegionPath(NamedTuple):
    """The stack of the depth-first search that counts the local optima among projective trees.

    Each entry of the stack is a subproblem: a span of words that still need heads.
    """

    # The span lies under an arc, and shrinks as a chain of arcs grows inward from each end of that arc. Every
    # array but `reached`, `under` and `counters` has one row per stack entry.

    ends: np.ndarray
    """The span of each subproblem on the search stack, as (left, right). The words in between need heads."""
    open_heads: np.ndarray
    """`open_heads[depth, side, word]` is the bit set of the heads that an unattached word may still take.

    `depth` picks a subproblem on the search stack, which is a span of unattached words. A chain of arcs grows
    into the span from each end, and `side` (_LEFT or _RIGHT) says which chain the word would join.
    """
    # The first two bytes are the positions of the two chains' tips, swapped if the left chain can grow no
    # further. Each word of the span then has two bytes: its numbers of possible heads on the left chain and
    # on the right chain.
    keys: np.ndarray
    """The memoization key of each subproblem on the search stack, as a row of bytes.

    A key encodes a span of unattached words, and the heads that each of those words may still take.
    """
    hashes: np.ndarray
    next_word: np.ndarray
    """For each subproblem on the search stack, the next word to try as the dependent of a new arc."""
    covering_arc: np.ndarray
    """For each span of unattached words on the search stack, the arc whose ends enclose exactly that span.

    The entry is NO_ARC if the span is the whole sentence, or is what remains of a partly attached span.
    """
    following: np.ndarray
    """For each span of words on the search stack, the subproblem that remains once its next arc is added.

    The value is an index into the memo table of solved subproblems, or UNSEEN if it is not solved yet.
    """
    steps: np.ndarray
    """For each span of words on the search stack, its hyperedges found so far in the forest of optima.

    A hyperedge is a row of three numbers: an arc, the node for the words under that arc, and the node for the
    remaining words.
    """
    n_steps: np.ndarray
    reached: np.ndarray
    """Scratch space for one bit set: the words that a path of arcs can reach from one end of a span."""
    under: np.ndarray
    """For each arc, the index of the subproblem of attaching all the words between the arc's two ends.

    The index refers to the table of solved subproblems. It is UNSEEN until this subproblem is solved.
    """
    counters: np.ndarray


class _Chain(NamedTuple):
    """The constraints on which words may extend a chain of arcs, and with which heads, in a local optimum.

    A chain is a path of arcs in one direction, such as 2 -> 4 -> 5, that starts at one end of a longer arc
    and runs directly under it.
    """

    open_heads: np.ndarray
    """For each word, the bit set of its candidate heads on a growing path of arcs, such as 2 -> 4 -> 5.

    The sets date from before the path's newest arc was added, so they may still have to be narrowed.
    """
    better: np.ndarray
    """For each word, the bit set of the heads that it prefers to one particular rival head.

    The rival is a head that the word could move to without crossing an arc. So in a local optimum, the word
    must have a head from this set.
    """
    barred: np.ndarray
    """The bit set of the words that may not extend a path of arcs, since no local optimum would result."""


_Parts = tuple[int, ...]
"""The type of the tuple (0, 1, ..., k - 1), where k is the number of integers that store one bit set.

It is passed in place of k because Numba knows a tuple's length at compile time, and can unroll loops over it.
"""


def explore(ranking: Ranking, max_states: int) -> Graph:
    """Build the packed forest of a sentence's local optima among projective trees, by a memoized search.

    `ranking` lists each word's heads, best first. At most `max_states` subproblems are explored, and any
    further one is treated as having no solution. The forest then holds only some of the optima, and its
    `is_complete` is False.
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
    """Set up the depth-first search that counts projective optima.

    Return each word's ranking of its heads as bit sets of `n_parts` integers each, and a search stack whose
    only entry is the whole sentence.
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
    # The whole sentence is treated like the region under an arc. Its left chain starts at the root. Its right
    # chain starts past the last word, and can take no arc.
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
    """Record, for every head h, the bit set of the heads that `word` prefers to h, in `sentence.better`.

    `order` lists the word's possible heads, best first. Return the bit set of all these heads. A bit set may
    take several integers, and this call computes only the integer at index `part`.
    """
    # Any head that `order` does not list ranks below all the listed ones.
    n_heads = heads = better = 0
    while order[n_heads] != NO_HEAD:
        heads |= sentence.only[order[n_heads], part]
        n_heads += 1
    # A head that `order` lacks, such as the root when it may have only one child, keeps this default.
    for head in range(len(order)):
        sentence.better[head, word, part] = heads
    for head in order[:n_heads]:
        sentence.better[head, word, part] = better
        better |= sentence.only[head, part]
    return heads


@inner
def _ends(path: _RegionPath, depth: int) -> tuple[Any, Any]:
    """Return the two positions around the unattached words of the subproblem at `depth` of the stack."""
    # The ends are stored as unsigned bytes, so the compiler knows that no index between them is negative.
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
    """Continue the depth-first search that counts projective optima, for at most `most_steps` iterations.

    `path` is the stack of unsolved subproblems, and `table` memoizes the solved ones. At most `max_states`
    subproblems are begun in all. Return False if the table is full, and must be enlarged before the search
    can go on. The limit on iterations lets Ctrl-C through.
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
    """Return the next arc to try, as (head, dependent), in the depth-first search for projective optima.

    The arc is for the span of unattached words at `depth` of the stack `path`. Arcs are added from the span's
    left end first, and then from its right end. A result with head == dependent means "switch to the right
    end". The dependent is -1 if nothing is left to try.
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
    """Set up the subproblem of attaching all the words under the arc from `head` to `dependent`.

    The subproblem is written at `depth` of the search stack `path`. Return False if it is already clear that
    no local optimum contains the arc.
    """
    left, right = min(head, dependent), max(head, dependent)
    path.ends[depth, _LEFT], path.ends[depth, _RIGHT] = left, right
    # A word that the dependent prefers to `head` is barred from the chain that starts at `head`, since the
    # dependent could move to that word.
    anything, nobody, rivals = sentence.better[-1], sentence.left_of[0], sentence.better[head, dependent]
    on_the_left = _Chain(anything, sentence.better[right], rivals if head == left else nobody)
    on_the_right = _Chain(anything, sentence.better[left], rivals if head == right else nobody)
    return _write_state(sentence, parts, path, depth, on_the_left, on_the_right, False)


@inner
def _take_step(
    sentence: _RankedSentence, parts: _Parts, path: _RegionPath, depth: int, head: int, dependent: int
) -> bool:
    """Add the arc from `head` to `dependent` in the search for projective optima, and set up what remains.

    The arc shrinks the span of unattached words at `depth` of the stack `path`. The remaining span is written
    at `depth + 1`. Return False if that span clearly leads to no local optimum.
    """
    # If `head` equals `dependent`, no arc is added, and the left chain ends.
    left, right = _ends(path, depth)
    path.ends[depth + 1, _LEFT] = dependent if head == left else left
    path.ends[depth + 1, _RIGHT] = right if head == left else dependent
    anything, nobody = sentence.better[-1], sentence.left_of[0]
    if head < dependent:  # The left chain takes an arc.
        # A word that the dependent prefers to `head` is barred from the right chain, since the dependent
        # could move to that word.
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
    """Work out which heads each word of a span may still take, in the search for projective local optima.

    The span is at `depth` of the stack `path`, where the result and its memoization key are written.
    `on_the_left` and `on_the_right` constrain the arcs built from the span's two ends. `left_has_ended`
    forbids more arcs from the left. Return False if the words clearly cannot all be attached.
    """
    # The span has no solution unless its two chains of arcs can meet at adjacent words.
    left, right = _ends(path, depth)
    # The key holds only the number of heads that each word has on each chain. That is enough, because those
    # heads are always the word's best few among the words that the chain can reach.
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
    """Find the heads through which `word` can join a growing path of arcs, and return how many there are.

    `reached` is the bit set of the words that the path can reach, and `chain` holds further constraints on
    heads. The heads found are written to `heads[word]`. If there are any, `word` is added to `reached`.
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
    """Look up the subproblem at `depth` of the search stack in the memo `table`, and return its index there.

    A subproblem is a span of unattached words, and `covering_arc` is the arc that encloses exactly that span,
    or NO_ARC. A new subproblem is scheduled to be solved next, and the code _PUSHED is returned. The code
    DEAD means that there is no solution, or that the work limit `max_states` is used up.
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
    """Pop the solved subproblem at `depth` off the search stack `path`, and store it in the memo `table`.

    Its index in the table is recorded in `path`, for the larger subproblem that is waiting for the result.
    """
    left, right = _ends(path, depth)
    length = 2 * (right - left)
    state = add(table, path.keys[depth], length, path.hashes[depth], path.steps[depth], path.n_steps[depth])
    path.counters[_DEPTH] = depth - 1
    if path.covering_arc[depth] != NO_ARC:
        path.under[path.covering_arc[depth]] = state
    elif depth > 0:
        path.following[depth - 1] = state
