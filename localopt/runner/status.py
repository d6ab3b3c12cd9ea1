"""How far a run has come, from what is on the disk."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from localopt.analysis.manifest import TrialRecord, read_manifest
from localopt.runner.folder import is_live
from localopt.runner.parts import Parts


def trial_status(folder: Path, trials: Iterable[TrialRecord]) -> pd.DataFrame:
    """A row per trial, in sentences."""
    rows = []
    for trial in trials:
        done = Parts(folder, trial.key).survey(trial.sentences)
        left = trial.sentences - done.sentences - done.failed
        state = (
            "to do" if left == trial.sentences else "begun" if left else "failures" if done.failed else "done"
        )
        rows.append((trial.name, trial.sentences, done.sentences, done.failed, left, state))
    return pd.DataFrame(rows, columns=["trial", "sentences", "done", "failed", "left", "state"])


def run_status(folder: Path) -> tuple[str, pd.DataFrame]:
    """The state in words, and the trials. A killed run's manifest says "running", so the lock decides."""
    live, manifest = is_live(folder), read_manifest(folder)
    trials = trial_status(folder, manifest.trials)
    if manifest.state == "complete" and not (folder / "parts").exists():  # As in history/.
        summary = pd.read_parquet(folder / "summary.parquet")
        trials = trials.assign(
            done=summary.sentences - summary.failed, failed=summary.failed, left=0, state="done"
        )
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
