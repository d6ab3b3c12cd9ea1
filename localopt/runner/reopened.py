"""A run as a user opens it: its tables, and through its inputs the matrices that were counted."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from localopt.analysis.aggregation import write_tables
from localopt.analysis.inside import DEFAULT_RESTARTS, DEFAULT_SAMPLES, DEFAULT_TOP
from localopt.analysis.pairing import trial_named
from localopt.analysis.schemas import empty_table
from localopt.config.sweeps import expand
from localopt.datasets.base import Model
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.report.landscape import Landscape, landscape_of
from localopt.runner.trials import Trial, former_keys, list_inputs, load_config, open_trials, schema
from localopt.signals import interruptible
from localopt.store.folder import CONFIG, HISTORY
from localopt.store.ledger import Ledger
from localopt.store.manifest import Manifest, TrialRecord, read_manifest
from localopt.store.models import model_path, read_model, unpacked
from localopt.store.tables import Tables, as_frame
from localopt.trees.counting.count import Budget


class Run:
    """A run's tables, as pandas DataFrames. They stay as they were loaded, whatever happens to the folder.

    Attributes:
        sentences, branches, summary, groups, words, tasks: The tables. One that the run lacks is empty.
        folder, manifest: Where the run is, and what its manifest.json says.
        partial: Whether it was opened before it had finished, so that sentences are missing.
    """

    def __init__(self, folder: str | os.PathLike[str], partial: bool = False) -> None:
        self.folder = Path(os.path.expanduser(folder))
        self._tables = open_tables(self.folder, partial)
        self._trials: dict[str, Trial] = {}
        self.partial = self._tables.partial

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        return self._tables.record.model_dump()

    sentences = functools.cached_property(lambda self: self.table("sentences"))
    branches = functools.cached_property(lambda self: self.table("branches"))
    summary = functools.cached_property(lambda self: self.table("summary"))
    groups = functools.cached_property(lambda self: self.table("groups"))
    words = functools.cached_property(lambda self: self.table("words"))
    tasks = functools.cached_property(lambda self: self.table("tasks"))

    def table(self, name: str) -> pd.DataFrame:
        """A new copy of any table, one that a measure of your own adds included."""
        frame = (
            self._tables.frame(name)
            if name in self._tables
            else as_frame(empty_table(self._tables.record.trials, name))
        )
        frame.attrs |= {"partial": True} if self.partial else {}
        return frame

    def scores(self, sentence_id: str, trial: str | None = None) -> np.ndarray:
        """The matrix that was counted, read again from the run's inputs.

        Args:
            sentence_id: As in the tables.
            trial: The trial's name, which is needed if several hold the sentence.

        Returns:
            `[head, dependent]` log scores of shape (n + 1, n + 1), with -inf for forbidden arcs.

        Raises:
            InputError: If an input has moved or changed since the run.
        """
        return self._sentence(sentence_id, trial)[1].scores

    def landscape(self, sentence_id: str, trial: str | None = None, top: int = DEFAULT_TOP) -> Landscape:
        """`localopt.landscape` of a sentence, with its words and gold tree, under its trial's settings."""
        return landscape_under(*self._sentence(sentence_id, trial), top)

    def _sentence(self, sentence_id: str, name: str | None) -> tuple[TrialRecord, Sentence]:
        rows = self._tables.frame(
            "sentences",
            ["trial", "position", "n_words", "error"],
            ("sentence_id", [str(sentence_id).encode(errors="replace").decode()]),
        )
        record = (
            trial_named(self._tables, rows.trial[0] if name is None and len(rows) == 1 else name)
            if len(rows)
            else None
        )
        rows = rows[rows.trial == record.name] if record else rows
        if record is None or rows.empty:
            raise InputError(f"{self.folder}: {name or 'the run'} has no sentence {str(sentence_id)!r}")
        if record.name not in self._trials:
            self._trials[record.name] = _reopen(self.folder, self._tables.record, record)
        trial, position = self._trials[record.name], int(rows.position.iloc[0])
        found = (
            decode_sentences(trial, [position], self.folder)
            if trial.record.listed == (record.listed or record.sentences)
            else []
        )
        if found and found[0].error:
            raise InputError(f"{self.folder}: sentence {sentence_id!r} has no matrix: {found[0].error}")
        if not found:
            raise InputError(
                f"{self.folder}: this version reads the input otherwise than the run did. "
                "Run its config again"
            )
        return record, found[0]

    def __repr__(self) -> str:
        return f"<localopt.Run {self._tables.record.name!r} in {self.folder}{', partial' * self.partial}>"


def load_run(folder: str | os.PathLike[str], partial: bool = False) -> Run:
    """Open a run folder of any format up to this version's.

    Args:
        folder: The run folder, or one in its history/.
        partial: Also open a live or stopped run, with the sentences that are finished so far. They are no
            fair sample, since quick and costly sentences finish at different times. This takes no lock.

    Raises:
        InputError: For any other folder, for an unfinished run without `partial`, and for a newer format.
    """
    return Run(folder, partial)


def open_tables(folder: Path, partial: bool = False) -> Tables:
    manifest = read_manifest(folder)
    if not partial or manifest.state == "complete":
        return Tables(folder, manifest)
    if manifest.format_version == 1:
        raise InputError(
            f"{folder}: an earlier localopt left this run unfinished. Resume it, which keeps its exact counts"
        )
    contents = {}

    @contextlib.contextmanager
    def in_memory(name: str) -> Iterator[IO[bytes]]:
        yield (file := io.BytesIO())
        contents[name] = file.getvalue()

    write_tables(Ledger(folder), manifest, in_memory, partial=True)
    return Tables(folder, manifest, contents)


def _reopen(folder: Path, manifest: Manifest, record: TrialRecord) -> Trial:
    config = load_config(folder / CONFIG)
    variants, place = expand(config, schema()), manifest.trials.index(record)
    advice = "Put it back, or run the config again"
    try:
        (trial,) = open_trials(variants[place : place + 1], config.folder)
    except ValueError as error:
        raise InputError(f"{folder}: an input has moved since the run: {error}. {advice}") from None
    known = {file.sha256 for file in manifest.inputs}
    changed = [str(file.path) for file in trial.dataset.files if file.sha256 not in known]
    is_same = any(
        all(keys.get(name, key) == key for name, key in record.keys.items())
        for keys in (trial.record.keys, *former_keys(trial, manifest))
    )
    if changed or not is_same:
        raise InputError(
            f"{folder}: the input {changed[0] if changed else f'of {record.name}'} has changed since the "
            f"run. {advice}"
        )
    list_inputs([trial])
    return trial


@interruptible
def decode_sentences(trial: Trial, positions: Sequence[int], folder: Path) -> list[Sentence]:
    """In this process. A trained scorer comes from the run folder."""
    model = _stored_model(folder, trial.record.model) if trial.record.model else None
    wanted = np.zeros(trial.record.listed, bool)
    wanted[list(positions)] = True
    return [
        s
        for chunk in trial.dataset.chunks(wanted, trial.seed, lambda: len(positions))
        for s in chunk.sentences(model)
    ]


def _stored_model(folder: Path, key: str) -> Model:
    """A folder in history/ has no models of its own, and uses those of its run."""
    content = read_model(folder, key)
    if content is None and folder.resolve().parent.name == HISTORY:
        content = read_model(folder.resolve().parents[1], key)
    if content is None:
        raise InputError(
            f"{model_path(folder, key)}: the trained scorer is missing, damaged or another run's. "
            "Run the config again"
        )
    return unpacked(content)


def landscape_under(record: TrialRecord, sentence: Sentence, top: int) -> Landscape:
    settings = record.settings
    budget = Budget(settings["count.max_states"], settings["count.precision"], settings["seed"])
    samples = settings.get("landscape.samples")
    restarts = settings["search.restarts"] or samples or DEFAULT_RESTARTS
    return landscape_of(sentence, record.single_root, budget, top, samples or DEFAULT_SAMPLES, restarts)
