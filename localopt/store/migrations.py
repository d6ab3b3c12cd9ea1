"""All that is particular to the run folders of earlier formats.

Their tables open as they were stored. Reports and comparisons get a copy that is brought up to date. Running
such a folder again keeps its exact first-order counts, wherever the scores are still read as they were then.
All else is computed again, since format 3 changed its estimates, its tie rule and its accuracy.
"""

import contextlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.config.rules import TREE_KEYS, CountSettings, SearchSettings, rules_of
from localopt.config.sweeps import Variant
from localopt.errors import InputError
from localopt.files.inputs import reading
from localopt.files.parquet import read_parquet
from localopt.measures import count_rows, count_summary
from localopt.measures.registry import COUNTING, READING
from localopt.store.folder import HISTORY
from localopt.store.manifest import FORMAT_VERSION, Manifest, TrialRecord, read_manifest
from localopt.store.results import ABSENT, ROWS_FOLDER, ResultStore
from localopt.store.rows import file_name
from localopt.store.tables import Tables
from localopt.trees.counts import BranchCount, exact_count
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.problem import add_branches

_LATER_SETTINGS = {
    **{f"count.{name}": value for name, value in CountSettings().model_dump().items()},
    **{f"search.{name}": value for name, value in SearchSettings().model_dump().items()},
    "landscape.samples": 0,
}

_SAME_SCORES = ["kind", "lengths", "sentences", "signal", "root_bias", "epochs", "train_sentences"]
_SAME_SCORES += ["layout", "forbidden_below", *TREE_KEYS]
"""With its inputs and perhaps its seed, these settings say which matrices and trees a trial counted."""


# Opening.


def with_later_settings(manifest: Manifest) -> Manifest:
    """A copy whose trials have the defaults of the settings that came after its format."""
    trials = [own.model_copy(update={"settings": _LATER_SETTINGS | own.settings}) for own in manifest.trials]
    return manifest.model_copy(update={"trials": trials})


def as_it_was_read(variant: Variant, trial: TrialRecord) -> Variant:
    """A trial's config, for reading its sentences again.

    Before there was a setting for NaN, it forbade an arc.
    """
    if trial.settings["kind"] != "scores" or "nan" in trial.settings:
        return variant
    dataset = variant.config.datasets[variant.dataset].model_copy(update={"nan": "forbidden"})
    return variant._replace(config=variant.config.model_copy(update={"datasets": {variant.dataset: dataset}}))


def up_to_date(tables: Tables) -> Tables:
    """The tables with today's meaning in the columns that a report reads."""
    if tables.record.format_version == FORMAT_VERSION:
        return tables
    sentences, summary = tables.frame("sentences"), tables.frame("summary")
    if "optima_ceiling" in sentences:
        # The interval's top did not allow for what an estimate may have missed.
        sentences["optima_high"] = sentences.pop("optima_ceiling")
    if tables.record.format_version == 1:  # With a single root, its bound was n/2 times too high.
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


def trial_folders_of_format_1(folder: Path) -> list[Path]:
    """It kept a folder of branch rows for each trial."""
    with reading(folder):
        return sorted(folder.glob(f"{ROWS_FOLDER}/{'[0-9a-f]' * 20}"))


def progress_in_format_1(folder: Path, trial: TrialRecord) -> tuple[int, int]:
    """How many of a trial's sentences are done, and how many failed."""
    rows, failed = (_branch_rows(folder / ROWS_FOLDER / trial.key, kind) for kind in ("rows", "failed"))
    done = set(rows.position[_is_whole(rows)])
    return len(done), len(set(failed.position) - done)


def _branch_rows(trial_folder: Path, kind: str = "rows") -> pd.DataFrame:
    """The sound rows, each branch once and in order."""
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
    return rows.groupby("position").position.transform("size") == rows.n_branches


# Running again.


def earlier_manifests(folder: Path) -> list[Manifest]:
    """Those of an earlier format, of the folder's last run and of the runs in its history."""
    manifests = []
    for place in (folder, *folder.glob(f"{HISTORY}/[0-9]*")):
        with contextlib.suppress(InputError):
            manifests.append(read_manifest(place))
    return [with_later_settings(own) for own in manifests if own.format_version < FORMAT_VERSION]


def forerunners(trial: TrialRecord, manifest: Manifest, earlier: Sequence[Manifest]) -> Iterator[TrialRecord]:
    """The trials of earlier formats whose records show that they counted the same first-order scores."""
    if trial.problem != FirstOrderProblem.name or COUNTING.name not in trial.keys:
        return
    if trial.settings["kind"] == "scores":  # The rules for reading them have changed.
        return
    for other in earlier:
        if [file.sha256 for file in other.inputs] == [file.sha256 for file in manifest.inputs]:
            yield from (own for own in other.trials if _counted_the_same(own, trial))


def _counted_the_same(old: TrialRecord, new: TrialRecord) -> bool:
    keys = [*_SAME_SCORES, *(["seed"] if new.settings["kind"] in ("random", "treebank") else [])]
    have_the_same_files = all(
        Path(old.settings.get(key) or "").parts[-2:] == Path(new.settings.get(key) or "").parts[-2:]
        for key in ("path", "train")
    )
    return (
        (old.dataset, old.problem, old.listed or old.sentences) == (new.dataset, new.problem, new.listed)
        and have_the_same_files
        and all((old.settings.get(key) or 0) == (new.settings.get(key) or 0) for key in keys)
        and (old.settings.get("values") == "probability") == (new.settings.get("values") == "probability")
    )


def adopt_exact_counts(trial: TrialRecord, old: TrialRecord, source: ResultStore, store: ResultStore) -> None:
    """Give a trial the exact counts of a forerunner.

    Its input must have been read, and `source` may be `store`.
    """
    n_words = _lengths_where_unchanged(trial, store)
    n_words[store.stored(trial, COUNTING) != ABSENT] = ABSENT
    if old.keys:
        _adopt_from_format_2(trial, old, n_words, source, store)
    elif source.folder:
        _adopt_from_format_1(trial, old, n_words, source.folder, store)
    store.refresh()


def _lengths_where_unchanged(trial: TrialRecord, store: ResultStore) -> np.ndarray:
    """Each sentence's length, or ABSENT if earlier formats overlooked its mask or its probabilities."""
    rows, n_words = store.stored(trial, READING), np.full(trial.listed, ABSENT, np.int64)
    read = store.rows[READING.name].fetch(rows[rows != ABSENT], ["n_words"])
    n_words[rows != ABSENT] = read["n_words"].fill_null(int(ABSENT)).to_numpy()
    return n_words


def _adopt_from_format_2(
    trial: TrialRecord, old: TrialRecord, n_words: np.ndarray, source: ResultStore, store: ResultStore
) -> None:
    read, counted = (source.rows[own.name].find(old.keys[own.name]) for own in (READING, COUNTING))
    is_the_same = np.zeros(trial.listed, bool)
    is_the_same[read.columns["position"]] = read.columns["n_words"] == n_words[read.columns["position"]]
    is_kept = is_the_same[counted.columns["position"]] & (
        counted.columns["variant"] == count_rows.EXACT_VARIANT
    )
    is_kept &= counted.columns["states"] <= trial.settings["count.max_states"]
    rows = source.rows[COUNTING.name].fetch(counted.rows[is_kept])
    store.rows[COUNTING.name].add(rows.drop_columns(["key"]), key=trial.keys[COUNTING.name])
    if source is not store:
        store.tasks.add(source.tasks.fetch(np.arange(len(source.tasks))))


def _adopt_from_format_1(
    trial: TrialRecord, old: TrialRecord, n_words: np.ndarray, folder: Path, store: ResultStore
) -> None:
    """How many states a count took is not known, only that they were within the budget."""
    states, budget = old.settings["count.max_states"], rules_of(trial.settings).budget
    rows = _branch_rows(folder / ROWS_FOLDER / old.key)
    if rows.empty or states > budget.max_states:
        return
    rows = rows[(rows.status == "exact") & (rows.n_words == n_words[rows.position])]
    rows = rows[_is_whole(rows)].astype({"task": "str", "worker": "str"})
    facts = {name: (name, "first") for name in ("worker", "started", "seconds")}
    tasks = rows.groupby("task", as_index=False)
    for record in tasks.agg(
        **facts, n_sentences=("position", "nunique"), n_branches=("position", "size")
    ).to_dict("records"):
        store.add_task(record | {"kind": COUNTING.name})
    for position, group in itertools.groupby(rows.itertuples(), operator.attrgetter("position")):
        own = list(group)
        branches = {
            row.entry_word: BranchCount(exact_count(int(row.optima_exact)), {}, states) for row in own
        }
        row = count_rows.row_of(position, own[0].has_ties, add_branches, branches, budget)
        store.rows[COUNTING.name].add_row(row | {"key": trial.keys[COUNTING.name], "task": own[0].task})
