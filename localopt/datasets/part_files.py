"""The files of a dataset's siblings and grandparents, matched to the sentences of its arcs."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.base import distinct_ids
from localopt.datasets.catalog import Catalog, ScoreFiles, StoredRecords
from localopt.datasets.formats.listing import ReadingHints
from localopt.datasets.formats.part_records import PartRecord, cube_of
from localopt.datasets.inputs import FileWork, Inputs
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.trees.second_order.parts import GRANDPARENTS, SIBLINGS, WrongShape, checked_parts, length_fault
from localopt.trees.second_order.problem import SecondOrderProblem
from localopt.wording import plural

_NO_ROWS = -1


@dataclass(frozen=True)
class StoredParts:
    """One kind of parts of some sentences, as places in files."""

    kind: str
    pattern: str
    records: StoredRecords
    numbers: np.ndarray
    """Each sentence's record, or _NO_ROWS if a long table has no row for it."""

    def take(self, places: Sequence[int]) -> "StoredParts":
        numbers = self.numbers[places]
        has_rows = numbers != _NO_ROWS
        records = self.records.take(numbers[has_rows].tolist())
        return replace(self, records=records, numbers=np.where(has_rows, np.cumsum(has_rows) - 1, _NO_ROWS))

    def with_bytes(self) -> "StoredParts":
        return replace(self, records=self.records.with_bytes())

    def cube(self, place: int, sentence_id: str, n_words: int) -> np.ndarray | None:
        if self.numbers[place] == _NO_ROWS:
            return None
        ((source, _, (stored,)),) = self.records.take([self.numbers[place]]).read([sentence_id])
        record: PartRecord = source.decode(stored)
        try:
            return cube_of(self.kind, record, n_words)
        except WrongShape as error:
            raise InputError(f"{source.path}, sentence {sentence_id!r}: {error}") from None


class PartFiles:
    """The files behind a dataset's `siblings` or `grandparents`."""

    def __init__(self, inputs: Inputs, kind: str, pattern: str) -> None:
        self.kind, self._inputs = kind, inputs
        self.score_files = inputs.once((kind, pattern), lambda: ScoreFiles(inputs, pattern, kind))

    @functools.cached_property
    def listing_work(self) -> Sequence[FileWork]:
        return self.score_files.listing_work(ReadingHints(holds=self.kind), decoding=None)

    def matched(self, keys: pa.Array, ids: pa.Array, arcs_path: str, sibling_layout: str) -> "MatchedParts":
        """Find each sentence's parts.

        Args:
            keys: The ids that the arcs' files give, with null where they give none.
            ids: The sentences' ids in the tables, which may be a treebank's.
            arcs_path: For messages.
            sibling_layout: The dataset's setting, which a long table may contradict.
        """
        listed_files = [listed for work in self.listing_work for listed in self._inputs.result(work)]
        with_bytes = [listed for listed in listed_files if listed.inputs[0].size] or listed_files
        is_table = all(listed.source.named_axes for listed in with_bytes)
        catalog, pattern = (
            Catalog(listed_files, self.score_files.is_named, is_table),
            self.score_files.pattern,
        )
        if is_table and self.kind == SIBLINGS and sibling_layout != "head-left-right":
            raise InputError(
                f"{pattern}: a long table names its columns, "
                f'which contradicts sibling_layout = "{sibling_layout}"'
            )
        own = catalog.keys.combine_chunks()
        if not is_table and (own.null_count or keys.null_count) and not _all_in(own, ids):
            if len(own) != len(ids):
                raise InputError(
                    f"{pattern}: it has {plural(len(own), 'sentence')}, and {arcs_path} has {len(ids):,}. "
                    "Without ids on both sides, they are matched by position"
                )
            return MatchedParts(self.kind, pattern, catalog, np.arange(len(ids)))
        own = pa.array(distinct_ids(own.to_pylist()), pa.string())
        positions = pa.array(np.arange(len(keys))).cast(pa.string())
        own_keys = pa.array(distinct_ids(pc.coalesce(keys, positions).to_pylist()), pa.string())
        names = ids if _all_in(own, ids) and not _all_in(own, own_keys) else own_keys
        _refuse_others(own, names, pattern, arcs_path)
        if not is_table:
            _refuse_others(names, own, arcs_path, pattern)
        return MatchedParts(
            self.kind, pattern, catalog, pc.index_in(names, own).fill_null(_NO_ROWS).to_numpy()
        )


def _all_in(ids: pa.Array, others: pa.Array) -> bool:
    return bool(pc.all(pc.is_in(ids, others), min_count=0).as_py())


def _refuse_others(ids: pa.Array, known: pa.Array, path: str, other_path: str) -> None:
    others = ids.filter(pc.invert(pc.is_in(ids, known)))
    if len(others):
        raise InputError(
            f"{path}: it has the id {others[0].as_py()!r}, which {other_path} lacks "
            f"({len(others):,} such in all). "
            "Arcs and their second-order parts must be those of the same sentences, under the same ids"
        )


class MatchedParts(NamedTuple):
    kind: str
    pattern: str
    catalog: Catalog
    numbers: np.ndarray
    """For each position, the number of its record in the catalog, or _NO_ROWS."""

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        numbers, sizes = self.numbers[positions], np.zeros(len(positions), np.int64)
        sizes[numbers != _NO_ROWS] = self.catalog.sizes(numbers[numbers != _NO_ROWS])
        return sizes

    def stored(self, positions: np.ndarray) -> StoredParts:
        numbers = self.numbers[positions]
        has_rows = numbers != _NO_ROWS
        records = self.catalog.records(numbers[has_rows])
        return StoredParts(
            self.kind, self.pattern, records, np.where(has_rows, np.cumsum(has_rows) - 1, _NO_ROWS)
        )

    def warnings(self, n_words: np.ndarray, ids: Sequence[str]) -> Iterator[str]:
        """A sentence of one word has no parts, and so no rows."""
        without_rows = np.flatnonzero((self.numbers == _NO_ROWS) & (n_words > 1))
        if len(without_rows):
            yield (
                f"{self.pattern} has no row for {plural(len(without_rows), 'sentence')} of several words, "
                f"such as {ids[int(without_rows[0])]!r}, so their {self.kind} all score 0"
            )


class PartDecoding(NamedTuple):
    """The settings that give the parts' numbers their meaning."""

    sibling_layout: str = "head-left-right"
    weight: float = 1.0

    def attach(self, sentence: Sentence, stored: Sequence[StoredParts], place: int) -> None:
        """Read the parts of the sentence at this place of its chunk, unless its arcs have failed."""
        sentence.problem_class = SecondOrderProblem
        sentence.error = sentence.error or length_fault(sentence.n_words or 0)
        if sentence.error:
            sentence.matrix = None
            return
        cubes = {own.kind: own.cube(place, sentence.sentence_id, len(sentence.scores) - 1) for own in stored}
        files = " and ".join(dict.fromkeys(own.pattern for own in stored))
        self.attach_cubes(sentence, cubes.get(SIBLINGS), cubes.get(GRANDPARENTS), files)

    def attach_cubes(
        self, sentence: Sentence, siblings: np.ndarray | None, grandparents: np.ndarray | None, source: str
    ) -> None:
        """A fault of the numbers becomes the sentence's `error`."""
        sentence.problem_class = SecondOrderProblem
        try:
            parts = checked_parts(sentence.scores, siblings, grandparents, self.sibling_layout, self.weight)
        except InputError as error:
            sentence.matrix, sentence.error = None, f"{source}: {error}"
            return
        fault = parts.fault_with_several_roots
        place = f"{source}, sentence {sentence.sentence_id!r}"
        sentence.parts = parts._replace(fault_with_several_roots=fault and f"{place}: {fault}")
