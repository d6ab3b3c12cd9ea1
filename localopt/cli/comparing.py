"""The command that compares trials."""

from pathlib import Path

import click

from localopt.cli.common import MOST_ROWS, PATH


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@click.option("--out", type=PATH, metavar="DIR", help="Also write a page with figures, and exports, here.")
@click.option("--trials", nargs=2, metavar="NAME NAME", help="Compare just these: one of A, and one of B.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For the bootstrap.")
def compare(a: Path, b: Path | None, out: Path | None, trials: tuple[str, str] | None, seed: int) -> None:
    """Compare two runs, or the trials of one, on the sentences that they share."""
    from localopt.analysis.comparison import compare_in_full
    from localopt.report.comparison import shown_tables, verdicts, write_comparison
    from localopt.report.terminal import show
    from localopt.runner.run_log import RunLog
    from localopt.store.tables import Tables

    first, second = Tables.open(a), Tables.open(b) if b else None
    with RunLog().phase("Comparing"):
        comparison = compare_in_full(first, second, trials, seed)
    show("\n".join(verdicts(comparison)))
    for title, table in shown_tables(comparison, MOST_ROWS).items():
        show(f"\n{title}")
        show(table)
    if out:
        title = f"{second.record.name} (B) against {first.record.name} (A)" if second else first.record.name
        show(f"\nPage: {write_comparison(comparison, title, out.expanduser())}")
