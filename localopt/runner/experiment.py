"""One run, from its config to its report."""

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from distributed import Client

from localopt.analysis.manifest import Manifest, State, write_manifest
from localopt.analysis.report import write_report
from localopt.analysis.run import CONFIG, LOG, Run, load_run
from localopt.analysis.tables import TrialRows, write_tables
from localopt.atomic import write_file
from localopt.errors import InputError, RunError
from localopt.runner import folder as run_folder
from localopt.runner.cluster import connect
from localopt.runner.config import Config
from localopt.runner.journal import Journal
from localopt.runner.loading import ConfigSource, describe_source, load_config
from localopt.runner.models import model_of
from localopt.runner.parts import Parts
from localopt.runner.provenance import new_manifest, now
from localopt.runner.queues import QueueJobs
from localopt.runner.trials import Trial, expand, open_trials
from localopt.runner.work import FailedFast, Pending, Work
from localopt.version import build_id


def run(config: ConfigSource, out: str | os.PathLike[str] | None = None, client: Client | None = None) -> Run:
    """Run or resume an experiment, into `results/NAME` by default, and return its tables.

    `config` is the path of a TOML file, or a dict of the same shape. A given Dask `client` takes the place
    of the config's cluster, and stays open. A sentence that fails has its reason in `sentences.error`.
    """
    if client is not None and (not isinstance(client, Client) or client.asynchronous):
        raise InputError(f"client must be a synchronous dask.distributed.Client, not {client!r}")
    return execute(prepare(config, out, own_cluster=client is None), client)


@dataclass(frozen=True)
class Experiment:
    """A config whose every trial has been validated."""

    config: Config
    trials: list[Trial]
    folder: Path
    job_script: str | None


def prepare(
    source: ConfigSource,
    out: str | os.PathLike[str] | None,
    overrides: Sequence[tuple[str, Any]] = (),
    own_cluster: bool = True,
) -> Experiment:
    """Check all that can be checked, and write nothing."""
    config = load_config(source, overrides)
    folder = Path(os.path.expanduser(out)) if out is not None else Path("results", config.name)
    run_folder.inspect_folder(folder)
    try:
        variants = expand(config)
        script = QueueJobs(config.cluster).job_script() if own_cluster and config.cluster.is_queue else None
        _as_toml(config)
        return Experiment(config, list(open_trials(variants)), folder, script)
    except InputError as error:
        raise InputError(f"{describe_source(source)}: {error}") from None


def execute(experiment: Experiment, client: Client | None = None, fail_fast: bool = False) -> Run:
    folder = experiment.folder
    with _terminate_as_interrupt(), run_folder.locked(folder):
        journal = Journal(folder / LOG)
        pending = _pending(experiment)
        manifest = _begin(experiment, journal, has_work=bool(pending))
        try:
            _compute(experiment, pending, client, journal, fail_fast)
            write_tables(folder, manifest.trials, _stored_rows(experiment))
        except BaseException as error:
            _record_stop(folder, manifest, journal, error)
            raise
        manifest.state, manifest.finished = "complete", manifest.finished or now()
        write_manifest(folder, manifest)
        finished = load_run(folder)
        write_report(finished)
        journal.log(f"Finished, with {finished.summary['failed'].sum():,} sentences failed")
        return finished


def _pending(experiment: Experiment) -> list[Pending]:
    """Trials that differ in name alone share their work."""
    pending = []
    for key, trial in {trial.record.key: trial for trial in reversed(experiment.trials)}.items():
        parts = Parts(experiment.folder, key)
        done = parts.survey(trial.record.sentences)
        if done.sentences < trial.record.sentences or done.damaged:
            pending.append(Pending(trial, parts, done))
    return pending[::-1]


def _begin(experiment: Experiment, journal: Journal, has_work: bool) -> Manifest:
    """Claim the folder for this config."""
    folder, kept = experiment.folder, None
    earlier, manifest = run_folder.inspect_folder(folder), new_manifest(experiment.config, experiment.trials)
    same_trials = earlier is not None and earlier.trials == manifest.trials
    if earlier and same_trials and earlier.state == "complete" and not has_work:
        # Nothing is computed, so the record of how it was computed still holds.
        manifest = earlier.model_copy(update={"name": manifest.name, "inputs": manifest.inputs})
    else:
        if not same_trials and (folder / "summary.parquet").exists():
            kept = run_folder.archive(folder)
        write_manifest(folder, manifest)
        if not same_trials:
            run_folder.remove_products(folder)
    write_file(folder / CONFIG, _as_toml(experiment.config))
    journal.log(f"localopt {build_id()} runs {experiment.config.name}")
    if kept:
        journal.say(f"The settings or inputs changed. The earlier tables are kept in {kept}")
    journal.warn_of_inputs(manifest.trials)
    return manifest


def _compute(
    experiment: Experiment, pending: list[Pending], client: Client | None, journal: Journal, fail_fast: bool
) -> None:
    total = sum({trial.record.key: trial.record.sentences for trial in experiment.trials}.values())
    left = sum(item.trial.record.sentences - item.done.sentences for item in pending)
    for item in pending:
        for path in item.done.damaged:
            journal.warn(f"{path} is damaged, so its rows are recomputed")
        item.parts.drop_unsound(item.done)
    if left < total:
        journal.say(f"{total - left:,} of {total:,} sentences are already done")
    if not left:
        return
    settings = experiment.config.cluster
    with contextlib.ExitStack() as stack:
        if client is None:
            stack.enter_context(journal.capturing_dask())
        stack.enter_context(journal.progress(total - left, total))
        connection = functools.cache(lambda: stack.enter_context(connect(settings, client, journal.say)))
        Work(experiment.folder, journal, settings.split == "always", fail_fast).run(pending, connection)


def _stored_rows(experiment: Experiment) -> Iterator[TrialRows]:
    for trial in experiment.trials:
        _, receipt = model_of(experiment.folder, trial)
        parts = Parts(experiment.folder, trial.record.key)
        parts.compact()
        chunks = functools.partial(parts.chunks, trial.record.sentences)
        yield TrialRows(trial.record, chunks, receipt._asdict() if receipt else None)


def _record_stop(folder: Path, manifest: Manifest, journal: Journal, error: BaseException) -> None:
    if manifest.state == "complete":
        return
    state: State = "interrupted" if isinstance(error, KeyboardInterrupt) else "stopped"
    manifest.state = state
    manifest.error = (
        "a sentence failed, under --fail-fast" if isinstance(error, FailedFast) else str(error) or None
    )
    with contextlib.suppress(RunError):  # The disk may be the cause.
        write_manifest(folder, manifest)
        journal.log(f"{state.capitalize()}: {manifest.error or 'by a signal'}")


def _as_toml(config: Config) -> bytes:
    table = config.as_table()
    table["sweep"] = {kind: keys for kind, keys in table["sweep"].items() if keys}
    table["cluster"] = {key: value for key, value in table["cluster"].items() if value != {}}
    try:
        return tomli_w.dumps({key: value for key, value in table.items() if value != {}}).encode()
    except (TypeError, UnicodeError) as error:
        raise InputError(f"a setting cannot be saved as TOML: {error}") from None


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A queue sends SIGTERM before it kills, and a closed terminal sends SIGHUP."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [
        n for n in (signal.SIGTERM, signal.SIGHUP) if in_main_thread and signal.getsignal(n) == signal.SIG_DFL
    ]
    for number in unhandled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
