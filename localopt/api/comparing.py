"""The public function `compare`, which compares two sets of results on the sentences that they share."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import pandas as pd

from localopt.analysis.comparison import Comparison, contrasts
from localopt.api.files import count_file, is_run_folder
from localopt.api.trial_names import chosen_trials
from localopt.datasets.matching import MatchBy
from localopt.errors import InputError
from localopt.store.tables import Tables
from localopt.trees.matrix import whole_number


def compare(
    a: Any,
    b: Any = None,
    *,
    trials: Sequence[str] | None = None,
    seed: int = 0,
    pool: bool = False,
    match: MatchBy = "auto",
) -> pd.DataFrame:
    """Compare two runs, or the trials of one run, on the sentences that they share.

    A trial is one dataset under one choice of settings. Replicates are trials that repeat one experiment,
    such as with different seeds.

    Args:
        a, b: Two runs, each as a `Run` or as the path of its folder, or two score files. A trial of `a` is
            paired with the trial of `b` that has the same dataset, the same values of the settings that the
            runs vary, and the same labels, which are tags such as epoch=3. If `b` is left out, two trials of
            `a` are paired if they differ in just one respect.
        trials: The names of two trials, or of two groups of replicates, to compare only these. The first
            belongs to `a`, and the second to `b`. Any name that a table prints is accepted.
        seed: The seed for the bootstrap behind the intervals.
        pool: Whether to pool replicates. The result then has one row per pair of groups of replicates, and
            not per pair of trials. The intervals allow for variation among both replicates and sentences.
        match: How the sentences of `a` are matched with those of `b`. Pass "position" if both hold the same
            sentences in the same order, but neither their ids nor their lengths show that.

    Returns:
        A DataFrame with a row for each pair, and these columns.

        - `trial_a` and `trial_b` name the pair, and `sentences` is the number of sentences that they share.
        - `fewer`, `equal` and `more` count the sentences in which b has fewer optima than a, as many, or
          more. `undecided` counts the others, in which the intervals of the two counts overlap.
        - `log2_ratio` is the mean of log2(b's number of optima / a's). It leaves out the sentences for which
          either number is only a lower bound. `lower_bounds` says how many were left out.
        - `uas_difference`, `las_difference` and `success_difference` are b minus a in UAS, in LAS and in the
          success of climbs. They need gold trees, relations and search, respectively.
        - Each of these four means has a 95% interval, in columns that end in `_low` and `_high`. If the data
          cannot support an interval, those columns are NaN, and `no_interval` says why.
        - `gold_differs` is "trees" or "relations" if the two sides' gold annotations of a shared sentence
          differ, "unknown" if a run of an earlier release does not show whether they do, and otherwise empty.
          If it is not empty, `las_difference` is NaN, and so is `uas_difference` unless only the relations
          differ.
        - `replicates` is the number of pairs of trials that were pooled in the row.
        - `failed` counts the shared sentences that got an error in place of results in a or b. `no_tree`
          counts those that have no allowed tree in a or b.

    Raises:
        InputError: If no trials can be paired. The message says why.
    """
    seed = whole_number("seed", seed, least=0)
    if match not in get_args(MatchBy):
        raise InputError(f'match must be "auto" or "position", not {match!r}')
    first, second = both_sides(a, b, {})
    singles, pooled = contrasts(first, second, chosen_trials(first, second, trials), match)
    return Comparison(pooled if pool else singles, seed).pairs


def both_sides(a: Any, b: Any, file_options: Mapping[str, Any]) -> tuple[Tables, Tables | None]:
    """Return the result tables of `a` and of `b`, which are the two runs or score files to be compared.

    For a score file, the tables are made by counting its local optima with the settings `file_options`. If
    `b` is None, the second result is None.
    """
    if b is None:
        if is_score_file(a) and os.path.isfile(os.path.expanduser(a)):
            raise InputError(f"{a}: not a run folder. To compare score files, give two")
        return _tables_of_run(a), None
    first, second = (
        _tables_of_file(side, file_options) if is_score_file(side) else _tables_of_run(side)
        for side in (a, b)
    )
    return first, second


def is_score_file(source: Any) -> bool:
    """Return whether `source` is an existing path that is not a run folder, and so is read as scores."""
    is_path = isinstance(source, str | os.PathLike)
    return is_path and os.path.exists(os.path.expanduser(source)) and not is_run_folder(source)


def _tables_of_file(path: Any, options: Mapping[str, Any]) -> Tables:
    """Count the local optima in a score file, and return the result tables, titled with the file's path."""
    tables = count_file(os.fspath(path), **options)
    # The whole path is the title, since two files in different folders may have the same name.
    tables.record.name = tables.record.trials[0].title = os.fspath(path).encode(errors="replace").decode()
    return tables


def _tables_of_run(run: Any) -> Tables:
    if isinstance(run, str | os.PathLike):
        return Tables.open(run)
    tables = getattr(run, "_tables", None)
    if not isinstance(tables, Tables):
        raise InputError(f"compare takes runs, their folders or score files, not {type(run).__name__}")
    return tables
