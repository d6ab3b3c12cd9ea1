"""Training the built-in parser for the datasets that get their scores from it."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from localopt.datasets.checked import Model
from localopt.errors import FailedFast
from localopt.executors.executor import Executor
from localopt.executors.tasks import Call, Task
from localopt.runner.checking import CheckedTrial
from localopt.runner.run_log import RunLog
from localopt.store.models import packed, read_model, save_model


def train_models(
    trials: Sequence[CheckedTrial], folder: Path, executor: Executor, log: RunLog, fail_fast: bool
) -> set[str]:
    """Train each parser that the trials need and the run folder lacks, and store it in that folder.

    Return the ids of the parsers whose training failed.
    """
    users = {trial.record.model: trial for trial in reversed(trials)}
    tasks: dict[Task, str] = {}
    for key, trial in reversed(users.items()):
        if key and trial.input.training and not read_model(folder, key):
            log.say(f"Training a scorer for {trial.name}")
            work = functools.partial(_train, trial.input.training.fit, trial.settings["seed"])
            tasks[Call(work, f"the training for {trial.name}", trial.dataset_name)] = key
    untrained = set()
    for result in executor.results(tasks):
        key = tasks[result.task]
        if result.record and not result.error:
            save_model(folder, key, result.value, result.record._asdict())
            continue
        untrained.add(key)
        log.fail(f"{users[key].name}, training: {result.error}")
        if fail_fast:
            raise FailedFast
    return untrained


def _train(fit: Callable[[int], Model], seed: int) -> bytes:
    return packed(fit(seed))
