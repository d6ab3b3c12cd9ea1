"""Runs that write nothing: the dry run, and the commands that take a score file.

They make the same plan as a run into a folder, carry it out in this process, and keep its rows in memory.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from localopt.analysis.aggregation import tables_in_memory
from localopt.config.rules import CountSettings, SearchSettings
from localopt.config.sweeps import Variant
from localopt.datasets.inputs import Inputs
from localopt.errors import InputError, in_dataset, naming
from localopt.executors.executor import Executor
from localopt.runner.experiment import Experiment
from localopt.runner.input_checks import conclude, marking_refused
from localopt.runner.plan import Plan, PlanOptions
from localopt.runner.provenance import new_manifest
from localopt.runner.run_log import RunLog, SilentLog
from localopt.runner.status import trial_status
from localopt.runner.trials import Trial, list_inputs, load_config, open_trials
from localopt.store.results import ResultStore
from localopt.store.tables import Tables


def carry_out(trials: Sequence[Trial], store: ResultStore, only_reading: bool = False) -> None:
    """Compute what the store lacks, and check each input as a whole. Failures are left to the tables."""
    log = SilentLog()
    with marking_refused(trials, store):
        Plan(trials, store, log, PlanOptions(only_reading)).carry_out(Executor(log))
        conclude(trials, store)


def dry_run(experiment: Experiment) -> pd.DataFrame:
    """Check every input through. Returns how far each trial is."""
    log, inputs, store = RunLog(), Inputs(experiment.config.folder), ResultStore(experiment.folder)
    with log.telling_activity(), log.phase("Checking the inputs"):
        trials, _ = experiment.open(inputs)
        with naming(experiment.source):
            list_inputs(trials, inputs)
            experiment.gather(trials, store)
            _check_training_data(trials)
            carry_out([trial for trial in trials if trial.dataset.has_checks], store, only_reading=True)
    log.warn_of_inputs(trial.record for trial in trials)
    return trial_status(store, [trial.record for trial in trials])


def _check_training_data(trials: Sequence[Trial]) -> None:
    for trial in {trial.record.model: trial for trial in trials}.values():
        training = trial.dataset.training(trial.seed)
        if training:
            with in_dataset(trial.record.dataset):
                training.check()


class ScoreFileRun:
    """A score file as a trial. All of the file is checked at once, since counting it may take long."""

    def __init__(self, path: str, options: Mapping[str, Any], log: RunLog) -> None:
        """`options` has `seed`, and any keys of a dataset, `[count]` or `[search]`. None is a default."""
        own = {key: value for key, value in options.items() if value is not None}
        tables = {
            "seed": own.pop("seed", 0),
            "search": {key: own.pop(key) for key in SearchSettings.model_fields if key in own},
            "count": {key: own.pop(key) for key in CountSettings.model_fields if key in own},
        }
        name = Path(path).stem.encode(errors="replace").decode().strip() or "scores"
        self._path, self.store = path, ResultStore(None)
        self._inputs = Inputs(Path())  # From here, so that messages name the file as it was typed.
        with self._without_config_keys():
            self._config = load_config(tables | {"datasets": {name: {"kind": "scores", "path": path} | own}})
            (self.trial,) = open_trials([Variant(name, self._config, [])], self._inputs)
            list_inputs([self.trial], self._inputs)
            carry_out([self.trial], self.store, only_reading=True)
        log.warn_of_inputs([self.trial.record])

    def tables(self) -> Tables:
        """Count the file, and give the tables that a run of it would have."""
        with self._without_config_keys():
            carry_out([self.trial], self.store)
        manifest = new_manifest(self._config, [self.trial], replicates=[])
        manifest.state = "complete"
        return tables_in_memory(self.store, manifest, Path(self._path))

    @contextlib.contextmanager
    def _without_config_keys(self) -> Iterator[None]:
        """There is no config for a message to point into."""
        try:
            yield
        except InputError as error:
            raise InputError(error.cause or str(error)) from None
