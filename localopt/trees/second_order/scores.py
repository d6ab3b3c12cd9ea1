"""A sentence's second-order scores in the form that compiled code takes, and the terms of a tree's score.

Beside the scores themselves, that form holds upper bounds on what each head can add to a tree's score, called
*promises*. With them, a climb or a proof can skip the heads that cannot win.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.heads import NO_HEAD

_UNIT_ROUNDING = 2.0**-51
"""Four times the largest relative rounding error of one addition in float64."""


class Scores(NamedTuple):
    """A sentence's arc, sibling and grandparent scores, with precomputed bounds that speed up searches.

    Index 0 is the root, but it also stands for "no sibling" and "no grandparent". Every entry that is looked
    up in that sense is 0.
    """

    arcs: np.ndarray
    siblings: np.ndarray
    grandparents: np.ndarray
    single_root: bool
    projective: bool
    rounding: float
    """A bound on the relative rounding error in the sum of the scores that depend on one word's head.

    A computed sum s is off by less than `rounding * (abs(s) + magnitude)`.
    """
    magnitude: float
    """A generous bound on the total size of the sibling and grandparent scores that depend on one head.

    It is used to bound rounding errors, and is 0 only if all sibling and grandparent scores are 0.
    """
    rivals: np.ndarray
    """`rivals[word]` lists the heads that the word may move to, the most promising first, and then NO_HEAD.

    The order is that of `promise`, an upper bound on what each head can add to the tree's score.
    """
    promise: np.ndarray
    """`promise[word, i]` is the most that the word can add to a tree's score with the head `rivals[word, i]`.

    This upper bound leaves out the grandparent scores of the word's own children.
    """
    child_promise: np.ndarray
    """`child_promise[word, child]` is an upper bound on that arc's score with any grandparent."""
    pair_promise: np.ndarray
    """`pair_promise[head, word]` bounds how much the sibling scores rise when the word joins that head."""


@kernel
def prepared(
    arcs: np.ndarray, siblings: np.ndarray, grandparents: np.ndarray, single_root: bool, projective: bool
) -> Scores:
    """Bundle a sentence's second-order scores with the bounds that climbs and searches need.

    `siblings` and `grandparents` must come from `usable_parts`, which makes every entry finite and sets the
    impossible ones to 0.
    """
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
    """Return a row for each tree with the terms of its score: n arcs, n sibling and n grandparent scores.

    Each of the n words has one term of each kind, which is 0 if it has no earlier sibling or no grandparent.
    """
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
