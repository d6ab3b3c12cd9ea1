"""This module reads the arrays that a sentence has besides its arcs, such as sibling or relation scores."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from localopt.datasets.arcs import Layout, ScoreFormat
from localopt.datasets.checked import CheckedInput, Model, Source
from localopt.datasets.conversion import ENTRIES, PADDED, UNUSABLE, StoredRecords
from localopt.datasets.formats.records import UNREAD, ArraySpec, Entries, Record, extra_array
from localopt.datasets.inputs import Inputs
from localopt.datasets.matching import (
    ABSENT,
    IdList,
    Match,
    MatchBy,
    lengths_show_the_order,
    match,
    unsure_order,
)
from localopt.datasets.score_files import Catalog
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence, InputError, naming
from localopt.trees.problems import axes_of, declared_arrays

Preparation = Callable[[Sentence, Record], None]
"""A function that converts the data read for a sentence, and stores it on that sentence.

It raises BadSentence if the data is unusable.
"""


class ExtraArray:
    """A named array that each sentence has besides its arc scores, and the files from which it is read.

    This base class leaves the array's values as they are in the files. Subclasses, such as the one for
    sibling scores, may convert them.
    """

    is_a_model_part = False
    """Whether this array holds sibling or grandparent scores, which localopt adds to each tree's score.

    If a user's function scores the trees, these scores are added to that function's result.
    """
    affects_scores = True
    identity: object = None
    """The settings that affect how this array is read, such as its weight, for use in a cache key."""

    def __init__(self, inputs: Inputs, name: str, pattern: str, arcs_layout: Layout | None = None) -> None:
        self.name, self.pattern = name, pattern
        self.spec = ArraySpec(name, axes_of(name), declared_arrays(), arcs_layout=arcs_layout)
        self.files = inputs.score_files(pattern, self.spec)
        self.input_files = list(self.files.files)

    def preparation(self, catalog: Catalog, arcs: ScoreFormat) -> Preparation:
        """Return a function that converts one sentence's extra array, such as its sibling scores, for use.

        That function takes a sentence and the array as read from a file, and stores the converted array on
        the sentence. `catalog` lists the sentences in the array's files. `arcs` is the settings for reading
        the arc scores. Raises InputError if the settings do not say how to interpret the array.
        """
        return functools.partial(attach, self.spec, np.asarray)

    def check(self, arcs: CheckedInput, catalog: Catalog, numbers: np.ndarray) -> None:
        """Raise InputError if this extra array, such as predicted relations, does not fit the arc scores.

        The base class checks nothing. `catalog` lists the sentences in the array's files. Sentence i of
        `arcs` is entry `numbers[i]` of `catalog`.
        """

    def match(self, arcs: CheckedInput, arcs_name: str, catalog: Catalog, by: MatchBy) -> Match:
        """Pair each sentence of the dataset `arcs` with its extra array, such as its sibling scores.

        `catalog` lists the sentences in the files of those arrays. `by` says whether to try ids or to go by
        position. `arcs_name` names the dataset in error messages.

        Raises InputError unless the dataset and the files hold the same sentences. As an exception, a table
        with one row per score may leave sentences out.
        """
        others, in_tables = IdList(self.pattern, catalog.keys.to_pylist()), arcs.all_ids()
        known = set(others.ids)
        # The files may use the ids in the arcs' files, or those in the results, which may be a treebank's.
        given = in_tables if arcs.given_ids is None else arcs.given_ids.to_pylist()
        choices = [IdList(arcs_name, ids) for ids in (given, in_tables)]
        sentences = max(choices, key=lambda choice: len(known.intersection(choice.ids) - {None}))
        by_id_alone = catalog.is_table and by == "auto"
        if by_id_alone and None in sentences.ids:
            sentences = choices[1]
        found = match(sentences, others, by, may_lack=by_id_alone)
        spare = np.setdiff1d(np.arange(len(others.ids)), found.indices)
        if len(spare):
            raise InputError(
                f"{self.pattern}: it has the id {others.ids[spare[0]]!r}, which {arcs_name} lacks "
                f"({len(spare):,} such ids in all). Both must hold the same sentences, under the same ids"
            )
        has_other_ids, is_generated = None not in known and None not in sentences.ids, arcs.ids is None
        if found.by_position and by == "auto" and (has_other_ids or is_generated):
            raise unsure_order(arcs_name, self.pattern)
        return found

    def check_order(self, arcs: CheckedInput, arcs_name: str, catalog: Catalog) -> None:
        """Raise InputError unless this array's files can safely be paired with the arc scores by position.

        Pairing is safe if files in a different order would be noticed, because the sentence lengths would not
        match. So the lengths must vary enough, and the arrays must be unpadded so that their shapes show the
        lengths.
        """
        has_lengths = (self.spec.axes or self.spec.arcs_layout) and not (catalog.rows["kind"] == PADDED).any()
        if not lengths_show_the_order(arcs.lengths.ravel() if has_lengths else np.zeros(len(arcs))):
            raise unsure_order(arcs_name, self.pattern)


def attach(
    spec: ArraySpec, convert: Callable[[np.ndarray], np.ndarray], sentence: Sentence, record: Record
) -> None:
    """Check the array that was read for a sentence, convert it, and store it in `sentence.arrays`."""
    sentence.arrays[spec.name] = convert(extra_array(spec, record, sentence.n_words or 0))


def check_array(array: ExtraArray, arcs: CheckedInput, catalog: Catalog, numbers: np.ndarray) -> None:
    """Raise InputError if a sentence's extra array, such as sibling scores, is missing or of a wrong size.

    `catalog` lists the sentences in the array's files. Sentence i of the dataset `arcs` is entry `numbers[i]`
    of `catalog`. The number is -1 if the files lack the sentence.
    """
    lengths = arcs.lengths.ravel()
    is_missing = (numbers == ABSENT) & ((lengths > 1) | (array.spec.axes is None))
    for sentence_id in arcs.ids_at(np.flatnonzero(is_missing)[:1]):
        raise InputError(
            f"{array.pattern}: the table has no row for sentence {sentence_id!r}. It may be cut short. If "
            f"all that sentence's {array.name} are 0, write one such row"
        )
    # Only arrays whose recorded shape looks wrong are read, so that reading them raises the exact error.
    positions = np.flatnonzero((numbers != ABSENT) & (lengths > 0))
    rows, sizes = catalog.rows[numbers[positions]], lengths[positions] + 1
    is_plain = (rows["kind"] == UNUSABLE) | ((rows["kind"] == ENTRIES) & (rows["longest_axis"] <= sizes))
    if array.spec.axes is None:
        is_plain |= rows["kind"] != ENTRIES
    else:
        is_cube = (rows["rank"] == len(array.spec.axes.names)) & (rows["shortest_axis"] == sizes)
        is_plain |= is_cube & (rows["longest_axis"] == sizes)
    read_each(functools.partial(extra_array, array.spec), arcs, catalog, numbers, positions[~is_plain])
    array.check(arcs, catalog, numbers)


def read_each(
    read: Callable[[Record, int], np.ndarray],
    arcs: CheckedInput,
    catalog: Catalog,
    numbers: np.ndarray,
    positions: np.ndarray,
    n_kept: int = 0,
) -> dict[int, np.ndarray]:
    """Load some sentences' extra arrays, such as sibling scores, and call `read(array, n_words)` on each.

    If `read` raises InputError, the names of the file and the sentence are added to the message.

    Args:
        arcs: The dataset that the sentences belong to.
        catalog: An index of the sentences in the files that hold the arrays.
        numbers: For each sentence of the dataset, its entry in `catalog`.
        positions: The positions in the dataset of the sentences to load.

    Returns:
        The first `n_kept` results of `read`, keyed by the sentence's position.
    """
    kept: dict[int, np.ndarray] = {}
    for position, record in zip(positions.tolist(), catalog.records(numbers[positions]), strict=True):
        try:
            result = read(record, int(arcs.lengths.flat[position]))
        except BadSentence:
            continue  # That sentence fails when it is measured.
        except InputError as error:
            path = catalog.path_of(numbers[position])
            raise InputError(f"{path}, sentence {arcs.id_at(position)!r}: {error}") from None
        if len(kept) < n_kept:
            kept[position] = result
    return kept


def with_array(
    checked: CheckedInput, array: ExtraArray, catalog: Catalog, numbers: np.ndarray
) -> CheckedInput:
    """Return a copy of the dataset `checked` whose sentences also get `array`, such as sibling scores.

    `catalog` lists the sentences in the array's files. Sentence i of the dataset is entry `numbers[i]` of
    `catalog`. The number is -1 if the files lack the sentence.
    """
    with naming(array.pattern):
        prepare = array.preparation(catalog, checked.score_format)
    source = StoredArrays(catalog.stored(numbers), prepare, if_absent=Entries.none(array.spec))
    sizes = np.zeros(len(checked)) if checked.extra_bytes is None else checked.extra_bytes.copy()
    is_present = numbers != ABSENT
    rows = catalog.rows[numbers[is_present]]
    # A long table's few rows become a whole array.
    in_full = 8.0 * (checked.lengths.flat[is_present] + 1.0) ** rows["rank"]
    sizes[is_present] += np.where(rows["kind"] == ENTRIES, in_full, rows["n_bytes"])
    return replace(checked, sources=(*checked.sources, source), extra_bytes=sizes)


@dataclass(frozen=True)
class StoredArrays(Source):
    """A loader that gives each sentence one array, such as its arc scores, from a temporary Arrow file."""

    records: StoredRecords
    prepare: Preparation
    names_files: bool = True
    """Whether the error message for a sentence with an unusable array begins with the name of its file."""
    if_absent: Record = UNREAD
    """The stand-in for the array of a sentence that the score files do not contain."""

    def take(self, indices: np.ndarray) -> Source:
        return replace(self, records=self.records.take(indices))

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        for index, (sentence, record) in enumerate(zip(sentences, self.records.read(), strict=True)):
            try:
                if not sentence.error:
                    self.prepare(sentence, self.if_absent if record is None else record)
            except BadSentence as error:
                file_name = self.names_files and self.records.file_name(index)
                sentence.fail(f"{file_name}: {error}" if file_name else str(error))
