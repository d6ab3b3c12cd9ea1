"""The public function that compares trials."""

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
    """Compare two runs, or the trials of one, on the sentences that they share.

    Args:
        a, b: Runs, or their folders, or two score files. Trials of two runs pair by their dataset, swept
            values and labels. With no `b`, the trials of `a` pair where they differ in one thing.
        trials: The names of two trials or groups, the first of `a` and the second of `b`, to compare just
            these. Any name that a table prints will do.
        seed: For the bootstrap.
        pool: Give a row for each pair of groups, over all their replicates, and not for each pair of trials.
            Its intervals allow for both the replicates and the sentences.
        match: "position" says that the two sides hold the same sentences in the same order, where neither
            their ids nor their lengths show that.

    Returns:
        A row for each pair, with these columns.

        - `trial_a`, `trial_b` and `sentences` name the pair, and count the sentences that it shares.
        - `fewer`, `equal` and `more` count those in which b has fewer, as many or more optima. The others are
          `undecided`, since their intervals overlap.
        - `log2_ratio` is the mean of log2 b - log2 a. It leaves out the sentences counted in `lower_bounds`.
        - `uas_difference`, `las_difference` and `success_difference` need gold trees, relations and search.
        - Each of those means has a 95% interval, in columns that end in `_low` and `_high`. Where the data
          cannot carry one, they are NaN, and `no_interval` says why.
        - `gold_differs` is "trees" or "relations" if the two sides' annotations of a shared sentence differ,
          and "unknown" if an earlier release's run does not show that. Otherwise it is empty.
          `las_difference` is then NaN, and so is `uas_difference` unless only the relations differ.
        - `replicates` is the number of pairs that were pooled.
        - `failed` and `no_tree` count the shared sentences that are so on either side.

    Raises:
        InputError: If no trials pair. The message says why.
    """
    seed = whole_number("seed", seed, least=0)
    if match not in get_args(MatchBy):
        raise InputError(f'match must be "auto" or "position", not {match!r}')
    first, second = both_sides(a, b, {})
    singles, pooled = contrasts(first, second, chosen_trials(first, second, trials), match)
    return Comparison(pooled if pool else singles, seed).pairs


def both_sides(a: Any, b: Any, file_options: Mapping[str, Any]) -> tuple[Tables, Tables | None]:
    """The tables of one run, or of two runs or score files. The options apply to each score file."""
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
    is_path = isinstance(source, str | os.PathLike)
    return is_path and os.path.exists(os.path.expanduser(source)) and not is_run_folder(source)


def _tables_of_file(path: Any, options: Mapping[str, Any]) -> Tables:
    tables = count_file(os.fspath(path), **options)
    # Two files may have one name, in different folders.
    tables.record.name = tables.record.trials[0].title = os.fspath(path).encode(errors="replace").decode()
    return tables


def _tables_of_run(run: Any) -> Tables:
    if isinstance(run, str | os.PathLike):
        return Tables.open(run)
    tables = getattr(run, "_tables", None)
    if not isinstance(tables, Tables):
        raise InputError(f"compare takes runs, their folders or score files, not {type(run).__name__}")
    return tables
