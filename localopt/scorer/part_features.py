"""The built-in parser's features and scores of second-order parts.

A part is three words: a head with two adjacent children (siblings), or a grandparent, a head and its
dependent. A feature template lists some attributes of each of the three. These are hashed once per word, so a
part's feature is just the sum of three hashes. Each feature has a weight for each order in which the three
words can appear in the sentence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.scorer.features import FEATURE_BITS, Word, hashed_sides

# Each template lists the attributes of "head | left child | right child".
_SIBLING_TEMPLATES = """
    tag | tag | tag;  | tag | tag;  fine | fine | fine;  | fine | fine;  | | ;  tag | | ;
    lemma | tag | tag;  tag | lemma | tag;  tag | tag | lemma;  | lemma | tag;  | tag | lemma;
    tag | case tag | case tag;  verb tag | marker tag | marker tag;  tag | tag tag+1 | tag-1 tag
"""
# Each template lists the attributes of "grandparent | head | dependent".
_GRANDPARENT_TEMPLATES = """
    tag | tag | tag;  tag | | tag;  fine | fine | fine;  fine | | fine;  | | ;  | tag | ;
    lemma | tag | tag;  tag | lemma | tag;  tag | tag | lemma;  lemma | | lemma;  tag | | lemma;
    lemma | tag | lemma;  verb tag | case verb tag | case tag;  | tag | tag
"""
_PLACES = 3
_FIRST_SIDE = 1000
"""The first of the consecutive integers that salt the hashes of sibling and grandparent feature templates.

The salts of arc templates start at 1. Starting this high keeps the two ranges from overlapping.
"""


class PartHashes(NamedTuple):
    """The hashes from which a sentence's sibling and grandparent features are computed.

    Each array is indexed by `[role, word, template]`. The roles 0, 1 and 2 are head, left child and right
    child in `siblings`, and grandparent, head and dependent in `grandparents`. The feature of three words is
    the sum of their three hashes, each taken in the word's role.
    """

    siblings: np.ndarray
    grandparents: np.ndarray


def encode_parts(words: Sequence[Word]) -> PartHashes:
    """Hash a sentence's words into the arrays from which sibling and grandparent features are computed."""
    sides = hashed_sides(words, f"{_SIBLING_TEMPLATES};{_GRANDPARENT_TEMPLATES}", _FIRST_SIDE)
    by_place = sides.reshape(len(sides), -1, _PLACES).transpose(2, 0, 1)
    n_sibling_templates = _SIBLING_TEMPLATES.count(";") + 1
    return PartHashes(
        by_place[:, :, :n_sibling_templates].copy(), by_place[:, :, n_sibling_templates:].copy()
    )


@inner
def weight_place(hashes: np.ndarray, first: int, second: int, third: int, template: int) -> int:
    """Return the position in the weight vector of one sibling or grandparent feature of three words.

    `first`, `second` and `third` are the positions of a head and two of its children, or of a grandparent, a
    head and a dependent. `template` is the index of the feature template. `hashes[role, word, template]` is a
    word's hash as the first, second or third of the three.
    """
    feature = hashes[0, first, template] + hashes[1, second, template] + hashes[2, third, template]
    word_order = (first < second) + 2 * (first < third) + 4 * (second < third)
    return int(np.int64(feature >> np.uint64(64 - FEATURE_BITS)) + word_order)


@kernel
def part_scores(weights: np.ndarray, hashes: np.ndarray, are_siblings: bool) -> np.ndarray:
    """Return a sentence's 3-D array of sibling scores if `are_siblings`, or else of grandparent scores.

    The axes are `[head, left child, right child]` or `[grandparent, head, dependent]`. Impossible triples
    score 0. `hashes` holds the words' hashes for the sibling or the grandparent feature templates,
    respectively.
    """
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
