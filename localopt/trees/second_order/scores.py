"""Storing a sentence's second-order scores for compiled code, and listing the terms of a tree's score.

Upper bounds on what each arc can add to a tree's score are stored with the scores. They let hill climbing and
the search for the best tree skip heads that cannot win.
"""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import kernel
from localopt.trees.heads import NO_HEAD

# A *promise* is an upper bound on what attaching a word to a given head can add to a tree's score.

_UNIT_ROUNDING = 2.0**-51
"""Four times the largest relative rounding error of one addition in float64."""


class Scores(NamedTuple):
    """A sentence's arc, sibling and grandparent scores, with precomputed bounds that speed up searches.

    The scores are indexed as `arcs[head, word]`, `siblings[head, left child, right child]` and
    `grandparents[grandparent, head, word]`. Index 0 is the root.
    """

    # Index 0 also stands for a missing sibling or grandparent, which scores 0. So `siblings[h, 0, w]` is 0,
    # and is used if w is the first child of h. Likewise `grandparents[0, 0, w]` is 0, and is used if w is a
    # child of the root.

    arcs: np.ndarray
    siblings: np.ndarray
    grandparents: np.ndarray
    single_root: bool
    projective: bool
    # A computed sum s is off by less than `rounding * (abs(s) + magnitude)`.
    rounding: float
    """A bound on the relative rounding error in the computed score of attaching one word to a head.

    That score is a float sum of arc, sibling and grandparent terms.
    """
    # This is at least the sum of the absolute values of all such scores that involve one arc of a tree. It is
    # 0 only if all sibling and grandparent scores are 0.
    magnitude: float
    """A multiple of the largest absolute sibling or grandparent score, used to bound rounding errors."""
    rivals: np.ndarray
    """`rivals[word]` lists the heads that the word may move to, padded at the end with NO_HEAD.

    The heads are sorted by an upper bound on what each can add to the tree's score, highest first.
    """
    # The i-th most promising head is `rivals[word, i]`.
    # A bound covers the arc, its grandparent score and the change in sibling scores.
    # The bounds ignore the grandparent scores of the word's children.
    promise: np.ndarray
    """Upper bounds on the score of attaching each word to a head, sorted so that a climb can stop early.

    `promise[word, 0]` is the highest bound among the word's possible heads, `promise[word, 1]` is the next
    highest, and so on.
    """
    child_promise: np.ndarray
    """`child_promise[head, word]` is a nonnegative upper bound on that arc's grandparent score."""
    pair_promise: np.ndarray
    """An upper bound on how much a tree's sibling scores rise when an arc is added, as `[head, word]`."""


@kernel
def prepared(
    arcs: np.ndarray, siblings: np.ndarray, grandparents: np.ndarray, single_root: bool, projective: bool
) -> Scores:
    """Bundle a sentence's second-order scores with precomputed upper bounds that let searches skip heads.

    Every entry of `siblings` and `grandparents` must be finite, and the entries for impossible triples of
    words must be 0. `usable_parts` ensures both.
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
    """Return the terms that add up to each tree's score, as an array with one row per tree and 3n columns.

    For n words, a row holds each word's arc score, then each word's sibling score, then each word's
    grandparent score. A term is 0 if the word has no sibling to its left, or no grandparent.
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
