"""Runs that write no run folder: the dry run, and the commands that work directly on a score file.

They go through the same phases as a run into a folder, but work in this process and keep their results in
memory.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from localopt.analysis.aggregation import tables_in_memory
from localopt.config.rules import CountSettings, SearchSettings
from localopt.config.sweeps import Variant
from localopt.datasets.formats.records import OneSentence
from localopt.datasets.inputs import Inputs
from localopt.errors import InputError, naming
from localopt.executors.executor import Executor
from localopt.runner.checking import CheckedTrial, Checker
from localopt.runner.experiment import Experiment
from localopt.runner.measuring import Measuring, MeasuringOptions
from localopt.runner.provenance import new_manifest
from localopt.runner.run_log import RunLog, SilentLog
from localopt.runner.status import trial_status
from localopt.runner.trials import load_config, open_trials
from localopt.store.results import ResultStore
from localopt.store.tables import Tables


def _measure(trials: Sequence[CheckedTrial], store: ResultStore, only_reading: bool = False) -> None:
    """Compute the results that `store` lacks for some trials, in this process and without a cluster.

    Errors are stored but not printed, since the result tables will show them. With `only_reading`, each
    sentence is only read and checked.
    """
    log = SilentLog()
    Measuring(trials, store, Executor(log), log, MeasuringOptions(only_reading)).run()


def dry_run(experiment: Experiment) -> pd.DataFrame:
    """Check an experiment's inputs without running it, and return a table of the work that is left.

    The table has one row per trial, with the numbers of sentences done and still to do. If the config runs
    one dataset on several files, such as one per epoch, the table also shows each trial's file path. Nothing
    is written to the run folder.
    """
    log, store = RunLog(), ResultStore(experiment.folder)
    checker = Checker(Executor(log))
    with log.telling_activity(), log.phase("Checking the inputs"):
        opened, _ = experiment.open(Inputs(experiment.config.folder))
        with naming(experiment.source):
            trials = checker.check(opened)
            records = [trial.record for trial in trials]
            experiment.gather(records, store)
            _measure([trial for trial in trials if trial.dataset.files], store, only_reading=True)
    log.warn_of_inputs(records)
    plan = trial_status(store, records)
    if any("path" in trial.swept for trial in trials):
        plan.insert(1, "path", [trial.settings.get("path", "") for trial in trials])
    return plan


class ScoreFileRun:
    """A run over a single file of arc scores, which needs no config file and no run folder.

    The whole file is checked first, since counting the local optima may take long.
    """

    def __init__(
        self, path: str, options: Mapping[str, Any], log: RunLog, only_id: str | None = None
    ) -> None:
        """Prepare a run over the score file at `path`, and raise InputError if the file has a fault.

        Args:
            options: Settings by name, such as `seed`, `max_states` or `restarts`. A value of None stands for
                the default.
            only_id: The id, or a part of the id, of the only sentence that will be read.
        """
        given = {key: value for key, value in options.items() if value is not None}
        tables = {
            "seed": given.pop("seed", 0),
            "search": {key: given.pop(key) for key in SearchSettings.model_fields if key in given},
            "count": {key: given.pop(key) for key in CountSettings.model_fields if key in given},
        }
        name = Path(path).stem.encode(errors="replace").decode().strip() or "scores"
        self._path, self._checker = path, Checker(Executor(log))
        with self._without_config_keys():
            self._config = load_config(
                tables | {"datasets": {name: {"kind": "scores", "path": path} | given}}
            )
            # Paths start from here, so that messages name the file as it was typed.
            (trial,) = open_trials(
                [Variant(name, self._config, [])], Inputs(Path(), for_one_sentence=only_id is not None)
            )
            self.trial = self._checker.check_for(trial, None if only_id is None else OneSentence(only_id))
        log.warn_of_inputs([self.trial.record])

    def tables(self) -> Tables:
        """Compute the score file's results, and return them as tables such as "sentences" and "summary"."""
        store = ResultStore(None)
        with self._without_config_keys():
            _measure([self.trial], store)
        manifest = new_manifest(self._config, [self.trial], [self.trial.record], replicates=[])
        manifest.state = "complete"
        return tables_in_memory(store, manifest, Path(self._path))

    @contextlib.contextmanager
    def _without_config_keys(self) -> Iterator[None]:
        """Strip any mention of a config from the start of an InputError that the `with` block raises.

        For example, a prefix such as "datasets.dev: " is removed. It would confuse a user who gave only a
        score file.
        """
        try:
            yield
        except InputError as error:
            raise InputError(error.cause or str(error)) from None
