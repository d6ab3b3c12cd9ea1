"""Working out how far a run has come from the files in its folder, for `localopt status`."""

import contextlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from localopt.files.inputs import despite_stale_handles
from localopt.report.provenance import changed_tables_text
from localopt.store import migrations
from localopt.store.folder import PROGRESS, changed_tables
from localopt.store.lock import is_live
from localopt.store.manifest import TrialRecord, read_manifest
from localopt.store.results import ROWS_FOLDER, ResultStore
from localopt.store.tables import Tables

_STALE_SECONDS = 30
"""How old a run's last progress update has to be for `localopt status` to print its age."""


def trial_status(store: ResultStore, trials: Iterable[TrialRecord]) -> pd.DataFrame:
    """Return a table of how many sentences each trial has, and how many are done, failed or left."""
    return _table((trial.name, *(int(mask.sum()) for mask in store.state(trial))) for trial in trials)


def _table(trials: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """Build a table of progress from one tuple per trial: (name, sentences, sentences done, errors)."""
    rows = []
    for name, sentences, done, failed in trials:
        left = sentences - done - failed
        if not left:
            state = "failures" if failed else "done"
        elif left < sentences:
            state = "begun"
        else:
            state = "to do"
        rows.append((name, sentences, done, failed, left, state))
    return pd.DataFrame(rows, columns=["trial", "sentences", "done", "failed", "left", "state"])


def run_status(folder: Path) -> tuple[list[str], pd.DataFrame]:
    """Return lines of text that describe the state of the run in a folder, and a table of its trials.

    A killed run's manifest still says "running", so the folder's lock decides whether the run is live.
    """
    live, manifest = is_live(folder), read_manifest(folder)
    # A folder in history/ has no stored rows, and most rows of an earlier format cannot be used.
    has_rows = (folder / ROWS_FOLDER).exists() and not migrations.is_older(manifest)
    if manifest.state == "complete" and not has_rows:
        summary = Tables(folder, manifest).summary.itertuples()
        trials = _table((row.trial, row.sentences, row.sentences - row.failed, row.failed) for row in summary)
    elif migrations.is_format_1(manifest):
        trials = _table(
            (t.name, t.sentences, *migrations.progress_in_format_1(folder, t)) for t in manifest.trials
        )
    else:
        trials = trial_status(ResultStore(folder), migrations.unfinished_manifest(folder, manifest).trials)
    resume = "Run the same command again to resume"
    if live:
        state = "live: a process is running it"
    elif manifest.state == "complete" and trials.left.any():
        state = f"complete, but some stored rows are damaged or missing. {resume}"
    elif manifest.state == "complete":
        state = f"complete, with failures. {resume}" if trials.failed.any() else "complete"
    elif manifest.state == "running" and live is None:
        state = "unfinished. This machine cannot tell whether a process is still running it"
    elif manifest.state == "running":
        state = f"interrupted: its process crashed or was killed. {resume}"
    else:
        state = f"{manifest.state}{f': {manifest.error}' if manifest.error else ''}. {resume}"
    if changed := changed_tables(folder, manifest):
        state += f".\n{changed_tables_text(changed)}"
    return [f"{manifest.name} is {state}", *(_live_lines(folder) if live is not False else [])], trials


def _live_lines(folder: Path) -> list[str]:
    """Return the lines of progress that a live run last wrote to progress.json, if that can be read."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        noted = json.loads(despite_stale_handles((folder / PROGRESS).read_bytes))
        age = time.time() - noted["time"]
        return [*map(str, noted["lines"]), *([f"That was {age:,.0f} s ago"] if age > _STALE_SECONDS else [])]
    return []
