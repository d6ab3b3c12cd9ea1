"""A sentence's second-order scores as the kernels take them, and the exact score of a tree."""

import math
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
    rounding: float
    magnitude: float
    """In floats, a head's worth to a word is off by less than `rounding` * (its size + `magnitude`)."""
    rivals: np.ndarray
    """`rivals[word]` lists the heads that the word may move to, by falling `promise`, and then NO_HEAD."""
    promise: np.ndarray
    """`promise[word, place]` is the most that this rival can be worth, apart from the word's children."""
    child_promise: np.ndarray
    """`child_promise[word, child]` is the most that the child can add to that."""


@kernel
def prepared(arcs: np.ndarray, siblings: np.ndarray, grandparents: np.ndarray, single_root: bool) -> Scores:
    """The parts must be as `checked_parts` leaves them."""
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
    rivals, promise = np.full((size, size + 1), NO_HEAD), np.full((size, size + 1), -np.inf)
    for word in range(1, size):
        for head in range(int(single_root), size):
            most = arcs[head, word] + best_grandparent[head, word]
            most += as_left[head, word] + as_right[head, word] - lowest_pair[head]
            place = head
            while place > 0 and promise[word, place - 1] < most:
                rivals[word, place], promise[word, place] = rivals[word, place - 1], promise[word, place - 1]
                place -= 1
            if most > -np.inf:
                rivals[word, place], promise[word, place] = head, most
    rounding, magnitude = (size + 8) * _UNIT_ROUNDING, 2 * (size + 8) * largest
    return Scores(
        arcs, siblings, grandparents, single_root, rounding, magnitude, rivals, promise, best_grandparent
    )


@kernel
def terms_of(scores: Scores, trees: np.ndarray) -> np.ndarray:
    """For each tree, a row of the parts that add up to its score."""
    size = trees.shape[1]
    terms, last_child = np.zeros((len(trees), 3 * size)), np.zeros(size, np.int64)
    for row in range(len(trees)):
        for head in range(size):
            last_child[head] = 0
        for word in range(1, size):
            head = trees[row, word]
            terms[row, 3 * word] = scores.arcs[head, word]
            terms[row, 3 * word + 1] = scores.siblings[head, last_child[head], word]
            terms[row, 3 * word + 2] = scores.grandparents[max(trees[row, head], 0), head, word]
            last_child[head] = word
    return terms


def exact_sum(terms: list[float]) -> tuple[float, ...]:
    """The rounded sum, then the rounded rest, and so on to 0. Such tuples compare as the exact sums do."""
    digits = [math.fsum(terms)]
    while digits[-1] and math.isfinite(digits[-1]):
        digits.append(math.fsum([*terms, *(-digit for digit in digits)]))
    return tuple(digits)


def reaching(scores: Scores, trees: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which of the trees score at least as much as the target tree, exactly."""
    terms, own = terms_of(scores, trees), terms_of(scores, target[None])
    leads = terms.sum(axis=1) - own.sum()
    is_close = np.abs(leads) <= scores.rounding * (np.abs(terms).sum(axis=1) + np.abs(own).sum())
    leads[is_close] = [math.fsum([*row, *-own[0]]) for row in terms[is_close]]
    return np.asarray(leads >= 0)


def by_falling_score(scores: Scores, trees: np.ndarray) -> np.ndarray:
    """The trees in order. A tie goes to the lower head, at the first word where the two differ."""
    by_heads = trees[np.lexsort(trees.T[::-1])]
    sums = list(map(exact_sum, terms_of(scores, by_heads).tolist()))
    return by_heads[sorted(range(len(trees)), key=sums.__getitem__, reverse=True)]


def best_of(scores: Scores, trees: np.ndarray) -> np.ndarray:
    """The first tree that `by_falling_score` would give."""
    roughly_best = trees[terms_of(scores, trees).sum(axis=1).argmax()]
    return by_falling_score(scores, trees[reaching(scores, trees, roughly_best)])[0]
