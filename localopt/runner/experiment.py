"""One run, from its config to its report."""

import contextlib
import gc
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from localopt.analysis.aggregation import write_tables
from localopt.atomic import replacing, write_file
from localopt.config.loading import ConfigSource, as_toml, describe_source
from localopt.config.schema import Config
from localopt.config.sweeps import expand
from localopt.errors import FailedFast, InputError, RunError, naming
from localopt.measures.registry import READING
from localopt.report.results import Results
from localopt.runner import in_process
from localopt.runner.drawings import write_hardest
from localopt.runner.journal import Journal
from localopt.runner.provenance import input_records, new_manifest, now
from localopt.runner.reopened import Run
from localopt.runner.status import trial_status
from localopt.runner.trials import (
    Trial,
    former_keys,
    list_inputs,
    load_config,
    open_trials,
    replicate_columns,
    schema,
)
from localopt.runner.verdicts import conclude, marking_refused
from localopt.signals import termination_as_interrupt
from localopt.store import folder as run_folder
from localopt.store.format_1 import Migration
from localopt.store.ledger import Ledger
from localopt.store.manifest import FORMAT_VERSION, MANIFEST, Manifest, State, read_manifest, write_manifest
from localopt.store.memory import release_memory
from localopt.store.models import read_model
from localopt.store.reuse import take_models, take_renamed_work, take_work
from localopt.store.tables import Tables
from localopt.version import build_id

if TYPE_CHECKING:
    from distributed import Client

Folder = str | os.PathLike[str]


def run(
    config: ConfigSource,
    out: Folder | None = None,
    client: "Client | None" = None,
    *,
    reuse: Sequence[Folder] = (),
) -> Run:
    """Run or resume an experiment. Only what is not stored yet is computed.

    Args:
        config: The path of a TOML file, or a dict of the same shape.
        out: The run folder. By default, `results/NAME`.
        client: A Dask client, which takes the place of the config's cluster and stays open.
        reuse: Other run folders to take matching work from. They are not changed.

    Returns:
        The run's tables. A sentence that fails raises nothing, and has its reason in `sentences.error`.

    Raises:
        InputError: For a bad config or input.
        RunError: When the cluster or the disk gives out. Finished work is kept.
    """
    if client is not None:
        from distributed import Client

        if not isinstance(client, Client) or client.asynchronous:
            raise InputError(f"client must be a synchronous dask.distributed.Client, not {client!r}")
    others = [reuse] if isinstance(reuse, str | os.PathLike) else reuse
    return Run(execute(prepare(config, out, own_cluster=client is None, reuse=others), client).tables.folder)


@dataclass(frozen=True)
class Experiment:
    """A config whose every trial has been validated."""

    source: str
    config: Config
    trials: list[Trial]
    replicates: list[str]
    folder: Path
    reuse: list[Path]
    job_script: str | None

    def list_inputs(self) -> None:
        with Journal().phase("Listing the inputs"), naming(self.source):
            list_inputs(self.trials)

    def gather(self, ledger: Ledger) -> None:
        """Take in the work of other folders, and that of format 1."""
        for other in self.reuse:
            take_work([trial.record for trial in self.trials], Ledger(other), ledger)
        for folder in (self.folder, *self.reuse):
            manifest = run_folder.inspect_folder(folder)
            renamed = [(trial.record, keys) for trial in self.trials for keys in former_keys(trial, manifest)]
            source = Ledger(folder) if renamed and folder != self.folder else ledger
            for record, keys in renamed:
                take_renamed_work(record, keys, source, ledger)
            migration = Migration(folder)
            for trial in self.trials:
                migration.adopt(trial.record, trial.dataset, ledger)
            ledger.refresh()

    def is_like(self, manifest: Manifest | None) -> bool:
        """Whether the manifest is that of these very trials."""
        return (
            manifest is not None
            and (manifest.format_version, manifest.replicates) == (FORMAT_VERSION, self.replicates)
            and [trial.definition for trial in manifest.trials]
            == [trial.record.definition for trial in self.trials]
        )


def prepare(
    source: ConfigSource,
    out: Folder | None,
    overrides: Sequence[tuple[str, Any]] = (),
    own_cluster: bool = True,
    reuse: Sequence[Folder] = (),
) -> Experiment:
    """Check the config and take the inputs' digests. Nothing is decoded or written."""
    config, script = load_config(source, overrides), None
    folder = Path(os.path.expanduser(out)) if out is not None else Path("results", config.name)
    run_folder.inspect_folder(folder)
    others = [Path(os.path.expanduser(other)) for other in reuse]
    for other in others:
        read_manifest(other)
    with Journal().phase("Taking the inputs' digests"), naming(describe_source(source)):
        variants = expand(config, schema())
        if own_cluster and config.cluster.is_queue:
            from localopt.cluster.queues import QueueJobs

            script = QueueJobs(config.cluster, folder / run_folder.JOBS).job_script()
        as_toml(config)
        trials = open_trials(variants, config.folder)
        return Experiment(
            describe_source(source), config, trials, replicate_columns(config, trials), folder, others, script
        )


def rehearse(experiment: Experiment) -> pd.DataFrame:
    """Check every input through in this process, and write nothing. Returns how far each trial is."""
    experiment.list_inputs()
    journal, ledger, checked = Journal(), Ledger(experiment.folder), set()
    with journal.phase("Checking the inputs"), naming(experiment.source):
        experiment.gather(ledger)
        for trial in experiment.trials:
            if (
                trial.dataset.files
                and (which := (trial.record.keys[READING.name], trial.record.model)) not in checked
            ):
                checked.add(which)
                with naming(f"datasets.{trial.record.dataset}"):
                    ledger.rows[READING.name].add(in_process.check(trial), key=which[0], task=None)
        ledger.refresh()
        conclude(experiment.trials, ledger)
    journal.warn_of_inputs(trial.record for trial in experiment.trials)
    return trial_status(ledger, [trial.record for trial in experiment.trials])


@contextlib.contextmanager
def _fewer_collections() -> Iterator[None]:
    """Listing makes a few objects per sentence, and Python would search them for garbage again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 50_000), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def execute(experiment: Experiment, client: "Client | None" = None, fail_fast: bool = False) -> Results:
    folder = experiment.folder
    with termination_as_interrupt(), _fewer_collections():
        if not folder.exists():  # An input that is refused at once then leaves no folder.
            experiment.list_inputs()
        with run_folder.locked(folder):
            journal, earlier = Journal(folder / run_folder.LOG), run_folder.inspect_folder(folder)
            if (
                earlier
                and experiment.is_like(earlier)
                and earlier.state == "complete"
                and run_folder.are_sound(folder, earlier.work)
                and all(read_model(folder, key) for key in {t.model for t in earlier.trials if t.model})
            ):
                manifest = _confirm(experiment, earlier, journal)
            else:
                manifest = _complete(experiment, earlier, client, journal, fail_fast)
            results = Results(Tables(folder, manifest))
            for row in results.failures.itertuples():  # Those that earlier runs met are told too.
                journal.fail(f"{row.trial}, sentence {row.sentence_id}: {row.error}")
            if not run_folder.are_sound(folder, manifest.report):
                _report(results, journal)
            return results


def _confirm(experiment: Experiment, earlier: Manifest, journal: Journal) -> Manifest:
    """All is done already. The record of how it was computed still holds, but the inputs may have moved."""
    manifest = earlier.model_copy(
        update={
            "name": experiment.config.name,
            "inputs": input_records(experiment.trials),
            "config": as_toml(experiment.config).decode(),
        }
    )
    if manifest.name != earlier.name:
        manifest.report = {}
    if manifest != earlier:
        write_manifest(experiment.folder, manifest)
    _save_config(experiment)
    journal.warn_of_inputs(manifest.trials)
    total = sum({trial.key: trial.sentences for trial in manifest.trials}.values())
    journal.say(f"{total:,} of {total:,} sentences are already done")
    return manifest


def _complete(
    experiment: Experiment,
    earlier: Manifest | None,
    client: "Client | None",
    journal: Journal,
    fail_fast: bool,
) -> Manifest:
    from localopt.runner.client_side import compute  # A run with nothing to do need not load Dask.

    folder, trials = experiment.folder, experiment.trials
    experiment.list_inputs()
    manifest = new_manifest(experiment.config, trials, experiment.replicates)
    with journal.phase("Reading the stored work"):
        ledger = Ledger(folder, writable=True)
        if not (folder / MANIFEST).exists():  # Until it has a manifest, the folder is not known for a run's.
            write_manifest(folder, manifest)
        for other in experiment.reuse:
            take_models(manifest.trials, other, folder)
        experiment.gather(ledger)
    _begin(experiment, earlier, manifest, journal)
    try:
        for shelf in ledger.shelves:
            for path in shelf.damaged:
                journal.warn(f"{path} is damaged, so its rows are recomputed")
            shelf.drop_damaged()
        ledger.failures.keep(np.empty(0, np.int64))
        with naming(experiment.source), marking_refused(trials, ledger):
            compute(trials, ledger, experiment.config.cluster, client, journal, fail_fast)
            conclude(trials, ledger)
        release_memory()
        journal.warn_of_inputs(manifest.trials)
        with journal.phase("Writing the tables"):
            manifest.tables = write_tables(
                ledger, manifest, lambda name: replacing(folder / f"{name}.parquet")
            )
            has_failures = len(ledger.failures) > 0
            ledger.close()
            finished = manifest.model_copy(update={"state": "complete", "finished": now()})
            write_hardest(folder, trials, tables := Tables(folder, finished))
    except BaseException as error:
        _record_stop(folder, manifest, journal, error)
        raise
    write_manifest(folder, finished)
    finished.work = {} if has_failures else run_folder.stored_work(folder)
    journal.log(f"Finished, with {tables.summary['failed'].sum():,} sentences failed")
    return finished


def _begin(experiment: Experiment, earlier: Manifest | None, manifest: Manifest, journal: Journal) -> None:
    """Claim the folder for this config."""
    folder, kept = experiment.folder, None
    if not experiment.is_like(earlier):
        kept = run_folder.archive(folder) if (folder / "summary.parquet").exists() else None
        stale = run_folder.products(folder)
        write_manifest(folder, manifest)
        run_folder.remove(stale)
    else:
        write_manifest(folder, manifest)
    _save_config(experiment)
    journal.log(f"localopt {build_id()} runs {experiment.config.name}")
    if kept:
        is_older = earlier is not None and earlier.format_version < FORMAT_VERSION
        journal.say(
            f"{'The folder gets the new format' if is_older else 'The settings or inputs changed'}. "
            f"The earlier tables are kept in {kept}"
        )


def _save_config(experiment: Experiment) -> None:
    path, content = experiment.folder / run_folder.CONFIG, as_toml(experiment.config)
    if not path.is_file() or path.read_bytes() != content:
        write_file(path, content)


def _report(results: Results, journal: Journal) -> None:
    from localopt.report.page import write_report  # Nor need it load Matplotlib.

    folder, manifest = results.tables.folder, results.manifest
    with journal.phase("Drawing the report"):
        manifest.report = run_folder.digests(folder, write_report(results))
    run_folder.remove([folder / run_folder.PARTIAL_REPORT])
    write_manifest(folder, manifest)


def _record_stop(folder: Path, manifest: Manifest, journal: Journal, error: BaseException) -> None:
    state: State = "interrupted" if isinstance(error, KeyboardInterrupt) else "stopped"
    manifest.state = state
    manifest.error = (
        "a sentence failed, under --fail-fast" if isinstance(error, FailedFast) else str(error) or None
    )
    with contextlib.suppress(RunError):  # The disk may be the cause.
        write_manifest(folder, manifest)
        journal.log(f"{state.capitalize()}: {manifest.error or 'by a signal'}")
