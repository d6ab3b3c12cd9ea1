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
"""The indices of the two sides of a span of words, in arrays that have one entry for each side."""

# `_find_or_push` returns this when it has pushed the subproblem on the stack, to be solved first.
_PUSHED = -2
"""The code for "not solved yet" that is returned on looking up a subproblem of counting projective optima."""
_STEPS_PER_CALL = 200_000
"""How many iterations of counting projective optima run in one compiled call, so that Ctrl-C gets through."""

_DEPTH, _N_BEGUN = range(2)
"""The positions of two counters in an array, for the depth-first search that counts projective optima.

One counter is the current depth of the search. The other is the number of subproblems begun so far.
"""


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
    """Where each node's hyperedges begin, in this packed forest of a sentence's local optima.

    Node s has the hyperedges `steps[first_step[s] : first_step[s + 1]]`.
    """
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
    """The spans of words that the depth-first search for projective local optima is working on.

    Each depth of the search has a row (left, right). The words strictly between the two still need heads.
    """
    # A chain of arcs grows into the span from each end, and `side` says which chain the word would join.
    open_heads: np.ndarray
    """The heads that each word may still take, at each depth of the search for projective local optima.

    `open_heads[depth, side, word]` is a bit set. It holds heads to the word's left if `side` is _LEFT, and
    heads to its right if `side` is _RIGHT.
    """
    # The first two bytes are the positions of the two chains' tips, swapped if the left chain can grow no
    # further. Each word of the span then has two bytes: its numbers of possible heads on the left chain and
    # on the right chain.
    keys: np.ndarray
    """The memoization keys of the subproblems that the search for projective local optima is working on.

    Each key is a row of bytes. It encodes a span of words, and the heads that those words may still take.
    """
    hashes: np.ndarray
    next_word: np.ndarray
    """For each depth of the search for projective local optima, the next word to try giving a head."""
    # The whole sentence has no covering arc, and nor has the remainder of a partly attached span.
    covering_arc: np.ndarray
    """For each depth of the search for projective local optima, the arc under which words are being attached.

    The entry is set only at the depth where work under that arc begins, and is NO_ARC at other depths.
    """
    following: np.ndarray
    """For each depth of the search for projective local optima, what remains to do after the current arc.

    What remains is a subproblem: a span of words that still need heads. The entry is its index in the table
    of solved subproblems, or UNSEEN if it is not solved yet.
    """
    steps: np.ndarray
    """The hyperedges found so far at each depth of the search that builds a packed forest of local optima.

    A hyperedge is a row of three numbers: an arc, the forest's node for the words under that arc, and its
    node for the remaining words.
    """
    n_steps: np.ndarray
    reached: np.ndarray
    """Scratch space for counting projective optima: a bit set of one word's possible descendants."""
    under: np.ndarray
    """A cache for counting projective optima, so that the words under each arc are dealt with only once.

    Attaching the words between an arc's two ends is a subproblem. `under[arc]` is its index in the table of
    solved subproblems, or UNSEEN if it is not solved yet.
    """
    counters: np.ndarray


class _Chain(NamedTuple):
    """The constraints on how a path of arcs, such as 2 -> 4 -> 5, may continue in a local optimum.

    Projective optima are counted by growing such paths, one arc at a time.
    """

    # The path runs in one direction. It starts at one end of a longer arc, and lies directly under that arc.

    # Only heads on this chain are included.
    open_heads: np.ndarray
    """For each word, the bit set of its candidate heads, while a projective local optimum is being built.

    The sets may still include heads that the newest arc of the tree rules out.
    """
    # A rival is a head that the word could move to without crossing an arc.
    better: np.ndarray
    """For each word, the bit set of the heads that are good enough for it in a projective local optimum.

    These are the heads that the word prefers to one particular rival head. With any other head, the word
    would move to the rival.
    """
    barred: np.ndarray
    """The bit set of the words that may not join a growing path of arcs, such as 2 -> 4 -> 5.

    If one of them joined, another word would move to it, so the tree would not be a local optimum.
    """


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
    """Set up the depth-first search that counts the local optima among projective trees.

    Return the words' rankings of their heads as bit sets, and the stack with which the search starts.
    `n_parts` is the number of integers that one bit set takes.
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
    """Return the span of words that the depth-first search for projective optima is working on at `depth`.

    The span is a pair of positions (left, right). The words strictly between the two still need heads.
    """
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
    """Continue counting the local optima among projective trees, for at most `most_steps` iterations.

    The count is a depth-first search. `path` holds its unsolved subproblems, and `table` memoizes the solved
    ones. At most `max_states` subproblems are begun in all. Return False if the table is full, and must be
    enlarged before the next call.
    """
    # The limit on iterations lets Ctrl-C through.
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

    `path` holds the search's progress at each `depth`. The dependent is -1 if nothing is left to try. A
    result with head == dependent means "add no more rightward arcs, and go on with leftward ones".
    """
    # Arcs are added from the span's left end first, and then from its right end.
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
    """Set up a subproblem of counting projective optima: attaching the words between `head` and `dependent`.

    `path` is the stack of unsolved subproblems, and the new one is written at index `depth`. Return False if
    it is already clear that no local optimum has the arc from `head` to `dependent`.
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
    """Try the arc from `head` to `dependent`, as one step of the depth-first search for projective optima.

    `path` is the stack of unsolved subproblems, each a span of words that need heads. The arc shortens the
    span at index `depth`, and the rest of that span is written at `depth + 1`. Return False if the rest
    clearly leads to no local optimum.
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
    """Prepare a subproblem of counting projective optima: work out which heads a span's words may still take.

    `path` is the stack of unsolved subproblems. The span is its entry number `depth`, and the result is
    written there too. Return False if the words clearly cannot all be attached.
    """
    # The span's memoization key is written as well. `on_the_left` and `on_the_right` constrain the arcs built
    # from the span's two ends. `left_has_ended` forbids more arcs from the left.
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
    """Work out which heads `word` may take in a partly built projective local optimum, and return how many.

    A head must be in the bit set `reached`, and meet the constraints in `chain`. The heads are written to
    `heads[word]`. If there are any, `word` is added to `reached`, so that it can be the head of later words.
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
    """Look up a subproblem of counting projective optima in the memo `table`, or schedule it if it is new.

    The subproblem is entry number `depth` of the stack `path`. Return its index in the table, or _PUSHED if
    it is new. Return DEAD if it has no solution, or if the limit of `max_states` subproblems is used up.
    """
    # A subproblem is a span of unattached words. `covering_arc` is the arc that encloses exactly that span,
    # or NO_ARC.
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
    """Store a solved subproblem of counting projective optima in the memo `table`, so that it can be reused.

    The subproblem is entry number `depth` of the stack `path`, and is removed from that stack.
    """
    # Its index in the table is recorded in `path`, for the larger subproblem that is waiting for the result.
    left, right = _ends(path, depth)
    length = 2 * (right - left)
    state = add(table, path.keys[depth], length, path.hashes[depth], path.steps[depth], path.n_steps[depth])
    path.counters[_DEPTH] = depth - 1
    if path.covering_arc[depth] != NO_ARC:
        path.under[path.covering_arc[depth]] = state
    elif depth > 0:
        path.following[depth - 1] = state
