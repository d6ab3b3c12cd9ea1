"""The layered count of local optima: the recursion of Figure 1 of the proof, with equal states merged.

A *group* is a single word or a contracted cycle, and its *entry word* is the one word that takes a head
outside it. Each group points to the group of its entry word's best such head. A group is *settled* once these
pointers lead to the root. A *state* is a division of the words into groups, and a *path* is a series of
contractions that leads to a state. A path that settles every word is a local optimum.

A state's *layer* is its number of unsettled groups, which every contraction lowers. So once the higher layers
are done, a state's number of paths is final, and one visit passes it on to the state's children.

The choice of the entry word, line 7 of Figure 1, is postponed. The cycle contracted last is the *open group*,
and one row of the `StateTable` holds the paths for all its entry words. Entry words that point to the same
group meet the same next cycle, so they move to the child row together.

With a single root, every word ranks the root last. An entry word that runs out of other heads becomes the
root's child, and its group settles. `groups[0]` then names that word, so that one count finds the number of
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
"""A limit so large that no count reaches it, for arguments that must be integers."""
_EACH_LABEL = np.uint64(0x0001_0001_0001_0001)
"""The factor that repeats a 16-bit label in all four quarters of a 64-bit integer."""

# Why `advance` returned.
FINISHED, OVER_BUDGET, TABLE_FULL, PAUSED, MAY_BE_TOO_WIDE = range(5)

# Places in `CountState.counters`.
STATES, _WALKS, LAYER = range(3)


class CountState(NamedTuple):
    """The input, the running totals and the scratch arrays of one count of a sentence's local optima."""

    order: np.ndarray
    may_top: np.ndarray
    """Whether each word may become the root's only child. All are False if the root may have several."""
    modulus: float
    open_label: int
    """The label for the words of the cycle contracted last, in the arrays `parent` and `child`.

    Any other cycle is labelled by its word that takes an outside head. For this one, that is still undecided.
    """
    totals: np.ndarray
    """The number of optima found so far, indexed by the word that is the root's only child.

    If the root may have several children, the whole number is at index 0.
    """
    counters: np.ndarray
    parent_key: np.ndarray
    parent: np.ndarray
    """The contracted graph that is being expanded, as a label for each word. It is a view of `parent_key`.

    Words that have been contracted into one vertex have the same label.
    """
    child_key: np.ndarray
    child: np.ndarray
    """The graph being built from `parent` by a further contraction. It is a view of `child_key`."""
    entry_paths: np.ndarray
    """How many series of contractions lead to the graph being expanded, indexed by entry word.

    The entry word is the word of the cycle contracted last that takes a head outside that cycle.
    """
    targets: np.ndarray
    """The distinct vertices in which the words of the cycle contracted last have their best outside heads.

    The value `open_label` stands for words that have no head left but the root.
    """
    first_entry: np.ndarray
    """For each vertex in `targets`, the first of the words whose best outside head lies there, or 0."""
    next_entry: np.ndarray
    """For each word of the cycle contracted last, the next word whose best head is in the same vertex.

    These links form lists, which begin in `first_entry` and end with 0.
    """
    walk: np.ndarray
    """The vertices passed in the latest walk along best heads, in order."""
    last_walk: np.ndarray
    """For each vertex, the serial number of the last walk along best heads that passed through it."""


@kernel
def begin(ranking: Ranking, groups: np.ndarray, modulus: float) -> tuple[StateTable, CountState]:
    """Set up a count of the optima of the partly contracted graph `groups`, for `advance` to carry out.

    The graph must have a tree. The count is taken modulo `modulus`, which may be infinite.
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
    """Continue a count of optima for at most `most_rows` rows of its table, and return why it stopped.

    The count can always be resumed. It stops once it has seen more than `max_states` contracted graphs, or
    when the table is full. It also stops before a layer (the graphs with equally many vertices left) that may
    have more than `width` rows, so that the caller can drop some of them at random. That is not done here, so
    that only an estimate has to compile the code for it.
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
            return MAY_BE_TOO_WIDE


@inner
def _expand_row(table: StateTable, work: CountState, layer: int) -> None:
    """Remove one row of `layer` from the table, and pass its counts on to the graphs that it leads to.

    A row holds contracted graphs that differ only in which word of the last cycle takes an outside head.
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
    """Copy a row of the table into `work`, and sort the words of its last cycle by their best heads.

    Words whose best heads outside the cycle lie in the same vertex go into one linked list. Those vertices
    are written into `work.targets`, and their number is returned.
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
    """Follow best heads from the vertex `group`, and return the walk's length and the vertex where it ends.

    It ends at a vertex that is connected to the root (SETTLED), at the cycle contracted last
    (`work.open_label`), or at a vertex that it has already passed. The vertices passed are left in
    `work.walk`.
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
    """Contract a new cycle that passes through the cycle contracted last, and add the result to the table.

    The new cycle's other vertices are the first `length` of `work.walk`. `first_entry` begins the linked list
    of the old cycle's words whose best heads lead into that walk.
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
    """Contract a new cycle that is separate from the cycle contracted last, and add the results to the table.

    The new cycle is the part of `work.walk` from the vertex `end` on. A row of the table can leave undecided
    only its last cycle's entry word, the word that takes an outside head. So each possible entry word of the
    old cycle, in the linked list that `first_entry` begins, gets a row of its own.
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
    """Make each word of a linked list in turn the root's only child, and continue the count from there.

    The list begins at `entry_word`. It has the words of the cycle contracted last that have no head left but
    the root.
    """
    while entry_word:
        _copy_parent(work)
        _relabel_child(work, work.open_label, SETTLED)
        work.child[0] = entry_word
        _settle_child(table, work, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _settle_child(table: StateTable, work: CountState, paths: float) -> None:
    """Mark the vertices of the graph `work.child` whose best heads lead to the root as SETTLED, and go on.

    If every vertex is settled, the `paths` ways to reach this graph are added to the total as local optima.
    Otherwise the next cycle is contracted, and the result is added to the table.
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
    """Merge the vertices `work.walk[start:stop]` into the last cycle of `work.child`, and return its row.

    The graph is added to `layer` of the table if it is new. Each merged vertex may be the one that takes a
    head outside the cycle, so the row's count for each of them rises by `paths`.
    """
    for place in range(start, stop):
        _relabel_child(work, work.walk[place], work.open_label)
    row = row_of(table, work.child_key, layer)
    for place in range(start, stop):
        _add_paths(table, work, row, work.walk[place], paths)
    return row


@inner
def _cycle_start(work: CountState, end: int) -> int:
    """Return the index in `work.walk` of the vertex `end`, at which the walk's cycle begins."""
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
    """Replace the label `old` by `new` for every word of the contracted graph `work.child`.

    Four 16-bit labels are handled at a time. Labels are below 2^15, so no sum carries into its neighbour.
    """
    old_labels, change = np.uint64(old) * _EACH_LABEL, np.uint64(old ^ new)
    for part in range(len(work.child_key)):
        differs = ((work.child_key[part] ^ old_labels) + np.uint64(0x7FFF) * _EACH_LABEL) >> np.uint64(15)
        work.child_key[part] ^= (~differs & _EACH_LABEL) * change


@inner
def _sum_paths(work: CountState, entry_word: int) -> float:
    """Return the sum of `work.entry_paths` over the linked list of words that begins at `entry_word`."""
    paths = 0.0
    while entry_word:
        paths = _add(work, paths, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]
    return paths


@inner
def _add_paths(table: StateTable, work: CountState, row: int, entry_word: int, paths: float) -> None:
    """Add `paths` to `table.paths[row, entry_word]`, and charge the budget one state if that was 0."""
    work.counters[STATES] += table.paths[row, entry_word] == 0
    table.paths[row, entry_word] = _add(work, table.paths[row, entry_word], paths)


@inner
def _add(work: CountState, first: float, second: float) -> float:
    """Return `first + second` modulo `work.modulus`, for two numbers below that modulus."""
    total = first + second
    return total - work.modulus if total >= work.modulus else total
