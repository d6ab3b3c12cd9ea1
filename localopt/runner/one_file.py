"""Counting one score file in this process, with no config, cluster or run folder."""

import itertools
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from localopt.analysis.schemas import as_frame
from localopt.analysis.tables import sentence_table
from localopt.runner.compute import Unit, count_units
from localopt.runner.journal import Journal
from localopt.runner.loading import load_config
from localopt.runner.trials import expand, open_trials

_BATCH = 16


def count_file(path: str, dataset: dict[str, Any], count: dict[str, Any], seed: int) -> pd.DataFrame:
    """The sentence table. `dataset` and `count` hold config keys."""
    name = Path(path).stem.encode(errors="replace").decode().strip() or "scores"
    settings = {"kind": "scores", "path": path} | dataset
    config = load_config({"seed": seed, "datasets": {name: settings}, "count": count})
    variant = expand(config)[0]
    # Opened from here, so that messages name the file as it was typed.
    (trial,) = open_trials([variant._replace(config=variant.config.model_copy(update={"paths_from": "."}))])
    journal = Journal()
    journal.warn_of_inputs([trial.record])
    units, tables = map(Unit, trial.dataset.sentences(seed, None)), []
    while batch := list(itertools.islice(units, _BATCH)):
        tables.append(count_units(batch, trial.counting))
    sentences = as_frame(sentence_table(trial.record, pa.concat_tables(tables)))
    for row in sentences[sentences.status == "failed"].itertuples():
        journal.fail(f"{path}, sentence {row.sentence_id}: {row.error}")
    return sentences
