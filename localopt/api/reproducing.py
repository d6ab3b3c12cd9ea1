"""The public function that reproduces a run."""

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
    """Compute a finished run's trials afresh, and compare every cell of its result tables with the new ones.

    It uses none of the run's stored work or models, never follows its `[cluster]` table, and changes nothing
    in its folder.

    Args:
        folder: The run folder.
        inputs: Folders in which to look for the run's input files, as for `load_run`.
        limit: Compute only the first so many sentences of each trial, and compare only the tables of
            sentences and branches.
        run_function: Allow the run's `tree_scorer` to be executed.
        out: A new folder in which to keep the fresh run.
        client: A Dask client to compute on, which stays open.

    Returns:
        A row for each cell that differs, so it is empty if the run reproduces. The columns `table`, `trial`,
        `sentence_id` and `column` say which cell it is, and `stored` and `fresh` hold its two values. In the
        groups table, `trial` is the group's name.

    Raises:
        InputError: If the run is unfinished, an input is not found, or it has a `tree_scorer` that is not
            allowed to run.
        RunError: When the cluster or the disk gives out.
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
