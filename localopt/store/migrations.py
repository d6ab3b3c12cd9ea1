"""Reading the run folders that earlier releases wrote in earlier formats.

Their tables open as they were stored. Reports and comparisons get a copy that is brought up to date. Running
such a folder's config again computes its results afresh.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.config.rules import CountSettings, SearchSettings
from localopt.errors import InputError
from localopt.files.inputs import despite_stale_handles, reading
from localopt.files.parquet import read_parquet
from localopt.measures import count_summary
from localopt.measures.reading import HEADS_CHECKSUM, RELATIONS_CHECKSUM
from localopt.measures.registry import MEASURES
from localopt.store.manifest import FORMAT_VERSION, MANIFEST, Manifest, TrialRecord
from localopt.store.models import read_model
from localopt.store.results import ROWS_FOLDER
from localopt.store.rows import file_name
from localopt.store.tables import Tables
from localopt.trees.first_order.problem import FirstOrderProblem

COLUMNS_VERSION_OF_0_4 = 5
COLUMNS_ADDED_SINCE_0_4 = (HEADS_CHECKSUM, RELATIONS_CHECKSUM, "uas_gap", "uas_gap_low", "uas_gap_high")
"""The columns that the tables of release 0.4.0 lack, although its run folders have the current format."""

_LATER_SETTINGS = {
    **{f"count.{name}": value for name, value in CountSettings().model_dump().items()},
    **{f"search.{name}": value for name, value in SearchSettings().model_dump().items()},
    "search.root_moves": False,
    "landscape.samples": 0,
}
"""The values to assume for settings that a trial's record lacks because an earlier release wrote it."""


def is_older(manifest: Manifest) -> bool:
    """Return whether a run folder has an earlier format than the one that this release writes."""
    return manifest.format_version < FORMAT_VERSION


def is_format_1(manifest: Manifest) -> bool:
    """Return whether a run folder has the earliest format.

    Such a folder does not record the digests that identify each measure's results and each trained model, and
    has no samples of its hardest sentences' optima.
    """
    return manifest.format_version == 1


def stored_model(folder: Path, key: str) -> bytes | None:
    """Return the bytes of a trained model's file in a run folder of any format, or None if it is unusable.

    `key` is the digest that identifies the model. Before format 3 it was only the file's name and was not
    stored inside the file, so a file that lacks it is accepted.
    """
    return read_model(folder, key, may_lack_its_key=True)


def unfinished_manifest(folder: Path, manifest: Manifest) -> Manifest:
    """Return a copy of an unfinished run's manifest with which its stored results can be looked up.

    Settings that its release lacked are filled in. Release 0.3 could store results for an input that it then
    refused, and it marked such trials. In the copy, they match no stored results. A folder of format 1 raises
    InputError.
    """
    if is_format_1(manifest):
        raise InputError(f"{folder}: an earlier localopt left this run unfinished. Run its config again")
    with reading(folder / MANIFEST):
        stored = json.loads(despite_stale_handles((folder / MANIFEST).read_bytes))
    refused = {trial["name"] for trial in stored["trials"] if trial.get("is_refused")}
    manifest = with_later_settings(manifest)
    for trial in manifest.trials:
        if trial.name in refused:
            trial.keys = dict.fromkeys(trial.keys, "refused")
    return manifest


def with_later_settings(manifest: Manifest) -> Manifest:
    """Return a copy of a manifest whose trials have defaults for the settings that its release lacked."""
    trials = [
        trial.model_copy(update={"settings": _LATER_SETTINGS | trial.settings}) for trial in manifest.trials
    ]
    return manifest.model_copy(update={"trials": trials})


def settings_as_they_were_meant(trial: TrialRecord) -> dict[str, Any]:
    """Return a trial's settings, adding those that its release lacked with values that act as it did.

    Before the setting `nan` existed, a score of NaN forbade its arc. Before `search.root_moves` existed, a
    climb made no such moves.
    """
    of_scores = {"nan": "forbidden"} if trial.settings.get("kind") == "scores" else {}
    return _LATER_SETTINGS | of_scores | trial.settings


def up_to_date(tables: Tables) -> Tables:
    """Return a run's tables with the columns that a report reads converted to their current meanings.

    The tables of an earlier release may lack some of those columns, or define them differently.
    """
    tables = _with_labels_apart(tables)
    if not is_older(tables.record):
        return tables
    sentences, summary = tables.frame("sentences"), tables.frame("summary")
    if "optima_ceiling" in sentences:
        # In these folders, `optima_high` does not allow for optima that an estimate may have missed.
        sentences["optima_high"] = sentences.pop("optima_ceiling")
    if tables.record.format_version == 1:  # Its bound for a single root is n/2 times too high.
        sentences["bound"] = np.exp2(
            FirstOrderProblem.log2_bounds(sentences.n_words.to_numpy(float, na_value=np.nan))
        )
        shares = (
            (sentences.optima / sentences.bound).groupby(sentences.trial).quantile(0.5, interpolation="lower")
        )
        summary["median_fraction_of_bound"] = summary.trial.map(shares)
    if "multiple_optima" not in summary:
        counted = sentences.dropna(subset="optima")
        summary["multiple_optima"] = summary.trial.map((counted.optima > 1).groupby(counted.trial).mean())
    for name, kind in count_summary.COLUMNS.items():
        if name not in summary:
            summary[name] = False if pa.types.is_boolean(kind) else 0
    return tables.with_tables(
        with_later_settings(tables.record), {"sentences": sentences, "summary": summary}
    )


def _with_labels_apart(tables: Tables) -> Tables:
    """Return a run's tables with `_label` added to each user's label that has a built-in column's name.

    The names can clash when the built-in column was added in a later release than the one that made the run.
    """
    later = {
        name
        for measure in MEASURES
        for name in (*measure.summary_columns, *measure.columns, *measure.gold_columns)
    }
    renamed = {
        name: f"{name}_label" for trial in tables.record.trials for name in trial.labels if name in later
    }
    if not renamed:
        return tables
    manifest = tables.record.model_copy(deep=True)
    manifest.replicates = [renamed.get(name, name) for name in manifest.replicates]
    for trial in manifest.trials:
        trial.labels = [renamed.get(name, name) for name in trial.labels]
        trial.swept = {renamed.get(name, name): value for name, value in trial.swept.items()}
    return tables.with_tables(
        manifest, {name: tables.frame(name).rename(columns=renamed) for name in ("sentences", "summary")}
    )


def trial_folders_of_format_1(folder: Path) -> list[Path]:
    """List the subfolders in which a run folder of format 1 stored its results, one for each trial."""
    with reading(folder):
        return sorted(folder.glob(f"{ROWS_FOLDER}/{'[0-9a-f]' * 20}"))


def progress_in_format_1(folder: Path, trial: TrialRecord) -> tuple[int, int]:
    """Return how many of a trial's sentences are done and how many failed, in a run folder of format 1."""
    rows, failed = (_branch_rows(folder / ROWS_FOLDER / trial.key, kind) for kind in ("rows", "failed"))
    done = set(rows.position[_is_whole(rows)])
    return len(done), len(set(failed.position) - done)


def _branch_rows(trial_folder: Path, kind: str = "rows") -> pd.DataFrame:
    """Read one trial's stored rows from a run folder of format 1, which has a row per top-level branch.

    A top-level branch is one term of the sum that counts a sentence's optima. `kind` is "rows" for results,
    or "failed" for failures. Damaged files are skipped, duplicates are dropped, and the rows are sorted by
    sentence and branch.
    """
    with reading(trial_folder):
        contents = {path.name: path.read_bytes() for path in trial_folder.glob(f"{kind}-*.parquet")}
    sound = [
        content for name, content in contents.items() if name.replace(kind, "rows") == file_name(content)
    ]
    if not sound:
        return pd.DataFrame(columns=["position", "entry_word", "n_branches", "status"], dtype=int)
    rows = pa.concat_tables(map(read_parquet, sound)).to_pandas()
    return rows.drop_duplicates(["position", "entry_word"]).sort_values(["position", "entry_word"])


def _is_whole(rows: pd.DataFrame) -> pd.Series:
    """Flag the rows of the sentences that have a row for each top-level branch (part of their count)."""
    return rows.groupby("position").position.transform("size") == rows.n_branches
