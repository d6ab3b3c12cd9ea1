"""Relations as an extra array: a score for each relation on each arc, or each arc's best relation."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from localopt.datasets.arcs import LAYOUTS, Layout, ScoreFormat, head_first, n_words_in
from localopt.datasets.base import Dataset
from localopt.datasets.extra_arrays import ExtraArray, Preparation
from localopt.datasets.formats.records import ArraySpec, Padded, Record, cut_to, extra_array
from localopt.datasets.score_files import Catalog
from localopt.datasets.sentence import BestRelations, Sentence, without_subtype
from localopt.errors import BadSentence, InputError, naming
from localopt.files.inputs import InputFile, unchanged
from localopt.files.text import read_lines
from localopt.trees.matrix import as_floats

_NO_RELATION = -1
_SENTENCES_BESIDE_GOLD = 500
"""So many are enough to show that the relations are transposed, or have the wrong names."""


class Relations(ExtraArray):
    """They are chosen after the tree, and so change no tree and no count."""

    affects_scores = False

    def __init__(self, pattern: str, names: Sequence[str] = ()) -> None:
        super().__init__("relations", pattern)
        self.spec, self._names = self.spec._replace(n_word_axes=2), tuple(names)

    @property
    def identity(self) -> object:
        return self._names

    def preparation(self, catalog: Catalog, arcs: ScoreFormat) -> Preparation:
        if catalog.is_table:
            raise InputError(
                "relations cannot be a long table. Save an array for each sentence, as in an .npz"
            )
        return functools.partial(_attach, self.spec, self._names, arcs.layout)

    def check(self, dataset: Dataset, catalog: Catalog, numbers: np.ndarray) -> None:
        layout, lengths = dataset.score_format().layout, dataset.lengths(np.arange(len(numbers)))
        positions = np.flatnonzero(lengths > 0)
        first_ones: dict[int, np.ndarray] = {}
        for position, record in zip(positions.tolist(), catalog.records(numbers[positions]), strict=True):
            try:
                best = _best_relations(self.spec, record, int(lengths[position]), layout, len(self._names))
            except BadSentence:
                continue  # That sentence fails when it is measured.
            except InputError as error:
                path = catalog.path_of(numbers[position])
                raise InputError(f"{path}, sentence {dataset.ids()[position]!r}: {error}") from None
            if dataset.has_gold and len(first_ones) < _SENTENCES_BESIDE_GOLD:
                first_ones[position] = best
        if first_ones:
            sentences = dataset.chunk(np.array(list(first_ones)), seed=0).sentences()
            with naming(self.pattern):
                _check_against_gold(sentences, list(first_ones.values()), self._names, layout)


def read_names(file: InputFile) -> list[str]:
    """A name on each line. Blank lines may only follow the last."""
    with unchanged([file]):
        names = [text.strip() for _, text in read_lines(file)]
    while names and not names[-1]:
        names.pop()
    with naming(str(file.path)):
        return checked_names(names, "line")


def checked_names(names: list[str], unit: str) -> list[str]:
    if not names:
        raise InputError("there are no names of relations")
    for number, name in enumerate(names, 1):
        if name.split() != [name] or not name.isprintable():
            raise InputError(
                f"{unit} {number} should be the name of one relation, with no spaces, not {name[:60]!r}"
            )
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InputError(f"the relation {name!r} is named {times} times")
    return names


def _attach(
    spec: ArraySpec, names: Sequence[str], layout: Layout, sentence: Sentence, record: Record
) -> None:
    numbers = _best_relations(spec, record, len(sentence.arcs) - 1, layout, len(names))
    for head, word in np.argwhere((numbers == _NO_RELATION) & (sentence.arcs > -np.inf))[:1]:
        raise BadSentence(
            f"the arc from head {head} to word {word} has no relation: it has NaN, no finite score, or a "
            "negative number"
        )
    sentence.relations = BestRelations(numbers, names)


def _best_relations(
    spec: ArraySpec, record: Record, n_words: int, layout: Layout, n_names: int
) -> np.ndarray:
    """The number of each arc's best relation, as `[head, dependent]`. A tie goes to the earlier name."""
    if isinstance(record, Padded):
        record = cut_to(record.values, n_words + (layout != "root-diagonal"), spec.n_word_axes)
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
    numbers = head_first(np.ascontiguousarray(values, np.float64), LAYOUTS.index(layout))
    for number in numbers[np.isfinite(numbers) & (numbers != np.floor(numbers))][:1]:
        raise InputError(
            f"{number:g} is not the number of a relation. Scores of relations need an axis of their own"
        )
    for number in numbers[numbers >= n_names][:1]:
        raise InputError(
            f"an arc has the relation {number:g}, but the {n_names:,} of relation_names count from 0 to "
            f"{n_names - 1}"
        )
    return np.where(numbers >= 0, numbers, _NO_RELATION).astype(np.int32)


def _check_against_gold(
    sentences: list[Sentence], best: list[np.ndarray], names: Sequence[str], layout: Layout
) -> None:
    """Relations are refused if their transpose fits the gold trees far better, as arcs are."""
    n_words = n_right = n_right_if_transposed = 0
    gold_names = set()
    for sentence, numbers in zip(sentences, best, strict=True):
        if sentence.gold is not None and sentence.annotated:
            relations = sentence.annotated.relations
            gold_names |= set(relations) - {"_"}
            is_inner = sentence.gold[1:] != 0  # The transpose of an arc from the root is no arc.
            as_given, transposed = (
                BestRelations(matrix, names).are_right(sentence.gold, relations)[is_inner]
                for matrix in (numbers, numbers.T)
            )
            n_words += len(as_given)
            n_right += as_given.sum()
            n_right_if_transposed += transposed.sum()
    if gold_names and set(map(without_subtype, gold_names)).isdisjoint(map(without_subtype, names)):
        raise InputError(f"relation_names has none of the treebank's relations, such as {min(gold_names)!r}")
    if 2 * n_right_if_transposed > n_words and n_right_if_transposed >= 2 * n_right:
        raise InputError(
            f'the relations are not in the arcs\' layout, "{layout}". Read so, {n_right / n_words:.1%} of '
            "the gold "
            f"arcs get their relation, and in the transpose {n_right_if_transposed / n_words:.1%} do. Swap "
            "their first two axes"
        )
