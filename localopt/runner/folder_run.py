"""A run into a run folder: check the inputs, train, measure, write the tables, and report."""

import contextlib
import functools
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from localopt.analysis.aggregation import write_tables
from localopt.config.loading import as_toml
from localopt.datasets.inputs import Inputs
from localopt.datasets.user_function import stop_functions
from localopt.errors import FailedFast, InputError, RunError, naming
from localopt.executors.executor import Cluster, Executor, usable_cores
from localopt.files.outputs import replacing, write_file
from localopt.report.results import Results
from localopt.runner import warm_up
from localopt.runner.drawings import write_drawings
from localopt.runner.experiment import Experiment
from localopt.runner.function_versions import files_read_by_functions, notice_changed_functions
from localopt.runner.measuring import Measuring, MeasuringOptions, select_sentences
from localopt.runner.preparing import check_inputs, train_models
from localopt.runner.progress import ProgressDisplay
from localopt.runner.provenance import input_records, new_manifest, now, records_of
from localopt.runner.run_log import RunLog
from localopt.runner.tasks import prepare_worker
from localopt.signals import termination_as_interrupt
from localopt.store import folder as run_folder
from localopt.store import migrations
from localopt.store.lock import FolderInUse, locked
from localopt.store.manifest import COLUMNS_VERSION, MANIFEST, Manifest, write_manifest
from localopt.store.models import read_model
from localopt.store.results import ResultStore
from localopt.store.reuse import take_models
from localopt.store.tables import Tables
from localopt.version import build_id


class RunOptions(NamedTuple):
    client: Any = None
    """A Dask client of the user's own."""
    fail_fast: bool = False
    report: bool = True


def execute(experiment: Experiment, options: RunOptions) -> Results:
    """Run or resume an experiment."""
    folder = experiment.folder
    with (
        termination_as_interrupt(),
        _removed_if_never_claimed(folder),
        locked(folder),
        warm_up.compiling_ahead(_kernels_needed(experiment, options), usable_cores() - 1),
    ):
        log = RunLog(folder / run_folder.LOG)
        with log.telling_activity():
            results = Results(_FolderRun(experiment, options, log).tables())
        for row in results.failures.itertuples():  # Those that earlier runs met are told too.
            log.fail(f"{row.trial}, sentence {row.sentence_id}: {row.error}")
        if options.report and not run_folder.are_sound(folder, results.manifest.report):
            _write_report(results, log)
        return results


class _FolderRun:
    """The steps of a run that may need a cluster. The folder must be locked."""

    def __init__(self, experiment: Experiment, options: RunOptions, log: RunLog) -> None:
        self._experiment, self._options, self._log, self._folder = experiment, options, log, experiment.folder
        config = experiment.config
        is_asked_for = config.names_a_cluster or options.client is not None
        cluster = Cluster(
            config.cluster, options.client, is_asked_for, self._folder / run_folder.JOBS, prepare_worker
        )
        self._executor = Executor(log, cluster)
        self._earlier = run_folder.inspect_folder(self._folder)
        # The name is new, so a worker that finds the folder really shares it with this process.
        self._scratch = self._folder / run_folder.SCRATCH / uuid.uuid4().hex
        self._inputs = Inputs(config.folder, self._scratch)

    def tables(self) -> Tables:
        """Bring the folder's tables up to date, and return them."""
        with self._executor:
            self._executor.callback(run_folder.remove_copies, self._folder, self._scratch.name)
            with self._log.phase("Taking the inputs' digests"):
                self._trials, self._replicates = self._experiment.open(self._inputs)
            self._check_functions()
            tables = Tables(self._folder, self._manifest_if_finished() or self._run())
            if self._options.report and not (self._folder / run_folder.HARDEST).exists():
                self._check_inputs()
                with self._log.phase("Sampling the hardest sentences"):
                    write_drawings(tables, self._trials, self._executor)
            return tables

    def _run(self) -> Manifest:
        """The way of every sentence from its file to a row of Parquet."""
        folder, trials, executor, log = self._folder, self._trials, self._executor, self._log
        self._check_inputs()
        manifest = new_manifest(self._experiment.config, trials, self._replicates)
        manifest.other_inputs = records_of(self._experiment.config_files)
        store = self._open_store(manifest)
        self._claim_folder(manifest)

        with _recording_a_stop(folder, manifest, log):
            with naming(self._experiment.source):
                select_sentences(trials, store, executor, log)
                log.warn_of_inputs(manifest.trials)
                untrained = train_models(trials, folder, executor, log, self._options.fail_fast)
                self._measure(store, untrained)
                manifest.other_inputs += records_of(files_read_by_functions(trials, store))
            with log.phase("Writing the tables"):
                manifest.tables = write_tables(
                    store, manifest, lambda name: replacing(folder / f"{name}.parquet")
                )

        manifest.state, manifest.finished = "complete", now()
        if not len(store.failures):  # Otherwise the next run has something to try again.
            manifest.work = run_folder.stored_work(folder, manifest.tables)
        write_manifest(folder, manifest)
        log.log("Finished")
        return manifest

    def _measure(self, store: ResultStore, untrained: set[str]) -> None:
        always_divide = self._experiment.config.cluster.split == "always"
        options = MeasuringOptions(False, always_divide, self._options.fail_fast, untrained)
        measuring = Measuring(self._trials, store, self._executor, self._log, options)
        start = measuring.progress
        if start.done:
            self._log.say(f"{start.done:,} of {start.total:,} sentences are already done")
        if start.done < start.total:
            with ProgressDisplay(self._log, self._folder, start).shown() as display:
                measuring.run(display)

    def _check_functions(self) -> None:
        """Before any stored row is trusted, or taken from another folder."""
        if any(trial.dataset.has_function for trial in self._trials):
            self._executor.finally_everywhere(functools.partial(stop_functions, self._inputs.run_name))
            self._check_inputs()
            with self._log.phase("Checking the scoring functions"), naming(self._experiment.source):
                stores = [ResultStore(folder) for folder in (self._folder, *self._experiment.reuse)]
                notice_changed_functions(self._trials, stores, self._executor, self._log)

    def _is_like_earlier(self) -> bool:
        """Whether the folder's manifest is that of these very trials."""
        earlier = self._earlier
        if earlier is None or migrations.is_older(earlier) or earlier.replicates != self._replicates:
            return False
        return len(earlier.trials) == len(self._trials) and all(
            trial.record.is_like(other) for trial, other in zip(self._trials, earlier.trials, strict=True)
        )

    def _manifest_if_finished(self) -> Manifest | None:
        """The manifest, if all is done already. It still says how, but the inputs may have moved."""
        earlier, folder, config = self._earlier, self._folder, self._experiment.config
        if earlier is None or earlier.state != "complete" or earlier.columns_version != COLUMNS_VERSION:
            return None
        if not self._is_like_earlier() or not run_folder.are_sound(folder, earlier.work):
            return None
        if not all(
            read_model(folder, key) for key in {trial.model for trial in earlier.trials if trial.model}
        ):
            return None
        manifest = earlier.model_copy(deep=True)
        manifest.name, manifest.inputs = config.name, input_records(self._trials)
        manifest.config = as_toml(config).decode()
        manifest.report_settings = config.report
        for record, trial in zip(manifest.trials, self._trials, strict=True):
            record.title = trial.record.title
        if any(
            getattr(manifest, name) != getattr(earlier, name)
            for name in ("name", "report_settings", "trials")
        ):
            manifest.report = {}
        if manifest != earlier:
            write_manifest(folder, manifest)
        self._save_config()
        self._log.warn_of_inputs(manifest.trials)
        total = sum(trial.sentences for trial in manifest.trials)
        self._log.say(f"{total:,} of {total:,} sentences are already done")
        return manifest

    def _check_inputs(self) -> None:
        if not all(trial.record.listed for trial in self._trials):
            with self._log.phase("Checking the inputs"), naming(self._experiment.source):
                check_inputs(self._trials, self._inputs, self._executor)

    def _open_store(self, manifest: Manifest) -> ResultStore:
        """The folder's sound rows, together with those that it can take from other folders."""
        with self._log.phase("Reading the stored work"):
            store = ResultStore(self._folder, writable=True)
            # Until it has a manifest, the folder is not known for a run's.
            if not (self._folder / MANIFEST).exists():
                write_manifest(self._folder, manifest)
            for rows in store.row_stores:
                for path in rows.damaged:
                    self._log.warn(f"{path} is damaged, so its rows are recomputed")
                rows.drop_damaged()
            store.failures.keep([])  # This run may not meet them.
            for other in self._experiment.reuse:
                take_models(manifest.trials, other, self._folder)
            self._experiment.gather(self._trials, store)
        return store

    def _claim_folder(self, manifest: Manifest) -> None:
        """Put this config in the place of the last one, whose tables go to history/ if they are others."""
        folder, kept, stale = self._folder, None, [self._folder / run_folder.HARDEST]
        if not self._is_like_earlier():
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
    """The steps of `warm_up` that this machine will probably need. Remote workers compile for themselves."""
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
    """Note in the manifest and the log why the block did not finish."""
    try:
        yield
    except BaseException as error:
        manifest.state = "interrupted" if isinstance(error, KeyboardInterrupt) else "stopped"
        is_fail_fast = isinstance(error, FailedFast)
        manifest.error = "a sentence failed, under --fail-fast" if is_fail_fast else str(error) or None
        with contextlib.suppress(RunError):  # The disk may be the cause.
            write_manifest(folder, manifest)
            log.log(f"{manifest.state.capitalize()}: {manifest.error or 'by a signal'}")
        raise


@contextlib.contextmanager
def _removed_if_never_claimed(folder: Path) -> Iterator[None]:
    """An input that is refused before any work leaves no folder behind."""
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
