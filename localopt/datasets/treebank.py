"""This module defines `kind = "treebank"`: the built-in parser trains on one treebank and scores another."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from localopt.config.settings import FileDatasetSettings, FilePath, Positive, Shift, Whole
from localopt.datasets.checked import CheckedInput, Model, Source, Training
from localopt.datasets.conll import Block, Treebank, parse_block
from localopt.datasets.dataset import Arcs, Dataset, ExtensibleKind, ReadFiles
from localopt.datasets.gold import GoldTrees
from localopt.datasets.inputs import Inputs
from localopt.datasets.matching import distinct_ids
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.scorer.features import Word, arc_scores, encode
from localopt.scorer.part_features import encode_parts
from localopt.scorer.second_order_training import SECOND_ORDER_VERSION, parts_of, train_second_order
from localopt.scorer.training import SCORER_VERSION, Example, train
from localopt.trees.matrix import length_fault
from localopt.trees.problem import ARCS
from localopt.trees.second_order import parts

_GOLD_VERSION = 2
"""The version number of the logic that reads gold trees. It is part of the cache key of stored results.

Increase it when a code change makes the same treebank file yield different gold trees.
"""

_MOSTLY = 0.5
"""The largest share of the test sentences that are allowed to occur in the training treebank too.

Two treebanks have some short sentences in common by chance. A share above this limit means that the parser
would be tested on its training data.
"""


class TreebankSettings(FileDatasetSettings, ExtensibleKind):
    """The config settings of `kind = "treebank"`, which trains the built-in parser and scores a treebank."""

    train: FilePath
    epochs: Whole = Field(10, le=10_000)
    train_sentences: Positive | None = None
    order: Whole = Field(1, ge=1, le=2)
    second_order_weight: Shift = 1.0
    allow_test_in_train: bool = False

    @model_validator(mode="after")
    def _check_second_order(self) -> "TreebankSettings":
        if self.order == 1 and self.second_order_weight not in (0, 1):
            raise ValueError("second_order_weight needs order = 2")
        return self

    @property
    def weight_of_parts(self) -> float:
        """The factor on the sibling and grandparent scores, which is 0 for a first-order parser."""
        return self.second_order_weight if self.order == 2 else 0.0

    @property
    def has_parts(self) -> bool:
        return bool(self.weight_of_parts)

    def open(self, inputs: Inputs) -> Dataset:
        files = inputs.file(self.train), inputs.file(self.path)
        training = self.epochs, self.train_sentences, self.weight_of_parts, self.allow_test_in_train
        return self.dataset(inputs, _TrainedArcs(self.path, files, *training), self.root_bias)


@dataclass(frozen=True)
class _TrainedArcs(Arcs):
    """The arc scores of a treebank's sentences under the built-in parser, trained on another treebank."""

    name: str = field()
    treebanks: tuple[InputFile, InputFile] = field()
    """The treebank file to train on, and the treebank file to score."""
    epochs: int
    train_sentences: int | None
    weight_of_parts: float
    allow_test_in_train: bool

    has_text = has_gold = True
    gold_identity = _GOLD_VERSION

    @property
    def part_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return parts.KINDS if self.weight_of_parts else ()

    def reading_identity(self) -> object:
        """Return a cache key for the sentences' ids, lengths and text, and for any errors in reading them."""
        # A sentence may be too long for a second-order parser and get an error, so the key covers the
        # parser's order.
        return "treebank", self.treebanks[1].sha256, bool(self.weight_of_parts)

    def scores_identity(self, seed: int, root_bias: float) -> object:
        settings = {"epochs": self.epochs, "train_sentences": self.train_sentences, "root_bias": root_bias}
        defaults = TreebankSettings.model_fields
        identity = {name: value for name, value in settings.items() if value != defaults[name].default}
        if self.weight_of_parts:
            identity |= {"second_order": SECOND_ORDER_VERSION, "weight": self.weight_of_parts}
        return "treebank", SCORER_VERSION, *(file.sha256 for file in self.treebanks), identity, seed

    def check(self, files: ReadFiles) -> CheckedInput:
        train, test = (files.treebanks[file] for file in self.treebanks)
        has_parts, blocks = bool(self.weight_of_parts), train.blocks[: self.train_sentences]
        if not files.are_trusted:
            self._check_training(train, test)
        positions = np.arange(len(test.blocks))
        warnings = list(test.missing_heads(positions))
        if not self.epochs:
            warnings.append("with epochs = 0 all arcs tie, so the counts show the tie rule and no parser")
        identity = {"version": SCORER_VERSION, "train": self.treebanks[0].sha256, "size": len(blocks)}
        identity |= {"epochs": self.epochs} | ({"second_order": SECOND_ORDER_VERSION} if has_parts else {})
        ids = distinct_ids([block.sent_id or str(position) for position, block in enumerate(test.blocks)])
        return CheckedInput(
            test.lengths,
            (GoldTrees(test, positions), _ScoredArcs(self.weight_of_parts)),
            pa.array(ids, pa.string()),
            warnings=warnings,
            training=Training(identity, functools.partial(_fit, blocks, has_parts, self.epochs)),
            n_cubes=len(self.part_names),
        )

    def _check_training(self, train: Treebank, test: Treebank) -> None:
        """Raise InputError if the training data is too small or unusable, or holds most test sentences."""
        if len(train.blocks) < (self.train_sentences or 0):
            raise InputError(
                f"train_sentences is {self.train_sentences:,}, but {train.path} has only "
                f"{len(train.blocks):,} sentences. Lower it or, to train on all of them, leave it out"
            )
        for block, has_tree, n_words in zip(
            train.blocks[: self.train_sentences], train.has_tree, train.lengths, strict=False
        ):
            if not has_tree:
                parse_block(block, need_heads=True)  # This names the line.
            fault = _length_fault(n_words, bool(self.weight_of_parts))
            if fault:
                raise InputError(
                    f"{train.path}, line {parse_block(block).lines[0]}: cannot train on it: {fault}"
                )
        if not self.allow_test_in_train:
            learnt = {block.word_lines for block in train.blocks}
            share = np.mean([block.word_lines in learnt for block in test.blocks])
            if share > _MOSTLY:
                raise InputError(
                    f"{share:.0%} of the sentences of {test.path} are also in the training file, "
                    f"{train.path}, so the scorer would be judged on what it has learnt. If that is "
                    "meant, set allow_test_in_train = true"
                )


@dataclass(frozen=True)
class _ScoredArcs(Source):
    """A step in reading sentences that scores each one's words with the trained built-in parser."""

    weight_of_parts: float

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        for sentence in sentences:
            assert sentence.annotated
            words = sentence.annotated.words
            sentence.n_words, sentence.error = (
                len(words),
                _length_fault(len(words), bool(self.weight_of_parts)),
            )
            if not sentence.error and model is not None:
                sentence.arrays[ARCS] = _arcs(model, words, self.weight_of_parts)
                if self.weight_of_parts:
                    cubes = parts_of(model["second_order_weights"], encode_parts(words))
                    sentence.arrays |= {kind: self.weight_of_parts * cube for kind, cube in cubes.items()}


def _arcs(model: Model, words: list[Word], weight_of_parts: float) -> np.ndarray:
    """Return a sentence's arc scores, interpolated between those of a first-order and a second-order parser.

    `model` holds both parsers' weights. If `weight_of_parts` is 0 the scores are the first-order parser's,
    and if it is 1 they are the second-order parser's.
    """
    encoded = encode(words)
    if weight_of_parts == 1:
        return arc_scores(model["second_order_weights"], encoded)
    arcs = arc_scores(model["weights"], encoded)
    if weight_of_parts:
        others, is_arc = arc_scores(model["second_order_weights"], encoded), arcs > -np.inf
        arcs[is_arc] += weight_of_parts * (others[is_arc] - arcs[is_arc])
    return arcs


def _length_fault(n_words: int, has_parts: bool) -> str | None:
    """Return an error message if a sentence of `n_words` words has an unsupported length, and otherwise None.

    `has_parts` says that the parser is second-order, which lowers the maximum length.
    """
    return length_fault(n_words) or (parts.length_fault(n_words) if has_parts else None)


def _fit(blocks: list[Block], has_parts: bool, epochs: int, seed: int) -> Model:
    """Train the built-in parser on the CoNLL sentences `blocks`, and return its weights.

    If `has_parts` is true, a second-order parser is trained as well as the first-order one, so that their
    scores can be interpolated.
    """
    sentences = list(map(parse_block, blocks))
    examples = [Example(encode(sentence.words), np.array([-1, *sentence.heads])) for sentence in sentences]
    model = {"weights": train(examples, epochs, seed)}
    if has_parts:
        hashes = [encode_parts(sentence.words) for sentence in sentences]
        model["second_order_weights"] = train_second_order(examples, hashes, epochs, seed)
    return model
