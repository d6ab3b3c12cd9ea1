"""`kind = "scores"`: the arc scores that a parser exported."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from localopt.datasets.base import Dataset, DatasetSettings, FilePath, Model, Sentence
from localopt.datasets.conll import read_treebank
from localopt.datasets.files import InputFile, find_files, fingerprint, locate, suffix_of
from localopt.datasets.formats.readers import PICKLES, READERS, read_stored
from localopt.datasets.layout import Evidence, Layout, Reading
from localopt.datasets.oddities import Oddities
from localopt.errors import InputError
from localopt.trees.matrix import as_matrix


class ScoresSettings(DatasetSettings):
    path: FilePath
    layout: Layout = "auto"
    values: Literal["log", "probability"] = "log"
    forbidden_below: float | None = None
    gold: FilePath | None = None

    def open(self, folder: Path) -> Dataset:
        paths, others = find_files(folder, self.path, [*READERS, *PICKLES])
        files = [fingerprint(path) for path in paths]
        readings = [self._settle_layout(path) for path in paths]
        # In a folder or a glob, a file of one matrix lends its name to the sentence.
        named = paths != [locate(folder, self.path)]
        gold = [fingerprint(locate(folder, self.gold))] if self.gold else []
        identity = self.model_dump(include={"kind", "values", "forbidden_below"}) | {
            "files": [
                [f.sha256, f.path.name if named else "", *r] for f, r in zip(files, readings, strict=True)
            ],
            "gold": [file.sha256 for file in gold],
        }
        dataset = _Scores(
            n_sentences=0,
            identity=identity,
            files=files + gold,
            settings=self,
            readings=readings,
            named=named,
        )
        if others:
            dataset.warnings.append(
                f"{len(others):,} entries are not score files and are skipped, such as {others[0].name}"
            )
        dataset.inspect()
        return dataset

    def _settle_layout(self, path: Path) -> Reading:
        evidence, layout = Evidence(path, self.layout == "root-diagonal"), self.layout
        for position, stored in enumerate(read_stored(path, self.layout == "root-diagonal")):
            if stored.named_axes:
                if layout not in ("auto", "head-dependent"):
                    raise InputError(
                        f'{path}: a long table names its heads, which contradicts layout = "{layout}"'
                    )
                layout = "head-dependent"
            if stored.values is None:
                continue
            key, values = stored.key or str(position), self.without_forbidden(stored.values)
            if self.values == "probability":
                for value in values[(values < 0) & (values > -np.inf)][:1]:
                    raise InputError(
                        f"{path}: sentence {key!r} has the score {value:g}, which contradicts "
                        'values = "probability". If that is a mask, set forbidden_below = 0'
                    )
                values = np.where(values == 0, -np.inf, values)
            evidence.add(key, values)
        return evidence.conclude(layout)

    def without_forbidden(self, values: np.ndarray) -> np.ndarray:
        if self.forbidden_below is None:
            return values
        return np.where(values < self.forbidden_below, -np.inf, values)


@dataclass(kw_only=True)
class _Scores(Dataset):
    settings: ScoresSettings
    readings: list[Reading]
    named: bool

    def inspect(self) -> None:
        """Go through the sentences once, to count them, check them against `gold`, and warn."""
        oddities = Oddities(self.settings.values == "probability")
        for sentence in self._with_gold(self._read(oddities)):
            self.n_sentences += 1
            self.has_text |= sentence.text is not None
            self.has_gold |= sentence.source is not None and sentence.scored()[1] is not None
        self.warnings += oddities.warnings()

    def sentences(self, seed: int, model: Model | None) -> Iterator[Sentence]:
        return self._with_gold(self._read(None))

    def _read(self, oddities: Oddities | None) -> Iterator[Sentence]:
        positions = itertools.count()
        for file, reading in zip(self.files, self.readings, strict=False):
            for stored in read_stored(file.path, reading.layout == "root-diagonal"):
                file.check_unchanged()
                position = next(positions)
                key = _stem(file) if stored.whole_file and self.named else stored.key
                n_words, fault, source = stored.n_words, stored.fault, None
                if stored.values is not None:
                    try:
                        values = reading.orient(self.settings.without_forbidden(stored.values))
                        n_words = max(len(values) - 1, 0)
                        source = self._log_scores(values), None
                    except InputError as error:
                        fault = str(error)
                    if oddities and source:
                        oddities.add(values)
                if fault and self.named and not stored.whole_file:
                    fault = f"{file.path.name}: {fault}"
                yield Sentence(position, key or str(position), n_words, source, None, fault)

    def _log_scores(self, values: np.ndarray) -> np.ndarray:
        matrix = as_matrix(values)
        if self.settings.values == "log":
            return matrix
        matrix = np.maximum(matrix, 0)
        with np.errstate(divide="ignore"):
            logs = np.log(matrix)
            # Two close probabilities can share a rounded logarithm, and a false tie could change the count.
            if len(np.unique(logs)) < len(np.unique(matrix)):
                logs = np.log(matrix.astype(np.longdouble))
        return logs

    def _with_gold(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        if not self.settings.gold:
            yield from sentences
            return
        file, scores = self.files[-1], self.settings.path
        for count, (sentence, gold) in enumerate(itertools.zip_longest(sentences, read_treebank(file.path))):
            file.check_unchanged()
            if gold is None:
                raise InputError(
                    f"{file.path}: ends after {count:,} sentences, "
                    f"but {scores} goes on with {sentence.sentence_id!r}"
                )
            place = f"{file.path}, line {gold.lines[0]}: sentence {gold.sent_id or str(count)!r}"
            if sentence is None:
                raise InputError(f"{place} has no scores: {scores} ends after {count:,} sentences")
            if sentence.n_words not in (None, len(gold.words)):
                raise InputError(
                    f"{place} has {len(gold.words)} words, but its scores in {scores} "
                    f"({sentence.sentence_id!r}) are for {sentence.n_words}"
                )
            yield sentence._replace(
                sentence_id=gold.sent_id or sentence.sentence_id,
                source=sentence.source and (sentence.scored()[0], gold.tree()),
                text=gold.text,
            )


def _stem(file: InputFile) -> str:
    name = file.path.name.encode(errors="backslashreplace").decode()
    return name[: name.lower().rindex(suffix_of(file.path))]
