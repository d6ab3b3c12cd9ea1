"""This module turns a batch of scores in memory, such as a model's output, into checked sentences."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from localopt.datasets.arcs import (
    REDUCE_THE_LABELS,
    ScoreFormat,
    as_float_matrix,
    check_log_scores,
    n_words_in,
)
from localopt.datasets.checks import CHECK, check_gold_tree, check_matrix, settle
from localopt.datasets.formats.batches import check_companions, checked_ids
from localopt.datasets.formats.records import ArraySpec, Padded, Shape, extra_array, shape_of
from localopt.datasets.matching import Repeats, distinct_ids
from localopt.datasets.padding import UNCONFIRMED_LENGTHS, Padding
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence, InputError, naming
from localopt.trees.heads import as_tree
from localopt.trees.matrix import as_numpy
from localopt.trees.problems import axes_of
from localopt.trees.second_order.parts import GRANDPARENTS, SIBLINGS, in_our_convention, settle_sibling_layout


class Batch:
    """A batch of sentences built from a model's scores in memory, validated and with the padding cut off.

    Attributes:
        gold_faults: The errors for sentences whose gold heads do not form a tree, keyed by position in the
            batch. Such a sentence is kept, but without a gold tree.
    """

    def __init__(
        self, scores: Any, lengths: Any, mask: Any, stated: ScoreFormat, gold: Any, ids: Any
    ) -> None:
        arrays = unpadded(scores, lengths, mask, stated)
        names = names_of(ids, len(arrays))
        self.checks = np.zeros(len(arrays), CHECK)
        self.sentences = [Sentence(position, name, None) for position, name in enumerate(names)]
        self.gold_faults: dict[int, InputError] = {}
        matrices = {}
        for position, array in enumerate(arrays):
            try:
                matrices[position] = as_float_matrix(array)
                check_matrix(matrices[position], stated, self.checks, position)
            except BadSentence as error:
                self.sentences[position].fail(str(error))
        if gold is not None:
            self._attach_gold(gold, matrices, stated)
        with naming("scores"):
            self.format = settle(stated, self.checks, names)
        for sentence, array in zip(self.sentences, arrays, strict=True):
            sentence.n_words = n_words_in(np.shape(array), self.format.layout)
            try:
                if not sentence.error:
                    sentence.read_arcs(matrices[sentence.position], self.format)
            except BadSentence as error:
                sentence.fail(str(error))

    def _attach_gold(self, gold: Any, matrices: Mapping[int, np.ndarray], stated: ScoreFormat) -> None:
        """Store each sentence's gold heads from `gold` on that sentence, provided that they form a tree.

        If they do not, the error is saved in `self.gold_faults` under the sentence's position.
        """
        given = list(_for_each_sentence("gold", gold))
        if len(given) != len(self.sentences):
            raise InputError(
                f"gold has {len(given):,} trees, but there are {len(self.sentences):,} sentences"
            )
        lengths = {
            position: n_words
            for position, n_words in enumerate(self.checks["n_words"].tolist())
            if n_words and given[position] is not None
        }
        for position, tree in _gold_trees(given, lengths).items():
            sentence = self.sentences[position]
            if isinstance(tree, InputError):
                self.gold_faults[position] = tree
            else:
                sentence.gold, self.checks["has_gold"][position] = tree, True
                check_gold_tree(matrices[position], stated, tree, self.checks, position)

    def fail_for_gold_faults(self) -> None:
        """Mark as unusable each sentence whose gold heads do not form a tree, so that it gets no results.

        Raises InputError instead if most of the batch's gold trees are invalid.
        """
        if len(self.gold_faults) > self.checks["has_gold"].sum():
            position, fault = next(iter(self.gold_faults.items()))
            raise InputError(f"gold, sentence {position}: {fault}")
        for position, fault in self.gold_faults.items():
            self.sentences[position].fail(f"its gold heads are no tree: {fault}")

    def attach_parts(self, parts: Mapping[str, Any], sibling_layout: str | None) -> None:
        """Give each sentence its second-order scores.

        `parts` maps "siblings" or "grandparents" to one padded array, or to a list with an array for each
        sentence.
        """
        check_log_scores(self.format)
        layout = settle_sibling_layout(sibling_layout, self.format.layout) if SIBLINGS in parts else ""
        records = {kind: self._records_of(kind, array) for kind, array in parts.items()}
        for sentence in (sentence for sentence in self.sentences if not sentence.error):
            try:
                with naming(f"sentence {sentence.sentence_id}"):
                    cubes = {
                        kind: extra_array(
                            ArraySpec(kind, axes_of(kind)), of_kind[sentence.position], len(sentence.arcs) - 1
                        )
                        for kind, of_kind in records.items()
                    }
                sentence.arrays |= in_our_convention(cubes, layout)
            except BadSentence as error:
                sentence.fail(str(error))

    def drop_repeats(self) -> None:
        """Remove each sentence that repeats an earlier one's id and scores, and make the other ids unique.

        A repeated id with different scores is kept as a new sentence. Call this last, since it changes the
        sentences' positions.
        """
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
        """Split `parts`, a batch's sibling or grandparent scores, into a list with one array per sentence.

        `kind` is "siblings" or "grandparents". An array that may include padding is wrapped in `Padded`, to
        be cut later.
        """
        cubes = _for_each_sentence(kind, parts)
        if not isinstance(cubes, list) and (cubes.ndim != 4 or len(set(cubes.shape[1:])) > 1):
            raise InputError(
                f"{kind} must have the shape (sentences, size, size, size), or be a list of arrays, "
                f"not {cubes.shape}"
            )
        if len(cubes) != len(self.sentences):
            raise InputError(f"{kind} has {len(cubes):,} sentences, but scores has {len(self.sentences):,}")
        is_padded = not isinstance(cubes, list) or (len(cubes) > 1 and len(set(map(np.shape, cubes))) == 1)
        return [Padded(cube) if is_padded and np.ndim(cube) == 3 else np.asarray(cube) for cube in cubes]


def given_parts(siblings: Any, grandparents: Any) -> dict[str, Any]:
    """Return the second-order scores that are not None, under the keys "siblings" and "grandparents"."""
    parts = {SIBLINGS: siblings, GRANDPARENTS: grandparents}
    return {kind: array for kind, array in parts.items() if array is not None}


def is_a_list(arrays: Any) -> bool:
    """Return whether `arrays` is a list, a tuple or a nested PyTorch tensor, and not one padded array."""
    return isinstance(arrays, list | tuple) or getattr(arrays, "is_nested", False)


def _for_each_sentence(name: str, given: Any) -> Any:
    """Convert `given`, such as a batch of scores, to a list of NumPy arrays or to one padded array.

    `name` is what error messages call the argument.
    """
    with naming(name):
        if is_a_list(given):
            return list(map(as_numpy, given))
        array = as_numpy(given)
        if np.ndim(array) == 0:
            raise InputError(
                f"it must be a list or an array with an entry for each sentence, not {type(given).__name__}"
            )
        # An array of objects, such as a column of a DataFrame, holds its entries as a list does.
        return list(map(as_numpy, array)) if array.dtype == object else array


def unpadded(scores: Any, lengths: Any, mask: Any, stated: ScoreFormat) -> list[Any]:
    """Return a list of the score matrices in the batch `scores`, each cut to size by `lengths` or `mask`.

    `stated` holds the user's settings for reading the matrices, such as which axis is the head.
    """
    matrices, shapes = matrices_and_shapes(scores, lengths, mask, stated)
    if shapes is None:
        return list(matrices)
    return [matrix[:n_rows, :n_columns] for matrix, (n_rows, n_columns) in zip(matrices, shapes, strict=True)]


def matrices_and_shapes(
    scores: Any, lengths: Any, mask: Any, stated: ScoreFormat
) -> tuple[Any, list[Shape] | None]:
    """Return a batch's score matrices as NumPy arrays, and the shape that each has without its padding.

    The matrices themselves are not cut. The shapes are None if the batch is not padded.
    """
    matrices = _for_each_sentence("scores", scores)
    companions = {
        name: _as_one_array(name, given)
        for name, given in (("mask", mask), ("lengths", lengths))
        if given is not None
    }
    if isinstance(matrices, list):
        if not companions or not matrices:
            return matrices, None
        if len(set(map(np.shape, matrices))) > 1:
            raise InputError("matrices of different sizes are not padded, and so take no `lengths` or `mask`")
        shape = (len(matrices), *np.shape(matrices[0]))
    else:
        shape = matrices.shape
    if len(shape) != 3:
        raise InputError(
            f"scores must have the shape (sentences, size, size), or be a list of matrices, not {shape}"
            + (f". {REDUCE_THE_LABELS}" if len(shape) == 4 else "")
        )
    if not companions:
        raise InputError(
            "a padded batch needs `mask`, which is true for real words, or `lengths`. "
            "If no sentence is padded, pass list(scores)"
        )
    check_companions({name: array.shape for name, array in companions.items()}, shape)
    shapes = _shapes_without_padding(matrices, companions.get("lengths"), companions.get("mask"), stated)
    return matrices, shapes


def _as_one_array(name: str, given: Any) -> np.ndarray:
    """Convert a batch's mask, lengths or ids to an array."""
    arrays = _for_each_sentence(name, given)
    with naming(name):
        return as_numpy(arrays)


def _shapes_without_padding(matrices: Any, lengths: Any, mask: Any, stated: ScoreFormat) -> list[Shape]:
    """Return the shape that each matrix of a padded batch has once its padding is cut off.

    `stated` is the user's settings for reading the matrices, such as which axis is the head.
    """
    # Sentences with the same mask and length have the same shape, which is usually worked out only once.
    if lengths is not None and lengths.dtype.kind not in "iuf":
        raise InputError(f"`lengths` must hold numbers of words, not {lengths.dtype}")
    padding = Padding(are_arcs=True, root_diagonal=stated.layout == "root-diagonal")
    absent = [None] * len(matrices)
    if mask is not None and mask.dtype == bool:
        mask = mask.astype(np.uint8)  # A list of 0 and 1 is quicker to check.
    masks = absent if mask is None else list(map(np.ndarray.tobytes, mask))
    sizes = list(zip(masks, absent if lengths is None else lengths.tolist(), strict=True))
    shapes: dict[object, Shape] = {}
    for index, size in enumerate(sizes):
        if size not in shapes or padding.needs_every_sentence:
            padded = Padded(
                matrices[index], None if mask is None else mask[index].tolist(), size[1], f"[{index}]"
            )
            shapes[size] = shape_of(padding.cut(padded))
    if not padding.lengths_are_sure():
        raise InputError(UNCONFIRMED_LENGTHS)
    return [shapes[size] for size in sizes]


def names_of(ids: Any, size: int) -> list[str]:
    """Return the ids of a batch's sentences as strings. A sentence with no id is named by its position."""
    if ids is None:
        return list(map(str, range(size)))
    given = _as_one_array("ids", ids)
    check_companions({"ids": given.shape}, (size,))
    return [name or str(position) for position, name in enumerate(checked_ids(given))]


def _gold_trees(given: list[np.ndarray], lengths: dict[int, int]) -> dict[int, np.ndarray | InputError]:
    """Validate the gold heads of a batch's sentences, and return a dict from sentence position to tree.

    A sentence with invalid heads gets an error object in place of a tree. `given` has an array of heads for
    each sentence, and `lengths` maps a sentence's position to its number of words.

    The arrays may begin with an extra entry for the root. Raises InputError if the heads are equally valid
    with and without such an entry.
    """
    # An unpadded array's length shows whether it has an entry for the root. For padded arrays both readings
    # are tried, and the one with more valid trees is used.
    is_padded = len({np.shape(heads) for heads in given if heads is not None}) == 1
    if not is_padded:
        starts = {position: np.size(given[position]) - n_words for position, n_words in lengths.items()}
        readings = [{p: _gold_tree(given[p], starts[p], n_words) for p, n_words in lengths.items()}]
    else:
        readings = [{p: _gold_tree(given[p], start, n) for p, n in lengths.items()} for start in (1, 0)]

    def n_faults(trees: dict[int, np.ndarray | InputError]) -> int:
        return sum(isinstance(tree, InputError) for tree in trees.values())

    def sound(trees: dict[int, np.ndarray | InputError]) -> dict[int, list[int]]:
        return {position: tree.tolist() for position, tree in trees.items() if isinstance(tree, np.ndarray)}

    trees, *others = sorted(readings, key=n_faults)
    for other in others:
        if n_faults(other) == n_faults(trees) and sound(other) != sound(trees):
            raise InputError(
                "gold: the heads are trees both with and without a place for the root in front. Put -1 in "
                "the root's place"
            )
    return trees


def _gold_tree(heads: np.ndarray, start: int, n_words: int) -> np.ndarray | InputError:
    """Return one sentence's gold heads as a tree, or return the error that says why they are not one.

    `start` is 1 if the heads begin with an entry for the root, and 0 if they do not.
    """
    if np.ndim(heads) != 1 or start not in (0, 1) or len(heads) < start + n_words:
        return InputError(f"its shape is {np.shape(heads)}, for {n_words} words and perhaps the root")
    try:
        return as_tree(as_numpy([-1, *heads[start : start + n_words].tolist()]), n_words)
    except InputError as error:
        return error
