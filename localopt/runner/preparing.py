"""The phases before measuring: checking every input, and training the models that inputs need."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from localopt.config.rules import rules_of
from localopt.datasets.base import Model
from localopt.datasets.inputs import FileCheck, Inputs
from localopt.errors import FailedFast, InputError, RunError, in_dataset
from localopt.executors.executor import Executor
from localopt.executors.tasks import Call, Task
from localopt.files.inputs import digest
from localopt.runner.run_log import RunLog
from localopt.runner.trials import Trial
from localopt.store.models import packed, read_model, save_model
from localopt.trees.counts import Budget

MAX_SENTENCES_IN_A_RUN = 1_000_000_000
_SMALL_INPUT_BYTES = 2**23
"""Less than this is checked in this process, so that its faults show without waiting for a cluster."""


def check_inputs(trials: Sequence[Trial], inputs: Inputs, executor: Executor) -> None:
    """Read every input through, and note what it holds in the trials' records. Raises InputError."""
    _read_files(trials, inputs, executor)
    for trial in trials:
        record, dataset = trial.record, trial.dataset
        rules = rules_of(record.settings)._replace(budget=Budget(), restarts=0)
        with in_dataset(record.dataset):
            record.listed = len(dataset.ids())
            if inputs.is_for_a_run:
                record.warnings = list(inputs.once((dataset, rules), functools.partial(dataset.check, rules)))
            training = dataset.training(trial.seed)
        record.sentences = min(record.listed, record.settings.get("limit") or record.listed)
        record.model = digest(training.identity) if training else None
    total = sum(trial.record.listed for trial in trials)
    if total > MAX_SENTENCES_IN_A_RUN:
        raise InputError(
            f"sweep: its trials hold {total:,} sentences, and the limit is {MAX_SENTENCES_IN_A_RUN:,}"
        )


def _read_files(trials: Sequence[Trial], inputs: Inputs, executor: Executor) -> None:
    names = {trial.dataset: trial.record.dataset for trial in reversed(trials)}
    tasks: dict[FileCheck, Task] = {}
    for dataset, name in reversed(names.items()):
        with in_dataset(name):
            for check in dataset.file_checks():
                if not inputs.has_result(check):
                    tasks.setdefault(
                        check, Call(functools.partial(_call_in_dataset, name, check), check.about)
                    )
    n_bytes = sum(file.size for file in {file for dataset in names for file in dataset.files})
    results = executor.run_all(list(tasks.values()), may_start_cluster=n_bytes > _SMALL_INPUT_BYTES)
    for check, result in zip(tasks, results, strict=True):
        if result.error:
            raise RunError(f"{check.about} failed: {result.error}")
        inputs.add_result(check, result.value)


def _call_in_dataset(name: str, function: Callable[[], Any]) -> Any:
    with in_dataset(name):
        return function()


def train_models(
    trials: Sequence[Trial], folder: Path, executor: Executor, log: RunLog, fail_fast: bool
) -> set[str]:
    """Train and store each model that the folder lacks. Returns the keys of those whose training failed."""
    users = {trial.record.model: trial for trial in reversed(trials)}
    tasks: dict[Task, str] = {}
    for key, trial in reversed(users.items()):
        training = trial.dataset.training(trial.seed)
        if key and training and not read_model(folder, key):
            log.say(f"Training a scorer for {trial.record.name}")
            work = functools.partial(_train, trial.record.dataset, training.fit)
            tasks[Call(work, f"the training for {trial.record.name}")] = key
    untrained = set()
    for result in executor.results(tasks):
        key = tasks[result.task]
        if result.record and not result.error:
            save_model(folder, key, result.value, result.record._asdict())
            continue
        untrained.add(key)
        log.fail(f"{users[key].record.name}, training: {result.error}")
        if fail_fast:
            raise FailedFast
    return untrained


def _train(dataset: str, fit: Callable[[], Model]) -> bytes:
    return packed(_call_in_dataset(dataset, fit))
