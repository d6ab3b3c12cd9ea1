"""The public function that compares trials."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from localopt.analysis.comparison import compare_pairs
from localopt.errors import InputError
from localopt.store.tables import Tables
from localopt.trees.matrix import whole_number


def compare(a: Any, b: Any = None, *, trials: Sequence[str] | None = None, seed: int = 0) -> pd.DataFrame:
    """Compare two runs, or the trials of one, on the sentences that they share.

    Args:
        a, b: Runs, or their folders. Trials of two runs pair by their dataset, swept values and labels.
            With no `b`, the trials of `a` pair where they differ in one thing.
        trials: The names of two trials, the first of `a` and the second of `b`, to compare just these.
        seed: For the bootstrap.

    Returns:
        A row per pair: `trial_a`, `trial_b` and their shared `sentences`; in how many of those b has `fewer`,
        `equal` or `more` optima, or overlapping intervals leave it `undecided`; and `log2_ratio`, the mean of
        log2 b - log2 a. With gold trees or search there are also `uas_difference` and `success_difference`.
        Each of the last three has a 95% interval, in columns that end in `_low` and `_high`. Where the
        data cannot carry one, they are NaN, and `no_interval` says why.

    Raises:
        InputError: If no trials pair. The message says why.
    """
    first, second = _tables_of(a), None if b is None else _tables_of(b)
    return compare_pairs(first, second, trials, whole_number("seed", seed, least=0))


def _tables_of(run: Any) -> Tables:
    if isinstance(run, str | os.PathLike):
        return Tables.open(run)
    tables = getattr(run, "_tables", None)
    if not isinstance(tables, Tables):
        raise InputError(f"compare takes runs or their folders, not {type(run).__name__}")
    return tables
