"""The features of an arc, and its score.

A template joins some attributes around the head with some around the dependent. Each side is hashed once
per word, so that an arc's feature is one sum away. A feature owns a few neighbouring weights: one for
each direction, and one for each direction and distance.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.random_numbers import mix


class Word(NamedTuple):
    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str


# `tag` is UPOS, `fine` is XPOS, and `-1` or `+1` looks at a neighbour.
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
_N_TEMPLATES = _TEMPLATES.count(";") + 1

_MARKERS = {"ADP", "SCONJ", "CCONJ", "PART", "PUNCT"}
_MODIFIERS = {"DET", "ADJ", "NUM", "ADV", "AUX", "NOUN", "PROPN", "PRON"}

FEATURE_BITS = 22
_DISTANCE_BINS = np.searchsorted([2, 3, 4, 5, 7, 10, 15], np.arange(16), side="right")
N_WEIGHTS = 2**FEATURE_BITS + 2 * (2 + int(_DISTANCE_BINS.max()))


class Encoded(NamedTuple):
    """A sentence, with the root as vertex 0."""

    as_head: np.ndarray
    as_dependent: np.ndarray
    """The hashes of each template's two sides, by vertex."""
    tags: np.ndarray
    tag_numbers: np.ndarray
    """Equal tags have equal numbers, below the number of vertices."""


def encode(words: Sequence[Word]) -> Encoded:
    hashes = _hashed_attributes(words)
    sides, tags = _hash_sides(hashes, *_side_table(_TEMPLATES), 1), hashes[_REACH:-_REACH, 0].copy()
    return Encoded(
        sides[:, 0::2].copy(), sides[:, 1::2].copy(), tags, np.unique(tags, return_inverse=True)[1]
    )


def hashed_sides(words: Sequence[Word], templates: str, first_side: int) -> np.ndarray:
    """By vertex, the hash of each side of some other templates, which are written as `_TEMPLATES` is."""
    return _hash_sides(_hashed_attributes(words), *_side_table(templates), first_side)


def _hashed_attributes(words: Sequence[Word]) -> np.ndarray:
    """A row for each vertex, and for the places beyond both ends that a template can look at."""
    rows = [["<start>"] * len(_ATTRIBUTES)] * _REACH + [["<root>"] * len(_ATTRIBUTES)]
    rows += [*_attributes(words), *[["<end>"] * len(_ATTRIBUTES)] * _REACH]
    return np.array([[_hash(value) for value in row] for row in rows], np.uint64)


def _attributes(words: Sequence[Word]) -> list[list[str]]:
    """Each word's values of `_ATTRIBUTES`.

    `marker` is the function word that opens the word's phrase. `before` and `after` tell whether the
    sentence has a verb, or a word of the same tag, on that side.
    """
    tags = [word.upos if word.upos != "_" else word.xpos for word in words]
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
    """A row (side, attribute, offset) for each name in the templates, and the number of sides."""
    sides = [side.split() for template in templates.split(";") for side in template.split("|")]
    rows = []
    for side, names in enumerate(sides):
        for name in names:
            attribute = name.rstrip("+-0123456789")
            rows.append((side, _ATTRIBUTES.index(attribute), int(name.removeprefix(attribute) or 0)))
    return np.array(rows), len(sides)


@kernel
def _hash_sides(hashes: np.ndarray, side_table: np.ndarray, n_sides: int, first_side: int) -> np.ndarray:
    sides = np.empty((len(hashes) - 2 * _REACH, n_sides), np.uint64)
    for vertex in range(len(sides)):
        for side in range(n_sides):
            sides[vertex, side] = mix(np.uint64(first_side + side))
        for row in range(len(side_table)):
            side, attribute, offset = side_table[row, 0], side_table[row, 1], side_table[row, 2]
            sides[vertex, side] = mix(sides[vertex, side] ^ hashes[_REACH + vertex + offset, attribute])
    return sides


class FeatureList(NamedTuple):
    indices: np.ndarray
    """Where the weights of an arc's features are."""
    tags_between: np.ndarray


@kernel
def new_feature_list(sentence: Encoded) -> FeatureList:
    size = len(sentence.tags)
    return FeatureList(np.empty(2 * (_N_TEMPLATES + 2 * size + 1), np.int64), np.zeros(size, np.int64))


@inner
def list_features(sentence: Encoded, head: int, word: int, features: FeatureList) -> int:
    """Fill `features.indices` for one arc, and return their number."""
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
    first = np.int64(feature >> np.uint64(64 - FEATURE_BITS))
    features.indices[listed] = first + direction
    features.indices[listed + 1] = first + distance
    return listed + 2


@kernel
def arc_scores(weights: np.ndarray, sentence: Encoded) -> np.ndarray:
    """The `[head, dependent]` matrix."""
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
