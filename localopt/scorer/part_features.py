"""The features of a pair of siblings and of a grandparent's chain, and their scores.

A template joins some attributes of each of a part's three vertices. Each vertex's share is hashed once, so
that a part's feature is two sums away. A feature owns a weight for each order that the three can stand in.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.scorer.features import FEATURE_BITS, Word, hashed_sides

# A head, and its left and right child.
_SIBLING_TEMPLATES = """
    tag | tag | tag;  | tag | tag;  fine | fine | fine;  | fine | fine;  | | ;  tag | | ;
    lemma | tag | tag;  tag | lemma | tag;  tag | tag | lemma;  | lemma | tag;  | tag | lemma;
    tag | case tag | case tag;  verb tag | marker tag | marker tag;  tag | tag tag+1 | tag-1 tag
"""
# A grandparent, a head and its dependent.
_GRANDPARENT_TEMPLATES = """
    tag | tag | tag;  tag | | tag;  fine | fine | fine;  fine | | fine;  | | ;  | tag | ;
    lemma | tag | tag;  tag | lemma | tag;  tag | tag | lemma;  lemma | | lemma;  tag | | lemma;
    lemma | tag | lemma;  verb tag | case verb tag | case tag;  | tag | tag
"""
_PLACES = 3
_FIRST_SIDE = 1000
"""Their sides are numbered from here, so that no hash is also that of an arc's template."""


class PartHashes(NamedTuple):
    """By `[place in the part, vertex, template]`, the vertex's share of the template's hash."""

    siblings: np.ndarray
    grandparents: np.ndarray


def encode_parts(words: Sequence[Word]) -> PartHashes:
    sides = hashed_sides(words, f"{_SIBLING_TEMPLATES};{_GRANDPARENT_TEMPLATES}", _FIRST_SIDE)
    by_place = sides.reshape(len(sides), -1, _PLACES).transpose(2, 0, 1)
    n_sibling_templates = _SIBLING_TEMPLATES.count(";") + 1
    return PartHashes(
        by_place[:, :, :n_sibling_templates].copy(), by_place[:, :, n_sibling_templates:].copy()
    )


@inner
def weight_place(hashes: np.ndarray, first: int, second: int, third: int, template: int) -> int:
    """Where the weight of one feature of a part is."""
    feature = hashes[0, first, template] + hashes[1, second, template] + hashes[2, third, template]
    word_order = (first < second) + 2 * (first < third) + 4 * (second < third)
    return int(np.int64(feature >> np.uint64(64 - FEATURE_BITS)) + word_order)


@kernel
def part_scores(weights: np.ndarray, hashes: np.ndarray, are_siblings: bool) -> np.ndarray:
    """The scores of one kind of parts, with 0 in the entries that no tree uses."""
    size = hashes.shape[1]
    scores = np.zeros((size, size, size))
    for first in range(size):
        for second in range(1, size):
            for third in range(second + 1 if are_siblings else 1, size):
                if second == third or first in (second, third):
                    continue
                score = 0.0
                for template in range(hashes.shape[2]):
                    score += np.float64(weights[weight_place(hashes, first, second, third, template)])
                scores[first, second, third] = score
    return scores
