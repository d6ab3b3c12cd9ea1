"""The layered count: the recursion of Figure 1, with equal states merged.

Each group points to its entry word's best head outside the group. A state's *layer* is its number of
unsettled groups, which every contraction lowers. So once the higher layers are done, a state's number
of paths is final, and one visit passes it on to the children. A path that settles every word is an optimum.

The choice of the entry word, line 7 of Figure 1, is put off: see `state_table`. Entry words that point
to the same group meet the same next cycle, so they move to the child row together.

With a single root, the root is every word's last resort. An entry word that runs out of other heads becomes
the root's child, and its group settles. `groups[0]` then names that word, so that one count gives the optima
of every root child.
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
_EACH_LABEL = np.uint64(0x0001_0001_0001_0001)

# Why `advance` returned.
FINISHED, OVER_BUDGET, TABLE_FULL, PAUSED, MAY_BE_TOO_WIDE = range(5)

# Places in `CountState.counters`.
STATES, _WALKS, LAYER = range(3)


class CountState(NamedTuple):
    """The input, the running totals and the scratch arrays of one count."""

    order: np.ndarray
    may_top: np.ndarray
    """Whether each word may become the root's only child. All false if the root may have several."""
    modulus: float
    open_label: int
    """Marks the words of the open group in `groups`."""
    totals: np.ndarray
    """The optima found so far, by the root's child. All under 0 if the root may have several."""
    counters: np.ndarray
    parent_key: np.ndarray
    parent: np.ndarray
    """The groups of the row being expanded: a view of `parent_key`."""
    child_key: np.ndarray
    child: np.ndarray
    entry_paths: np.ndarray
    """The parent's paths, by entry word."""
    targets: np.ndarray
    """The groups that the parent's entry words point to. The open group stands for having no head left."""
    first_entry: np.ndarray
    next_entry: np.ndarray
    """With `first_entry`, links the entry words that point to each target. 0 ends a list."""
    walk: np.ndarray
    last_walk: np.ndarray
    """The number of the last walk through each group."""


@kernel
def begin(ranking: Ranking, groups: np.ndarray, modulus: float) -> tuple[StateTable, CountState]:
    """Set up the count, modulo `modulus`, of the optima below the state `groups`, which must have a tree."""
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
    """Go on with a count for up to `most_rows` rows, and say why it stopped. It can always be resumed.

    It also stops before a layer that may have more than `width` rows, for the caller to thin it. The
    thinning is not called from here, so that only an estimate has to compile it.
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
    """Copy a row out of the table, and sort its entry words by target. Returns the number of targets."""
    for part in range(len(work.parent_key)):
        work.parent_key[part] = table.keys[row, part]
    n_entries = 0
    for word in range(1, len(work.order)):  # Without a jump, since the pattern cannot be predicted.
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
    """Follow the pointers up to the root, the open group or a repeat. Returns the length and that end."""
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
    """The walk led back to the open group, and so closed a cycle with it."""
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
    """The walk ran into another cycle. That one opens, so each entry word here needs a row of its own."""
    start = _cycle_start(work, end)
    entry_word = first_entry
    while entry_word:
        _copy_parent(work)
        _relabel_child(work, work.open_label, entry_word)
        _contract(table, work, layer - (length - start - 1), start, length, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _hang_from_root(table: StateTable, work: CountState, entry_word: int) -> None:
    """Each of these entry words has only the root left, and so becomes its child."""
    while entry_word:
        _copy_parent(work)
        _relabel_child(work, work.open_label, SETTLED)
        work.child[0] = entry_word
        _settle_child(table, work, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]


@inner
def _settle_child(table: StateTable, work: CountState, paths: float) -> None:
    """Settle the groups that reach the root. Then count the paths as optima, or open the next cycle."""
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
    """Put the groups `walk[start:stop]` into the child's open group; each may give its entry word."""
    for place in range(start, stop):
        _relabel_child(work, work.walk[place], work.open_label)
    row = row_of(table, work.child_key, layer)
    for place in range(start, stop):
        _add_paths(table, work, row, work.walk[place], paths)
    return row


@inner
def _cycle_start(work: CountState, end: int) -> int:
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
    """Rename a group, four words at a time. Labels are below 2^15, so no sum carries into its neighbour."""
    old_labels, change = np.uint64(old) * _EACH_LABEL, np.uint64(old ^ new)
    for part in range(len(work.child_key)):
        differs = ((work.child_key[part] ^ old_labels) + np.uint64(0x7FFF) * _EACH_LABEL) >> np.uint64(15)
        work.child_key[part] ^= (~differs & _EACH_LABEL) * change


@inner
def _sum_paths(work: CountState, entry_word: int) -> float:
    paths = 0.0
    while entry_word:
        paths = _add(work, paths, work.entry_paths[entry_word])
        entry_word = work.next_entry[entry_word]
    return paths


@inner
def _add_paths(table: StateTable, work: CountState, row: int, entry_word: int, paths: float) -> None:
    work.counters[STATES] += table.paths[row, entry_word] == 0
    table.paths[row, entry_word] = _add(work, table.paths[row, entry_word], paths)


@inner
def _add(work: CountState, first: float, second: float) -> float:
    total = first + second
    return total - work.modulus if total >= work.modulus else total
