"""This module reads and checks a parser's predicted relations, which come as an array for each sentence.

The array holds either a score for each relation on each arc, or the number of each arc's best relation.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from localopt.datasets.arcs import LAYOUTS, Layout, ScoreFormat, head_first, n_words_in
from localopt.datasets.checked import CheckedInput
from localopt.datasets.conll import without_subtype
from localopt.datasets.extra_arrays import ExtraArray, Preparation, read_each
from localopt.datasets.formats.records import ArraySpec, Padded, Record, extra_array, without_last_words
from localopt.datasets.inputs import Inputs
from localopt.datasets.relation_names import read_names
from localopt.datasets.score_files import Catalog
from localopt.datasets.sentence import BestRelations, Sentence
from localopt.errors import BadSentence, InputError, naming
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.matrix import as_floats
from localopt.trees.rules import TREEBANK_RULES

_NO_RELATION = -1
_SENTENCES_TO_FIT = 500
"""The number of sentences on which a parser's predicted dependency relations are sanity-checked.

The check detects arrays with swapped head and dependent axes, and a wrong list of relation names.
"""
_LEAST_GAIN = 4
"""How many more words must get the right relation before localopt reports a misread file of relations.

localopt checks a parser's predicted dependency relations by also reading them in other ways, such as with the
head and dependent axes swapped. It tries many ways, so one of them may gain a few words by chance.
"""
_MANY_NAMES = 1 / 3
"""The fraction of all relation types that a parser's predictions must use for it to be taken as trained.

A trained parser uses this fraction within about ten sentences. An untrained parser's predictions could
wrongly suggest that the list of relation names is shifted.
"""
_UNSPECIFIED = ("_", "dep")
"""The DEPREL values with which a treebank leaves a word's relation unspecified."""


class Relations(ExtraArray):
    """The files that hold a parser's predicted dependency relation for each possible arc of each sentence.

    Relations are assigned after a tree is chosen, so they affect neither the trees nor the number of local
    optima.
    """

    affects_scores = False

    def __init__(self, inputs: Inputs, pattern: str, layout: Layout, names: str | Sequence[str]) -> None:
        """Find the files of relations that `pattern` names, and load the relations' names.

        `names` is a list of the names, or the path of a file that has them.
        """
        super().__init__(inputs, "relations", pattern, layout)
        if isinstance(names, str):
            self.input_files.append(inputs.file(names))
            names = read_names(inputs.file(names))
        self.identity = self._names = tuple(names)

    def preparation(self, catalog: Catalog, arcs: ScoreFormat) -> Preparation:
        if catalog.is_table:
            raise InputError(
                "relations cannot be a long table. Save an array for each sentence, as in an .npz"
            )
        return functools.partial(_attach, self.spec, self._names, arcs.layout)

    def check(self, arcs: CheckedInput, catalog: Catalog, numbers: np.ndarray) -> None:
        layout, positions = arcs.score_format.layout, np.flatnonzero(arcs.lengths > 0)
        read = functools.partial(_best_relations, self.spec, layout=layout, n_names=len(self._names))
        first_ones = read_each(read, arcs, catalog, numbers, positions, _SENTENCES_TO_FIT)
        if first_ones:
            sentences = arcs.chunk(np.array(list(first_ones)), seed=0).sentences()
            with naming(self.pattern):
                _check_names(sentences, self._names)
                _check_fit(sentences, list(first_ones.values()), self._names, layout)


def _attach(
    spec: ArraySpec, names: Sequence[str], layout: Layout, sentence: Sentence, record: Record
) -> None:
    """Store each arc's best relation on the sentence. Raise BadSentence if an allowed arc has none."""
    best = _best_relations(spec, record, len(sentence.arcs) - 1, layout, len(names))
    numbers = _on_arcs(best, layout, len(names))
    lacks_a_relation = (numbers == _NO_RELATION) & (sentence.arcs > -np.inf)
    if lacks_a_relation.any():
        head, word = np.argwhere(lacks_a_relation)[0]
        raise BadSentence(
            f"the arc from head {head} to word {word} has no relation: it has NaN, no finite score, or a "
            "negative number"
        )
    sentence.relations = BestRelations(numbers, names)


def _best_relations(
    spec: ArraySpec, record: Record, n_words: int, layout: Layout, n_names: int
) -> np.ndarray:
    """Return a matrix with the index of each arc's highest-scoring dependency relation, for one sentence.

    `record` is the sentence's array as read from a file, and the result keeps its order of axes. A tie goes
    to the lower index. Raises InputError if the array does not fit `n_words` words and `n_names` relations.
    """
    if isinstance(record, Padded):
        room = n_words_in(record.values.shape[:2], layout) or 0
        record = without_last_words(record.values, room - n_words) if room > n_words else record.values
    values = as_floats(extra_array(spec, record, n_words))
    if values.ndim not in (2, 3) or n_words_in(values.shape[:2], layout) != n_words:
        size = n_words + (layout != "root-diagonal")
        raise InputError(
            f"the relations have the shape {values.shape}, but the arcs are those of {n_words:,} words. That "
            "needs "
            f"{(size, size, n_names)} for a score of each relation, or {(size, size)} for the best one's "
            "number"
        )
    if values.ndim == 3:
        if values.shape[2] != n_names:
            raise InputError(
                f"the last axis of {values.shape} has {values.shape[2]:,} scores, but relation_names has "
                f"{n_names:,} names"
            )
        values = np.where(values.max(axis=2) > -np.inf, values.argmax(axis=2), _NO_RELATION)
    numbers = _head_first(values, layout)
    for number in numbers[np.isfinite(numbers) & (numbers != np.floor(numbers))][:1]:
        raise InputError(
            f"{number:g} is not the number of a relation. Scores of relations need an axis of their own"
        )
    for number in numbers[numbers >= n_names][:1]:
        raise InputError(
            f"an arc has the relation {number:g}, but the {n_names:,} of relation_names count from 0 to "
            f"{n_names - 1}"
        )
    return values


def _head_first(best: np.ndarray, layout: Layout) -> np.ndarray:
    return head_first(np.ascontiguousarray(best, np.float64), LAYOUTS.index(layout))


def _on_arcs(best: np.ndarray, layout: Layout, n_names: int) -> np.ndarray:
    """Rearrange `best`, a matrix of each arc's predicted relation number, to be indexed `[head, dependent]`.

    A number outside `range(n_names)` is replaced by -1, which means "no relation".
    """
    numbers = _head_first(best, layout)
    return np.where((numbers >= 0) & (numbers < n_names), numbers, _NO_RELATION).astype(np.int32)


def _check_names(sentences: list[Sentence], names: Sequence[str]) -> None:
    """Raise InputError if the sentences have gold relations, and none of those is among `names`."""
    annotated = (sentence.annotated for sentence in sentences if sentence.gold is not None)
    gold_names = {name for words in annotated if words for name in words.relations} - {"_"}
    if gold_names and set(map(without_subtype, gold_names)).isdisjoint(map(without_subtype, names)):
        raise InputError(f"relation_names has none of the treebank's relations, such as {min(gold_names)!r}")


def _check_fit(
    sentences: list[Sentence], best: list[np.ndarray], names: Sequence[str], layout: Layout
) -> None:
    """Raise InputError if a parser's predicted relations seem to be transposed, or misaligned with `names`.

    `best` has a matrix for each sentence, with each arc's predicted relation as an index into `names`. The
    error is raised if the predictions would be far more accurate with the matrices transposed, or with a
    constant added to every index.
    """
    expected: list[str] = []
    numbers: dict[bool, list[int]] = {False: [], True: []}
    for sentence, matrix in zip(sentences, best, strict=True):
        tree = _tree_to_fit(sentence)
        if tree is None:
            continue
        expected += _expected_relations(sentence, tree)
        # Without the root's row, an array that was transposed has already been refused for its shape.
        swapped = matrix.T if matrix.shape == matrix.T.shape else matrix
        for is_swapped, reading in enumerate((matrix, swapped)):
            on_arcs = _on_arcs(reading, layout, len(names))
            numbers[bool(is_swapped)] += on_arcs[tree[1:], np.arange(1, len(tree))].tolist()
    fits = {
        (is_swapped, shift): (share, n_right)
        for is_swapped, on_trees in numbers.items()
        for shift, share, n_right in _fits(np.array(on_trees, int), names, expected)
    }
    is_swapped, shift = max(fits, key=lambda reading: (fits[reading], -abs(reading[1])))
    (share_as_given, n_as_given), (share, n_right) = fits[False, 0], fits[is_swapped, shift]
    if share > 0.5 and share >= 2 * share_as_given and n_right >= n_as_given + _LEAST_GAIN:
        faults = [f'the relations are not in the arcs\' layout, "{layout}"'] if is_swapped else []
        remedies = ["swap their first two axes"] if is_swapped else []
        if shift:
            faults.append("relation_names is shifted against the numbers, perhaps by entries for padding")
            remedies.append(f"{'remove' if shift > 0 else 'add'} {abs(shift)} at the start of relation_names")
        raise InputError(
            f"{', and '.join(faults)}. As given, they fit {share_as_given:.1%} of the words whose relation "
            f"is known, from the treebank or as `root`. They fit {share:.1%} if you {' and '.join(remedies)}"
        )


def _tree_to_fit(sentence: Sentence) -> np.ndarray | None:
    """Return the sentence's gold tree or, failing that, its highest-scoring tree with a single root.

    A parser's predicted relations are sanity-checked on this tree's arcs. Returns None if there is no such
    tree.
    """
    if sentence.gold is None and not sentence.error:
        with contextlib.suppress(BadSentence):
            return sentence.problem(FirstOrderProblem, TREEBANK_RULES).best_tree
    return sentence.gold


def _expected_relations(sentence: Sentence, tree: np.ndarray) -> list[str]:
    """Return the dependency relation that each word of the sentence should have in `tree`.

    That is the gold relation if it is known. Otherwise it is "root" for a child of the root, and "_" for any
    other word.
    """
    gold = sentence.annotated.relations if sentence.annotated and sentence.gold is not None else None
    return [
        name.lower() if name not in _UNSPECIFIED else "_" if head else "root"
        for name, head in zip(gold or ["_"] * (len(tree) - 1), tree[1:], strict=True)
    ]


def _fits(numbers: np.ndarray, names: Sequence[str], expected: list[str]) -> Iterator[tuple[int, float, int]]:
    """Yield the accuracy of a parser's predicted relations when each possible offset is added to their ids.

    If an offset other than 0 does best, the list `names` is probably shifted: it may lack an entry for
    padding, say. `numbers` has each word's predicted index into `names`, and `expected` has its correct
    relation. Each item is (offset, accuracy, number of correct words).
    """
    # A word whose expected relation is "_" (unknown) is left out of the accuracy. But if it is predicted as
    # "root", it counts as wrong.
    names = [name.lower() for name in names]
    expected = [name if name in names else without_subtype(name) for name in expected]
    codes = np.unique(["root", "_", *names, *expected], return_inverse=True)[1]
    (root, unknown), of_names, wanted = np.split(codes, [2, 2 + len(names)])
    has_number, is_known = numbers != _NO_RELATION, wanted != unknown
    # An untrained parser may give the root's arcs a number of their own, which some shift turns into "root".
    # So `root` alone shows a shift only if the other words use many names, and still have names after it.
    may_shift = (is_known & (wanted != root)).any() or len(np.unique(numbers)) >= _MANY_NAMES * len(names)
    for shift in range(1 - len(names), len(names)) if may_shift else [0]:
        has_name = has_number & (numbers + shift >= 0) & (numbers + shift < len(names))
        if not (has_number & ~has_name & ~is_known).any():
            given = np.where(has_name, of_names.take(numbers + shift, mode="clip"), unknown)
            n_right = int(np.sum(is_known & (given == wanted)))
            yield shift, n_right / max(int(np.sum(is_known | (given == root))), 1), n_right
