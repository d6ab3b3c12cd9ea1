"""Reproducing a run: computing its recorded trials afresh, in another folder."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from localopt.errors import InputError, naming
from localopt.files.inputs import reading
from localopt.runner.experiment import Experiment
from localopt.runner.folder_run import RunOptions, run_trials
from localopt.runner.recorded_trials import RecordedInputs, recorded_trials
from localopt.runner.run_log import RunLog
from localopt.runner.trials import Trial, load_config
from localopt.signals import termination_as_interrupt
from localopt.store.folder import recorded_config
from localopt.store.tables import Tables


class Reproduction(NamedTuple):
    """The options with which the user has asked for a run to be reproduced."""

    command: str
    search: Sequence[Path] = ()
    """The folders in which to look for inputs that have moved."""
    limit: int | None = None
    """The most sentences of each trial to compute again, or None for all of them."""
    may_run_functions: bool = False
    out: Path | None = None
    """The folder in which to keep the repeated run, or None for a temporary folder."""
    cluster: Sequence[tuple[str, Any]] = ()
    """The cluster settings for repeating the run, as (key, value) pairs such as ("cluster.workers", 4).

    The original run's cluster settings are never used.
    """
    client: Any = None


def fresh_tables(stored: Tables, asked: Reproduction) -> Tables:
    """Compute a finished run's trials again, using none of its stored results, and return the new tables."""
    folder, manifest = stored.folder, stored.record
    if asked.out:
        _check_is_new(asked.out, folder)
    with termination_as_interrupt(), RunLog().phase("Finding the inputs"), naming(str(folder)):
        if not manifest.trials:
            raise InputError("its manifest lists no trials")
        if not asked.may_run_functions:
            _refuse_functions(stored)
        inputs = RecordedInputs(folder, manifest, asked.search, asked.may_run_functions)
        inputs.check_all_are_found()
        trials = [_limited(trial, asked.limit) for trial in recorded_trials(manifest.trials, inputs)]
        settings = {
            key: value for key, value in recorded_config(folder, manifest).items() if key != "cluster"
        }
        config = load_config(settings, asked.cluster)

    with _folder_for_the_run(asked.out) as out:
        experiment = Experiment(str(folder), asked.command, config, out)
        options = RunOptions(asked.client, report=False, trusts_inputs=True)
        return run_trials(experiment, trials, manifest.replicates, inputs.run_name, options).stored


def _check_is_new(out: Path, run_folder: Path) -> None:
    """Raise InputError unless `out`, where a run is to be repeated, is new or empty and outside `run_folder`.

    Results that were already in `out` would be reused and not recomputed. A folder inside `run_folder` would
    alter the original run.
    """
    if Path(os.path.realpath(out)).is_relative_to(os.path.realpath(run_folder)):
        raise InputError(f"{out}: reproducing changes nothing in {run_folder}, so choose a folder outside it")
    with reading(out):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out}: the fresh run needs a new or empty folder, so nothing was written")


def _refuse_functions(stored: Tables) -> None:
    """Raise InputError if the run used a user's scoring function (`tree_scorer`).

    Reproducing such a run would execute that function, which may be a stranger's code.
    """
    for trial in stored.record.trials:
        if function := trial.settings.get("tree_scorer"):
            raise InputError(
                f"reproducing it would execute its tree_scorer, {function}, which can do anything that you "
                "can. If you trust that file, allow it with --run-function or run_function=True"
            )


def _limited(trial: Trial, limit: int | None) -> Trial:
    """Return the trial restricted to at most `limit` sentences, or unchanged if `limit` is None."""
    if limit is None:
        return trial
    return replace(
        trial, settings=trial.settings | {"limit": min(limit, trial.settings.get("limit") or limit)}
    )


@contextlib.contextmanager
def _folder_for_the_run(out: Path | None) -> Iterator[Path]:
    if out:
        yield out
    else:
        with tempfile.TemporaryDirectory(prefix="localopt-") as temporary:
            yield Path(temporary)
