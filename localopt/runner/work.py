"""Getting every trial's missing rows computed and stored."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.base import Sentence
from localopt.rows import RECEIPT_SCHEMA
from localopt.runner.cluster import Connection
from localopt.runner.compute import count_units, failed_units
from localopt.runner.dispatch import Dispatcher, Receipt, Task
from localopt.runner.journal import Journal
from localopt.runner.models import load_model, model_of, model_path, save_model
from localopt.runner.parts import Done, Parts
from localopt.runner.planning import Planner
from localopt.runner.trials import Trial
from localopt.runner.units import Unit, Units

_FLUSH_SECONDS = 1.0
_PIECES = 8


class FailedFast(Exception):
    """The first failure, when the user asked to stop at it."""


@dataclass
class Pending:
    """A trial that has work left."""

    trial: Trial
    parts: Parts
    done: Done
    branches_left: Counter[int] = field(default_factory=Counter)
    """For each divided sentence, how many of its tasks are still out."""


class Work:
    def __init__(self, folder: Path, journal: Journal, always_split: bool, fail_fast: bool) -> None:
        self._folder, self._journal, self._fail_fast = folder, journal, fail_fast
        self._planner = Planner(always_split)
        self._unflushed: set[Parts] = set()
        self._flushed_at = time.monotonic()

    def run(self, pending: list[Pending], connect: Callable[[], Connection]) -> None:
        dispatcher = Dispatcher(connect, self._flush_now_and_then, self._journal.warn)
        try:
            dispatcher.run(self._training_tasks([item.trial for item in pending]))
            dispatcher.run(task for item in pending for task in self._counting_tasks(item))
        finally:
            self._flush()

    def _training_tasks(self, trials: list[Trial]) -> Iterator[Task]:
        seen = set()
        for trial in trials:
            training = trial.dataset.training(trial.counting.seed)
            if training is None or (path := model_path(self._folder, training)) in seen:
                continue
            seen.add(path)
            if load_model(path) is None:
                self._journal.say(f"Training a scorer for {trial.record.name}")
                on_failure = functools.partial(self._report, f"{trial.record.name}, training")
                yield Task(training.job(), functools.partial(save_model, path), on_failure, cost=0)

    def _counting_tasks(self, item: Pending) -> Iterator[Task]:
        for batch in self._planner.batches(self._sentences_left(item), item.trial.counting, item.done.partly):
            if batch.siblings:
                item.branches_left.setdefault(batch.units.column("position")[0], batch.siblings)
            yield self._task(item, batch.units, batch.cost)

    def _sentences_left(self, item: Pending) -> Iterator[Sentence]:
        model, _ = model_of(self._folder, item.trial)
        for sentence in item.trial.dataset.sentences(item.trial.counting.seed, model):
            if item.done.wholly[sentence.position]:
                continue
            if sentence.error:
                self._fail(item, Units([Unit(sentence)]), sentence.error)
            else:
                yield sentence

    def _task(self, item: Pending, units: Units, cost: float) -> Task:
        def divide() -> list[Task]:
            step, listed = -(-len(units) // _PIECES), list(units)
            starts = range(0, len(units), step) if len(units) > 1 else ()
            return [self._task(item, Units(listed[start : start + step]), cost) for start in starts]

        return Task(
            work=functools.partial(count_units, units, item.trial.counting),
            on_result=functools.partial(self._store, item, units),
            on_failure=functools.partial(self._fail, item, units),
            cost=cost,
            divide=divide,
        )

    def _fail(self, item: Pending, units: Units, error: str) -> None:
        self._store(item, units, failed_units(units, error), None)

    def _store(self, item: Pending, units: Units, rows: pa.Table, receipt: Receipt | None) -> None:
        for place, column in enumerate(RECEIPT_SCHEMA):
            value = pa.array([receipt[place] if receipt else None], column.type)
            rows = rows.append_column(column, value.take(np.zeros(len(rows), np.int32)))
        item.parts.add(rows)
        self._unflushed.add(item.parts)
        position = units.column("position")[0]
        if item.branches_left[position] > 1:
            item.branches_left[position] -= 1
        else:
            item.branches_left.pop(position, None)
            self._journal.advance(len(units))
        for row in rows.filter(pc.is_valid(rows["error"])).to_pylist():
            branch = f", entry word {row['entry_word']}" if row["entry_word"] else ""
            self._report(f"{item.trial.record.name}, sentence {row['sentence_id']}{branch}", row["error"])

    def _report(self, place: str, error: str) -> None:
        self._journal.fail(f"{place}: {error}")
        if self._fail_fast:
            raise FailedFast

    def _flush_now_and_then(self) -> None:
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self._flush()

    def _flush(self) -> None:
        for parts in self._unflushed:
            parts.flush()
        self._unflushed.clear()
        self._flushed_at = time.monotonic()
