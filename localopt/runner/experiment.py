"""Preparing an experiment: checking its config, and making a trial per dataset and choice of settings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from localopt.analysis.schemas import check_summary_columns
from localopt.config.loading import ConfigSource, as_toml, describe_source
from localopt.config.schema import Config
from localopt.config.sweeps import Variant, expand
from localopt.datasets.inputs import Inputs
from localopt.errors import naming
from localopt.runner.function_versions import with_last_function_versions
from localopt.runner.trials import (
    Trial,
    load_config,
    open_trials,
    replicate_columns,
    schema,
)
from localopt.store import folder as run_folder
from localopt.store.manifest import TrialRecord, read_manifest
from localopt.store.results import ResultStore
from localopt.store.reuse import take_work

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Experiment:
    """A config that has been checked, with the folder and the other choices that are needed to run it."""

    source: str
    """The name by which messages refer to the config, such as its path."""
    command: str
    """The command line or Python call that started the run, which the manifest records."""
    config: Config
    folder: Path
    variants: Sequence[Variant] = ()
    """One entry per trial to run, holding a dataset's name and the settings to use with that dataset."""
    config_files: Sequence[str] = ()
    """A list that holds the config file's path, or is empty if the config was given as a dict."""
    reuse: Sequence[Path] = ()
    """The folders of other runs, from which this run copies any results that it would otherwise compute."""
    job_description: str | None = None

    def open(self, inputs: Inputs) -> tuple[list[Trial], list[str]]:
        """Make one trial per dataset and choice of settings, and return (trials, replicate names).

        A replicate name is a setting or tag such as "seed". Trials that differ only in these are treated as
        repetitions of one experiment. Input files are hashed but not parsed.
        """
        with naming(self.source):
            trials = with_last_function_versions(
                open_trials(self.variants, inputs), [self.folder, *self.reuse]
            )
            replicates = replicate_columns(self.config, trials)
        paths = {file.path: None for trial in trials for file in trial.dataset.files}
        run_folder.refuse_inputs_in_the_way(self.folder, paths)
        return trials, replicates

    def gather(self, trials: Sequence[TrialRecord], store: ResultStore) -> None:
        """Copy the results of `trials` into `store`, from earlier runs that the user asked to reuse."""
        for folder in self.reuse:
            take_work(trials, ResultStore(folder), store)


def prepare(
    source: ConfigSource,
    out: Folder | None,
    overrides: Sequence[tuple[str, Any]] = (),
    own_cluster: bool = True,
    reuse: Sequence[Folder] = (),
    command: str | None = None,
) -> Experiment:
    """Check a config and the folders that its run will use, and return them as an `Experiment`.

    Patterns in paths are matched against files, but no input is read and nothing is written.

    Args:
        source: The config's path, or a dict.
        out: The run folder, by default `results/NAME`.
        overrides: Settings that replace the config's, as pairs of a dotted key and a value.
        own_cluster: False if the user brings a Dask client, which takes the place of the config's cluster.
        reuse: Other run folders to take stored results from.
        command: The command line, or None if the run is started from Python.
    """
    config, name, job_description = load_config(source, overrides), describe_source(source), None
    folder = Path(os.path.expanduser(out)) if out is not None else Path("results", config.name)
    run_folder.inspect_folder(folder)
    others = [Path(os.path.expanduser(other)) for other in reuse]
    for other in others:
        read_manifest(other)
    with naming(name):
        variants = expand(config, schema())
        if own_cluster and config.cluster.is_queue:
            from localopt.executors.queues.jobs import QueueJobs

            job_description = QueueJobs(config.cluster, folder / run_folder.JOBS).job_description()
        as_toml(config)
        check_summary_columns(config.report.columns or [])
    config_files = [] if isinstance(source, Mapping) else [os.path.expanduser(source)]
    command = command or f"localopt.run({repr(name) if config_files else '{...}'})"
    return Experiment(name, command, config, folder, variants, config_files, others, job_description)
