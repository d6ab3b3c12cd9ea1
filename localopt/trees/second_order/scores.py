"""A sentence's second-order scores as the kernels take them, and the parts that a tree has."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.heads import NO_HEAD

_UNIT_ROUNDING = 2.0**-51
"""Four times the most that one addition is off by, relative to its result."""


class Scores(NamedTuple):
    """Index 0 also stands for "no sibling" and "no grandparent": all parts that would have it so are 0."""

    arcs: np.ndarray
    siblings: np.ndarray
    grandparents: np.ndarray
    single_root: bool
    projective: bool
    rounding: float
    magnitude: float
    """In floats, a head's worth to a word is off by less than `rounding` * (its size + `magnitude`)."""
    rivals: np.ndarray
    """`rivals[word]` lists the heads that the word may move to, by falling `promise`, and then NO_HEAD."""
    promise: np.ndarray
    """`promise[word, place]` is the most that this rival can be worth, apart from the word's children."""
    child_promise: np.ndarray
    """`child_promise[word, child]` is the most that the child can add to that."""
    pair_promise: np.ndarray
    """`pair_promise[head, word]` is the most that the word can add to the head's sibling parts."""


@kernel
def prepared(
    arcs: np.ndarray, siblings: np.ndarray, grandparents: np.ndarray, single_root: bool, projective: bool
) -> Scores:
    """The parts must be as `usable_parts` leaves them."""
    size, largest = len(arcs), 0.0
    as_left, as_right, lowest_pair = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    best_grandparent = np.zeros((size, size))
    for first in range(size):
        for second in range(size):
            for third in range(size):
                pair, chain = siblings[first, second, third], grandparents[first, second, third]
                as_left[first, second] = max(as_left[first, second], pair)
                as_right[first, third] = max(as_right[first, third], pair)
                lowest_pair[first] = min(lowest_pair[first], pair)
                best_grandparent[second, third] = max(best_grandparent[second, third], chain)
                largest = max(largest, abs(pair), abs(chain))
    pair_promise = as_left + as_right - lowest_pair.reshape(-1, 1)
    rivals, promise = np.full((size, size + 1), NO_HEAD), np.full((size, size + 1), -np.inf)
    for word in range(1, size):
        for head in range(int(single_root), size):
            most = arcs[head, word] + best_grandparent[head, word] + pair_promise[head, word]
            place = head
            while place > 0 and promise[word, place - 1] < most:
                rivals[word, place], promise[word, place] = rivals[word, place - 1], promise[word, place - 1]
                place -= 1
            if most > -np.inf:
                rivals[word, place], promise[word, place] = head, most
    rounding, magnitude = (size + 8) * _UNIT_ROUNDING, 2 * (size + 8) * largest
    return Scores(
        arcs,
        siblings,
        grandparents,
        single_root,
        projective,
        rounding,
        magnitude,
        rivals,
        promise,
        best_grandparent,
        pair_promise,
    )


@kernel
def terms_of(scores: Scores, trees: np.ndarray) -> np.ndarray:
    """For each tree, a row of its n arcs, its n sibling parts and its n grandparent parts."""
    size = trees.shape[1]
    terms, last_child = np.zeros((len(trees), 3 * (size - 1))), np.zeros(size, np.int64)
    for row in range(len(trees)):
        for head in range(size):
            last_child[head] = 0
        for word in range(1, size):
            head = trees[row, word]
            terms[row, word - 1] = scores.arcs[head, word]
            terms[row, size + word - 2] = scores.siblings[head, last_child[head], word]
            terms[row, 2 * size + word - 3] = scores.grandparents[max(trees[row, head], 0), head, word]
            last_child[head] = word
    return terms
