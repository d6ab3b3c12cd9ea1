"""A run into a run folder, step by step: open the inputs, compute what is missing, and report."""

import contextlib
import functools
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from localopt.analysis.aggregation import write_tables
from localopt.config.loading import as_toml
from localopt.datasets.inputs import FileWork, Inputs
from localopt.datasets.user_function import stop_functions
from localopt.errors import FailedFast, InputError, RunError, naming
from localopt.executors.executor import Cluster, Executor, usable_cores
from localopt.executors.tasks import Call, Ending
from localopt.files.outputs import replacing, write_file
from localopt.garbage import fewer_collections
from localopt.report.results import Results
from localopt.runner import warm_up
from localopt.runner.drawings import write_drawings
from localopt.runner.experiment import Experiment
from localopt.runner.input_checks import conclude, marking_refused, notice_changed_functions
from localopt.runner.measuring import prepare_worker
from localopt.runner.plan import Plan, PlanOptions
from localopt.runner.progress import Progress, ProgressDisplay
from localopt.runner.provenance import input_records, new_manifest, now
from localopt.runner.run_log import RunLog
from localopt.runner.trials import list_inputs
from localopt.signals import termination_as_interrupt
from localopt.store import folder as run_folder
from localopt.store import migrations
from localopt.store.lock import FolderInUse, locked
from localopt.store.manifest import COLUMNS_VERSION, FORMAT_VERSION, MANIFEST, Manifest, write_manifest
from localopt.store.models import read_model
from localopt.store.results import ResultStore
from localopt.store.reuse import take_models
from localopt.store.tables import Tables
from localopt.version import build_id

_SECONDS_WORTH_A_CLUSTER = 0.05
"""Less work on files than this is done in this process, where a fault in a small file shows at once."""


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
        fewer_collections(),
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
        self._files_may_start_cluster = True
        """False where the run will probably find all its results stored, and so need no cluster at all."""
        # The name is new, so a worker that finds the folder really shares it with this process.
        scratch = self._folder / run_folder.SCRATCH / uuid.uuid4().hex
        self._inputs = Inputs(config.folder, self._do_file_work, scratch)

    def tables(self) -> Tables:
        """Bring the folder's tables up to date, and return them."""
        with self._executor:
            self._executor.callback(shutil.rmtree, self._folder / run_folder.SCRATCH, ignore_errors=True)
            self._files_may_start_cluster = not self._may_be_finished()
            with self._log.phase("Taking the inputs' digests"):
                self._trials, self._replicates = self._experiment.open(self._inputs)
            self._files_may_start_cluster = not self._has_nothing_new()
            self._check_functions()
            manifest = self._confirm() or self._complete()
            tables = Tables(self._folder, manifest)
            if self._options.report and not (self._folder / run_folder.HARDEST).exists():
                with self._log.phase("Sampling the hardest sentences"):
                    self._list_inputs()
                    write_drawings(tables, self._trials, self._executor)
            return tables

    def _do_file_work(self, works: Sequence[FileWork]) -> list[Any]:
        """Digest or list some files. Gives each work's result, or the InputError that it raised."""
        tasks = [Call(work.result_or_fault, work.about, work.seconds) for work in works]
        is_worth_it = (
            self._files_may_start_cluster and sum(work.seconds for work in works) > _SECONDS_WORTH_A_CLUSTER
        )
        results = []
        for work, (_, how, content, _) in zip(works, self._executor.run_all(tasks, is_worth_it), strict=True):
            if how is not Ending.DONE:
                raise RunError(f"{work.about} failed: {content}")
            results.append(content if isinstance(content, InputError) else work.received(content))
        return results

    def _may_be_finished(self) -> bool:
        """Before the inputs' digests are known: whether the stored work may be all that is needed."""
        return bool(self._experiment.reuse) or (
            self._earlier is not None and self._earlier.state == "complete"
        )

    def _has_nothing_new(self) -> bool:
        """Once they are known: whether the folder's last run had all the keys that this one has."""
        if self._experiment.reuse or self._earlier is None or self._earlier.state != "complete":
            return bool(self._experiment.reuse)
        known = {key for trial in self._earlier.trials for key in trial.keys.values()}
        return all(known.issuperset(trial.record.keys.values()) for trial in self._trials)

    def _check_functions(self) -> None:
        """Before any stored row is trusted, or taken from another folder."""
        if any(trial.dataset.has_function for trial in self._trials):
            self._executor.finally_everywhere(functools.partial(stop_functions, self._inputs.run_name))
            self._list_inputs()
            with self._log.phase("Checking the scoring functions"), naming(self._experiment.source):
                stores = [ResultStore(folder) for folder in (self._folder, *self._experiment.reuse)]
                notice_changed_functions(self._trials, stores, self._executor, self._log)

    def _is_like_earlier(self) -> bool:
        """Whether the folder's manifest is that of these very trials."""
        earlier = self._earlier
        if earlier is None or (earlier.format_version, earlier.replicates) != (
            FORMAT_VERSION,
            self._replicates,
        ):
            return False
        return len(earlier.trials) == len(self._trials) and all(
            trial.record.is_like(other) for trial, other in zip(self._trials, earlier.trials, strict=True)
        )

    def _confirm(self) -> Manifest | None:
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

    def _list_inputs(self) -> None:
        if not all(trial.record.listed for trial in self._trials):
            with self._log.phase("Listing the inputs"), naming(self._experiment.source):
                list_inputs(self._trials, self._inputs)

    def _complete(self) -> Manifest:
        folder, log = self._folder, self._log
        self._list_inputs()
        manifest = new_manifest(self._experiment.config, self._trials, self._replicates)
        with log.phase("Reading the stored work"):
            store = self._open_store(manifest)
        self._adopt_earlier_formats(manifest, store)
        self._claim_folder(manifest)
        try:
            self._compute(store)
            with log.phase("Writing the tables"):
                manifest.tables = write_tables(
                    store, manifest, lambda name: replacing(folder / f"{name}.parquet")
                )
        except BaseException as error:
            _record_stop(folder, manifest, log, error)
            raise
        manifest.state, manifest.finished = "complete", now()
        if not len(store.failures):  # Otherwise the next run has something to try again.
            manifest.work = run_folder.stored_work(folder, manifest.tables)
        write_manifest(folder, manifest)
        log.log("Finished")
        return manifest

    def _open_store(self, manifest: Manifest) -> ResultStore:
        store = ResultStore(self._folder, writable=True)
        # Until it has a manifest, the folder is not known for a run's.
        if not (self._folder / MANIFEST).exists():
            write_manifest(self._folder, manifest)
        for other in self._experiment.reuse:
            take_models(manifest.trials, other, self._folder)
        self._experiment.gather(self._trials, store)
        return store

    def _adopt_earlier_formats(self, manifest: Manifest, store: ResultStore) -> None:
        """Which of their exact counts still hold shows only once the inputs have been read."""
        for folder in (self._folder, *self._experiment.reuse):
            earlier = migrations.earlier_manifests(folder)
            pairs = [
                (own, old)
                for own in self._trials
                for old in migrations.forerunners(own.record, manifest, earlier)
            ]
            if not pairs:
                continue
            with (
                self._log.phase("Checking the counts of an earlier version"),
                naming(self._experiment.source),
            ):
                trials = list(dict.fromkeys(trial for trial, _ in pairs))
                Plan(trials, store, self._log, PlanOptions(only_reading=True)).carry_out(self._executor)
                source = store if folder == self._folder else ResultStore(folder)
                for trial, old in pairs:
                    migrations.adopt_exact_counts(trial.record, old, source, store)

    def _claim_folder(self, manifest: Manifest) -> None:
        """Put this config in the place of the last one, whose tables go to history/ if they are others."""
        folder, kept, stale = self._folder, None, [self._folder / run_folder.HARDEST]
        if not self._is_like_earlier():
            kept = run_folder.archive(folder) if (folder / "summary.parquet").exists() else None
            stale = run_folder.products(folder)
        write_manifest(folder, manifest)
        run_folder.remove(stale)
        self._save_config()
        self._log.log(f"localopt {build_id()} runs {manifest.name}")
        if kept:
            is_older = self._earlier is not None and self._earlier.format_version < FORMAT_VERSION
            cause = "The folder gets the new format" if is_older else "The settings or inputs changed"
            self._log.say(f"{cause}. The earlier tables are kept in {kept}")

    def _save_config(self) -> None:
        path, content = self._folder / run_folder.CONFIG, as_toml(self._experiment.config)
        if not path.is_file() or path.read_bytes() != content:
            write_file(path, content)

    def _compute(self, store: ResultStore) -> None:
        trials, log = self._trials, self._log
        for rows in store.row_stores:
            for path in rows.damaged:
                log.warn(f"{path} is damaged, so its rows are recomputed")
            rows.drop_damaged()
        store.failures.keep([])  # Another run may not meet them.

        always_divide = self._experiment.config.cluster.split == "always"
        plan = Plan(
            trials, store, log, PlanOptions(always_divide=always_divide, fail_fast=self._options.fail_fast)
        )
        first = Progress(plan.needs.done, plan.needs.total)
        if first.done:
            log.say(f"{first.done:,.0f} of {first.total:,} sentences are already done")
        bar = ProgressDisplay(log, self._folder, first).shown() if first.done < first.total else None
        with naming(self._experiment.source), marking_refused(trials, store):
            with bar or contextlib.nullcontext() as display:
                plan.carry_out(self._executor, display)
            conclude(trials, store)
        log.warn_of_inputs(trial.record for trial in trials)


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
    run_folder.remove([folder / run_folder.PARTIAL_REPORT])
    write_manifest(folder, manifest)


def _record_stop(folder: Path, manifest: Manifest, log: RunLog, error: BaseException) -> None:
    manifest.state = "interrupted" if isinstance(error, KeyboardInterrupt) else "stopped"
    manifest.error = (
        "a sentence failed, under --fail-fast" if isinstance(error, FailedFast) else str(error) or None
    )
    with contextlib.suppress(RunError):  # The disk may be the cause.
        write_manifest(folder, manifest)
        log.log(f"{manifest.state.capitalize()}: {manifest.error or 'by a signal'}")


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
