"""How far a run has come, from what is on the disk."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from localopt.analysis.manifest import TrialRecord, read_manifest
from localopt.analysis.run import load_run
from localopt.runner.folder import is_live
from localopt.runner.parts import Parts


def trial_status(folder: Path, trials: Iterable[TrialRecord]) -> pd.DataFrame:
    """A row per trial, in sentences."""
    surveys = ((trial, Parts(folder, trial.key).survey(trial.sentences)) for trial in trials)
    return _table((trial.name, trial.sentences, done.sentences, done.failed) for trial, done in surveys)


def _table(trials: Iterable[tuple[str, int, int, int]]) -> pd.DataFrame:
    rows = []
    for name, sentences, done, failed in trials:
        left = sentences - done - failed
        state = "to do" if left == sentences else "begun" if left else "failures" if failed else "done"
        rows.append((name, sentences, done, failed, left, state))
    return pd.DataFrame(rows, columns=["trial", "sentences", "done", "failed", "left", "state"])


def run_status(folder: Path) -> tuple[str, pd.DataFrame]:
    """The state in words, and the trials. A killed run's manifest says "running", so the lock decides."""
    live, manifest = is_live(folder), read_manifest(folder)
    if manifest.state == "complete" and not (folder / "parts").exists():  # As in history/.
        summary = load_run(folder).summary.itertuples()
        trials = _table((row.trial, row.sentences, row.exact + row.estimated, row.failed) for row in summary)
    else:
        trials = trial_status(folder, manifest.trials)
    resume = "Run the same command again to resume"
    if live:
        state = "live: a process is running it"
    elif manifest.state == "complete" and trials.left.any():
        state = f"complete, but some stored parts are damaged or missing. {resume}"
    elif manifest.state == "complete":
        state = f"complete, with failures. {resume}" if trials.failed.any() else "complete"
    elif manifest.state == "running" and live is None:
        state = "unfinished. Its lock cannot be tried without the right to write there"
    elif manifest.state == "running":
        state = f"interrupted: its process crashed or was killed. {resume}"
    else:
        state = f"{manifest.state}{f': {manifest.error}' if manifest.error else ''}. {resume}"
    return f"{manifest.name} is {state}", trials
