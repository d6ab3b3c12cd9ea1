"""The command `localopt reproduce`, which computes a run again and compares the results."""

import sys
from pathlib import Path

import click

from localopt.cli.common import (
    FAILED,
    PATH,
    WholeNumber,
    cluster_settings,
    command_line,
    inputs_option,
    scheduler_option,
    workers_option,
)


@click.command()
@click.argument("folder", metavar="RUN", type=PATH)
@inputs_option
@click.option("--limit", type=WholeNumber(1), metavar="N", help="Check only each trial's first N sentences.")
@click.option(
    "--run-function",
    is_flag=True,
    help="Allow executing the Python code that the run names as its tree_scorer.",
)
@workers_option
@scheduler_option
@click.option("--out", type=PATH, metavar="DIR", help="Keep the fresh run in this new folder.")
def reproduce(
    folder: Path,
    inputs: tuple[Path, ...],
    limit: int | None,
    run_function: bool,
    workers: int | None,
    scheduler: str | None,
    out: Path | None,
) -> None:
    """Compute a run afresh, and compare every cell of its result tables with the new ones.

    The exit status is 0 if every result is the same, 1 if some differ, and 2 if the run could not be computed
    again.
    """
    from localopt.api.runs import folders_to_search
    from localopt.report.reproduction import verdict_on
    from localopt.report.terminal import show
    from localopt.runner.reproducing import Reproduction, fresh_tables
    from localopt.store.tables import Tables

    stored, search = Tables.open(folder), folders_to_search(inputs)
    asked = Reproduction(
        command_line(), search, limit, run_function, out, cluster_settings(workers, scheduler)
    )
    verdict = verdict_on(stored, fresh_tables(stored, asked), limit)
    for item in verdict.items:
        show(item)
    if out:
        show(f"The fresh run is in {out}")
    sys.exit(0 if verdict.is_the_same else FAILED)
