"""The tree with the highest score, by Chu-Liu-Edmonds in Tarjan's O(n^2) form."""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from localopt.errors import InputError
from localopt.trees.climb import climbed
from localopt.trees.compiled import inner, kernel
from localopt.trees.matrix import as_matrix
from localopt.trees.ranking import rank

_LARGEST_SUMMAND = 1e300


def best_tree(scores: ArrayLike, single_root: bool = False) -> np.ndarray:
    """The heads of a tree with the highest sum of `[head, dependent]` scores. It is a local optimum.

    Raises ValueError if the allowed arcs hold no tree.
    """
    matrix = as_matrix(scores)
    tree = best_optimum(summable(matrix), rank(matrix, single_root).order, bool(single_root))
    if not len(tree):
        raise InputError(f"the allowed arcs hold no tree{' with a single root' if single_root else ''}")
    return tree


def summable(matrix: np.ndarray) -> np.ndarray:
    """The scores as float64, scaled by a power of two if sums of them could overflow."""
    largest = np.abs(matrix).max(where=matrix > -np.inf, initial=0.0)
    if largest > _LARGEST_SUMMAND:
        matrix = np.ldexp(matrix, int(np.log2(_LARGEST_SUMMAND) - np.log2(largest)))
    return matrix.astype(np.float64, copy=False)


@register_jitable
def best_optimum(values: np.ndarray, order: np.ndarray, single_root: bool) -> np.ndarray:
    """Among the best trees, one that is also an optimum under the tie rule. Empty if there is no tree."""
    tree = maximum_tree(values, single_root)
    return climbed(order, tree, single_root) if len(tree) else tree


@register_jitable
def accuracy(tree: np.ndarray, gold: np.ndarray) -> float:
    """The share of words that have their gold head. NaN for the empty array that stands for no tree."""
    correct = 0
    for word in range(1, len(tree)):
        correct += tree[word] == gold[word]
    return correct / (len(gold) - 1) if len(tree) else np.nan


@kernel
def maximum_tree(scores: np.ndarray, single_root: bool) -> np.ndarray:
    """The heads of a best tree, or an empty array if there is no tree.

    Groups 1 to n are the words, and each contracted cycle takes the next number. `gain[g, h]` is what
    the best arc from vertex h into group g adds, and `entered[g, h]` is the word that it leads to.
    """
    size = len(scores)
    gain = np.empty((2 * size, size))
    entered = np.empty((2 * size, size), np.int16)
    for word in range(1, size):
        for head in range(size):
            gain[word, head] = scores[head, word]
            entered[word, head] = word
    group_of = np.arange(size)
    merged_into = np.zeros(2 * size, np.int64)
    chosen = np.full(2 * size, -1)
    n_groups = size
    group = 1
    while group < n_groups:
        chosen[group] = _best_head(gain, group_of, group, single_root)
        if chosen[group] < 0:
            return np.empty(0, np.int64)
        end = group_of[chosen[group]]
        while end != group and chosen[end] >= 0:
            end = group_of[chosen[end]]
        if end == group:
            _contract(gain, entered, group_of, merged_into, chosen, group, n_groups)
            n_groups += 1
        group += 1
    heads = _uncontract(entered, merged_into, chosen, n_groups)
    root_children = 0
    for head in heads:
        root_children += head == 0
    return np.empty(0, np.int64) if single_root and root_children > 1 else heads


@inner
def _best_head(gain: np.ndarray, group_of: np.ndarray, group: int, single_root: bool) -> int:
    """With a single root, the root is the last resort: that gives it as few children as possible."""
    best, best_gain = -1, -np.inf
    for head in range(1, len(group_of)):
        if group_of[head] != group and gain[group, head] > best_gain:
            best, best_gain = head, gain[group, head]
    if gain[group, 0] > -np.inf and (best < 0 or (not single_root and gain[group, 0] >= best_gain)):
        return 0
    return best


@inner
def _contract(
    gain: np.ndarray,
    entered: np.ndarray,
    group_of: np.ndarray,
    merged_into: np.ndarray,
    chosen: np.ndarray,
    member: int,
    merged: int,
) -> None:
    """Merge the cycle through `member`. An arc into it gains its score less that of the arc it displaces."""
    for head in range(len(group_of)):
        gain[merged, head] = -np.inf
    while merged_into[member] != merged:
        merged_into[member] = merged
        for head in range(len(group_of)):
            change = gain[member, head] - gain[member, chosen[member]]
            if change > gain[merged, head]:
                gain[merged, head] = change
                entered[merged, head] = entered[member, head]
        member = group_of[chosen[member]]
    for word in range(1, len(group_of)):
        if merged_into[group_of[word]] == merged:
            group_of[word] = merged


@kernel
def _uncontract(
    entered: np.ndarray, merged_into: np.ndarray, chosen: np.ndarray, n_groups: int
) -> np.ndarray:
    """From the outermost group inward, each arc displaces those of the groups that hold its word."""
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
