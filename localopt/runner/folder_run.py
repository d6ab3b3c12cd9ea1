"""Running an experiment into a folder: checking inputs, training, computing results and reporting."""

import contextlib
import functools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from localopt.analysis.aggregation import write_tables
from localopt.config.loading import as_toml
from localopt.datasets.inputs import Inputs
from localopt.datasets.user_function import stop_functions
from localopt.errors import FailedFast, InputError, RunError, naming
from localopt.executors.executor import Cluster, Executor, usable_cores
from localopt.files.inputs import digest
from localopt.files.outputs import replacing, write_file
from localopt.report.results import Results
from localopt.runner import warm_up
from localopt.runner.checking import CheckedTrial, Checker
from localopt.runner.drawings import sentences_to_draw, write_drawings
from localopt.runner.experiment import Experiment
from localopt.runner.function_versions import files_read_by_functions, with_current_function_versions
from localopt.runner.measuring import Measuring, MeasuringOptions
from localopt.runner.progress import ProgressDisplay
from localopt.runner.provenance import new_manifest, now, records_of
from localopt.runner.run_log import RunLog
from localopt.runner.training import train_models
from localopt.runner.trials import Trial
from localopt.signals import termination_as_interrupt
from localopt.store import folder as run_folder
from localopt.store import migrations
from localopt.store.lock import FolderInUse, locked
from localopt.store.manifest import COLUMNS_VERSION, MANIFEST, Manifest, TrialRecord, write_manifest
from localopt.store.results import ResultStore
from localopt.store.reuse import finished_trials, take_models
from localopt.store.tables import Tables
from localopt.version import build_id


class RunOptions(NamedTuple):
    """The choices about how to carry out a run that are not part of its config."""

    client: Any = None
    """A Dask client that the user supplies, to be used in place of the config's cluster."""
    fail_fast: bool = False
    report: bool = True
    trusts_inputs: bool = False
    """Whether to skip the checks for likely mistakes in the inputs, as when reproducing a finished run."""


def execute(experiment: Experiment, options: RunOptions) -> Results:
    """Run an experiment, or resume it if its folder holds part of the work, and return its results."""
    inputs = Inputs(experiment.config.folder)
    with termination_as_interrupt(), RunLog().phase("Taking the inputs' digests"):
        trials, replicates = experiment.open(inputs)
    return run_trials(experiment, trials, replicates, inputs.run_name, options)


def run_trials(
    experiment: Experiment, trials: Sequence[Trial], replicates: list[str], run_name: str, options: RunOptions
) -> Results:
    """Lock the experiment's folder, compute the trials' missing results, and write the tables and report.

    `replicates` names settings or tags, such as "seed". Trials that differ only in these are treated as
    repetitions. `run_name` is a fresh random name for this run's folder of temporary files.
    """
    folder = experiment.folder
    with (
        termination_as_interrupt(),
        _removed_if_never_claimed(folder),
        locked(folder),
        warm_up.compiling_ahead(_kernels_needed(experiment, options), usable_cores() - 1),
    ):
        log = RunLog(folder / run_folder.LOG)
        with log.telling_activity():
            results = Results(_FolderRun(experiment, options, log, run_name).tables(trials, replicates))
        for row in results.failures.itertuples():  # This includes the failures that earlier runs stored.
            log.fail(f"{row.trial}, sentence {row.sentence_id}: {row.error}")
        if options.report and not run_folder.are_sound(folder, results.manifest.report):
            _write_report(results, log)
        return results


class _FolderRun:
    """The steps of a run that may need a cluster: checking inputs, training, and computing the result tables.

    The caller must hold the run folder's lock, and is left to write the report.
    """

    def __init__(self, experiment: Experiment, options: RunOptions, log: RunLog, run_name: str) -> None:
        self._experiment, self._options, self._log, self._folder = experiment, options, log, experiment.folder
        config = experiment.config
        is_asked_for = config.names_a_cluster or options.client is not None
        cluster = Cluster(config.cluster, options.client, is_asked_for, self._folder / run_folder.JOBS)
        self._executor, self._run_name = Executor(log, cluster), run_name
        self._earlier = run_folder.inspect_folder(self._folder)
        self._work_is_sound = bool(self._earlier and run_folder.are_sound(self._folder, self._earlier.work))
        self._stored: list[TrialRecord] = []
        """The trials that the previous run in this folder completed, whose inputs need no second check.

        The list is empty if that run's tables have different columns from this release's. It was then made by
        another release of localopt, which may have checked the inputs differently.
        """
        if self._earlier and self._earlier.columns_version == COLUMNS_VERSION:
            self._stored = finished_trials(self._folder, self._earlier, self._work_is_sound)
        # The run's name is new, so a worker that finds this folder really shares it with this process.
        self._checker = Checker(
            self._executor, self._folder / run_folder.SCRATCH / run_name, options.trusts_inputs
        )

    def tables(self, trials: Sequence[Trial], replicates: list[str]) -> Tables:
        """Compute whatever the run folder lacks for these trials, and return its up-to-date tables."""
        with self._executor:
            self._executor.callback(run_folder.remove_copies, self._folder, self._run_name)
            finished = self._finished_records(trials)
            unfinished = self._check([trial for trial in trials if trial.name not in finished])
            by_name = finished | {trial.name: trial.record for trial in unfinished}
            records = [by_name[trial.name] for trial in trials]
            self._log.warn_of_inputs(records)
            manifest = new_manifest(self._experiment.config, trials, records, replicates)
            tables = Tables(
                self._folder, self._manifest_if_finished(manifest) or self._run(manifest, unfinished)
            )
            if self._options.report and not (self._folder / run_folder.HARDEST).exists():
                drawn = {name for name, _ in sentences_to_draw(tables)} & finished.keys()
                checked_late = self._checker.check(
                    [t for t in trials if t.name in drawn], may_start_cluster=False
                )
                with self._log.phase("Sampling the hardest sentences"):
                    write_drawings(tables, [*unfinished, *checked_late], self._executor)
            return tables

    def _finished_records(self, trials: Sequence[Trial]) -> dict[str, TrialRecord]:
        """Find which `trials` an earlier run completed, and return their manifest entries, keyed by name.

        The inputs of these trials need not be checked again. A trial that uses a user's scoring function is
        never included, since the function may have changed.
        """
        by_identity = {digest([record.key, record.settings]): record for record in self._stored}
        return {
            trial.name: trial.record_with(known.listed, known.sentences, known.warnings, known.model)
            for trial in trials
            if (known := by_identity.get(digest([trial.key, trial.settings]))) and not trial.dataset.function
        }

    def _check(self, trials: Sequence[Trial]) -> list[CheckedTrial]:
        """Read and validate the trials' input files, and return the trials with their inputs attached.

        This also detects whether a user's scoring function has changed since an earlier run. So call it
        before using any stored result of such a function.
        """
        with self._log.phase("Checking the inputs"), naming(self._experiment.source):
            checked = self._checker.check(trials)
        if not any(trial.dataset.function for trial in trials):
            return checked
        self._executor.finally_everywhere(functools.partial(stop_functions, self._run_name))
        with self._log.phase("Checking the scoring functions"), naming(self._experiment.source):
            stores = [ResultStore(folder) for folder in (self._folder, *self._experiment.reuse)]
            return with_current_function_versions(checked, stores, self._executor, self._log)

    def _run(self, manifest: Manifest, unfinished: Sequence[CheckedTrial]) -> Manifest:
        """Compute the results that the unfinished trials lack, write all tables, and return the manifest."""
        folder, log = self._folder, self._log
        manifest.command = self._experiment.command
        manifest.other_inputs = records_of(self._experiment.config_files)
        store = self._open_store(manifest)
        self._claim_folder(manifest)

        with _recording_a_stop(folder, manifest, log):
            with naming(self._experiment.source):
                self._measure(manifest, unfinished, store)
                manifest.other_inputs += records_of(files_read_by_functions(unfinished, store))
            with log.phase("Writing the tables"):
                manifest.tables = write_tables(
                    store, manifest, lambda name: replacing(folder / f"{name}.parquet")
                )

        manifest.state, manifest.finished = "complete", now()
        manifest.table_digests = run_folder.digests(
            folder, (folder / f"{t}.parquet" for t in manifest.tables)
        )
        if not len(store.failures):  # Otherwise the next run has something to try again.
            manifest.work = run_folder.digests_of_rows(folder) | manifest.table_digests
        write_manifest(folder, manifest)
        log.log("Finished")
        return manifest

    def _measure(self, manifest: Manifest, trials: Sequence[CheckedTrial], store: ResultStore) -> None:
        """Train any parsers that `trials` lack, then compute their missing results, showing progress."""
        fail_fast, always_divide = self._options.fail_fast, self._experiment.config.cluster.split == "always"
        # `status` and partial reports know which sentences `max_words` leaves only from the stored lengths.
        by_length = [trial for trial in trials if trial.settings.get("max_words")]
        Measuring(by_length, store, self._executor, self._log, MeasuringOptions(only_reading=True)).run()
        untrained = train_models(trials, self._folder, self._executor, self._log, fail_fast)
        n_sentences = sum(record.sentences for record in manifest.trials)
        options = MeasuringOptions(False, always_divide, fail_fast, untrained, n_sentences)
        measuring = Measuring(trials, store, self._executor, self._log, options)
        start = measuring.progress
        if start.done:
            self._log.say(f"{start.done:,} of {start.total:,} sentences are already done")
        if start.done < start.total:
            with ProgressDisplay(self._log, self._folder, start).shown() as display:
                measuring.run(display)

    def _is_like_earlier(self, manifest: Manifest) -> bool:
        """Return whether this folder's previous run had the same trials as the new run's `manifest` lists.

        The result is False if the previous run stored its files in an older format.
        """
        earlier = self._earlier
        if earlier is None or migrations.is_older(earlier) or earlier.replicates != manifest.replicates:
            return False
        return len(earlier.trials) == len(manifest.trials) and all(
            map(TrialRecord.is_like, manifest.trials, earlier.trials)
        )

    def _manifest_if_finished(self, new: Manifest) -> Manifest | None:
        """Return an updated manifest if this folder's previous run left nothing to compute, or else None.

        `new` is the manifest of the run that is starting. If nothing is left, the old manifest gets the
        names, paths and report settings of `new`. It is then saved, and so is config.toml.
        """
        earlier, has_all_rows = self._earlier, [t.key for t in new.trials] == [t.key for t in self._stored]
        if not (earlier and has_all_rows and self._work_is_sound and self._is_like_earlier(new)):
            return None
        renewed = ("name", "inputs", "home", "config", "report_settings", "trials")
        manifest = earlier.model_copy(update={name: getattr(new, name) for name in renewed})
        if any(
            getattr(manifest, name) != getattr(earlier, name)
            for name in ("name", "report_settings", "trials")
        ):
            manifest.report = {}
        if manifest != earlier:
            write_manifest(self._folder, manifest)
        self._save_config()
        total = sum(trial.sentences for trial in manifest.trials)
        self._log.say(f"{total:,} of {total:,} sentences are already done")
        return manifest

    def _open_store(self, manifest: Manifest) -> ResultStore:
        """Open the run folder's store of results for writing, and copy in reusable results from other runs.

        Damaged files and recorded failures are removed, so that their sentences are computed again.
        """
        with self._log.phase("Reading the stored work"):
            store = ResultStore(self._folder, writable=True)
            # The manifest comes before any rows, since without one the folder is not recognised as a run's.
            if not (self._folder / MANIFEST).exists():
                write_manifest(self._folder, manifest)
            for rows in store.row_stores:
                for path in rows.damaged:
                    self._log.warn(f"{path} is damaged, so its rows are recomputed")
                rows.drop_damaged()
            store.failures.keep([])  # Earlier failures may not recur, so their sentences are tried again.
            for other in self._experiment.reuse:
                take_models(manifest.trials, other, self._folder)
            self._experiment.gather(manifest.trials, store)
        return store

    def _claim_folder(self, manifest: Manifest) -> None:
        """Write this run's manifest and config into its folder, in place of those of the last run.

        If the last run had different trials, its tables and report are first moved to history/.
        """
        folder, kept, stale = self._folder, None, [self._folder / run_folder.HARDEST]
        if not self._is_like_earlier(manifest):
            kept = run_folder.archive(folder) if (folder / "summary.parquet").exists() else None
            stale = run_folder.products(folder)
        write_manifest(folder, manifest)
        run_folder.remove(folder, stale)
        self._save_config()
        self._log.log(f"localopt {build_id()} runs {manifest.name}")
        if kept:
            is_older = self._earlier is not None and migrations.is_older(self._earlier)
            cause = "The folder gets the new format" if is_older else "The settings or inputs changed"
            self._log.say(f"{cause}. The earlier tables are kept in {kept}")

    def _save_config(self) -> None:
        path, content = self._folder / run_folder.CONFIG, as_toml(self._experiment.config)
        if not path.is_file() or path.read_bytes() != content:
            write_file(path, content)


def _kernels_needed(experiment: Experiment, options: RunOptions) -> list[str]:
    """List the steps of a run, such as "count" or "climbs", whose Numba code this machine will probably need.

    The list is empty if the workers may be on other machines, since such workers compile their own code.
    """
    if options.client is not None or experiment.config.cluster.kind != "local":
        return []
    tables = experiment.config.model_dump(include={"count", "search", "landscape"})
    draws_optima = options.report or tables["landscape"]["samples"]
    climbs = tables["search"]["restarts"] or tables["landscape"]["samples"]
    steps = {
        warm_up.COUNT: tables["count"]["enabled"],
        warm_up.BEST_TREE: draws_optima or climbs,
        warm_up.CLIMBS: climbs,
        warm_up.SAMPLE: draws_optima,
    }
    return [step for step, is_needed in steps.items() if is_needed]


def _write_report(results: Results, log: RunLog) -> None:
    from localopt.report.run_report import write_report  # Matplotlib takes a second to load.

    folder, manifest = results.tables.folder, results.manifest
    with log.phase("Drawing the report"):
        manifest.report = run_folder.digests(folder, write_report(results))
    run_folder.remove(folder, [folder / run_folder.PARTIAL_REPORT])
    write_manifest(folder, manifest)


@contextlib.contextmanager
def _recording_a_stop(folder: Path, manifest: Manifest, log: RunLog) -> Iterator[None]:
    """Record in the manifest and the log why the run stopped, if the block raises an exception."""
    try:
        yield
    except BaseException as error:
        manifest.state = "interrupted" if isinstance(error, KeyboardInterrupt) else "stopped"
        is_fail_fast = isinstance(error, FailedFast)
        manifest.error = "a sentence failed, under --fail-fast" if is_fail_fast else str(error) or None
        with contextlib.suppress(RunError):  # If a full disk stopped the run, these writes fail too.
            write_manifest(folder, manifest)
            log.log(f"{manifest.state.capitalize()}: {manifest.error or 'by a signal'}")
        raise


@contextlib.contextmanager
def _removed_if_never_claimed(folder: Path) -> Iterator[None]:
    """Remove a newly made run folder if the `with` block raises InputError before writing manifest.json.

    A run whose input is refused before any work then leaves no folder behind.
    """
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    except InputError as error:
        if new_folders and not isinstance(error, FolderInUse) and not (folder / MANIFEST).exists():
            shutil.rmtree(folder, ignore_errors=True)
            with contextlib.suppress(OSError):
                for parent in new_folders[1:]:
                    parent.rmdir()
        raise
