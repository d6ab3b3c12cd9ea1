"""Counting the first-order local optima among projective trees, by dynamic programming.

When a projective tree is drawn with its arcs above the words, the arcs cut the drawing into regions. A word
can change its head only within the two regions that border its arc, since arcs may not cross. So local
optimality can be checked one region at a time, and the counts for separate regions multiply.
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

# The shape of a tree:
# - A *vertex* is a word or the root.
# - A *region* is the space directly under an arc. There is also one outer region.
# - Two *chains* bound the region under the arc between the words a < b from below. The left chain is a path
#   of rightward arcs from a, and the right chain is a path of leftward arcs from b. The two end at
#   neighbouring words.
#
# Without crossing an arc, a word can only move to a head on the boundary of the region above its arc or of
# the region under it. So a tree is a local optimum exactly when, in every region:
#
# - no word of a chain prefers an earlier word of its own chain, or any word of the other chain, to its head;
# - the dependent of the arc that covers the region prefers no word of its head's chain to its head.
#
# Each region can thus be filled without regard to the others, and their counts multiply.
#
# The count builds a region's left chain one arc at a time, and then its right chain:
# - A *state* is a partly built region. It holds the words that the two chains have reached, and the heads
#   that each word between them may still take. Nothing else about the chains matters to what follows, so
#   equal states merge, even if they come from different regions.
# - A *step* adds one arc to a chain, or ends the left chain. It leaves two states to finish: the region under
#   the new arc, and the rest of the present region.
# - The *top state* is the empty outer region.
#
# The result is a graph of states and steps, in which each local optimum is one way to finish the top state.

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
"""The return code that means "this subproblem is not solved yet, and has been pushed onto the stack".

It is returned in place of the index of the subproblem's memoized result.
"""
_STEPS_PER_CALL = 200_000
"""The most loop iterations that one call of compiled code runs, while it counts projective optima.

Ctrl-C is only noticed between calls, so each call must be short.
"""

_DEPTH, _N_BEGUN = range(2)
"""The indices of two counters that a depth-first search keeps in an array.

The first is the current depth. The second is the number of search nodes visited so far.
"""


class Graph(NamedTuple):
    """A packed forest (hypergraph) of a sentence's local optima among projective trees.

    Each node is a span of words that still need heads. The last node is the whole sentence. Each derivation
    of that node is one local optimum.
    """

    # The code calls the nodes *states*, the last node the *top state*, and the hyperedges *steps*. A step
    # adds at most one arc, and leads to two smaller states. States are stored bottom-up.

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
    # The number never exceeds the `max_states` that was passed to `explore`.
    n_states: int
    """The number of search nodes that were visited to build this packed forest of local optima."""
    is_complete: bool
    """Whether this packed forest is sure to hold every local optimum of the sentence.

    It is False if the search that built the forest was cut short. Counts of optima are then lower bounds.
    """


class _RankedSentence(NamedTuple):
    """Lookup tables that say which heads each word prefers, for counting projective local optima.

    The main table is `better`. If word 2 ranks its heads in the order 3, 0, 1, then `better[1, 2]` is {3, 0}:
    the heads that it prefers to head 1. Each such set is stored as a bit mask.
    """

    # Position 0 is the root. A long sentence needs several integers for one bit mask. The last axis of each
    # array indexes those integers.

    # An extra last row, `better[-1]`, holds sets with every bit on, for use as masks that exclude nothing.
    better: np.ndarray
    """`better[head, word]` is the bit set of the heads that `word` ranks above `head`."""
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

    `open_heads[depth, side, word]` is a bit set. Side 0 holds heads to the word's left, and side 1 holds
    heads to its right.
    """
    # The first two bytes are the positions of the two chains' tips, swapped if the left chain can grow no
    # further. Each word of the span then has two bytes: its numbers of possible heads on the left chain and
    # on the right chain.
    keys: np.ndarray
    """For each depth of the search for projective optima, the bytes that identify its subproblem.

    A subproblem is a span of words that need heads. Row `keys[depth]` is its key in a cache of results.
    """
    hashes: np.ndarray
    next_word: np.ndarray
    """For each depth of the search for projective local optima, the dependent of the next arc to try."""
    # The whole sentence has no covering arc, and nor has the remainder of a partly attached span.
    covering_arc: np.ndarray
    """For each depth of the search for optima, the arc under which it starts to attach words, or 0.

    For example, if a depth starts on the words under the arc 2 -> 6, it holds that arc, encoded as one
    integer. Deeper levels that go on with the rest of those words hold 0.
    """
    following: np.ndarray
    """For each depth of the search, the cache index of the result for the words outside the arc being tried.

    Say that words 2 to 6 need heads, and the arc 1 -> 4 is tried. The index is then that of the cached ways
    to attach words 5 and 6. It is -1 if they are not known yet.
    """
    steps: np.ndarray
    """The hyperedges found so far at each depth of the search that builds a packed forest of local optima.

    A hyperedge is a row of three numbers: an arc, the forest's node for the words under that arc, and its
    node for the remaining words.
    """
    n_steps: np.ndarray
    # The set includes that word itself.
    reached: np.ndarray
    """A temporary bit set of the words that could be descendants of the word at one end of a span."""
    under: np.ndarray
    """For each arc, where to find the memoized ways to attach the words between its two ends.

    `under[arc]` is an index into the table of memoized results, or -1 if the result is not known yet.
    """
    counters: np.ndarray


class _Chain(NamedTuple):
    """Three bit masks that rule out heads while a projective local optimum is built, arc by arc.

    They apply to one path of arcs, such as 2 -> 4 -> 5. A word may join the path only under a head that is in
    both `open_heads[word]` and `better[word]`. The words in `barred` may not join it at all.
    """

    # Projective optima are counted by growing such paths, one arc at a time.

    # The path runs in one direction. It starts at one end of a longer arc, and lies directly under that arc.

    # Only heads on this chain are included.
    open_heads: np.ndarray
    """For each word, the bit set of the heads that it could take before the latest arc joined the tree."""
    # A rival is a head that the word could move to without crossing an arc.
    better: np.ndarray
    """For each word, the bit set of the heads that it prefers to one given alternative head.

    Say that word 3 could move to head 5 without crossing an arc. Then `better[3]` holds the heads that it
    prefers to 5. In a local optimum, word 3 must have one of them.
    """
    barred: np.ndarray
    """The bit set of the words that may not join a path of arcs, such as 2 -> 4 -> 5, in a local optimum.

    For example, say that the tree has the arc 2 -> 7, but word 7 prefers head 4. Then 4 may not join a path
    from 2. If it did, word 7 could move to it without crossing an arc, and raise the score.
    """


_Parts = tuple[int, ...]
"""The type of the tuple (0, 1, ..., k - 1), where k is the number of integers that store one bit set.

It is passed in place of k because Numba knows a tuple's length at compile time, and can unroll loops over it.
"""


def explore(ranking: Ranking, max_states: int) -> Graph:
    """Build the packed forest of a sentence's local optima among projective trees.

    `ranking` lists each word's heads, best first. The search visits at most `max_states` nodes. If it needs
    more, the forest may lack some optima, and its `is_complete` is False.
    """
    # Any state beyond the limit is treated as having no solution.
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
    """Record which heads `word` prefers to which, and return all its possible heads as a bit set.

    `order` lists the heads, best first. For the order 3, 0, 1, `sentence.better[1, word]` becomes {3, 0}. A
    call handles only 63 positions: 0 to 62 if `part` is 0, 63 to 125 if it is 1, and so on.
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
    """Run the depth-first search for projective local optima, for at most `most_steps` more iterations.

    `path` is the search's stack, and `table` memoizes its results. The whole search visits at most
    `max_states` nodes. Return False if the table is full and must be enlarged.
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

    `path` is the search's stack, and `depth` is an index into it. There are two special results. A dependent
    of -1 means that nothing is left to try. A dependent equal to the head means "add no more rightward arcs
    here, and go on with leftward ones".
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
    """Prepare the search for projective local optima to attach the words between `head` and `dependent`.

    That span of words is written to the search's stack, `path`, at index `depth`. Return False if it is
    already clear that no local optimum has the arc from `head` to `dependent`.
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
    """Set up the subproblem that is left after adding an arc, in the search for projective local optima.

    Say that words 2 to 6 need heads, and the arc from `head` 1 to `dependent` 4 is added. The subproblem is
    then to attach words 5 and 6. It is written to the search's stack, `path`, at index `depth + 1`. Return
    False if it clearly has no solution.
    """
    # The words under the new arc are a separate subproblem, which `_open_region` sets up.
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
    """Work out which heads each word of a span may still take, in a projective local optimum.

    The span is at index `depth` of the search's stack, `path`. The heads are stored there too. Return False
    if the words clearly cannot all get heads.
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
    """Work out which heads `word` may still take in a projective local optimum, and return how many.

    The candidates are the words in the bit set `reached`. `chain` holds bit masks that rule some of them out.
    The rest are stored in `heads[word]`. If there are any, `word` itself is added to `reached`.
    """
    # Adding `word` to `reached` lets it be the head of later words.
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
    """Look up a span of words in the `table` of memoized counts of local optima, and return its index.

    The span is at index `depth` of the search's stack, `path`. A span that is not in the table is made the
    top of the stack, and the constant _PUSHED is returned. The constant DEAD means that the span's count is
    0.
    """
    # DEAD is also returned for a new span once `max_states` spans have been begun.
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
    """Pop a finished span of words off the search's stack, and memoize the ways to give its words heads.

    `path` is the stack, and `depth` is the index of its top. The result is stored in `table`.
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
