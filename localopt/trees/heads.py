"""Functions on trees as arrays, where `heads[m]` is the head of word m and `heads[0]` is -1."""

from collections.abc import Sequence

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from localopt.errors import InputError
from localopt.jit.decorators import for_type_of, inner, kernel

NO_HEAD = -1


@register_jitable
def lowest_cycle(heads: Sequence[int] | np.ndarray) -> list[int]:
    """Return the words of a cycle in `heads` in increasing order, or an empty list if there is no cycle.

    If there are several cycles, the one that contains the lowest-numbered word is chosen.
    """
    size = len(heads)
    reached_from, cycle_of = [0] * size, [0] * size
    for start in range(1, size):
        word = start
        while word > 0 and not reached_from[word]:
            reached_from[word] = start
            word = heads[word]
        while word > 0 and reached_from[word] == start and not cycle_of[word]:
            cycle_of[word] = start
            word = heads[word]
    lowest = 0
    for word in range(1, size):
        lowest = lowest or cycle_of[word]
    return [word for word in range(1, size) if lowest and cycle_of[word] == lowest]


def best_heads(matrix: np.ndarray) -> np.ndarray:
    """Return each word's highest-scoring head in a `[head, dependent]` matrix. The heads may form cycles.

    Missing arcs must score -inf, including the diagonal and the root's column. A tie goes to the head with
    the lower index. The root gets -1, and so does a word whose arcs all score -inf.
    """
    return for_type_of(matrix, _best_heads)(matrix)


@kernel
def _best_heads(matrix: np.ndarray) -> np.ndarray:
    heads = np.empty(len(matrix), np.int64)
    fill_best_heads(matrix, heads)
    return heads


@inner
def fill_best_heads(matrix: np.ndarray, heads: np.ndarray) -> bool:
    """Write each word's highest-scoring head into `heads`, and return whether any word's best arcs tie."""
    heads[0], has_ties = NO_HEAD, False
    for word in range(1, len(matrix)):
        best, score, is_tied = NO_HEAD, -np.inf, False
        for head in range(len(matrix)):
            if matrix[head, word] > score:
                best, score, is_tied = head, matrix[head, word], False
            elif matrix[head, word] == score:
                is_tied = True
        heads[word] = best
        has_ties |= is_tied
    return has_ties


@inner
def forms_a_tree(heads: np.ndarray, single_root: bool) -> bool:
    """Return whether every word has a head and reaches the root.

    With `single_root`, the root must also have exactly one child.
    """
    n_root_children = 0
    for word in range(1, len(heads)):
        n_root_children += heads[word] == 0
        ancestor, n_steps = heads[word], 0
        while ancestor >= word and n_steps < len(heads):  # The earlier words are known to reach the root.
            ancestor, n_steps = heads[ancestor], n_steps + 1
        if ancestor >= word or ancestor == NO_HEAD:
            return False
    return n_root_children == 1 or not single_root


def all_cycles(heads: Sequence[int]) -> list[list[int]]:
    """Return every cycle in `heads` as a list of words, ordered by the cycles' lowest words."""
    left, cycles = list(heads), []
    cycle = lowest_cycle(left)
    while cycle:
        cycles.append(cycle)
        left[cycle[0]] = 0
        cycle = lowest_cycle(left)
    return cycles


def as_tree(heads: ArrayLike, n_words: int | None = None, single_root: bool = False) -> np.ndarray:
    """Return a copy of `heads` as an int64 array, or raise InputError if the heads do not form a tree.

    The tree must have `n_words` words if that is given, and only one child of the root with `single_root`.
    """
    array = np.asarray(heads)
    if array.ndim != 1 or len(array) < 2:
        raise InputError(f"a tree lists -1 for the root and a head for each word, not shape {array.shape}")
    if array.dtype.kind not in "iu":
        raise InputError(f"a tree's heads must be integers, not {array.dtype}")
    tree = array.tolist()
    found = len(tree) - 1
    if n_words is not None and found != n_words:
        fault = f"word {found + 1} has no head" if found < n_words else f"there is no word {n_words + 1}"
        raise InputError(f"the tree has length {len(tree)}, but {n_words} words need {n_words + 1}: {fault}")
    if tree[0] != -1:
        raise InputError(f"heads[0] stands for the root (word 0) and must be -1, not {tree[0]}")
    for word in range(1, found + 1):
        if not 0 <= tree[word] <= found:
            raise InputError(f"word {word} has head {tree[word]}, which is out of the range 0 to {found}")
    cycle = lowest_cycle(tree)
    if cycle:
        raise InputError(f"word {cycle[0]} is on a cycle of heads (words {', '.join(map(str, cycle))})")
    if single_root and tree.count(0) > 1:
        first, second = np.flatnonzero(array == 0)[:2]
        raise InputError(f"word {first} and word {second} both hang from the root, which may have one child")
    return array.astype(np.int64)


def path_between(tree: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Return a series of trees that leads from `tree` to `target`, changing one head at a time.

    The words of `tree` are taken bottom-up, and each step gives the next word its head in `target`. In this
    order, no step can create a cycle.
    """
    # This is Lemma 1 in the proof that n words have at most 2^(n-1) local optima.
    path = [tree]
    for word in _bottom_up(tree):
        path.append(path[-1].copy())
        path[-1][word] = target[word]
    return path


@kernel
def _bottom_up(heads: np.ndarray) -> np.ndarray:
    """Return the words of a tree, ordered so that each comes after all its children."""
    words = np.empty(len(heads), np.int64)
    fill_bottom_up(heads, words, np.empty(len(heads), np.int64))
    return words[:-1]


@inner
def fill_bottom_up(heads: np.ndarray, words: np.ndarray, children_left: np.ndarray) -> None:
    """Fill `words` with all vertices of the tree, each after its children, so that the root comes last.

    `children_left` is scratch space.
    """
    for word in range(len(heads)):
        children_left[word] = 0
    for word in range(1, len(heads)):
        children_left[heads[word]] += 1
    listed = 0
    for word in range(1, len(heads)):
        words[listed] = word
        listed += children_left[word] == 0
    for place in range(len(heads) - 1):
        head = heads[words[place]]
        children_left[head] -= 1
        words[listed] = head
        listed += children_left[head] == 0


@inner
def is_under(heads: np.ndarray, vertex: int, word: int) -> bool:
    """Return whether `vertex` is `word` itself or one of its descendants."""
    while vertex not in (0, word):
        vertex = heads[vertex]
    return vertex == word


@inner
def crosses(heads: np.ndarray, head: int, word: int) -> bool:
    """Return whether an arc from `head` to `word` would cross the arc into some other word of the tree."""
    left, right = min(head, word), max(head, word)
    for other in range(1, len(heads)):
        start, end = min(heads[other], other), max(heads[other], other)
        if other != word and (start < left < end < right or left < start < right < end):
            return True
    return False


@kernel
def first_crossing(heads: np.ndarray) -> int:
    """Return the first word whose arc crosses another, or 0 if the tree is projective."""
    for word in range(1, len(heads)):
        if crosses(heads, heads[word], word):
            return word
    return 0
