"""The tasks that train the models which a run lacks."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from localopt.datasets.base import Training
from localopt.errors import RunError
from localopt.executors.tasks import Task, TaskRecord
from localopt.runner.needs import Needs
from localopt.runner.recorder import Recorder
from localopt.runner.run_log import RunLog
from localopt.runner.trials import Trial
from localopt.store.models import model_path, packed, read_model, save_model


class TrainingTasks:
    def __init__(self, folder: Path, needs: Needs, recorder: Recorder, log: RunLog) -> None:
        self._folder, self._needs, self._recorder, self._log = folder, needs, recorder, log
        self.failed: set[str] = set()
        """The keys of the models that could not be trained."""

    def tasks(self, trials: Sequence[Trial]) -> list[Task]:
        """One for each model that is missing, damaged or another run's."""
        users: dict[str, Trial] = {}
        for trial in trials:
            if trial.record.model:
                users.setdefault(trial.record.model, trial)
        return [self._task(key, trial) for key, trial in users.items() if not read_model(self._folder, key)]

    def _task(self, key: str, trial: Trial) -> Task:
        def on_result(content: bytes, record: TaskRecord) -> None:
            save_model(self._folder, key, content, record._asdict())
            self._needs.end(key)

        def on_failure(reason: str) -> None:
            self.failed.add(key)
            self._needs.end(key)
            self._recorder.report_failure(f"{trial.record.name}, training", reason)

        training = trial.dataset.training(trial.seed)
        assert training
        self._log.say(f"Training a scorer for {trial.record.name}")
        self._needs.begin(key)
        about = f"the training for {trial.record.name}"
        return Task(functools.partial(train, training), on_result, on_failure, about, training.seconds)


def train(training: Training) -> bytes:
    """The work of a training task."""
    return packed(training.fit())


def shared_model(folder: Path, key: str) -> tuple[str, Callable[[], bytes]]:
    """A stored model as a task's shared argument."""
    return key, functools.partial(_load, folder, key)


def _load(folder: Path, key: str) -> bytes:
    content = read_model(folder, key)
    if content is None:
        raise RunError(
            f"{model_path(folder, key)}: the trained scorer was removed or replaced during the run"
        )
    return content
