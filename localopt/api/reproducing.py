"""The public function `reproduce`, which computes a run again and compares the results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from localopt.analysis.differences import COLUMNS, CellComparison
from localopt.api.runs import check_client, folders_to_search
from localopt.runner.experiment import Folder
from localopt.runner.reproducing import Reproduction, fresh_tables
from localopt.store.tables import Tables
from localopt.trees.matrix import whole_number

if TYPE_CHECKING:
    from distributed import Client


def reproduce(
    folder: Folder,
    inputs: Sequence[Folder] = (),
    limit: int | None = None,
    *,
    run_function: bool = False,
    out: Folder | None = None,
    client: "Client | None" = None,
) -> pd.DataFrame:
    """Compute a finished run afresh, and compare every cell of its result tables with the new ones.

    It uses none of the run's stored results or trained models, ignores the `[cluster]` table of the run's
    config, and changes nothing in the run's folder.

    Args:
        folder: The folder of the run to reproduce.
        inputs: Further folders in which to look for the run's input files, if those have moved.
        limit: If given, only this many sentences are computed from the start of each trial (one dataset under
            one choice of settings). Only the per-sentence tables, `sentences` and `branches`, are then
            compared.
        run_function: Whether to allow executing the run's `tree_scorer`, the Python function that its config
            names for scoring whole trees.
        out: A new folder in which to keep the fresh run.
        client: A Dask client to compute on. It is left open.

    Returns:
        A DataFrame that lists the differing cells, one per row. It is empty if the run reproduces. The
        columns `table`, `trial`, `sentence_id` and `column` say which cell it is, and `stored` and `fresh`
        hold its two values. In the table `groups`, which averages over repeated trials, `trial` names the
        group.

    Raises:
        InputError: If the run is unfinished, if an input file is not found, or if the run has a `tree_scorer`
            and `run_function` is False.
        RunError: If the cluster or the disk fails.
    """
    check_client(client)
    stored = Tables.open(folder)
    asked = Reproduction(
        command=f"localopt.reproduce({os.fspath(folder)!r})",
        search=folders_to_search(inputs),
        limit=None if limit is None else whole_number("limit", limit, least=1),
        may_run_functions=run_function,
        out=None if out is None else Path(os.path.expanduser(out)),
        client=client,
    )
    comparison = CellComparison(stored, fresh_tables(stored, asked), asked.limit)
    frames = [differences.frame() for differences in comparison.differences()]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=COLUMNS)
