"""`kind = "treebank"`: train a scorer on one treebank, and score another."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from localopt.config.settings import FileDatasetSettings, FilePath, Positive, Shift, Whole
from localopt.datasets.base import Chunk, Dataset, Model, Training, distinct_ids
from localopt.datasets.conll import Block, Treebank, TreebankCheck, parse_block
from localopt.datasets.extra_arrays import ExtensibleKind
from localopt.datasets.inputs import FileCheck, Inputs
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.files.inputs import InputFile, locate
from localopt.scorer.features import Word, arc_scores, encode
from localopt.scorer.part_features import encode_parts
from localopt.scorer.second_order_training import SECOND_ORDER_VERSION, parts_of, train_second_order
from localopt.scorer.training import SCORER_VERSION, Example, train
from localopt.trees.matrix import length_fault
from localopt.trees.problem import ARCS
from localopt.trees.rules import Rules
from localopt.trees.second_order import parts

_GOLD_VERSION = 2
"""Raise it when the same file comes to give other gold trees."""

_MOSTLY = 0.5
"""Treebanks share some short sentences by chance, but never this share of them."""


class TreebankSettings(FileDatasetSettings, ExtensibleKind):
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
        """0 for a first-order scorer."""
        return self.second_order_weight if self.order == 2 else 0.0

    @property
    def has_parts(self) -> bool:
        return bool(self.weight_of_parts)

    def paths_of_arcs(self, inputs: Inputs) -> list[Path]:
        return [locate(inputs.folder, path) for path in (self.train, self.path)]

    def open_arcs(self, inputs: Inputs) -> Dataset:
        return _TreebankDataset(self, inputs)


class _TreebankDataset(Dataset):
    has_text = has_gold = True

    def __init__(self, settings: TreebankSettings, inputs: Inputs) -> None:
        self._settings, self._inputs = settings, inputs
        self._train, self._test = map(inputs.file, settings.paths_of_arcs(inputs))
        self.files = [self._train, self._test]
        self.gold_identity = _GOLD_VERSION
        self.name, self._has_parts = settings.path, settings.has_parts
        self.array_names = parts.KINDS if settings.has_parts else ()

    @property
    def reading_identity(self) -> object:
        """Second-order scores refuse other lengths than first-order ones."""
        return "treebank", self._test.sha256, self._has_parts

    def scores_identity(self, seed: int) -> object:
        settings = self._settings.model_dump(
            include={"epochs", "train_sentences", "root_bias"}, exclude_defaults=True
        )
        if self._has_parts:
            settings |= {"second_order": SECOND_ORDER_VERSION, "weight": self._settings.weight_of_parts}
        return "treebank", SCORER_VERSION, self._train.sha256, self._test.sha256, settings, seed

    def file_checks(self) -> Sequence[FileCheck]:
        return TreebankCheck(self._train), TreebankCheck(self._test)

    def _treebank(self, file: InputFile) -> Treebank:
        treebank: Treebank = self._inputs.result(TreebankCheck(file))
        return treebank

    def ids(self) -> Sequence[str]:
        def named() -> list[str]:
            blocks = self._treebank(self._test).blocks
            return distinct_ids([block.sent_id or str(position) for position, block in enumerate(blocks)])

        return self._inputs.once(("ids", self._test), named)

    def lengths(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(self._treebank(self._test).lengths[positions])

    def chunk(self, positions: np.ndarray, seed: int) -> Chunk:
        ids, blocks = self.ids(), self._treebank(self._test).blocks
        sources = [(ids[position], blocks[position]) for position in positions.tolist()]
        reader = functools.partial(_score, self._settings.root_bias, self._settings.weight_of_parts)
        return Chunk(positions, sources, reader)

    def training(self, seed: int) -> Training:
        fit = functools.partial(_fit, self._training_blocks(), self._has_parts, self._settings.epochs, seed)
        return Training(self._scorer() | {"seed": seed}, fit)

    def check(self, rules: Rules) -> list[str]:
        settings, train = self._settings, self._treebank(self._train)
        if len(train.blocks) < (settings.train_sentences or 0):
            raise InputError(
                f"train_sentences is {settings.train_sentences:,}, but {train.path} has only "
                f"{len(train.blocks):,} sentences. Lower it or, to train on all of them, leave it out"
            )
        for number, block in enumerate(self._training_blocks()):
            if not train.has_tree[number]:
                parse_block(block, need_heads=True)  # This names the line.
            fault = _length_fault(train.lengths[number], self._has_parts)
            if fault:
                raise InputError(
                    f"{train.path}, line {parse_block(block).lines[0]}: cannot train on it: {fault}"
                )
        if not settings.allow_test_in_train:
            share = self._inputs.once(("overlap", self._train, self._test), self._share_of_test_in_train)
            if share > _MOSTLY:
                raise InputError(
                    f"{share:.0%} of the sentences of {self._test.path} are also in the training file, "
                    f"{self._train.path}, so the scorer would be judged on what it has learnt. If that is "
                    "meant, set allow_test_in_train = true"
                )
        warnings = list(self._treebank(self._test).missing_heads(np.arange(len(self.ids()))))
        if not settings.epochs:
            warnings.append("with epochs = 0 all arcs tie, so the counts show the tie rule and no parser")
        return warnings

    def _share_of_test_in_train(self) -> float:
        learnt = {block.word_lines for block in self._treebank(self._train).blocks}
        return float(np.mean([block.word_lines in learnt for block in self._treebank(self._test).blocks]))

    def _training_blocks(self) -> list[Block]:
        return self._treebank(self._train).blocks[: self._settings.train_sentences]

    def _scorer(self) -> dict[str, Any]:
        size, epochs = len(self._training_blocks()), self._settings.epochs
        identity = {"version": SCORER_VERSION, "train": self._train.sha256, "size": size, "epochs": epochs}
        return identity | {"second_order": SECOND_ORDER_VERSION} if self._has_parts else identity


def _score(
    root_bias: float, weight_of_parts: float, positions: list[int], sources: list[Any], model: Model | None
) -> list[Sentence]:
    """With no model, the sentences are only read."""
    sentences = []
    for position, (sentence_id, block) in zip(positions, sources, strict=True):
        annotated = parse_block(block)
        n_words, gold = len(annotated.words), annotated.tree()
        fault = _length_fault(n_words, bool(weight_of_parts))
        sentence = Sentence(position, sentence_id, n_words, {}, gold, annotated, fault)
        if not fault and model is not None:
            sentence.arrays[ARCS] = _arcs(model, annotated.words, weight_of_parts)
            sentence.arcs[0] += root_bias
            if weight_of_parts:
                cubes = parts_of(model["second_order_weights"], encode_parts(annotated.words))
                sentence.arrays |= {kind: weight_of_parts * cube for kind, cube in cubes.items()}
        sentences.append(sentence)
    return sentences


def _arcs(model: Model, words: list[Word], weight_of_parts: float) -> np.ndarray:
    """As the weight goes from 0 to 1, the arcs go from the first-order scorer's to the second-order one's."""
    encoded = encode(words)
    if weight_of_parts == 1:
        return arc_scores(model["second_order_weights"], encoded)
    arcs = arc_scores(model["weights"], encoded)
    if weight_of_parts:
        others, is_arc = arc_scores(model["second_order_weights"], encoded), arcs > -np.inf
        arcs[is_arc] += weight_of_parts * (others[is_arc] - arcs[is_arc])
    return arcs


def _length_fault(n_words: int, has_parts: bool) -> str | None:
    return length_fault(n_words) or (parts.length_fault(n_words) if has_parts else None)


def _fit(blocks: list[Block], has_parts: bool, epochs: int, seed: int) -> Model:
    """A second-order model also holds the first-order one, for the weights between the two."""
    sentences = list(map(parse_block, blocks))
    examples = [Example(encode(sentence.words), np.array([-1, *sentence.heads])) for sentence in sentences]
    model = {"weights": train(examples, epochs, seed)}
    if has_parts:
        hashes = [encode_parts(sentence.words) for sentence in sentences]
        model["second_order_weights"] = train_second_order(examples, hashes, epochs, seed)
    return model
