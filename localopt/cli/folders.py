"""The commands that work on an existing run folder: `status`, `report` and `clean`."""

from pathlib import Path

import click

from localopt.cli.common import MOST_ROWS, PATH, inputs_option


@click.command()
@click.argument("folder", metavar="RUN", type=PATH)
def status(folder: Path) -> None:
    """Show how many of a run's sentences are done, have failed, and are left to do.

    Also show whether the run is still going, and which of its result tables have been modified since they
    were written.
    """
    from localopt.report.terminal import show
    from localopt.report.text_tables import text_table
    from localopt.runner.status import run_status

    lines, trials = run_status(folder)
    show("\n".join(f"{line}." for line in lines))
    show(text_table(dict(trials.items())))


@click.command()
@click.argument("folders", metavar="RUN...", type=PATH, nargs=-1, required=True)
@click.option(
    "--partial",
    is_flag=True,
    help="Report on an unfinished run, using the sentences that are finished so far.",
)
@inputs_option
def report(folders: tuple[Path, ...], partial: bool, inputs: tuple[Path, ...]) -> None:
    """Rebuild a run's HTML report from its result tables.

    Given several runs, print their results side by side instead.
    """
    from localopt.api.runs import folders_to_search
    from localopt.report.overview import PARTIAL, facts, overview_table
    from localopt.report.provenance import Provenance
    from localopt.report.results import Results
    from localopt.report.run_report import write_report
    from localopt.report.side_by_side import side_by_side
    from localopt.report.terminal import show
    from localopt.runner.reopening import add_missing_drawings, open_tables
    from localopt.runner.run_log import RunLog

    runs = [open_tables(folder, partial) for folder in folders]
    for run in runs:
        for warning in Provenance(run).warnings:
            RunLog().warn(f"{run.folder}: {warning}")
    if len(runs) > 1:
        items = list(side_by_side(runs))
    else:
        add_missing_drawings(runs[0], RunLog(), folders_to_search(inputs))
        results = Results(runs[0])
        table = overview_table(results).cut_to(MOST_ROWS, "summary.parquet")
        items = [table, " ".join(facts(results)), f"Report: {write_report(results)[0]}"]
    if any(run.partial for run in runs):
        items.insert(0, PARTIAL)
    for item in items:
        show(item)


@click.command()
@click.argument("folder", metavar="RUN", type=PATH)
@click.option("--dry-run", is_flag=True, help="Say how much would be removed, but remove nothing.")
def clean(folder: Path, dry_run: bool) -> None:
    """Free disk space in a run folder by removing saved work that is no longer needed.

    A run keeps its intermediate results and trained models, so that it can resume. This removes the ones that
    its current config does not use.
    """
    from dask.utils import format_bytes

    from localopt.store.reuse import clean as remove_unused

    before, after = remove_unused(folder, dry_run)
    verb = "Would remove" if dry_run else "Removed"
    click.echo(
        f"{verb} {format_bytes(max(before - after, 0))} of unused work. {format_bytes(after)} is in use."
    )
