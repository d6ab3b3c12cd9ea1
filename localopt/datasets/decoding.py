"""From a score file's record to a checked `[head, dependent]` matrix. This runs on the workers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from localopt.datasets import score_warnings
from localopt.datasets.conll import Block, parse_block
from localopt.datasets.formats.listing import BadMatrix, Decoder, Stored
from localopt.datasets.gold import SORTING_HINT
from localopt.datasets.layout import NO_SIGN, Layout, Orientation, sign_of
from localopt.datasets.plain_matrices import Meaning, check_together, is_plain
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.trees.matrix import as_floats, tidied

Values = Literal["log", "probability"]


class Source(NamedTuple):
    """How to read the records of one file."""

    path: Path
    decode: Decoder
    orientation: Orientation | None
    """None until the file's layout is settled."""
    named_axes: bool
    prefix: str
    """For faults, where the dataset has several files."""


class Decoding(NamedTuple):
    """The settings that give a file's numbers their meaning."""

    layout: Layout
    values: Values = "log"
    forbidden_below: float | None = None
    root_bias: float = 0.0
    gold_by_position: bool = False

    def sentences(
        self, source: Source, positions: Sequence[int], names: Sequence[str], records: Sequence[Any]
    ) -> list[Sentence]:
        """The sentences of some records of one file.

        A fault of a matrix becomes its sentence's `error`, and a fault of the file raises InputError.
        """
        decoded = [_matrix_or_fault(source, record) for record in records]
        places = self._plain_places(source, decoded)
        sentences: list[Sentence | None] = [None] * len(decoded)
        if places:
            matrices, findings = check_together([decoded[place] for place in places], self._meaning(source))
            findings[:, score_warnings.POSITION] = [positions[place] for place in places]
            for place, matrix, own in zip(places, matrices, findings, strict=True):
                if matrix is not None:
                    sentences[place] = Sentence(
                        positions[place], names[place], len(matrix) - 1, matrix, findings=own
                    )
        return [
            sentence or self.check_alone(source, positions[place], names[place], decoded[place])
            for place, sentence in enumerate(sentences)
        ]

    def _plain_places(self, source: Source, decoded: Sequence[Any]) -> list[int]:
        """The places of the matrices that can be checked together."""
        assert source.orientation
        if self.values != "log" or self.layout == "root-diagonal" or source.orientation.no_root_row:
            return []
        return [
            place
            for place, values in enumerate(decoded)
            if isinstance(values, np.ndarray) and is_plain(values)
        ]

    def _meaning(self, source: Source) -> Meaning:
        assert source.orientation
        return Meaning(
            dependent_first=source.orientation.layout == "dependent-head",
            named_axes=source.named_axes,
            forbidden_below=-np.inf if self.forbidden_below is None else float(self.forbidden_below),
            root_bias=float(self.root_bias),
        )

    def check_alone(
        self, source: Source, position: int, name: str, decoded: np.ndarray | BadMatrix
    ) -> Sentence:
        """The sentence of one matrix of any kind, or of the fault that kept it from being decoded."""
        findings = np.zeros(score_warnings.N_FINDINGS)
        findings[score_warnings.POSITION] = position
        sentence = Sentence(position, name, None, findings=findings)
        if isinstance(decoded, BadMatrix):
            sentence.n_words, sentence.error = decoded.n_words, source.prefix + str(decoded)
            return sentence
        values = self.without_forbidden(as_floats(decoded))
        findings[score_warnings.SIGN] = self.sign(source.path, name, values)
        if source.named_axes:
            score_warnings.find_missing_rows(np.asarray(values, np.float64), findings)
        assert source.orientation
        try:
            values = np.ascontiguousarray(source.orientation.orient(values))
            sentence.n_words = max(len(values) - 1, 0)
            sentence.matrix = self.log_scores(values, findings)
        except InputError as error:
            sentence.error = source.prefix + str(error)
        return sentence

    def sign_of_record(self, source: Source, record: Stored) -> int:
        decoded = _matrix_or_fault(source, record)
        if isinstance(decoded, BadMatrix):
            return NO_SIGN
        return self.sign(source.path, record.name, self.without_forbidden(as_floats(decoded)))

    def without_forbidden(self, values: np.ndarray) -> np.ndarray:
        return (
            values
            if self.forbidden_below is None
            else np.where(values < self.forbidden_below, -np.inf, values)
        )

    def sign(self, place: object, name: str, values: np.ndarray) -> int:
        if self.values == "probability":
            negative = values[(values < 0) & (values > -np.inf)]
            if len(negative):
                raise InputError(
                    f"{place}: sentence {name!r} has the score {negative[0]:g}, which contradicts "
                    'values = "probability". If that is a mask, set forbidden_below = 0'
                )
            values = np.where(values == 0, -np.inf, values)
        return sign_of(np.ascontiguousarray(values, np.float64), self.layout == "root-diagonal")

    def log_scores(self, values: np.ndarray, findings: np.ndarray) -> np.ndarray:
        """`values` is a C-ordered `[head, dependent]` array, and is used up."""
        is_tidy = score_warnings.find_warning_signs(
            np.asarray(values, np.float64), self.values == "probability", findings
        )
        matrix = values if is_tidy and values.dtype == np.float64 else tidied(values)
        if self.values == "probability":
            matrix = np.maximum(matrix, 0)
            with np.errstate(divide="ignore"):
                logs = np.log(matrix)
                # Close probabilities can share a rounded logarithm, and a false tie could change the count.
                is_rounded = len(np.unique(logs)) < len(np.unique(matrix))
                matrix = np.log(matrix.astype(np.longdouble)) if is_rounded else logs
        if self.root_bias:
            matrix[0] += self.root_bias
        return matrix

    def attach_gold(self, sentence: Sentence, gold: Block, scores: Path) -> None:
        """Give a sentence its words and its gold tree. Raises InputError if their lengths differ."""
        sentence.annotated = annotated = parse_block(gold)
        sentence.gold, n_words = annotated.tree(), len(annotated.words)
        assert sentence.findings is not None
        sentence.findings[score_warnings.HAS_TREE] = sentence.gold is not None
        if sentence.n_words in (None, n_words):
            return
        hints = [SORTING_HINT] if self.gold_by_position else []
        if sentence.n_words == n_words + 1:
            hints.append("If a batch's `lengths` count the root, subtract 1, or save `mask` in their place")
        raise InputError(
            f"{gold.path}, line {annotated.lines[0]}: "
            f"sentence {sentence.sentence_id!r} has {n_words} words, but its "
            f"scores in {scores} (at position {sentence.position}) are for {sentence.n_words}"
            + "".join(f". {hint}" for hint in hints)
        )


def _matrix_or_fault(source: Source, record: Any) -> Any:
    try:
        return source.decode(record)
    except BadMatrix as fault:
        return fault
