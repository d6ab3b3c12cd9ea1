"""Reading the run folders that earlier releases of localopt wrote with a different layout of files.

The tables of such a folder are loaded unchanged. Reports and comparisons work on a copy that is converted to
the current columns. Running such a folder's config again computes its results afresh.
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

# Run folders of release 0.4.0 have the current FORMAT_VERSION, and differ only in their columns.
COLUMNS_VERSION_OF_0_4 = 5
COLUMNS_ADDED_SINCE_0_4 = (HEADS_CHECKSUM, RELATIONS_CHECKSUM, "uas_gap", "uas_gap_low", "uas_gap_high")
"""The columns that were added to the result tables after release 0.4.0 of localopt."""

_LATER_SETTINGS = {
    **{f"count.{name}": value for name, value in CountSettings().model_dump().items()},
    **{f"search.{name}": value for name, value in SearchSettings().model_dump().items()},
    "search.root_moves": False,  # Before this setting existed, a climb never replaced the root's child.
    "landscape.samples": 0,
}
"""The values to assume for settings that did not yet exist in the release that wrote a run folder."""


def is_older(manifest: Manifest) -> bool:
    """Return whether a run folder has an older layout of files than this release of localopt writes."""
    return manifest.format_version < FORMAT_VERSION


def is_format_1(manifest: Manifest) -> bool:
    """Return whether a run folder has format 1, the layout of files that the earliest releases wrote.

    Such a folder does not record the ids under which results and trained parsers are looked up. It also lacks
    the sampled local optima that the report draws.
    """
    return manifest.format_version == 1


def stored_model(folder: Path, key: str) -> bytes | None:
    """Return the bytes of the file of the trained parser with the id `key`, or None if it is unusable.

    The id is the file's name, and is normally also stored inside the file as a check. Early releases did not
    store it inside, so this function accepts a file without it.
    """
    return read_model(folder, key, may_lack_its_key=True)


def unfinished_manifest(folder: Path, manifest: Manifest) -> Manifest:
    """Return a copy of an unfinished run's manifest, adapted so that this release can find the run's results.

    Settings that did not exist when the run was made are filled in. Results that release 0.3 stored for an
    input that it later refused are hidden. A folder with the earliest layout of files raises InputError.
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
    """Return a copy of a manifest, with values filled in for settings added to localopt after its run."""
    trials = [
        trial.model_copy(update={"settings": _LATER_SETTINGS | trial.settings}) for trial in manifest.trials
    ]
    return manifest.model_copy(update={"trials": trials})


def settings_as_they_were_meant(trial: TrialRecord) -> dict[str, Any]:
    """Return a trial's recorded settings, plus any settings that were added to localopt after its run.

    An added setting gets the value that reproduces the old behaviour. For example, `nan` is "forbidden",
    since a score of NaN used to forbid its arc.
    """
    of_scores = {"nan": "forbidden"} if trial.settings.get("kind") == "scores" else {}
    return _LATER_SETTINGS | of_scores | trial.settings


def up_to_date(tables: Tables) -> Tables:
    """Return a run's tables, with their columns converted to what this release's report expects.

    The tables of an earlier release may lack some columns, or define them differently.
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
    """Return a run's tables, renaming each user-defined tag of a trial that has a built-in column's name.

    A tag called "uas", for example, would become "uas_label". Such a clash arises when the built-in column
    was added to localopt after the run was made.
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
    """List the subfolders, one per trial, in which the earliest releases (folder format 1) stored results."""
    with reading(folder):
        return sorted(folder.glob(f"{ROWS_FOLDER}/{'[0-9a-f]' * 20}"))


def progress_in_format_1(folder: Path, trial: TrialRecord) -> tuple[int, int]:
    """Return how many of a trial's sentences are done, and how many ended in an error.

    `folder` has to have format 1, the layout of files that the earliest releases wrote.
    """
    rows, failed = (_branch_rows(folder / ROWS_FOLDER / trial.key, kind) for kind in ("rows", "failed"))
    done = set(rows.position[_is_whole(rows)])
    return len(done), len(set(failed.position) - done)


def _branch_rows(trial_folder: Path, kind: str = "rows") -> pd.DataFrame:
    """Read one trial's stored results from a folder that the earliest releases wrote.

    Counting a sentence's local optima is split into independent pieces (branches). The table has one row per
    pair of sentence and branch, in sorted order. `kind` is "rows" for results, or "failed" for errors.
    Damaged files are skipped.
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
    """Return a mask of the rows that belong to sentences whose local optima are completely counted.

    Each row is one finished piece of a sentence's counting. A sentence is complete once it has as many rows
    as its column `n_branches` says.
    """
    return rows.groupby("position").position.transform("size") == rows.n_branches
