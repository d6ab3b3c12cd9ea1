"""Counting one score file in this process, with no config, cluster or run folder."""

import itertools
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from localopt.analysis.schemas import as_frame
from localopt.analysis.tables import sentence_table
from localopt.errors import InputError
from localopt.rows import in_order
from localopt.runner.compute import count_units
from localopt.runner.journal import Journal
from localopt.runner.loading import load_config
from localopt.runner.trials import Trial, Variant, open_trials
from localopt.runner.units import Unit

_BATCH = 16


def count_file(path: str, dataset: dict[str, Any], count: dict[str, Any], seed: int) -> pd.DataFrame:
    """The sentence table. `dataset` and `count` hold config keys."""
    name = Path(path).stem.encode(errors="replace").decode().strip() or "scores"
    try:
        trial = _open(name, {"kind": "scores", "path": path} | dataset, count, seed)
    except InputError as error:  # There is no config for the message to point into.
        message = str(error).removeprefix("config: ").removeprefix(f"datasets.{name}")
        raise InputError(re.sub(r"^(: |\.)", "", message)) from None
    journal = Journal()
    journal.warn_of_inputs([trial.record])
    units, tables = map(Unit, trial.dataset.sentences(seed, None)), []
    while batch := list(itertools.islice(units, _BATCH)):
        tables.append(count_units(batch, trial.counting))
    sentences = as_frame(sentence_table(trial.record, in_order(pa.concat_tables(tables))))
    for row in sentences[sentences.status == "failed"].itertuples():
        journal.fail(f"{path}, sentence {row.sentence_id}: {row.error}")
    return sentences


def _open(name: str, settings: dict[str, Any], count: dict[str, Any], seed: int) -> Trial:
    config = load_config({"seed": seed, "datasets": {name: settings}, "count": count})
    # Opened from here, so that messages name the file as it was typed.
    return next(open_trials([Variant(name, config.model_copy(update={"paths_from": "."}), [])]))
