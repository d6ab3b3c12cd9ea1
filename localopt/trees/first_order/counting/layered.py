"""Counting first-order local optima exactly, by dynamic programming over graphs with contracted cycles.

Give each word its best head. If a cycle forms, every optimum has exactly one word of the cycle, the *entry
word*, take a head outside it. So the algorithm contracts the cycle once for each entry word, and continues on
the smaller graphs. This is the recursion in `figure1.py`, except that equal graphs are visited only once.

A vertex of a contracted graph is a word or a contracted cycle, and is called a *group*. A group is *settled*
once its chain of best heads reaches the root. A contracted graph is called a *state*, and a series of
contractions is a *path*. Each path that settles every word is one local optimum.

A state's *layer* is its number of unsettled groups, which every contraction lowers. The layers are processed
from the highest down. So when a state is visited, the number of paths to it is final, and can be added to the
states that follow from it.

The choice of the entry word (line 7 of the proof's Figure 1) is postponed. The cycle contracted last is the
*open group*, and one row of the `StateTable` holds the paths for all its possible entry words. Entry words
whose best outside heads lie in the same group lead to the same next cycle, so they are handled together.

With a single root, every word ranks the root last. An entry word that runs out of other heads becomes the
root's child, and its group settles. `groups[0]` then names that word, so that one pass finds the number of
optima for every child of the root.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import hot_kernel, inner, kernel
from localopt.trees.first_order.counting.branches import SETTLED
from localopt.trees.first_order.counting.state_table import (
    NO_ROW,
    StateTable,
    free_rows,
    key_length,
    new_table,
    pop_row,
    row_of,
)
from localopt.trees.first_order.ranking import Ranking, best_outside
from localopt.trees.heads import NO_HEAD

UNLIMITED = 2**62
"""A huge integer that means "no limit", for limits on work that must be passed as integers."""
_EACH_LABEL = np.uint64(0x0001_0001_0001_0001)
"""The constant 0x0001_0001_0001_0001. Multiplying a 16-bit value by it packs four copies into 64 bits."""

# Why `advance` returned.
FINISHED, OVER_BUDGET, TABLE_FULL, PAUSED, MAY_BE_TOO_WIDE = range(5)

# Places in `CountState.counters`.
STATES, _WALKS, LAYER = range(3)


class CountState(NamedTuple):
    """The working data for counting a sentence's local optima: input, running totals and scratch arrays."""

    order: np.ndarray
    may_top: np.ndarray
    """Whether each word may become the root's only child. All are False if the root may have several."""
    modulus: float
    open_label: int
    """The id that marks the words of the most recently contracted cycle, while local optima are counted.

    Any other contracted cycle uses as its id the one word of it that takes a head outside it. For the latest
    cycle that word is not chosen yet, so its id is n + 1, which is no word's index.
    """
    totals: np.ndarray
    """The number of optima found so far, indexed by the word that is the root's only child.

    If the root may have several children, the whole number is at index 0.
    """
    counters: np.ndarray
    parent_key: np.ndarray
    parent: np.ndarray
    """The graph whose cycles are being contracted next, as an array from each word to its vertex's id.

    Words that have been contracted into one vertex have the same id. The array is an int16 view of
    `parent_key`, the graph's key in the hash table.
    """
    child_key: np.ndarray
    child: np.ndarray
    """The graph being built by contracting one more cycle, as an array from each word to its vertex's id.

    It starts as a copy of `parent`. It is an int16 view of `child_key`, the graph's key in the hash table.
    """
    entry_paths: np.ndarray
    """How many different sequences of cycle contractions lead to the graph that is being processed.

    `entry_paths[word]` is that number if `word` is the word of the most recently contracted cycle that takes
    a head outside the cycle.
    """
    targets: np.ndarray
    """The distinct vertices to which the words of the most recently contracted cycle would attach.

    Each word would attach to its best head outside the cycle, and a vertex is a word or another contracted
    cycle. The special value `open_label` is listed if some word can attach only to the root.
    """
    first_entry: np.ndarray
    """The starts of linked lists that group the words of the latest contracted cycle by where they attach.

    `first_entry[vertex]` is the first word whose best head outside the cycle is in `vertex`, or 0 if there is
    none. The list continues in `next_entry`.
    """
    next_entry: np.ndarray
    """The links of lists that group the words of the latest contracted cycle by where they attach.

    Words are in the same list if their best heads outside the cycle are in the same vertex.
    `next_entry[word]` is the next word of the list, or 0 at its end. The lists start in `first_entry`.
    """
    walk: np.ndarray
    """The vertices visited, in order, by the latest search for a cycle, which goes from word to best head."""
    last_walk: np.ndarray
    """For each vertex, the serial number of the latest search for a cycle that visited it.

    A search goes from word to best head, and has found a cycle when it meets its own number.
    """


@kernel
def begin(ranking: Ranking, groups: np.ndarray, modulus: float) -> tuple[StateTable, CountState]:
    """Create the hash table and working data for counting local optima. `advance` then does the counting.

    Counting starts from a graph in which some cycles may be contracted: `groups` maps each word to its
    vertex. That graph must have a spanning tree. The optima are counted modulo `modulus`, which may be
    infinite.
    """
    size = len(groups)
    parent_key = np.zeros(key_length(size), np.uint64)
    child_key = np.zeros(key_length(size), np.uint64)
    work = CountState(
        ranking.order,
        np.empty(size, np.bool_),
        modulus,
        size,
        np.zeros(size),
        np.zeros(3, np.int64),
        parent_key,
        parent_key.view(np.int16),
        child_key,
        child_key.view(np.int16),
        np.zeros(size),
        np.zeros(size, np.int64),
        np.zeros(size + 1, np.int64),
        np.zeros(size, np.int64),
        np.zeros(size, np.int64),
        np.zeros(size, np.int64),
    )
    for word in range(size):
        work.child[word] = groups[word]
        work.may_top[word] = ranking.single_root and ranking.root_allowed[word]
    work.counters[LAYER] = size
    table = new_table(size, 4 * size)
    _settle_child(table, work, 1.0)
    return table, work


@hot_kernel
def advance(table: StateTable, work: CountState, max_states: int, most_rows: int, width: int) -> int:
    """Continue counting local optima, and return a code for why the counting stopped. It can be resumed.

    `table` holds the subproblems still to be processed, which are graphs with some cycles contracted. The
    largest graphs are processed first.

    Returns:
        FINISHED if the result is in `work.totals`.
        OVER_BUDGET if more than `max_states` graphs have been seen.
        PAUSED if this call has processed `most_rows` rows of the table.
        TABLE_FULL if the table has to be enlarged.
        MAY_BE_TOO_WIDE if the graphs of the next size may fill more than `width` rows. The caller can then
        drop some at random, which turns the result into an estimate.
    """
    while True:
        layer = work.counters[LAYER]
        while layer < len(work.order) and table.first_in_layer[layer] != NO_ROW:
            if work.counters[STATES] > max_states:
                return OVER_BUDGET
            if not most_rows:
                return PAUSED
            if free_rows(table) < len(work.order):  # A row has at most one child per entry word.
                return TABLE_FULL
            _expand_row(table, work, layer)
            most_rows -= 1
        if work.counters[STATES] > max_states:
            return OVER_BUDGET
        if layer == 1:
            return FINISHED
        work.counters[LAYER] = layer - 1
        if len(table.hashes) - free_rows(table) > width:
            # The caller drops the rows, so that only an estimate has to compile the code for that.
            return MAY_BE_TOO_WIDE


@inner
def _expand_row(table: StateTable, work: CountState, layer: int) -> None:
    """Do one step of counting optima: take a graph from the table, and contract its next cycle in every way.

    The graph is one with `layer` vertices not yet connected to the root. Its count, the number of ways to
    reach it, is added to each smaller graph that results, or to `work.totals` if a whole tree results.
    """
    n_targets = _load_parent(table, work, pop_row(table, layer))
    settled_paths = 0.0
    for place in range(n_targets):
        target = work.targets[place]
        first_entry = work.first_entry[target]
        work.first_entry[target] = 0
        if target == work.open_label:
            _hang_from_root(table, work, first_entry)
            continue
        length, end = _walk_from(work, work.parent, target)
        if end == SETTLED:
            settled_paths = _add(work, settled_paths, _sum_paths(work, first_entry))
        elif end == work.open_label:
            _extend_open_group(table, work, layer, first_entry, length)
        else:
            _close_open_group(table, work, layer, first_entry, length, end)
    if settled_paths > 0:
        _copy_parent(work)
        _relabel_child(work, work.open_label, SETTLED)
        _settle_child(table, work, settled_paths)


@inner
def _load_parent(table: StateTable, work: CountState, row: int) -> int:
    """Load a contracted graph from `row` of the table into `work`, and find where its last cycle attaches.

    Each word of the most recently contracted cycle has a best head outside the cycle. The distinct vertices
    that hold those heads are written into `work.targets`, and their number is returned. The words that attach
    to each vertex are put in a linked list, which starts at `work.first_entry[vertex]`.
    """
    for part in range(len(work.parent_key)):
        work.parent_key[part] = table.keys[row, part]
    n_entries = 0
    for word in range(1, len(work.order)):  # No `if` here, since a CPU could not predict its outcome.
        work.walk[n_entries] = word
        n_entries += table.paths[row, word] > 0
    n_targets = 0
    for place in range(n_entries):
        entry_word = work.walk[place]
        head = best_outside(work.order, work.parent, entry_word)
        if head == NO_HEAD and (work.parent[0] or not work.may_top[entry_word]):
            continue
        target = work.open_label if head == NO_HEAD else int(work.parent[head])
        work.entry_paths[entry_word] = table.paths[row, entry_word]
        work.targets[n_targets] = target
        n_targets += work.first_entry[target] == 0
        work.next_entry[entry_word] = work.first_entry[target]
        work.first_entry[target] = entry_word
    return n_targets


@inner
def _walk_from(work: CountState, groups: np.ndarray, group: int) -> tuple[int, int]:
    """Follow the chain of best heads from the vertex `group`, and return its length and where it ends.

    A vertex is a word or a contracted cycle, and `groups` maps each word to its vertex. The chain ends at a
    vertex connected to the root (SETTLED), at the most recently contracted cycle (`work.open_label`), or
    where it meets itself. The vertices visited are left in `work.walk`.
    """
    work.counters[_WALKS] += 1
    length = 0
    while group != SETTLED and group != work.open_label and work.last_walk[group] != work.counters[_WALKS]:
        work.last_walk[group] = work.counters[_WALKS]
        work.walk[length] = group
        length += 1
        group = int(groups[best_outside(work.order, groups, group)])
    return length, group


@inner
def _extend_open_group(
    table: StateTable, work: CountState, layer: int, first_entry: int, length: int
) -> None:
    """Contract a new cycle that runs through the previously contracted cycle, and store the graph in `table`.

    The new cycle consists of the old one and the vertices `work.walk[:length]`. `first_entry` starts a linked
    list of the old cycle's words whose best outside head is in `work.walk[0]`. `layer` is the number of
    vertices not yet connected to the root, before this contraction.
    """
    _copy_parent(work)
    row = _contract(table, work, layer - length, 0, length, _sum_paths(work, first_entry))
    entry_word = first_entry
    while entry_word:
        _add_paths(table, work, row, entry_word, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _close_open_group(
    table: StateTable, work: CountState, layer: int, first_entry: int, length: int, end: int
) -> None:
    """Contract a new cycle that avoids the previously contracted cycle, and store the graphs in `table`.

    The new cycle is the part of `work.walk[:length]` from the vertex `end` on. One graph is stored for each
    choice of the old cycle's word that takes a head outside it. Those words form a linked list that starts at
    `first_entry`. `layer` is the number of vertices not yet connected to the root, before this contraction.
    """
    start = _cycle_start(work, end)
    entry_word = first_entry
    while entry_word:
        _copy_parent(work)
        _relabel_child(work, work.open_label, entry_word)
        _contract(table, work, layer - (length - start - 1), start, length, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _hang_from_root(table: StateTable, work: CountState, entry_word: int) -> None:
    """Attach the most recently contracted cycle to the root, as its only child, and go on counting optima.

    This is done once for each word of the cycle that has no possible head left but the root. Those words form
    a linked list that starts at `entry_word`.
    """
    while entry_word:
        _copy_parent(work)
        _relabel_child(work, work.open_label, SETTLED)
        work.child[0] = entry_word
        _settle_child(table, work, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _settle_child(table: StateTable, work: CountState, paths: float) -> None:
    """Contract the next cycle of best heads in the graph `work.child`, and store the result in `table`.

    First, the vertices whose chains of best heads reach the root are marked SETTLED, as they need no more
    work. `paths` is the number of ways to reach this graph. If no cycle is left, each of those ways is a
    local optimum, and `paths` is added to `work.totals` instead.
    """
    layer = first_left = 0
    first_walk = work.counters[_WALKS] + 1
    for word in range(1, len(work.order)):
        if work.child[word] == word and work.last_walk[word] < first_walk:
            length, end = _walk_from(work, work.child, word)
            if end == SETTLED:
                for place in range(length):
                    _relabel_child(work, work.walk[place], SETTLED)
        if work.child[word] == word:
            layer += 1
            first_left = first_left or word
    if layer == 0:
        work.totals[work.child[0]] = _add(work, work.totals[work.child[0]], paths)
        return
    length, end = _walk_from(work, work.child, first_left)
    start = _cycle_start(work, end)
    _contract(table, work, layer - (length - start - 1), start, length, paths)


@inner
def _contract(table: StateTable, work: CountState, layer: int, start: int, stop: int, paths: float) -> int:
    """Contract the vertices `work.walk[start:stop]` of the graph `work.child`, and return its row in `table`.

    They become one vertex, together with any words already marked as the latest cycle (`work.open_label`).
    Any vertex of the slice may be the one that takes a head outside the cycle. So the row's count for each
    such vertex rises by `paths`, the number of ways to reach the graph. `layer` is the number of vertices in
    the result that are not yet connected to the root.
    """
    for place in range(start, stop):
        _relabel_child(work, work.walk[place], work.open_label)
    row = row_of(table, work.child_key, layer)
    for place in range(start, stop):
        _add_paths(table, work, row, work.walk[place], paths)
    return row


@inner
def _cycle_start(work: CountState, end: int) -> int:
    """Return the index of the vertex `end` in `work.walk`, a chain of heads whose cycle begins at `end`."""
    start = 0
    while work.walk[start] != end:
        start += 1
    return start


@inner
def _copy_parent(work: CountState) -> None:
    for part in range(len(work.parent_key)):
        work.child_key[part] = work.parent_key[part]


@inner
def _relabel_child(work: CountState, old: int, new: int) -> None:
    """Replace every `old` by `new` in `work.child`, the array that maps each word to its vertex's id.

    The ids have 16 bits, and four are handled at a time in a 64-bit integer. They are below 2^15, so no
    addition carries from one id into the next.
    """
    old_labels, change = np.uint64(old) * _EACH_LABEL, np.uint64(old ^ new)
    for part in range(len(work.child_key)):
        differs = ((work.child_key[part] ^ old_labels) + np.uint64(0x7FFF) * _EACH_LABEL) >> np.uint64(15)
        work.child_key[part] ^= (~differs & _EACH_LABEL) * change


@inner
def _sum_paths(work: CountState, entry_word: int) -> float:
    """Return the sum of `work.entry_paths[word]` over a linked list of words, modulo `work.modulus`.

    The list starts at `entry_word`, and continues through `work.next_entry`.
    """
    paths = 0.0
    while entry_word:
        paths = _add(work, paths, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]
    return paths


@inner
def _add_paths(table: StateTable, work: CountState, row: int, entry_word: int, paths: float) -> None:
    """Add `paths` to `table.paths[row, entry_word]`, the number of ways to reach one contracted graph.

    If that number was 0, the graph is new, and counts towards the limit on graphs visited (`max_states`).
    """
    work.counters[STATES] += table.paths[row, entry_word] == 0
    table.paths[row, entry_word] = _add(work, table.paths[row, entry_word], paths)


@inner
def _add(work: CountState, first: float, second: float) -> float:
    """Return `first + second` modulo `work.modulus`, for two numbers below that modulus."""
    total = first + second
    return total - work.modulus if total >= work.modulus else total
