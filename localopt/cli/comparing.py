"""The command `localopt compare`, which compares runs, score files or trials."""

from pathlib import Path
from typing import Any

import click

from localopt.cli.common import (
    MOST_ROWS,
    PATH,
    WholeNumber,
    counting_options,
    file_options,
    refuse_stray,
    width_option,
)

_ROWS_ON_A_SCREEN = 16
"""The largest number of rows that `localopt compare` prints without --all, so that they fit a screen."""


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="Also write an HTML page with figures, and exports for a paper, to this folder.",
)
@click.option(
    "--trials",
    nargs=2,
    metavar="NAME NAME",
    help="Compare only these two trials or groups, the first from A and the second from B.",
)
@click.option(
    "--no-pool",
    is_flag=True,
    help="Print a row for each pair of trials, without pooling replicates such as seeds.",
)
@click.option(
    "--all",
    "shows_all",
    is_flag=True,
    help="Also print the differences by sentence length, and example sentences.",
)
@width_option
@click.option(
    "--seed",
    type=WholeNumber(0),
    default=0,
    help="The random seed for the bootstrap intervals, and for counting score files.",
)
@file_options
@counting_options
def compare(
    a: Path,
    b: Path | None,
    out: Path | None,
    trials: tuple[str, str] | None,
    no_pool: bool,
    shows_all: bool,
    width: str | None,
    seed: int,
    **settings: Any,
) -> None:
    """Compare two runs, two score files, or the trials of one run, on the sentences that they share.

    A and B are run folders or score files. Leave B out to compare the trials of the run A with each other. A
    trial is one dataset under one choice of settings.

    Options that say how to read scores or count local optima, such as --layout, --gold and --limit, apply
    only to score files, since a run keeps the settings that it was made with. --match also applies to runs.
    """
    from localopt.analysis.comparison import contrasts
    from localopt.api.comparing import both_sides, is_score_file
    from localopt.api.trial_names import chosen_trials
    from localopt.report.comparison import ComparisonReport
    from localopt.report.terminal import show
    from localopt.runner.run_log import RunLog

    if not (is_score_file(a) or is_score_file(b)):
        refuse_stray(settings.keys() - {"match"}, "run folder")
    first, second = both_sides(a, b, settings | {"seed": seed})
    chosen = chosen_trials(first, second, trials)
    with RunLog().phase("Comparing"):
        report = ComparisonReport(
            *contrasts(first, second, chosen, settings["match"] or "auto"), pool=not no_pool, seed=seed
        )
        if shows_all:
            tables = report.tables(MOST_ROWS).items()
            items = [item for heading, table in tables for item in (f"\n{heading}", table)]
        else:
            items = [report.first_table(_ROWS_ON_A_SCREEN)]
    for item in items:
        show(item)
    if out:
        title = f"{second.record.name} (B) against {first.record.name} (A)" if second else first.record.name
        inputs = [*first.input_files, *(second.input_files if second else [])]
        page = report.write(title, out, width or first.record.report_settings.width, inputs)
        show(f"\nPage: {page}")
