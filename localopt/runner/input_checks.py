"""Checking each input as a whole: its files once they are read, and its function against stored rows."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from localopt.analysis.aggregation import SLAB_SENTENCES
from localopt.config.rules import rules_of
from localopt.datasets.base import Chunk, Dataset
from localopt.datasets.checks import CHECK
from localopt.errors import InputError, in_dataset
from localopt.executors.executor import Executor
from localopt.executors.tasks import Call, Ending
from localopt.measures.probe import has_changed
from localopt.measures.registry import PROBE, READING
from localopt.runner.measuring import cached_model
from localopt.runner.run_log import RunLog
from localopt.runner.tasks import shared_model
from localopt.runner.trials import Trial
from localopt.store.manifest import DamagedManifest, read_manifest
from localopt.store.models import read_model
from localopt.store.results import ABSENT, ResultStore
from localopt.trees.counts import Budget
from localopt.trees.rules import Rules

_PROBES_PER_TASK = 100


@contextlib.contextmanager
def marking_refused(trials: Sequence[Trial], store: ResultStore) -> Iterator[None]:
    """A fault in a file may show only after some of it is counted. Then its trials are marked as refused.

    Their rows stay stored. Every later run of that input meets the same fault, so no table gets them.
    """
    try:
        yield
    except InputError as error:
        store.refresh()
        for trial in trials:
            if trial.record.dataset == error.dataset:
                trial.record.is_refused = not _is_sound(trial, store)
        raise


def _is_sound(trial: Trial, store: ResultStore) -> bool:
    """Whether all of its input has been read, and found in order."""
    with contextlib.suppress(InputError):
        conclude([trial], store)
        return bool((store.stored(trial.record, READING) != ABSENT).all())
    return False


def conclude(trials: Sequence[Trial], store: ResultStore) -> None:
    """Hold each input against what reading all of it found, and note its warnings."""
    warnings: dict[tuple[Dataset, Rules], list[str]] = {}
    for trial in trials:
        record, rules = trial.record, rules_of(trial.record.settings)._replace(budget=Budget())
        if trial.dataset.has_checks and (trial.dataset, rules) not in warnings:
            rows = store.stored(record, READING)
            rows = rows[rows != ABSENT]
            with in_dataset(record.dataset):
                warnings[(trial.dataset, rules)] = (
                    trial.dataset.conclude(_checks(store, rows), rules) if len(rows) else []
                )
        record.sentences = int(store.state(record).selected.sum())
        record.warnings = list(warnings.get((trial.dataset, rules), []))
        if record.listed and not record.sentences:
            record.warnings.append("max_words leaves no sentence")


def _checks(store: ResultStore, rows: np.ndarray) -> np.ndarray:
    slabs = np.split(rows, range(SLAB_SENTENCES, len(rows), SLAB_SENTENCES))
    stored = (store.rows[READING.name].fetch(slab, ["check"])["check"].to_pylist() for slab in slabs)
    return np.frombuffer(b"".join(map(b"".join, stored)), CHECK)


def recall_function_versions(trials: Sequence[Trial], folders: Sequence[Path]) -> None:
    """Give each trial the latest version of its `tree_scorer` that these folders have rows for."""
    versions: dict[str, int] = {}
    for folder in folders:
        with contextlib.suppress(DamagedManifest):
            for record in read_manifest(folder).trials:
                name = record.settings.get("tree_scorer")
                if name:
                    versions[name] = max(versions.get(name, 0), record.function_version)
    for trial in trials:
        if trial.record.settings.get("tree_scorer") in versions:
            trial.set_keys(versions[trial.record.settings["tree_scorer"]])


def notice_changed_functions(
    trials: Sequence[Trial], stores: Sequence[ResultStore], executor: Executor, log: RunLog
) -> None:
    """Move each `tree_scorer` on to a new version, and so to new keys, while its stored scores are others."""
    by_function: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.dataset.has_function:
            by_function.setdefault(trial.record.settings["tree_scorer"], []).append(trial)
    for name, users in by_function.items():
        while any(_has_changed(users, store, executor) for store in stores):
            log.say_once(f"{name} gives other scores than it did before, so its rows are computed afresh")
            for trial in users:
                trial.set_keys(trial.record.function_version + 1)


def _has_changed(trials: Sequence[Trial], store: ResultStore, executor: Executor) -> bool:
    for trial in {trial.record.keys[PROBE.name]: trial for trial in trials}.values():
        record, rows = trial.record, store.stored(trial.record, PROBE)
        if (rows == ABSENT).all():
            continue
        if record.model and not (store.folder and read_model(store.folder, record.model)):
            return True  # Without its arcs, nothing shows that it is the same.
        tasks = []
        for chunk in trial.dataset.chunks(rows != ABSENT, trial.seed, lambda: _PROBES_PER_TASK):
            stored = store.rows[PROBE.name].fetch(rows[chunk.positions], PROBE.stored).to_pylist()
            work = functools.partial(_any_has_changed, chunk, stored)
            model = shared_model(store.folder, record.model)
            tasks.append(Call(work, f"the check of the function of {record.name}", shared=model))
        with in_dataset(record.dataset):
            for _, how, content, _ in executor.run_all(tasks, may_start_cluster=True):
                if how is not Ending.DONE or content:
                    return True
    return False


def _any_has_changed(chunk: Chunk, stored: list[dict[str, Any]], packed_model: bytes | None = None) -> bool:
    model = cached_model(packed_model) if packed_model else None
    return any(has_changed(chunk.take([index]).sentences(model)[0], row) for index, row in enumerate(stored))
