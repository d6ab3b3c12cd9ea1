"""`kind = "treebank"`: train a first-order scorer on one treebank, and score another."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from localopt.config.settings import FileDatasetSettings, FilePath, Positive, Whole
from localopt.datasets.base import Chunk, Dataset, Kind, Model, Training, distinct_ids, in_chunks
from localopt.datasets.conll import Annotated, Block, cut_treebank, missing_heads, parse_block
from localopt.datasets.inputs import Inputs
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.files.inputs import InputFile, locate
from localopt.scorer.features import arc_scores, encode
from localopt.scorer.training import SCORER_VERSION, Example, train
from localopt.trees.matrix import length_fault

_SECONDS_PER_STEP = 0.0006
"""Roughly what training takes for one sentence in one epoch."""


class TreebankSettings(FileDatasetSettings, Kind):
    train: FilePath
    epochs: Whole = Field(10, le=10_000)
    train_sentences: Positive | None = None

    def paths(self, inputs: Inputs) -> list[Path]:
        return [locate(inputs.folder, path) for path in (self.train, self.path)]

    def open(self, inputs: Inputs) -> Dataset:
        return _Treebank(self, inputs)


def blocks_of(file: InputFile, inputs: Inputs) -> list[Block]:
    return inputs.once(("blocks", file), lambda: cut_treebank(file))


class _Treebank(Dataset):
    has_text = has_gold = has_checks = True

    def __init__(self, settings: TreebankSettings, inputs: Inputs) -> None:
        self._settings, self._inputs = settings, inputs
        self._train, self._test = map(inputs.file, settings.paths(inputs))
        self.files = [self._train, self._test]

    @property
    def reading_identity(self) -> object:
        return "treebank", self._test.sha256

    def matrix_identity(self, seed: int) -> object:
        own = self._settings.model_dump(
            include={"epochs", "train_sentences", "root_bias"}, exclude_defaults=True
        )
        return "treebank", SCORER_VERSION, self._train.sha256, self._test.sha256, own, seed

    def format_1_identity(self) -> object:
        identity = {"kind": "treebank", "scorer": self._scorer(), "path": self._test.sha256}
        return None if self._settings.root_bias else identity

    def ids(self) -> Sequence[str]:
        blocks = blocks_of(self._test, self._inputs)

        def listed() -> list[str]:
            parse_block(blocks[0])
            return distinct_ids([block.sent_id or str(position) for position, block in enumerate(blocks)])

        return self._inputs.once(("ids", self._test), listed)

    def chunks(self, wanted: np.ndarray, seed: int, size: Callable[[], int]) -> Iterator[Chunk]:
        ids, blocks = self.ids(), blocks_of(self._test, self._inputs)
        records = ((p, (ids[p], blocks[p]), len(blocks[p].text)) for p in np.flatnonzero(wanted).tolist())
        return in_chunks(records, functools.partial(_score, self._settings.root_bias), size)

    def training(self, seed: int) -> Training:
        fit = functools.partial(_fit, self._training_blocks(), self._settings.epochs, seed)
        return Training(
            self._scorer() | {"seed": seed},
            fit,
            functools.partial(_read_for_training, self._training_blocks()),
            _SECONDS_PER_STEP * len(self._training_blocks()) * self._settings.epochs,
        )

    def conclude(self, findings: np.ndarray) -> list[str]:
        warnings = list(missing_heads(self._test.path, findings))
        size = len(self._training_blocks())
        if size < (self._settings.train_sentences or 0):
            warnings.append(
                f"train_sentences is {self._settings.train_sentences:,}, "
                f"but {self._train.path.name} has only "
                f"{size:,} sentences, so the scorer trains on those"
            )
        if not self._settings.epochs:
            warnings.append("with epochs = 0 all arcs tie, so the counts show the tie rule and no parser")
        return warnings

    def _training_blocks(self) -> list[Block]:
        return blocks_of(self._train, self._inputs)[: self._settings.train_sentences]

    def _scorer(self) -> dict[str, Any]:
        size, epochs = len(self._training_blocks()), self._settings.epochs
        return {"version": SCORER_VERSION, "train": self._train.sha256, "size": size, "epochs": epochs}


def _score(
    root_bias: float, positions: np.ndarray, records: list[Any], model: Model | None
) -> list[Sentence]:
    """With no model, the sentences are only read."""
    sentences = []
    for position, (sentence_id, block) in zip(positions.tolist(), records, strict=True):
        annotated = parse_block(block)
        n_words, gold, matrix = len(annotated.words), annotated.tree(), None
        fault = length_fault(n_words)
        if not fault and model is not None:
            matrix = arc_scores(model["weights"], encode(annotated.words))
            matrix[0] += root_bias
        findings = np.array([gold is not None], float)
        sentences.append(Sentence(position, sentence_id, n_words, matrix, gold, annotated, fault, findings))
    return sentences


def _read_for_training(blocks: list[Block]) -> list[Annotated]:
    sentences = [parse_block(block, need_heads=True) for block in blocks]
    for sentence in sentences:
        fault = length_fault(len(sentence.words))
        if fault:
            raise InputError(f"{sentence.block.path}, line {sentence.lines[0]}: cannot train on it: {fault}")
    return sentences


def _fit(blocks: list[Block], epochs: int, seed: int) -> Model:
    examples = [Example(encode(own.words), np.array([-1, *own.heads])) for own in _read_for_training(blocks)]
    return {"weights": train(examples, epochs, seed)}
