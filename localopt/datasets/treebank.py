"""`kind = "treebank"`: train a first-order scorer on one treebank, and score another."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from localopt.datasets.base import (
    Dataset,
    DatasetSettings,
    FilePath,
    Model,
    Positive,
    Sentence,
    Training,
    Whole,
)
from localopt.datasets.conll import Annotated, read_treebank
from localopt.datasets.files import InputFile, fingerprint, locate
from localopt.errors import InputError
from localopt.scorer.features import arc_scores, encode
from localopt.scorer.training import SCORER_VERSION, Example, train
from localopt.trees.matrix import length_fault


class TreebankSettings(DatasetSettings):
    train: FilePath
    path: FilePath
    epochs: Whole = Field(10, le=10_000)
    train_sentences: Positive | None = None

    def open(self, folder: Path) -> Dataset:
        train_file, file = fingerprint(locate(folder, self.train)), fingerprint(locate(folder, self.path))
        n_training = 0
        for sentence in _training_sentences(train_file, self.train_sentences):
            n_training += 1
            if fault := length_fault(len(sentence.words)):
                raise InputError(f"{train_file.path}, line {sentence.lines[0]}: cannot train on it: {fault}")
        warnings = []
        if n_training < (self.train_sentences or 0):
            warnings.append(
                f"train_sentences is {self.train_sentences:,}, but {train_file.path.name} has only "
                f"{n_training:,} sentences, so the scorer trains on those"
            )
        complete = [None not in sentence.heads for sentence in read_treebank(file.path)]
        scorer = {
            "version": SCORER_VERSION,
            "train": train_file.sha256,
            "size": n_training,
            "epochs": self.epochs,
        }
        return _Treebank(
            n_sentences=len(complete),
            identity={"kind": self.kind, "scorer": scorer, "path": file.sha256},
            files=[train_file, file],
            warnings=warnings,
            has_text=True,
            has_gold=any(complete),
            settings=self,
        )


def _training_sentences(file: InputFile, limit: int | None) -> Iterator[Annotated]:
    yield from itertools.islice(read_treebank(file.path, need_heads=True), limit)
    file.check_unchanged()


@dataclass(kw_only=True)
class _Treebank(Dataset):
    settings: TreebankSettings

    def training(self, seed: int) -> Training:
        def job() -> functools.partial[Model]:
            sentences = list(_training_sentences(self.files[0], self.settings.train_sentences))
            return functools.partial(_fit, sentences, self.settings.epochs, seed)

        return Training({**self.identity["scorer"], "seed": seed}, job)

    def sentences(self, seed: int, model: Model | None) -> Iterator[Sentence]:
        file = self.files[1]
        for position, sentence in enumerate(read_treebank(file.path)):
            file.check_unchanged()
            n_words = len(sentence.words)
            error, source = length_fault(n_words), None
            if model is None:
                error = "the scorer could not be trained: see run.log"
            elif not error:
                source = arc_scores(model["weights"], encode(sentence.words)), sentence.tree()
            yield Sentence(position, sentence.sent_id or str(position), n_words, source, sentence.text, error)


def _fit(sentences: list[Annotated], epochs: int, seed: int) -> Model:
    examples = [Example(encode(sentence.words), np.array([-1, *sentence.heads])) for sentence in sentences]
    return {"weights": train(examples, epochs, seed)}
