"""A batch of scores that is already in memory, as `count_batch` gets it from a model."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from localopt.datasets.base import Chunk, Dataset, Model, distinct_ids, in_chunks
from localopt.datasets.decoding import Decoding, Source
from localopt.datasets.formats.batches import Padding, checked_ids
from localopt.datasets.formats.listing import from_array
from localopt.datasets.formats.part_records import Padded, PartRecord, cube_of
from localopt.datasets.layout import Orientation, settle
from localopt.datasets.part_files import PartDecoding
from localopt.datasets.score_warnings import SIGN, warnings_of
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError, naming
from localopt.trees.heads import as_tree
from localopt.trees.matrix import as_numpy
from localopt.trees.second_order.parts import GRANDPARENTS, SIBLINGS, check_sibling_layout
from localopt.trees.second_order.problem import SecondOrderProblem

_SOURCE = Path("scores")


class BatchDataset(Dataset):
    """The arguments are those of `count_batch`."""

    has_checks = True

    def __init__(
        self,
        scores: Any,
        lengths: Any,
        mask: Any,
        decoding: Decoding,
        gold: Any,
        ids: Any,
        parts: "BatchParts | None",
    ) -> None:
        self._parts = parts
        if parts:
            self.problem_class = SecondOrderProblem
        self._decoding, self._doubts = decoding, list[str]()
        self._matrices = self._cut(scores, as_numpy(lengths), as_numpy(mask))
        size = len(self._matrices)
        if parts:
            parts.check_size(size)
        names = [None] * size if ids is None else checked_ids(np.asarray(as_numpy(ids)), size)
        self._ids = distinct_ids([name or str(position) for position, name in enumerate(names)])
        shapes = [np.shape(matrix) for matrix in self._matrices]
        n_without_root_row = sum(len(shape) == 2 and shape[1] == shape[0] + 1 for shape in shapes)
        orientation = Orientation(decoding.layout, no_root_row=2 * n_without_root_row > size)
        self._source = Source(_SOURCE, from_array, orientation, False, "")
        self.has_gold = gold is not None
        self._gold = (
            _GoldTrees(gold, shapes, scores, decoding.layout == "root-diagonal") if self.has_gold else None
        )

    def _cut(self, scores: Any, lengths: np.ndarray | None, mask: np.ndarray | None) -> list[Any]:
        """Each sentence's matrix, without its padding."""
        if isinstance(scores, list | tuple):
            scores = list(map(as_numpy, scores))
            if (lengths is None and mask is None) or not scores:
                return scores
            if len({matrix.shape for matrix in scores}) > 1:
                raise InputError(
                    "matrices of different sizes are not padded, and so take no `lengths` or `mask`"
                )
        batch = as_numpy(scores)
        if batch is None or batch.ndim != 3:
            raise InputError(
                f"scores must have the shape (sentences, size, size), or be a list of matrices, "
                f"not {np.shape(batch)}"
            )
        padding = Padding(batch.shape, lengths, mask, self._decoding.layout == "root-diagonal")
        doubt = padding.doubt(iter(batch)) if lengths is not None and mask is None else None
        if doubt:
            self._doubts.append(doubt)
        return [padding.cut(index, padded) for index, padded in enumerate(batch)]

    @property
    def reading_identity(self) -> object:
        """A batch's rows are never stored beside others, so any name will do."""
        return "batch"

    def matrix_identity(self, seed: int) -> object:
        return "batch"

    def ids(self) -> Sequence[str]:
        return self._ids

    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        positions = np.flatnonzero(wanted).tolist()
        records = ((position, None, 8 * np.size(self._matrices[position])) for position in positions)
        return in_chunks(records, self._decode, size, one_at_a_time=self._parts is not None)

    def _decode(self, positions: np.ndarray, records: list[Any], model: Model | None) -> list[Sentence]:
        numbers = positions.tolist()
        names, matrices = [self._ids[n] for n in numbers], [self._matrices[n] for n in numbers]
        sentences = self._decoding.sentences(self._source, numbers, names, matrices)
        for sentence in sentences:
            if self._parts and not sentence.error:
                self._parts.attach(sentence)
            if self._gold and not sentence.error:
                sentence.gold = self._gold.tree_of(sentence)
        return sentences

    def conclude(self, findings: np.ndarray) -> list[str]:
        settle(_SOURCE, self._decoding.layout, findings[:, SIGN].astype(int), self._ids)
        return [*self._doubts, *warnings_of(findings)]


class BatchParts:
    """A batch's siblings and grandparents. Each is a padded array, a list of arrays, or None."""

    def __init__(self, siblings: Any, grandparents: Any, sibling_layout: str) -> None:
        check_sibling_layout(sibling_layout)
        self._decoding = PartDecoding(sibling_layout)
        given = {SIBLINGS: siblings, GRANDPARENTS: grandparents}
        self._records = {kind: self._records_of(kind, own) for kind, own in given.items() if own is not None}

    @staticmethod
    def _records_of(kind: str, parts: Any) -> list[PartRecord]:
        if isinstance(parts, list | tuple):
            cubes = list(map(as_numpy, parts))
            is_padded = len(cubes) > 1 and len({np.shape(cube) for cube in cubes}) == 1 and cubes[0].ndim == 3
            return list(map(Padded, cubes)) if is_padded else cubes
        batch = as_numpy(parts)
        if batch.ndim != 4 or len(set(batch.shape[1:])) > 1:
            raise InputError(
                f"{kind} must have the shape (sentences, size, size, size), or be a list of arrays, "
                f"not {batch.shape}"
            )
        return list(map(Padded, batch))

    def check_size(self, n_sentences: int) -> None:
        for kind, records in self._records.items():
            if len(records) != n_sentences:
                raise InputError(f"{kind} has {len(records):,} sentences, but scores has {n_sentences:,}")

    def attach(self, sentence: Sentence) -> None:
        with naming(f"sentence {sentence.sentence_id}"):
            cubes = {
                kind: cube_of(kind, records[sentence.position], len(sentence.scores) - 1)
                for kind, records in self._records.items()
            }
        self._decoding.attach_cubes(
            sentence, cubes.get(SIBLINGS), cubes.get(GRANDPARENTS), " and ".join(cubes)
        )


class _GoldTrees:
    """Gold heads, padded or not, with or without a place for the root in front."""

    def __init__(self, gold: Any, shapes: list[tuple[int, ...]], scores: Any, root_diagonal: bool) -> None:
        self._trees = list(map(as_numpy, gold if isinstance(gold, list | tuple) else as_numpy(gold)))
        if len(self._trees) != len(shapes):
            raise InputError(f"gold has {len(self._trees):,} trees, but there are {len(shapes):,} sentences")
        root_places = 0 if root_diagonal else 1
        longest = max((shape[-1] - root_places for shape in shapes if shape), default=0)
        room = longest if isinstance(scores, list | tuple) else int(scores.shape[-1]) - root_places
        is_padded = len({np.shape(tree) for tree in self._trees}) == 1
        self._padded_sizes = [room, longest] if is_padded else []
        """The numbers of words that a padded tree may have room for."""

    def tree_of(self, sentence: Sentence) -> np.ndarray | None:
        heads, n_words = self._trees[sentence.position], sentence.n_words or 0
        if heads is None:
            return None
        sizes = self._padded_sizes or [n_words]
        starts = [len(heads) - size for size in sizes if np.ndim(heads) == 1 and len(heads) - size in (0, 1)]
        try:
            if not starts:
                raise InputError(f"its shape is {np.shape(heads)}, for {sizes[0]} words and perhaps the root")
            return as_tree(np.array([-1, *heads[starts[0] : starts[0] + n_words].tolist()]), n_words)
        except InputError as error:
            raise InputError(f"gold, sentence {sentence.sentence_id}: {error}") from None
