"""Writing the four tables, a chunk of one trial at a time."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from localopt.analysis import aggregate
from localopt.analysis.manifest import TrialRecord
from localopt.analysis.schemas import TASKS, as_table, schema_of
from localopt.atomic import replacing
from localopt.errors import RunError
from localopt.rows import STORED_SCHEMA


class TrialRows(NamedTuple):
    trial: TrialRecord
    chunks: Callable[[list[str]], Iterator[pa.Table]]
    """Reads some columns of the trial's rows, as whole sentences in order."""
    training: dict[str, Any] | None
    """The receipt of the task that trained the trial's model."""


def sentence_table(trial: TrialRecord, rows: pa.Table) -> pa.Table:
    branches = aggregate.branch_frame(rows, aggregate.renamed_sentences([rows]))
    return as_table(
        aggregate.sentence_frame(branches, trial.single_root), trial, schema_of("sentences", [trial])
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
            for name, frame in _frames(folder, item):
                if name == "tasks":  # Trials may share a model, or all their work.
                    frame = frame[~frame.task.isin(seen_tasks)]
                    seen_tasks.update(frame.task)
                writers[name].write_table(as_table(frame, item.trial, schemas[name]))


def _frames(folder: Path, item: TrialRows) -> Iterator[tuple[str, pd.DataFrame]]:
    renamed = aggregate.renamed_sentences(item.chunks(["position", "entry_word", "sentence_id"]))
    kept, shares = [], []
    for rows in item.chunks(STORED_SCHEMA.names):
        branches = aggregate.branch_frame(rows, renamed)
        sentences = aggregate.sentence_frame(branches, item.trial.single_root)
        yield from (("branches", branches), ("sentences", sentences))
        kept.append(sentences[sentences.whole].drop(columns=["sentence_id", "text", "error"]))
        shares.append(aggregate.task_shares(branches))
    # A sum over too few branches would be a wrong number that looks right. No table is kept after an error.
    if sum(map(len, kept)) != item.trial.sentences:
        raise RunError(f"{folder}: stored rows of {item.trial.name} were damaged or removed during the run")
    summary = aggregate.summary_row(pd.concat(kept, ignore_index=True), item.trial.single_root)
    yield from (("summary", pd.DataFrame([summary])), ("tasks", aggregate.task_frame(shares, item.training)))
