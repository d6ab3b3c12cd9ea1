"""Each word's ranking of its possible heads, which is all that first-order local optima depend on."""

from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.heads import NO_HEAD
from localopt.trees.random_numbers import new_stream


class Ranking(NamedTuple):
    """The allowed heads of each word of a sentence, sorted from the best arc score to the worst."""

    # The padding is NO_HEAD. With a single root, a word attaches to the root only when no other head is
    # possible.
    order: np.ndarray
    """Each word's allowed heads, best first. `order[word]` is padded at the end with -1.

    Among equal scores, the head with the lower index comes first. If the root may have only one child, the
    lists leave out the root.
    """
    root_allowed: np.ndarray
    """For each word, whether the root is allowed to be its head."""
    has_ties: bool
    single_root: bool

    @property
    def n_words(self) -> int:
        return len(self.order) - 1

    def stream(self, *purpose: object) -> np.ndarray:
        """Return the initial state of a random generator, seeded by a hash of this sentence's ranked heads.

        `purpose` is any extra values to hash, such as a name and a seed. The same sentence and `purpose`
        always get the same random numbers.
        """
        return new_stream(*purpose, content=self.order.astype("<i2").tobytes())


def rank(matrix: np.ndarray, single_root: bool) -> Ranking:
    """Sort each word's allowed heads from best to worst, given a validated `[head, dependent]` matrix."""
    return sort_heads(comparable(matrix), bool(single_root))


def comparable(matrix: np.ndarray) -> np.ndarray:
    """Return float64 scores that rank every word's heads exactly as `matrix` does.

    Compiled code takes only float64, so scores of a wider type are replaced by their ranks.
    """
    if matrix.dtype == np.float64:
        return matrix
    places = np.unique(matrix, return_inverse=True)[1].reshape(matrix.shape)
    return np.where(matrix > -np.inf, places, -np.inf)


@kernel
def sort_heads(matrix: np.ndarray, single_root: bool) -> Ranking:
    """Sort each word's allowed heads from best to worst, by the float64 scores `matrix[head, dependent]`."""
    size, first_head = len(matrix), int(single_root)
    root_allowed = np.empty(size, np.bool_)
    for word in range(size):
        root_allowed[word] = matrix[0, word] > -np.inf
    order = np.full((size, size), NO_HEAD, np.int16)
    column = np.full(size, -np.inf)
    has_ties = False
    for word in range(1, size):
        for head in range(first_head, size):
            column[head] = matrix[head, word]
        for head in range(first_head, size):
            if column[head] == -np.inf:
                continue
            place = 0
            for other in range(size):
                place += column[other] > column[head]
            while order[word, place] != NO_HEAD:
                has_ties = True
                place += 1
            order[word, place] = head
    return Ranking(order, root_allowed, has_ties, single_root)


@inner
def best_outside(order: np.ndarray, groups: np.ndarray, word: int) -> int:
    """Return the best head for `word` outside the contracted cycle that contains it, or -1 if there is none.

    `order[word]` lists the word's heads, best first. A head is skipped if `groups[head] == groups[word]`,
    which means that the two were contracted into one vertex.
    """
    place = 0
    while order[word, place] != NO_HEAD and groups[order[word, place]] == groups[word]:
        place += 1
    return int(order[word, place])


@kernel
def prefers_root(matrix: np.ndarray) -> bool:
    """Return whether the root is the highest-scoring head of at least one word. A tie for highest counts."""
    for word in range(1, len(matrix)):
        head = 1
        while head < len(matrix) and matrix[head, word] <= matrix[0, word]:
            head += 1
        if head == len(matrix) and matrix[0, word] > -np.inf:
            return True
    return False
