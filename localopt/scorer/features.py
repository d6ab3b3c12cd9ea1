"""The built-in parser's features of an arc, and the arc scores that follow from them.

A feature template has two *sides*. In "form tag | tag", the head's side is its form and tag, and the
dependent's side is its tag. A side may also look at neighbouring words. Each side is hashed once per word, so
an arc's feature is just the sum of two hashes. Each feature has a block of adjacent weights: one per
direction of the arc, and one per pair of a direction and a binned arc length.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.random_numbers import mix


class Word(NamedTuple):
    """The CoNLL-U columns of one word that the built-in parser uses."""

    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str


# Each feature template is "attributes of the head | attributes of the dependent", and ";" separates them.
# `tag` is UPOS, `fine` is XPOS, and `-1` or `+1` takes the attribute from a neighbouring word.
_TEMPLATES = """
    tag | tag;  fine | fine;  form | form;  lemma | lemma;  feats tag | feats tag;  | ;
    tag | ;  | tag;  fine | ;  | fine;  form tag | ;  | form tag;  lemma | ;  | lemma;
    form tag | tag;  tag | form tag;  lemma tag | tag;  tag | lemma tag;  lemma | fine;  fine | lemma;
    feats tag | tag;  tag | feats tag;  suffix tag | tag;  tag | suffix tag;  suffix | suffix;
    case tag | case tag;  tag | case tag;  case tag | tag;  lemma | case tag;  shape tag | shape tag;
    verb tag | case tag;  verb tag | verb tag;  owner tag | case tag;  owner case | case owner;
    tag tag+1 | tag-1 tag;  tag-1 tag | tag-1 tag;  tag tag+1 | tag tag+1;  tag-1 tag | tag tag+1;
    tag tag+1 | tag;  tag-1 tag | tag;  tag | tag-1 tag;  tag | tag tag+1;
    fine fine+1 | fine;  fine-1 fine | fine;  fine | fine-1 fine;  fine | fine fine+1;
    tag-1 tag tag+1 | tag;  tag | tag-1 tag tag+1;  tag-2 tag-1 tag | tag;  tag | tag-2 tag-1 tag;
    tag tag+1 tag+2 | tag;  tag | tag tag+1 tag+2;
    form-1 tag | tag;  tag form+1 | tag;  tag | form-1 tag;  tag | tag form+1;
    tag-1 tag | form;  tag tag+1 | form;  form | tag-1 tag;  form | tag tag+1;
    marker tag | tag;  tag | marker tag;  lemma | marker tag;  marker tag | marker tag;
    before tag | tag;  after tag | tag;  tag | before tag;  tag | after tag
"""
_ATTRIBUTES = [
    "tag",
    "fine",
    "form",
    "lemma",
    "feats",
    "suffix",
    "shape",
    "case",
    "verb",
    "owner",
    "marker",
    "before",
    "after",
]
_REACH = 2
"""The greatest distance, in words, at which a feature template may look at a neighbouring word."""
_N_TEMPLATES = _TEMPLATES.count(";") + 1

_MARKERS = {"ADP", "SCONJ", "CCONJ", "PART", "PUNCT"}
_MODIFIERS = {"DET", "ADJ", "NUM", "ADV", "AUX", "NOUN", "PROPN", "PRON"}

FEATURE_BITS = 22
"""The number of leading bits of a feature's hash that choose its position in the weight vector."""
_DISTANCE_BINS = np.searchsorted([2, 3, 4, 5, 7, 10, 15], np.arange(16), side="right")
N_WEIGHTS = 2**FEATURE_BITS + 2 * (2 + int(_DISTANCE_BINS.max()))
"""The length of the built-in parser's weight vector.

A feature's hash picks a position below 2^FEATURE_BITS. The feature's weights, for the various directions and
lengths of an arc, lie from there onward, so the vector needs a few extra entries at its end.
"""


class Encoded(NamedTuple):
    """A sentence, encoded as hashes of its words' attributes, from which the parser computes arc features.

    Each array has one row per word, after row 0 for the root.
    """

    as_head: np.ndarray
    """`as_head[word, template]` hashes what a feature template reads from the word as an arc's head.

    For a template that pairs the head's form with the dependent's tag, it is a hash of the word's form.
    """
    as_dependent: np.ndarray
    """`as_dependent[word, template]` hashes what a feature template reads from the word as a dependent.

    For a template that pairs the head's form with the dependent's tag, it is a hash of the word's tag.
    """
    tags: np.ndarray
    """The hash of each word's part-of-speech tag."""
    tag_numbers: np.ndarray
    """Each word's part-of-speech tag as a small integer: the sentence's distinct tags are numbered from 0."""


def encode(words: Sequence[Word]) -> Encoded:
    """Hash a sentence's words into the arrays from which the features of its arcs are computed."""
    hashes = _hashed_attributes(words)
    sides, tags = _hash_sides(hashes, *_side_table(_TEMPLATES), 1), hashes[_REACH:-_REACH, 0].copy()
    return Encoded(
        sides[:, 0::2].copy(), sides[:, 1::2].copy(), tags, np.unique(tags, return_inverse=True)[1]
    )


def hashed_sides(words: Sequence[Word], templates: str, first_side: int) -> np.ndarray:
    """Hash the attributes that feature templates read from each word, and return a `[word, side]` array.

    `templates` is a string of templates, separated by ";". A template has one *side* for each word that it
    involves: "form tag | tag" has the sides "form tag" for the head and "tag" for the dependent. Row 0 of the
    result is the root. The sides are numbered consecutively from `first_side`. That number salts the hash, so
    that two sides with the same attributes hash differently.
    """
    return _hash_sides(_hashed_attributes(words), *_side_table(templates), first_side)


def _hashed_attributes(words: Sequence[Word]) -> np.ndarray:
    """Return a matrix of hashes with one row per word and one column per attribute (tag, form and so on).

    A row for the root comes before the words. There are also `_REACH` rows of padding at each end, so that
    feature templates can look at neighbours beyond the ends of the sentence.
    """
    rows = [["<start>"] * len(_ATTRIBUTES)] * _REACH + [["<root>"] * len(_ATTRIBUTES)]
    rows += [*_attributes(words), *[["<end>"] * len(_ATTRIBUTES)] * _REACH]
    return np.array([[_hash(value) for value in row] for row in rows], np.uint64)


def _attributes(words: Sequence[Word]) -> list[list[str]]:
    """Return each word's list of attributes for feature templates: its tag, form, lemma and so on.

    The list is in the order of the names in `_ATTRIBUTES`.
    """
    tags = [word.upos if word.upos != "_" else word.xpos for word in words]
    # `marker` is the function word that opens the word's phrase. The attributes `before` and `after` say
    # whether a verb, and whether a word with the same tag, occurs to the word's left and to its right.
    rows, marker = [], "<start>"
    for place, (word, tag) in enumerate(zip(words, tags, strict=True)):
        form = word.form.lower()
        feats = dict(feature.partition("=")[::2] for feature in word.feats.split("|"))
        sides = (set(tags[:place]), set(tags[place + 1 :]))
        rows.append(
            [
                tag,
                f"{tag} {word.xpos}",
                form,
                word.lemma.lower() if word.lemma != "_" else form[:5],
                word.feats,
                form[-2:],
                f"{word.form[:1].isupper()} {word.form[:1].isdigit()}",
                feats.get("Case", ""),
                " ".join(feats.get(name, "") for name in ("VerbForm", "Voice", "Mood")),
                " ".join(feats.get(name, "") for name in ("Person[psor]", "Poss", "Number")),
                marker,
                *(f"{'VERB' in side} {tag in side}" for side in sides),
            ]
        )
        if tag not in _MODIFIERS:
            marker = form if tag in _MARKERS else tag
    return rows


@functools.lru_cache(maxsize=2**16)
def _hash(value: str) -> int:
    return int.from_bytes(hashlib.blake2b(value.encode(), digest_size=8).digest(), "little")


@functools.cache
def _side_table(templates: str) -> tuple[np.ndarray, int]:
    """Parse a string of feature templates, and return a table of their attributes and the number of sides.

    ";" separates templates, and "|" separates a template's *sides*, one for each word that it involves. The
    table has a row (index of the side, index of the attribute, word offset) for each attribute named. For
    example, "tag tag+1 | form" has two sides, and the rows (0, tag, 0), (0, tag, 1) and (1, form, 0).
    """
    sides = [side.split() for template in templates.split(";") for side in template.split("|")]
    rows = []
    for side, names in enumerate(sides):
        for name in names:
            attribute = name.rstrip("+-0123456789")
            rows.append((side, _ATTRIBUTES.index(attribute), int(name.removeprefix(attribute) or 0)))
    return np.array(rows), len(sides)


@kernel
def _hash_sides(hashes: np.ndarray, side_table: np.ndarray, n_sides: int, first_side: int) -> np.ndarray:
    """Combine the hashes of single attributes into one hash per word and per side of a feature template.

    A *side* is what a feature template reads for one of its words, such as "form tag" in "form tag | tag".
    `hashes[position, attribute]` holds the hashes of single attributes. Each row of `side_table` is (side,
    attribute, word offset). Side s is salted with `first_side` + s.
    """
    sides = np.empty((len(hashes) - 2 * _REACH, n_sides), np.uint64)
    for vertex in range(len(sides)):
        for side in range(n_sides):
            sides[vertex, side] = mix(np.uint64(first_side + side))
        for row in range(len(side_table)):
            side, attribute, offset = side_table[row, 0], side_table[row, 1], side_table[row, 2]
            sides[vertex, side] = mix(sides[vertex, side] ^ hashes[_REACH + vertex + offset, attribute])
    return sides


class FeatureList(NamedTuple):
    """Reusable buffers for collecting the positions of one arc's features in the weight vector."""

    indices: np.ndarray
    """The positions of the arc's features in the weight vector."""
    tags_between: np.ndarray
    """Scratch space for counting how often each part-of-speech tag occurs between an arc's two words.

    It is all zero after each use.
    """


@kernel
def new_feature_list(sentence: Encoded) -> FeatureList:
    """Allocate buffers that are large enough to list the features of any one arc of the sentence."""
    size = len(sentence.tags)
    return FeatureList(np.empty(2 * (_N_TEMPLATES + 2 * size + 1), np.int64), np.zeros(size, np.int64))


@inner
def list_features(sentence: Encoded, head: int, word: int, features: FeatureList) -> int:
    """List the features of the arc from `head` to `word`, as positions in the weight vector.

    The positions are written to the start of `features.indices`. Return how many were written.
    """
    direction = int(head < word)
    distance = 2 + 2 * _DISTANCE_BINS[min(abs(head - word), len(_DISTANCE_BINS) - 1)] + direction
    listed = 0
    for template in range(_N_TEMPLATES):
        feature = sentence.as_head[head, template] + sentence.as_dependent[word, template]
        listed = _add_feature(features, listed, feature, direction, distance)
    pair = sentence.as_head[head, 0] + sentence.as_dependent[word, 0]
    between = range(min(head, word) + 1, max(head, word))
    for other in between:
        features.tags_between[sentence.tag_numbers[other]] += 1
    like_head = min(features.tags_between[sentence.tag_numbers[head]], 2)
    like_word = min(features.tags_between[sentence.tag_numbers[word]], 2)
    listed = _add_feature(
        features, listed, mix(pair + np.uint64(3 * like_head + like_word)), direction, distance
    )
    for other in between:
        times = features.tags_between[sentence.tag_numbers[other]]
        features.tags_between[sentence.tag_numbers[other]] = 0
        for nth in range(min(times, 2)):
            feature = mix(pair + sentence.tags[other] + np.uint64(nth))
            listed = _add_feature(features, listed, feature, direction, distance)
    return listed


@inner
def _add_feature(
    features: FeatureList, listed: int, feature: np.uint64, direction: int, distance: int
) -> int:
    """Add one feature of an arc to the list `features`, and return the list's new length.

    `feature` is the feature's hash, and `listed` is the list's length so far. Two indices into the weight
    vector are appended: one for the feature combined with the arc's `direction`, and one for the feature
    combined with its binned `distance`.
    """
    # The hash selects a block of adjacent weights. `direction` and `distance` are offsets in that block.
    first = np.int64(feature >> np.uint64(64 - FEATURE_BITS))
    features.indices[listed] = first + direction
    features.indices[listed + 1] = first + distance
    return listed + 2


@kernel
def arc_scores(weights: np.ndarray, sentence: Encoded) -> np.ndarray:
    """Return the sentence's arc scores as a `[head, dependent]` matrix, with -inf for impossible arcs."""
    size = len(sentence.tags)
    scores = np.full((size, size), -np.inf)
    features = new_feature_list(sentence)
    for head in range(size):
        for word in range(1, size):
            if head != word:
                score = 0.0
                for feature in range(list_features(sentence, head, word, features)):
                    score += np.float64(weights[features.indices[feature]])
                scores[head, word] = score
    return scores
