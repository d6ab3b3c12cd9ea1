"""Counting first-order local optima exactly, by dynamic programming over graphs with contracted cycles.

Giving each word its best head may make a cycle, which every local optimum breaks at exactly one word. The
algorithm tries each such word, contracts the cycle as Chu-Liu-Edmonds does, and continues on the smaller
graph. Different choices often lead to the same graph, which is then processed only once.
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

# This is the recursion in `figure1.py`, except that equal graphs are visited only once.
#
# Terms used in this module:
# - The *entry word* of a cycle is the one word of it that takes a head outside the cycle. The cycle is
#   contracted once for each possible entry word.
# - A *state* is a subproblem: the sentence's graph with some cycles contracted.
# - A *group* is a vertex of a state: a word or a contracted cycle.
# - A group is *settled* once its chain of best heads reaches the root.
# - A *path* is a series of contractions. Each path that settles every word is one local optimum.
# - A state's *layer* is its number of unsettled groups, which every contraction lowers.
# - The *open group* is the cycle that was contracted last.
#
# The layers are processed from the highest down. So when a state is visited, the number of paths to it is
# final, and can be added to the states that follow from it.
#
# The choice of the open group's entry word (line 7 of the proof's Figure 1) is postponed: one row of the
# `StateTable` holds the paths for all its possible entry words. Entry words whose best outside heads lie in
# the same group lead to the same next cycle, so they are handled together.
#
# With a single root, every word ranks the root last. An entry word that runs out of other heads becomes the
# root's child, and its group settles. `groups[0]` then names that word, so that one pass finds the number of
# optima for every child of the root.

UNLIMITED = 2**62
"""A huge integer that means "no limit", for limits on work that must be passed as integers."""
_EACH_LABEL = np.uint64(0x0001_0001_0001_0001)
"""A multiplier that packs four copies of a 16-bit value into one 64-bit integer.

In hexadecimal, it is 0x0001_0001_0001_0001.
"""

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
    # Any other contracted cycle has as its id the word that breaks it. For the latest cycle, that word is not
    # chosen yet.
    open_label: int
    """The vertex id given to the most recently contracted cycle of a sentence's graph.

    It is n + 1 for n words, so that it differs from every word's index.
    """
    totals: np.ndarray
    """The number of optima found so far, indexed by the word that is the root's only child.

    If the root may have several children, the whole number is at index 0.
    """
    counters: np.ndarray
    parent_key: np.ndarray
    # An int16 view of `parent_key`, the graph's key in the hash table.
    parent: np.ndarray
    """The graph that the counting of local optima is now processing, as an array of each word's vertex id.

    Words that have been contracted into one vertex have the same id.
    """
    child_key: np.ndarray
    # It starts as a copy of `parent`. It is an int16 view of `child_key`, the graph's key in the hash table.
    child: np.ndarray
    """The graph being built by contracting one more cycle, as an array of each word's vertex id.

    Words that have been contracted into one vertex have the same id.
    """
    entry_paths: np.ndarray
    """Scratch space for counting local optima: a running count for each word of a cycle of heads.

    `entry_paths[word]` is the number of partly built trees in which `word` is the one to take a head outside
    the cycle.
    """
    # The special value `open_label` is listed if some word can attach only to the root.
    targets: np.ndarray
    """A buffer that lists, without repeats, the vertices to which a cycle of heads could be attached.

    Each word of the cycle proposes its best head outside the cycle. If three words propose the vertices 4, 4
    and 7, the buffer starts with `[4, 7]`.
    """
    # Only words of the most recently contracted cycle are listed.
    first_entry: np.ndarray
    """For each vertex v, the first word of a cycle that would attach to v if it left the cycle, or 0.

    Suppose that words 2 and 3 form a cycle, and that 5 is the best outside head of both. Then
    `first_entry[5]` is 3, which starts the linked list 3 -> 2.
    """
    # Each list holds those words of a cycle that would attach to the same vertex outside the cycle.
    next_entry: np.ndarray
    """Scratch space for counting local optima: the "next" pointers of linked lists of words.

    `next_entry[word]` is the next word in the same list, or 0 at the end.
    """
    walk: np.ndarray
    """Scratch space for finding a cycle: a chain of vertices, each of which is followed by its best head."""
    last_walk: np.ndarray
    """The "visited" marks for finding cycles among the words' best heads.

    The searches for a cycle are numbered, and `last_walk[v]` is the number of the last one that visited
    vertex v. A search that meets its own number has found a cycle.
    """


@kernel
def begin(ranking: Ranking, groups: np.ndarray, modulus: float) -> tuple[StateTable, CountState]:
    """Set up the counting of a sentence's local optima, and return a table of pending work and scratch data.

    `ranking` lists each word's heads, best first. `groups[word]` is the word's vertex in the starting graph,
    where a cycle may already be contracted into one vertex. Counts are taken modulo `modulus`, which may be
    inf.
    """
    # The graph that `groups` describes must have a spanning tree. `advance` then does the counting.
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
    """Count a sentence's local optima until done or a limit is reached, and return a code that says which.

    `table` holds the subproblems that are still unsolved, and `work` the running totals. Call again to
    resume.

    Returns:
        FINISHED if the number of optima is in `work.totals`.
        OVER_BUDGET if more than `max_states` subproblems have been seen in all.
        PAUSED if this call has processed `most_rows` rows of the table.
        TABLE_FULL if the table has to be enlarged.
        MAY_BE_TOO_WIDE if the table has more than `width` rows in use, so that the caller can prune it.
    """
    # A subproblem is a graph with some cycles contracted, and the largest graphs are processed first. `width`
    # is checked only on moving down to the next size of graph. The caller can then drop graphs of that size
    # at random, which turns the result into an estimate.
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
    """Take one graph out of `table`, and break its newest cycle of heads in every possible way.

    `table` holds the graphs still to be explored in counting local optima. The graph taken has `layer`
    vertices left to attach. Results that still have a cycle go back into `table`. The others are local
    optima, and are counted in `work.totals`.
    """
    # A subproblem is a graph with contracted cycles. Its size is the number of vertices not yet connected to
    # the root.
    # The number of ways to reach the graph is added to each smaller graph that results.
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
    """Load a graph from `table` into `work`, and return how many vertices its cycle could attach to.

    `row` selects the graph, in which a cycle of heads has just been contracted. Each word of the cycle
    proposes its best head outside the cycle. If three words propose the vertices 4, 4 and 7, the result is 2.
    """
    # Each word of the cycle has a best head outside it. The distinct vertices that hold those heads go into
    # `work.targets`. The words that attach to a vertex form a linked list from `work.first_entry[vertex]`.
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
    """Follow best heads from the vertex `group`, until the chain meets a cycle or is known to reach the root.

    Write the chain to `work.walk`. Return its length, and the vertex at which it stopped. `groups[word]` is
    the vertex that contains the word.
    """
    # The walk stops when it runs into itself, the most recently contracted cycle, or a word connected to the
    # root.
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
    """Contract a new cycle that passes through an already contracted one, as in Chu-Liu-Edmonds.

    For example, let C be the contracted cycle, and let an arrow point to a head. Then C -> 4 -> 5 -> C
    becomes one vertex. The smaller graph is stored in `table`, so that its local optima are counted later.
    """
    # The most recently contracted cycle absorbs the vertices `work.walk[:length]`, a chain of best heads that
    # leaves the cycle and returns to it. `first_entry` starts a linked list of the cycle's words that lead
    # into this chain. `layer` is the graph's size beforehand.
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
    """Give a contracted cycle a head, and contract the separate cycle to which that head leads.

    For example, let C be the contracted cycle, and let an arrow point to a head. In C -> 4 -> 5 -> 6 -> 5,
    words 5 and 6 become one vertex. One graph is stored in `table` for each word of C whose best head outside
    C is 4. The local optima of these graphs are counted later.
    """
    # The chain of best heads `work.walk[:length]` loops back to the vertex `end`, and that loop is the new
    # cycle. `first_entry` starts a linked list of words at which to break the previous cycle. One graph is
    # stored per word. `layer` is the graph's size beforehand.
    start = _cycle_start(work, end)
    entry_word = first_entry
    while entry_word:
        _copy_parent(work)
        _relabel_child(work, work.open_label, entry_word)
        _contract(table, work, layer - (length - start - 1), start, length, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _hang_from_root(table: StateTable, work: CountState, entry_word: int) -> None:
    """Break a cycle of heads by making one of its words the root's only child, while counting local optima.

    Several words may be tried, starting with `entry_word`. If the result is a tree, it is counted. If it has
    another cycle, it is stored in `table` to be finished later.
    """
    # The words to try are linked by `work.next_entry`.
    # The cycle is the most recently contracted one. The listed words have no possible head left but the root,
    # which may have only one child.
    while entry_word:
        _copy_parent(work)
        _relabel_child(work, work.open_label, SETTLED)
        work.child[0] = entry_word
        _settle_child(table, work, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _settle_child(table: StateTable, work: CountState, paths: float) -> None:
    """Count a graph if its best heads form a tree, and otherwise contract a cycle and save it for later.

    The graph is `work.child`, and `paths` is the number of ways in which it was reached. A tree adds `paths`
    to the running total of local optima. A contracted graph is saved in `table`.
    """
    # First, the vertices whose chains of best heads reach the root are marked SETTLED, as they need no more
    # work.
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
    """Contract the cycle `work.walk[start:stop]` of the graph `work.child` into one vertex.

    Store the new graph in the hash table `table`, and return the index of its row.
    """
    # The graph `work.child` is changed in place, and `layer` is its size afterwards. `paths` is the number of
    # ways to reach the graph.
    # Words that already have the id `work.open_label` join the new vertex too. Any vertex of the slice may be
    # the one that breaks the cycle, so the row's count for each of them rises by `paths`.
    for place in range(start, stop):
        _relabel_child(work, work.walk[place], work.open_label)
    row = row_of(table, work.child_key, layer)
    for place in range(start, stop):
        _add_paths(table, work, row, work.walk[place], paths)
    return row


@inner
def _cycle_start(work: CountState, end: int) -> int:
    """Return the index at which the cycle begins, in a chain of heads that runs into a cycle.

    The chain is the array `work.walk`, in which each vertex is followed by its head. `end` is the head of the
    chain's last vertex. It also occurs earlier in the chain, and the result is its index there.
    """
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
    """Replace every `old` by `new` in `work.child`, the array that maps each word to its vertex's id."""
    # The ids have 16 bits, and four are handled at a time in a 64-bit integer. They are below 2^15, so no
    # addition carries from one id into the next.
    old_labels, change = np.uint64(old) * _EACH_LABEL, np.uint64(old ^ new)
    for part in range(len(work.child_key)):
        differs = ((work.child_key[part] ^ old_labels) + np.uint64(0x7FFF) * _EACH_LABEL) >> np.uint64(15)
        work.child_key[part] ^= (~differs & _EACH_LABEL) * change


@inner
def _sum_paths(work: CountState, entry_word: int) -> float:
    """Return how many partly built trees break a cycle of heads at any of several words.

    The words form a linked list that starts at `entry_word`. `work` holds the links and each word's number of
    trees. The sum is taken modulo `work.modulus`.
    """
    paths = 0.0
    while entry_word:
        paths = _add(work, paths, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]
    return paths


@inner
def _add_paths(table: StateTable, work: CountState, row: int, entry_word: int, paths: float) -> None:
    """Record that `paths` more sequences of choices lead to one subproblem of counting local optima.

    A subproblem is a graph with a contracted cycle, plus the word at which to break that cycle. The graph is
    in `row` of `table`, and the word is `entry_word`.
    """
    # The sum is taken modulo `work.modulus`.
    # The counter is the number of ways to reach one subproblem. Each subproblem counts once towards the limit
    # on work.
    work.counters[STATES] += table.paths[row, entry_word] == 0
    table.paths[row, entry_word] = _add(work, table.paths[row, entry_word], paths)


@inner
def _add(work: CountState, first: float, second: float) -> float:
    """Return `first + second` modulo `work.modulus`, for two numbers below that modulus."""
    total = first + second
    return total - work.modulus if total >= work.modulus else total
