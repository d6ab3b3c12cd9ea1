"""Finding the highest-scoring tree, by Chu-Liu-Edmonds in Tarjan's O(n^2) form and in exact arithmetic."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.exact_sums import ExactArcs, exceeds, split_scores
from localopt.trees.first_order.climb import climb_all
from localopt.trees.first_order.ranking import Ranking
from localopt.trees.heads import fill_best_heads, forms_a_tree

_NO_ARC = 0


class _Groups(NamedTuple):
    """The working arrays of Chu-Liu-Edmonds, in which a *group* is a word or a contracted cycle.

    Groups 1 to n are the words, and each contracted cycle takes the next number.
    """

    # For a contracted cycle, the score is that of the best arc from h, minus that of the arc it would
    # replace.
    gain: np.ndarray
    """The arc scores during Chu-Liu-Edmonds: `gain[g, h]` is the score of attaching g to the head h.

    g is a word or a contracted cycle. Each score is stored exactly, as an array of integer digits.
    """
    entered: np.ndarray
    """The dependent of each arc into a contracted cycle, during Chu-Liu-Edmonds, as `[cycle, head]`.

    For example, `entered[9, 4] == 2` means that attaching cycle 9 to head 4 gives word 2 that head. A single
    word counts as a cycle of its own. The entry is 0 if no such arc is allowed.
    """
    group_of: np.ndarray
    """For each word, the id of the largest contracted cycle that contains it, during Chu-Liu-Edmonds.

    A word that is in no contracted cycle has its own index as its id.
    """
    merged_into: np.ndarray
    """`merged_into[v]` is the id of the new vertex that replaced v when Chu-Liu-Edmonds contracted a cycle.

    It is 0 if v has not been part of a contracted cycle.
    """
    chosen: np.ndarray
    """For each word or contracted cycle, the vertex chosen as its head, or -1 if there is none yet."""


def best_optimum(arcs: ExactArcs, ranking: Ranking) -> np.ndarray:
    """Return a highest-scoring tree that is also a local optimum, or an empty array if no tree is allowed."""
    # Not every best tree is a local optimum, since a climb moves a word to an equally good head with a lower
    # index.
    tree = maximum_tree(arcs, ranking.single_root)
    if len(tree):
        climb_all(ranking, False, tree[None])
    return tree


@kernel
def best_tree_without_ties(arcs: np.ndarray, single_root: bool) -> np.ndarray:
    """Return the highest-scoring tree for `arcs`, a float64 `[head, dependent]` matrix of scores.

    Return an empty array if no tree is allowed. Also return one if a word's head in the best tree ties with a
    head of lower index. Hill climbing prefers the lower index, so that tree might not be a local optimum.
    """
    tree = np.empty(len(arcs), np.int64)
    has_ties = fill_best_heads(arcs, tree)
    if not has_ties and forms_a_tree(tree, single_root):  # For a trained parser, this is the common case.
        return tree
    tree = maximum_tree(split_scores(arcs), single_root)
    for word in range(1, len(tree)):
        for head in range(tree[word]):
            if arcs[head, word] == arcs[tree[word], word]:
                return np.empty(0, np.int64)
    return tree


@kernel
def maximum_tree(arcs: ExactArcs, single_root: bool) -> np.ndarray:
    """Return the heads of a highest-scoring tree, or an empty array if the allowed arcs hold no tree."""
    size, _, n_digits = arcs.digits.shape
    groups = _Groups(
        np.empty((2 * size + 1, size, n_digits), np.int64),
        np.zeros((2 * size, size), np.int16),
        np.arange(size),
        np.zeros(2 * size, np.int64),
        np.full(2 * size, -1),
    )
    for word in range(1, size):
        for head in range(size):
            groups.entered[word, head] = word if arcs.allowed[word, head] else _NO_ARC
            for place in range(n_digits):
                groups.gain[word, head, place] = arcs.digits[word, head, place]
    n_groups, group = size, 1
    while group < n_groups:
        groups.chosen[group] = _best_head(groups, group, single_root)
        if groups.chosen[group] < 0:
            return np.empty(0, np.int64)
        end = groups.group_of[groups.chosen[group]]
        while end != group and groups.chosen[end] >= 0:
            end = groups.group_of[groups.chosen[end]]
        if end == group:
            _contract(groups, group, n_groups)
            n_groups += 1
        group += 1
    heads = _uncontract(groups.entered, groups.merged_into, groups.chosen, n_groups)
    root_children = 0
    for head in heads:
        root_children += head == 0
    return np.empty(0, np.int64) if single_root and root_children > 1 else heads


@inner
def _best_head(groups: _Groups, group: int, single_root: bool) -> int:
    """Choose the best head for `group`, a word or a contracted cycle, as a step of Chu-Liu-Edmonds.

    Return the head, or -1 if no head outside `group` is allowed. With `single_root`, the root is chosen only
    as a last resort, so that it gets as few children as possible.
    """
    best = -1
    for head in range(1, len(groups.group_of)):
        is_open = groups.group_of[head] != group and groups.entered[group, head] != _NO_ARC
        if is_open and (best < 0 or exceeds(groups.gain, group, head, group, best)):
            best = head
    if groups.entered[group, 0] == _NO_ARC:
        return best
    return best if best > 0 and (single_root or exceeds(groups.gain, group, best, group, 0)) else 0


@inner
def _contract(groups: _Groups, member: int, merged: int) -> None:
    """Contract the cycle that passes through `member` into a new vertex with the number `merged`.

    As usual in Chu-Liu-Edmonds, the score of an arc into the cycle is reduced by the score of the cycle's arc
    that it would replace.
    """
    gain, spare = groups.gain, len(groups.gain) - 1
    while groups.merged_into[member] != merged:
        groups.merged_into[member] = merged
        for head in range(len(groups.group_of)):
            if groups.entered[member, head] == _NO_ARC:
                continue
            for place in range(gain.shape[2]):
                gain[spare, 0, place] = gain[member, head, place] - gain[member, groups.chosen[member], place]
            if groups.entered[merged, head] == _NO_ARC or exceeds(gain, spare, 0, merged, head):
                groups.entered[merged, head] = groups.entered[member, head]
                for place in range(gain.shape[2]):
                    gain[merged, head, place] = gain[spare, 0, place]
        member = groups.group_of[groups.chosen[member]]
    for word in range(1, len(groups.group_of)):
        if groups.merged_into[groups.group_of[word]] == merged:
            groups.group_of[word] = merged


@kernel
def _uncontract(
    entered: np.ndarray, merged_into: np.ndarray, chosen: np.ndarray, n_groups: int
) -> np.ndarray:
    """Finish Chu-Liu-Edmonds: expand the contracted cycles, and return the heads of the final tree."""
    # Words and contracted cycles have ids below `n_groups`. For an id g, `chosen[g]` is its head, and
    # `merged_into[g]` is the cycle that absorbed it. `entered[g, h]` is the word at which the arc from h
    # enters g.
    # The outermost cycle is expanded first. Its arc replaces the arcs chosen for the word that it enters, and
    # for every inner cycle that contains that word.
    heads = np.full(entered.shape[1], -1)
    displaced = np.zeros(n_groups, np.bool_)
    for group in range(n_groups - 1, 0, -1):
        if not displaced[group]:
            member = np.int64(entered[group, chosen[group]])
            heads[member] = chosen[group]
            while member != group:
                displaced[member] = True
                member = merged_into[member]
    return heads
