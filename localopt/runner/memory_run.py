"""Runs that write nothing: the dry run, and the commands that take a score file.

They have the phases of a run into a folder, work in this process, and keep their rows in memory.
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
from localopt.errors import InputError, naming
from localopt.executors.executor import Executor
from localopt.runner.experiment import Experiment
from localopt.runner.measuring import Measuring, MeasuringOptions, select_sentences
from localopt.runner.preparing import check_inputs
from localopt.runner.provenance import new_manifest
from localopt.runner.run_log import RunLog, SilentLog
from localopt.runner.status import trial_status
from localopt.runner.trials import Trial, load_config, open_trials
from localopt.store.results import ResultStore
from localopt.store.tables import Tables


def _measure(trials: Sequence[Trial], store: ResultStore, only_reading: bool = False) -> None:
    """Compute what the store lacks. Failures are left to the tables."""
    log = SilentLog()
    Measuring(trials, store, Executor(log), log, MeasuringOptions(only_reading)).run()


def dry_run(experiment: Experiment) -> pd.DataFrame:
    """Check every input through. Returns how far each trial is."""
    log, inputs, store = RunLog(), Inputs(experiment.config.folder), ResultStore(experiment.folder)
    with log.telling_activity(), log.phase("Checking the inputs"):
        trials, _ = experiment.open(inputs)
        with naming(experiment.source):
            check_inputs(trials, inputs, Executor(log))
            experiment.gather(trials, store)
            _measure([trial for trial in trials if trial.dataset.files], store, only_reading=True)
            select_sentences(trials, store, Executor(log), SilentLog())
    log.warn_of_inputs(trial.record for trial in trials)
    return trial_status(store, [trial.record for trial in trials])


class ScoreFileRun:
    """A score file as a trial. All of the file is checked at once, since counting it may take long."""

    def __init__(self, path: str, options: Mapping[str, Any], log: RunLog) -> None:
        """`options` has `seed`, and any keys of a dataset, `[count]` or `[search]`. None is a default."""
        given = {key: value for key, value in options.items() if value is not None}
        tables = {
            "seed": given.pop("seed", 0),
            "search": {key: given.pop(key) for key in SearchSettings.model_fields if key in given},
            "count": {key: given.pop(key) for key in CountSettings.model_fields if key in given},
        }
        name = Path(path).stem.encode(errors="replace").decode().strip() or "scores"
        self._path, self.store = path, ResultStore(None)
        self._inputs = Inputs(Path())  # From here, so that messages name the file as it was typed.
        with self._without_config_keys():
            self._config = load_config(
                tables | {"datasets": {name: {"kind": "scores", "path": path} | given}}
            )
            (self.trial,) = open_trials([Variant(name, self._config, [])], self._inputs)
            check_inputs([self.trial], self._inputs, Executor(log))
            select_sentences([self.trial], self.store, Executor(log), SilentLog())
        log.warn_of_inputs([self.trial.record])

    def tables(self) -> Tables:
        """Count the file, and give the tables that a run of it would have."""
        with self._without_config_keys():
            _measure([self.trial], self.store)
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
