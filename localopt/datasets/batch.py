"""Scores that are already in memory, as a model gives them, as sentences."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from localopt.datasets import checks as places
from localopt.datasets.arcs import REDUCE_THE_LABELS, inspected
from localopt.datasets.base import distinct_ids
from localopt.datasets.decoding import attach_arcs, further_array, length_of
from localopt.datasets.formats.batches import check_companions, checked_ids, padded_items
from localopt.datasets.formats.records import Padded
from localopt.datasets.matching import Repeats
from localopt.datasets.padding import UNCONFIRMED_LENGTHS, Padding
from localopt.datasets.sentence import Sentence
from localopt.datasets.signs import Meaning, settle
from localopt.errors import BadSentence, InputError, naming
from localopt.trees.heads import as_tree
from localopt.trees.matrix import as_numpy
from localopt.trees.problems import axes_of
from localopt.trees.second_order.parts import SIBLINGS, in_our_convention, settle_sibling_layout


class Batch:
    """The arguments are those of `count_batch`."""

    def __init__(self, scores: Any, lengths: Any, mask: Any, stated: Meaning, gold: Any, ids: Any) -> None:
        self._padded_width: int | None = None
        matrices = self._cut(scores, as_numpy(lengths), as_numpy(mask), stated)
        names = _names(ids, len(matrices))
        self.checks = np.zeros((len(matrices), places.N_CHECKS))
        self.sentences = [
            Sentence(place, name, None, checks=self.checks[place]) for place, name in enumerate(names)
        ]
        values = {}
        for sentence, matrix in zip(self.sentences, matrices, strict=True):
            try:
                values[sentence.position] = inspected(matrix, stated, self.checks[sentence.position])
            except BadSentence as error:
                sentence.fail(str(error))
        self.meaning = settle(stated, self.checks, names, "scores: ")
        for sentence, matrix in zip(self.sentences, matrices, strict=True):
            sentence.n_words = length_of(matrix, self.meaning)
        if gold is not None:
            self._attach_gold(gold)
        for position, matrix in values.items():
            try:
                attach_arcs(self.sentences[position], matrix, self.meaning)
            except BadSentence as error:
                self.sentences[position].fail(str(error))

    def _cut(self, scores: Any, lengths: Any, mask: Any, stated: Meaning) -> list[Any]:
        """Each sentence's matrix, without its padding."""
        if isinstance(scores, list | tuple):
            scores = list(map(as_numpy, scores))
            if (lengths is None and mask is None) or not scores:
                return list(scores)
            if len({matrix.shape for matrix in scores}) > 1:
                raise InputError(
                    "matrices of different sizes are not padded, and so take no `lengths` or `mask`"
                )
        batch = as_numpy(scores)
        if batch is None or batch.ndim != 3:
            raise InputError(
                "scores must have the shape (sentences, size, size), or be a list of matrices, "
                f"not {np.shape(batch)}" + (f". {REDUCE_THE_LABELS}" if np.ndim(batch) == 4 else "")
            )
        given = {name: own for name, own in (("mask", mask), ("lengths", lengths)) if own is not None}
        if not given:
            raise InputError(
                "a padded batch needs `mask`, which is true for real words, or `lengths`. "
                "If no sentence is padded, pass list(scores)"
            )
        check_companions({name: own.shape for name, own in given.items()}, batch.shape)
        padding = Padding(are_arcs=True, root_diagonal=stated.layout == "root-diagonal")
        self._padded_width = batch.shape[-1] - (stated.layout != "root-diagonal")
        matrices = [padding.cut(Padded(*item.record)) for item in padded_items(batch, mask, lengths, None)]
        if not padding.lengths_are_sure():
            raise InputError(UNCONFIRMED_LENGTHS)
        return matrices

    def _attach_gold(self, gold: Any) -> None:
        """The trees may be padded or not, and may have a place for the root in front."""
        trees = list(map(as_numpy, gold if isinstance(gold, list | tuple) else as_numpy(gold)))
        if len(trees) != len(self.sentences):
            raise InputError(
                f"gold has {len(trees):,} trees, but there are {len(self.sentences):,} sentences"
            )
        longest = max((sentence.n_words or 0 for sentence in self.sentences), default=0)
        is_padded = len({np.shape(tree) for tree in trees}) == 1
        for sentence, heads in zip(self.sentences, trees, strict=True):
            if heads is not None and sentence.n_words and not sentence.error:
                rooms = [self._padded_width or longest, longest] if is_padded else [sentence.n_words]
                with naming(f"gold, sentence {sentence.sentence_id}"):
                    sentence.gold = _gold_tree(heads, sentence.n_words, rooms)

    def attach_parts(self, parts: Mapping[str, Any], sibling_layout: str | None) -> None:
        """By kind, the second-order parts: a padded array, or a list of arrays."""
        check_log_scores(self.meaning)
        layout = settle_sibling_layout(sibling_layout, self.meaning.layout) if SIBLINGS in parts else ""
        records = {kind: self._records_of(kind, own) for kind, own in parts.items()}
        for sentence in (sentence for sentence in self.sentences if not sentence.error):
            try:
                with naming(f"sentence {sentence.sentence_id}"):
                    cubes = {
                        kind: further_array(
                            kind, own[sentence.position], axes_of(kind), len(sentence.arcs) - 1
                        )
                        for kind, own in records.items()
                    }
                sentence.arrays |= in_our_convention(cubes, layout)
            except BadSentence as error:
                sentence.fail(str(error))

    def drop_repeats(self) -> None:
        """The last step. A repeated id with the same scores is one sentence, and with others a new one."""
        repeats, times = Repeats(), Counter(sentence.sentence_id for sentence in self.sentences)

        def is_repeat(sentence: Sentence) -> bool:
            if times[sentence.sentence_id] == 1 or sentence.error:
                return False
            scores = np.concatenate([array.ravel() for array in sentence.arrays.values()])
            return repeats.is_repeat(sentence.sentence_id, scores)

        self.sentences = [sentence for sentence in self.sentences if not is_repeat(sentence)]
        self.checks = self.checks[[sentence.position for sentence in self.sentences]]
        ids = distinct_ids([sentence.sentence_id for sentence in self.sentences])
        for position, sentence in enumerate(self.sentences):
            sentence.position, sentence.sentence_id = position, ids[position]

    def _records_of(self, kind: str, parts: Any) -> list[Any]:
        cubes = list(map(as_numpy, parts)) if isinstance(parts, list | tuple) else as_numpy(parts)
        if not isinstance(cubes, list) and (cubes.ndim != 4 or len(set(cubes.shape[1:])) > 1):
            raise InputError(
                f"{kind} must have the shape (sentences, size, size, size), or be a list of arrays, "
                f"not {cubes.shape}"
            )
        if len(cubes) != len(self.sentences):
            raise InputError(f"{kind} has {len(cubes):,} sentences, but scores has {len(self.sentences):,}")
        is_padded = not isinstance(cubes, list) or (len(cubes) > 1 and len(set(map(np.shape, cubes))) == 1)
        return [Padded(cube) if is_padded and np.ndim(cube) == 3 else cube for cube in cubes]


def check_log_scores(meaning: Meaning) -> None:
    """For arcs to which something is added."""
    if meaning.values == "probability":
        raise InputError(
            "the arcs are probabilities, but further scores are added to them, so they must be log scores. "
            'If they are, set values = "log"'
        )


def _names(ids: Any, size: int) -> list[str]:
    if ids is None:
        return list(map(str, range(size)))
    given = np.asarray(as_numpy(ids))
    check_companions({"ids": given.shape}, (size,))
    return [name or str(position) for position, name in enumerate(checked_ids(given))]


def _gold_tree(heads: np.ndarray, n_words: int, rooms: list[int]) -> np.ndarray:
    """`rooms` are the numbers of words that the array may have room for, the likeliest first."""
    starts = [len(heads) - room for room in rooms if np.ndim(heads) == 1 and len(heads) - room in (0, 1)]
    if not starts:
        raise InputError(f"its shape is {np.shape(heads)}, for {rooms[0]} words and perhaps the root")
    return as_tree(np.array([-1, *heads[starts[0] : starts[0] + n_words].tolist()]), n_words)
