"""Writing the four tables, one trial at a time."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.analysis.aggregate import branch_frame, sentence_frame, summary_row, task_frame
from localopt.analysis.manifest import TrialRecord
from localopt.analysis.schemas import TASKS, as_table, schema_of
from localopt.atomic import replacing
from localopt.errors import RunError


class TrialRows(NamedTuple):
    trial: TrialRecord
    rows: pa.Table
    training: dict[str, Any] | None
    """The receipt of the task that trained the trial's model."""


def sentence_table(trial: TrialRecord, rows: pa.Table) -> pa.Table:
    return as_table(
        sentence_frame(branch_frame(rows), trial.single_root), trial, schema_of("sentences", [trial])
    )


def write_tables(folder: Path, trials: Sequence[TrialRecord], stored: Iterable[TrialRows]) -> None:
    schemas = {name: schema_of(name, trials) for name in ("sentences", "branches", "summary")} | {
        "tasks": TASKS
    }
    seen_tasks: set[str] = set()
    with contextlib.ExitStack() as stack:
        writers = {}
        for name, schema in schemas.items():
            file = stack.enter_context(replacing(folder / f"{name}.parquet"))
            writers[name] = stack.enter_context(pq.ParquetWriter(file, schema, write_page_checksum=True))
        for item in stored:
            frames = _frames(folder, item)
            frames["tasks"] = frames["tasks"][~frames["tasks"].task.isin(seen_tasks)]
            seen_tasks.update(frames["tasks"].task)
            for name, frame in frames.items():
                writers[name].write_table(as_table(frame, item.trial, schemas[name]))


def _frames(folder: Path, item: TrialRows) -> dict[str, pd.DataFrame]:
    trial, branches = item.trial, branch_frame(item.rows)
    sentences = sentence_frame(branches, trial.single_root)
    # A sum over too few branches would be a wrong number that looks right.
    if len(sentences) != trial.sentences or not sentences.whole.all():
        raise RunError(f"{folder}: stored rows of {trial.name} were damaged or removed during the run")
    return {
        "sentences": sentences,
        "branches": branches,
        "summary": pd.DataFrame([summary_row(sentences, trial.single_root)]),
        "tasks": task_frame(branches, item.training),
    }
