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
"""The number at which the sides (the stretches between "|") of the second-order feature templates start.

A side's number goes into its hash, so starting this high keeps the hashes apart from those of arc features.
"""


class PartHashes(NamedTuple):
    """The hashes from which a sentence's sibling and grandparent features are computed.

    Each array is indexed by `[role, word, template]`, where the role is 0, 1 or 2 for the first, second or
    third word of a sibling or grandparent part. A feature is the sum of its three words' hashes.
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
    """Return the position in the weight vector of one feature of a sibling or grandparent part.

    `first`, `second` and `third` are the part's three words, and `template` is the number of the feature
    template.
    """
    feature = hashes[0, first, template] + hashes[1, second, template] + hashes[2, third, template]
    word_order = (first < second) + 2 * (first < third) + 4 * (second < third)
    return int(np.int64(feature >> np.uint64(64 - FEATURE_BITS)) + word_order)


@kernel
def part_scores(weights: np.ndarray, hashes: np.ndarray, are_siblings: bool) -> np.ndarray:
    """Return the scores of all sibling parts or all grandparent parts, with 0 in entries that no tree uses.

    The axes are `[head, left child, right child]` for siblings, and otherwise `[grandparent, head,
    dependent]`.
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
