"""Checking and counting in this process, with no cluster and no run folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.analysis.aggregation import aligned, assemble
from localopt.analysis.schemas import as_table, own_columns
from localopt.config.sweeps import Variant
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.measures.base import Measure, Setup
from localopt.measures.count import CountSettings
from localopt.measures.reading import findings_of
from localopt.measures.registry import MEASURES, READING
from localopt.report.findings import doubt_text
from localopt.report.landscape import Landscape
from localopt.runner.journal import Journal
from localopt.runner.reopened import decode_sentences, landscape_under
from localopt.runner.trials import Trial, list_inputs, load_config, open_trials
from localopt.store.tables import as_frame
from localopt.trees.counting.tally import DOUBT

_CHUNK = 512
_SLICE_CELLS = 100_000
"""Keeps a call of the quick count short enough for Ctrl-C."""


def read_through(trial: Trial) -> Iterator[list[Sentence]]:
    """All sentences of the trial's input, some at a time. If it needs a model, they have no matrices."""
    for chunk in trial.dataset.chunks(np.ones(trial.record.listed, bool), trial.seed, lambda: _CHUNK):
        yield chunk.sentences()


def check(trial: Trial) -> pa.Table:
    """What workers would find in the input, as rows of the reading measure."""
    training = trial.dataset.training(trial.seed)
    if training:
        training.check()
    return pa.concat_tables(READING.run(sentences, {}, None).rows for sentences in read_through(trial))


def sentence_table(
    sentences: Sequence[Sentence], setup: Setup, name: str, has_text: bool, has_gold: bool
) -> pa.Table:
    """The rows that a run of one trial would give. The sentences' positions must rise."""
    measures = [measure for measure in MEASURES if measure.applies(setup, has_gold)]
    rows = {measure: _measure(measure, sentences, setup) for measure in measures if measure is not READING}
    positions = np.array([sentence.position for sentence in sentences], np.int64)
    is_counted = np.array([sentence.error is None for sentence in sentences], bool)
    for measure, own in rows.items():
        own = (
            own
            if len(own) == is_counted.sum()
            else own.filter(np.isin(own["position"], positions[is_counted]))
        )
        rows[measure] = aligned(measure, own, is_counted)
    columns = assemble(
        positions, rows | {READING: READING.run(sentences, setup, None).rows}, extra_tables=False
    )[0]
    names = pa.table({"dataset": [name], "trial": [name]})
    return as_table(
        names,
        np.zeros(len(sentences), np.int64),
        columns,
        own_columns(measures, has_text, has_gold)["sentences"],
    )


def _measure(measure: Measure, sentences: Sequence[Sentence], setup: Setup) -> pa.Table:
    """A sentence that fails gets its `error` set."""
    slices: list[list[Sentence]] = [[]]
    cells = 0
    for sentence in sentences:
        if sentence.error is None:
            if cells > _SLICE_CELLS:
                slices.append([])
                cells = 0
            slices[-1].append(sentence)
            cells += sentence.scores.size
    tables = []
    for own in slices:
        rows, _, failed = measure.run(own, setup, None)
        tables.append(rows)
        for position, error in failed:
            next(sentence for sentence in own if sentence.position == position).error = error
    return pa.concat_tables(tables)


def open_file(path: str, seed: int = 0, **settings: Any) -> Trial:
    """A score file as a trial, checked through. `settings` are keys of a dataset or of `[count]`."""
    count = {key: settings.pop(key) for key in CountSettings.model_fields if key in settings}
    name = Path(path).stem.encode(errors="replace").decode().strip() or "scores"
    try:
        config = load_config(
            {"seed": seed, "datasets": {name: {"kind": "scores", "path": path} | settings}, "count": count}
        )
        # Opened from here, so that messages name the file as it was typed.
        trials = open_trials([Variant(name, config, [])], Path())
        list_inputs(trials)
    except InputError as error:  # There is no config for the message to point into.
        message = str(error).removeprefix("config: ").removeprefix(f"datasets.{name}")
        raise InputError(re.sub(r"^(: |\.)", "", message)) from None
    trial = trials[0]
    trial.record.warnings = trial.dataset.conclude(findings_of(check(trial)))
    Journal().warn_of_inputs([trial.record])
    return trial


def landscape_in_file(path: str, sentence_id: str, top: int, **settings: Any) -> Landscape:
    trial = open_file(path, **settings)
    if sentence_id not in (ids := trial.dataset.ids()):
        raise InputError(
            f"{path}: no sentence has the id {sentence_id!r}. Its ids start with {', '.join(ids[:5])}"
        )
    (sentence,) = decode_sentences(trial, [ids.index(sentence_id)], Path())
    if sentence.error:
        raise InputError(f"{path}, sentence {sentence_id}: {sentence.error}")
    return landscape_under(trial.record, sentence, top)


def count_file(path: str, **settings: Any) -> pd.DataFrame:
    """The sentence table. All of the file is checked first, since counting may take long."""
    trial, journal = open_file(path, **settings), Journal()
    record = trial.record
    tables = [
        sentence_table(own, record.settings, record.name, record.has_text, record.has_gold)
        for own in read_through(trial)
    ]
    sentences = as_frame(pa.concat_tables(tables).sort_by("position"))
    for row in sentences[sentences.status == "failed"].itertuples():
        journal.fail(f"{path}, sentence {row.sentence_id}: {row.error}")
    if doubtful := int((sentences.optima_ceiling > DOUBT * sentences.optima_high).sum()):
        journal.warn(doubt_text(doubtful, "--max-states"))
    return sentences
